//! Reads `type`, `enum`, `const`, and the keywords of numbers.

use serde_json::Value;

use super::draft::Draft;
use super::keywords::{self, Keywords, expected};
use super::{Context, Parts, Reader};
use crate::decimal::Decimal;
use crate::refusal::{Place, Result};
use crate::string_set::StringSet;
use crate::term::{Members, Origin, Term, TermId, UNBOUNDED, types};

impl<'a> Reader<'a, '_> {
    pub(super) fn type_keyword(&mut self, keywords: &Keywords<'a>, context: Context, parts: &mut Parts) -> Result<()> {
        let Some(source) = keywords.types else { return Ok(()) };
        let names =
            source.as_array().filter(|names| !names.is_empty()).map_or(std::slice::from_ref(source), Vec::as_slice);
        let (mut allowed, mut integer) = (0, false);
        for name in names {
            match name.as_str().unwrap_or_default() {
                "null" => allowed |= types::NULL,
                "boolean" => allowed |= types::TRUE | types::FALSE,
                "number" => allowed |= types::NUMBER,
                "string" => allowed |= types::STRING,
                "array" => allowed |= types::ARRAY,
                "object" => allowed |= types::OBJECT,
                "integer" => integer = true,
                _ if name.is_null() => return Err(expected("the name \"null\", in quotes", name)),
                _ => return Err(expected("one of null, boolean, integer, number, string, array and object", name)),
            }
        }
        if integer && allowed & types::NUMBER == 0 {
            let integer = Term::Integer { bare: context.draft == Draft::Four };
            parts.extend([Term::Types(allowed | types::NUMBER), integer].map(|term| self.add(term, source)));
        } else {
            parts.push(self.add(Term::Types(allowed), source));
        }
        Ok(())
    }

    pub(super) fn value_keywords(&mut self, keywords: &Keywords<'a>, parts: &mut Parts) -> Result<()> {
        if let Some(source) = keywords.enumeration {
            parts.push(self.one_of_values(keywords::list(source)?, source));
        }
        if let Some(source) = keywords.constant {
            parts.push(self.constant(source));
        }
        Ok(())
    }

    fn constant(&mut self, value: &'a Value) -> TermId {
        self.one_of_values(std::slice::from_ref(value), value)
    }

    /// All scalars make one branch, however many they are. Each array or object is a branch of its own.
    fn one_of_values(&mut self, values: &'a [Value], source: &Value) -> TermId {
        let (mut allowed, mut numbers, mut strings, mut branches) = (0, Vec::new(), Vec::new(), Vec::new());
        for value in values {
            match value {
                Value::Null => allowed |= types::NULL,
                Value::Bool(true) => allowed |= types::TRUE,
                Value::Bool(false) => allowed |= types::FALSE,
                Value::Number(number) => numbers.push(Decimal::from_json(number)),
                Value::String(text) => {
                    // Its name gives its place in the order of keys, and of messages.
                    self.terms.name(text);
                    strings.push(text.as_str());
                }
                Value::Array(items) => {
                    let prefix = items.iter().map(|item| self.constant(item)).collect();
                    let length = Term::ItemCount { min: items.len() as u64, max: items.len() as u64 };
                    branches.push(self.conjoin(
                        [Term::Types(types::ARRAY), length, Term::Items { prefix, rest: None, evaluates: false }],
                        value,
                    ));
                }
                Value::Object(members) => {
                    let properties: Vec<_> =
                        members.iter().map(|(key, member)| (self.terms.name(key), self.constant(member))).collect();
                    let required = Term::Required(properties.iter().map(|property| property.0).collect());
                    let closed = Members::term(properties, Vec::new(), Some(TermId::FALSE), Origin::Derived);
                    branches.push(self.conjoin([Term::Types(types::OBJECT), closed, required], value));
                }
            }
        }
        let mut scalars = Vec::new();
        if !numbers.is_empty() {
            allowed |= types::NUMBER;
            numbers.sort_unstable();
            numbers.dedup();
            scalars.push(Term::Numbers(numbers.into()));
        }
        if !strings.is_empty() {
            allowed |= types::STRING;
            scalars.push(Term::Strings(StringSet::new(strings)));
        }
        if allowed != 0 || branches.is_empty() {
            branches.push(self.conjoin([Term::Types(allowed)].into_iter().chain(scalars), source));
        }
        if let [only] = branches[..] { only } else { self.add(Term::Any(branches.into()), source) }
    }

    pub(super) fn conjoin(&mut self, terms: impl IntoIterator<Item = Term>, source: &Value) -> TermId {
        let parts: Parts = terms.into_iter().map(|term| self.add(term, source)).collect();
        self.terms.all(&parts, Place::of(source))
    }

    pub(super) fn number_keywords(
        &mut self,
        keywords: &Keywords<'a>,
        context: Context,
        parts: &mut Parts,
    ) -> Result<()> {
        let sides: [(_, _, fn(_, _) -> _); 2] = [
            (keywords.minimum, keywords.exclusive_minimum, |value, exclusive| Term::Minimum { value, exclusive }),
            (keywords.maximum, keywords.exclusive_maximum, |value, exclusive| Term::Maximum { value, exclusive }),
        ];
        for (inclusive, exclusive, bound) in sides {
            let mut flag = false;
            match (exclusive, context.draft) {
                (Some(source @ Value::Bool(true)), Draft::Four | Draft::Unnamed) if inclusive.is_none() => {
                    return Err(expected("a minimum or maximum beside this flag", source));
                }
                (Some(Value::Bool(set)), Draft::Four | Draft::Unnamed) => flag = *set,
                (Some(source), Draft::Four) => return Err(expected("a boolean, as draft 4 has it", source)),
                (Some(source), _) => parts.push(self.add(bound(keywords::number(source)?, true), source)),
                (None, _) => {}
            }
            if let Some(source) = inclusive {
                parts.push(self.add(bound(keywords::number(source)?, flag), source));
            }
        }
        if let Some(source) = keywords.multiple_of {
            let step = keywords::number(source)?;
            if step <= Decimal::ZERO {
                return Err(expected("a number above 0", source));
            }
            parts.push(self.add(Term::MultipleOf(step), source));
        }
        Ok(())
    }

    /// Reads a pair of keywords that bound a count.
    pub(super) fn window(
        &mut self,
        min: Option<&Value>,
        max: Option<&Value>,
        term: fn(u64, u64) -> Term,
        parts: &mut Parts,
    ) -> Result<()> {
        if let Some(source) = min.or(max) {
            parts.push(self.add(term(keywords::count(min, 0)?, keywords::count(max, UNBOUNDED)?), source));
        }
        Ok(())
    }
}
