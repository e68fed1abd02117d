//! Splits the keys of an object shape into those with a name of their own and classes that are treated alike.

use super::{FORMAT_SUBSET, Lowering};
use crate::refusal::{Fault, Result};
use crate::rules::{RuleId, StringRule};
use crate::shape::{Atoms, ObjectShape, Shape, StringShape};
use crate::term::{Interner, Name, Origin, PatternId, Term, TermId, Terms};

/// A class with no more keys than this becomes named keys, so that running out of them is planned for.
const SMALL_CLASS: u64 = 256;

/// Keys that match the same patterns and fit the same `propertyNames`.
#[derive(Clone, Default)]
pub(super) struct Class {
    shape: StringShape,
    pub matched: Vec<PatternId>,
    /// The negated `propertyNames` that these keys break.
    pub broken: Atoms,
}

pub(super) struct Keys {
    /// The declared names come first.
    pub names: Interner<Name>,
    pub declared: usize,
    /// Each with the rule of its keys.
    pub classes: Vec<(Class, RuleId)>,
}

/// The `propertyNames` among `atoms`.
pub(super) fn name_conditions(terms: &Terms, atoms: &[TermId]) -> Atoms {
    atoms
        .iter()
        .filter_map(|&atom| if let Term::KeyNames(names) = terms.get(atom) { Some(*names) } else { None })
        .collect()
}

impl Class {
    /// The conditions that `atoms` put on the values of these keys.
    pub(super) fn conditions(&self, terms: &Terms, atoms: &[TermId]) -> Atoms {
        let mut conditions = Atoms::new();
        terms
            .members(atoms)
            .for_each(|members| members.conditions(None, |id| self.matched.contains(&id), &mut conditions));
        conditions
    }
}

impl Lowering<'_> {
    pub(super) fn keys(&mut self, shape: &ObjectShape) -> Result<Keys> {
        let terms = &self.algebra.terms;
        let failed = shape.fails.concat();
        let mut names = Interner::default();
        for derived in [false, true] {
            let members = terms.members(&shape.atoms).filter(|members| (members.origin == Origin::Derived) == derived);
            for members in members {
                names.extend(members.properties.iter().map(|property| property.0));
            }
        }
        names.extend(terms.required(&shape.atoms));
        let declared = names.len();
        names.extend(terms.members(&failed).flat_map(|members| &members.properties).map(|property| property.0));
        names.extend(terms.required(&failed));

        let mut classes = Vec::new();
        for class in self.classes(shape, &failed)? {
            if let Some(only) = &class.shape.only {
                for key in self.algebra.terms.in_order(only) {
                    names.insert(self.algebra.terms.derived_name(key.to_owned()));
                }
                continue;
            } else if !self.quotes(&class.shape).is_empty() {
                return Err(Fault::unsupported(
                    "x-quote-of under propertyNames cannot be enforced while decoding; use an array of objects, each \
                     with the quote as a value",
                ));
            }
            let id = self.rules_of(std::slice::from_ref(&class.shape), |this| &mut this.strings, Self::add_string)?[0];
            let StringRule::Open(language) = &self.rules.strings[id as usize] else { continue };
            if class.shape != StringShape::default() && language.count(language.dfa.start(), 0, SMALL_CLASS + 1).exact {
                names.extend(language.strings().into_iter().map(|text| self.algebra.terms.derived_name(text)));
            } else {
                classes.push((class, id));
            }
        }
        Ok(Keys { names, declared, classes })
    }

    /// The classes whose keys may have a value.
    fn classes(&mut self, shape: &ObjectShape, failed: &[TermId]) -> Result<Vec<Class>> {
        let terms = &self.algebra.terms;
        let closed =
            terms.members(&shape.atoms).any(|own| own.additional == Some(TermId::FALSE) && own.patterns.is_empty());
        if closed {
            return Ok(Vec::new());
        }
        let members = terms.members(&shape.atoms).chain(terms.members(failed));
        let patterns: Interner<PatternId> =
            members.flat_map(|members| &members.patterns).map(|entry| entry.0).collect();
        let (wanted, unwanted) = (name_conditions(terms, &shape.atoms), name_conditions(terms, failed));

        let mut classes = vec![Class::default()];
        for condition in wanted {
            classes = self.within(&classes, condition)?;
        }
        for condition in unwanted {
            let negated = self.algebra.terms.not(condition);
            let mut breaking = self.within(&classes, negated)?;
            for class in breaking.iter_mut() {
                class.broken.push(condition);
            }
            classes = self.within(&classes, condition)?;
            classes.append(&mut breaking);
            self.algebra.permit(classes.len())?;
        }
        for pattern in patterns {
            for class in std::mem::take(&mut classes) {
                let Some(inside) = class.shape.meet(&StringShape::matching(pattern, true), &mut self.algebra)? else {
                    classes.push(class);
                    continue;
                };
                let outside = class.shape.meet(&StringShape::matching(pattern, false), &mut self.algebra)?;
                classes.push(Class {
                    shape: inside,
                    matched: [&class.matched[..], &[pattern]].concat(),
                    ..class.clone()
                });
                classes.extend(outside.map(|shape| Class { shape, ..class }));
            }
            self.algebra.permit(classes.len())?;
        }
        classes.retain(|class| !class.conditions(&self.algebra.terms, &shape.atoms).contains(&TermId::FALSE));
        Ok(classes)
    }

    /// The parts of `classes` whose keys fit `condition`.
    fn within(&mut self, classes: &[Class], condition: TermId) -> Result<Vec<Class>> {
        let allowed = self.algebra.expand(condition)?;
        let mut parts = Vec::new();
        for class in classes {
            let shapes = self.algebra.meet_all(std::slice::from_ref(&class.shape), &allowed.strings)?;
            parts.extend(shapes.into_iter().map(|shape| Class { shape, ..class.clone() }));
        }
        Ok(parts)
    }

    /// Whether a name surely fits `condition`.
    pub(super) fn name_fits(&mut self, name: Name, condition: TermId) -> Result<bool> {
        let shapes = self.algebra.expand(condition)?;
        let terms = &self.algebra.terms;
        let answers: Vec<_> = shapes.strings.iter().map(|shape| shape.holds(terms.text(name), terms)).collect();
        if answers.contains(&None) {
            self.narrowed = Some(FORMAT_SUBSET);
        }
        Ok(answers.contains(&Some(true)))
    }
}
