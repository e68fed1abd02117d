//! Reads the keywords of arrays and objects.

use std::rc::Rc;

use serde_json::Value;

use super::draft::Draft;
use super::keywords::{self, Keywords, expected};
use super::{Context, Parts, Reader};
use crate::refusal::Result;
use crate::term::{Members, Name, Origin, Term, TermId, UNBOUNDED, types};

impl<'a> Reader<'a, '_> {
    pub(super) fn array_keywords(
        &mut self,
        keywords: &Keywords<'a>,
        context: Context,
        parts: &mut Parts,
    ) -> Result<()> {
        self.window(keywords.min_items, keywords.max_items, |min, max| Term::ItemCount { min, max }, parts)?;

        let older_tuple = context.draft != Draft::Y2020 && keywords.prefix_items.is_none();
        let (prefix, rest) = match keywords.items {
            Some(tuple @ Value::Array(_)) if older_tuple => (Some(tuple), keywords.additional_items),
            Some(tuple @ Value::Array(_)) => return Err(expected("one schema (a tuple goes in prefixItems)", tuple)),
            rest => (keywords.prefix_items, rest),
        };
        if let Some(source) = prefix.or(rest) {
            let prefix = prefix.map(|list| self.subschemas(list, context)).transpose()?.unwrap_or_default().into();
            let rest = self.optional(rest, context)?;
            parts.push(self.add(Term::Items { prefix, rest, evaluates: true }, source));
        }
        if let Some(source) = keywords.contains {
            let contains = Term::Contains {
                from: 0,
                item: self.subschema(source, context)?,
                min: keywords::count(keywords.min_contains, 1)?,
                max: keywords::count(keywords.max_contains, UNBOUNDED)?,
                evaluates: context.draft >= Draft::Y2020,
            };
            parts.push(self.add(contains, source));
        }
        if let Some(source) = keywords.unique_items
            && source.as_bool().ok_or_else(|| expected("a boolean", source))?
        {
            parts.push(self.add(Term::Unique, source));
        }
        Ok(())
    }

    pub(super) fn object_keywords(
        &mut self,
        keywords: &Keywords<'a>,
        context: Context,
        parts: &mut Parts,
    ) -> Result<()> {
        if let Some(source) = keywords.properties.or(keywords.pattern_properties).or(keywords.additional_properties) {
            let properties = keywords::entries(keywords.properties)?
                .map(|(key, schema)| Ok((self.terms.name(key), self.subschema(schema, context)?)))
                .collect::<Result<_>>()?;
            let patterns = keywords::entries(keywords.pattern_properties)?
                .map(|(pattern, schema)| Ok((self.pattern(pattern, schema)?, self.subschema(schema, context)?)))
                .collect::<Result<_>>()?;
            let additional = self.optional(keywords.additional_properties, context)?;
            let origin = if keywords.properties.is_some() { Origin::Properties } else { Origin::OtherKeywords };
            parts.push(self.add(Members::term(properties, patterns, additional, origin), source));
        }
        if let Some(source) = keywords.required {
            let names = self.names(source)?;
            if !names.is_empty() {
                parts.push(self.add(Term::Required(names), source));
            }
        }
        self.window(
            keywords.min_properties,
            keywords.max_properties,
            |min, max| Term::MemberCount { min, max },
            parts,
        )?;
        if let Some(source) = keywords.property_names {
            let names = self.subschema(source, context)?;
            parts.push(self.add(Term::KeyNames(names), source));
        }
        Ok(())
    }

    fn names(&mut self, list: &'a Value) -> Result<Rc<[Name]>> {
        let names = list.as_array().ok_or_else(|| expected("an array of property names", list))?;
        names.iter().map(|name| Ok(self.terms.name(keywords::text(name)?))).collect()
    }

    pub(super) fn dependency_keywords(
        &mut self,
        keywords: &Keywords<'a>,
        context: Context,
        parts: &mut Parts,
    ) -> Result<()> {
        let sources = [
            (keywords.dependencies, None),
            (keywords.dependent_required, Some(true)),
            (keywords.dependent_schemas, Some(false)),
        ];
        for (keyword, lists_names) in sources {
            for (key, source) in keywords::entries(keyword)? {
                let key = self.terms.name(key);
                let present = [Term::Types(types::OBJECT), Term::Required(Rc::new([key]))];
                if !lists_names.unwrap_or(source.is_array()) {
                    let condition = self.conjoin(present, source);
                    let then = self.subschema(source, context)?;
                    // `dependencies` is older than `unevaluatedProperties`, which takes no notice of it.
                    let then = if lists_names.is_none() { self.add(Term::Silent(then), source) } else { then };
                    parts.push(self.add(Term::If { condition, then, otherwise: TermId::TRUE }, source));
                    continue;
                }
                // "Never the key without the other" stays one shape, where "either, or" would double them.
                for &needed in self.names(source)?.iter() {
                    let only = |value| Members::term(vec![(needed, value)], Vec::new(), None, Origin::Derived);
                    let broken = self.conjoin(present.iter().cloned().chain([only(TermId::FALSE)]), source);
                    // The first term asks for nothing. It counts the needed key as declared, so that it can be written.
                    parts.extend([only(TermId::TRUE), Term::Not(broken)].map(|term| self.add(term, source)));
                }
            }
        }
        Ok(())
    }
}
