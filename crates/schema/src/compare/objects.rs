//! Compares two objects key by key.

use std::rc::Rc;

use super::containers::Selector;
use super::pairing::{Container, Likeness};
use super::{Comparison, Descent, Verdict};
use crate::refusal::Result;
use crate::shape::{ObjectShape, StringShape};
use crate::term::{Interner, Members, Name, Origin, Term, TermId, types};

impl Comparison<'_> {
    /// Reports a key that the objects of `container` can now have, or lack.
    fn report_key(&mut self, container: TermId, name: Name, verdict: Verdict, message: String) {
        let presence = match verdict {
            Verdict::Compatible => Term::Required([name].into()),
            _ => Members::term(vec![(name, TermId::FALSE)], Vec::new(), None, Origin::Derived),
        };
        let presence = self.add(presence);
        let condition = self.all(&[container, presence]);
        self.report(verdict, message, Some(condition));
        if let Some(finding) = self.found.last_mut() {
            finding.path = super::child_pointer(&finding.path, self.algebra.terms.text(name));
        }
    }

    /// Reports a key that was required in the objects of `container`, if one of them can lack it.
    fn report_if_missing(&mut self, container: TermId, name: Name) -> Result<()> {
        let present = self.add(Term::Required([name].into()));
        let missing = self.minus(container, present);
        if self.has_value(missing)? {
            let message = "the field was required in some cases, and may now be missing in them".to_owned();
            self.report_key(container, name, Verdict::Breaking, message);
        }
        Ok(())
    }

    /// The keys that an object names, and can have.
    fn declared(&self, shape: &ObjectShape) -> Interner<Name> {
        let terms = &self.algebra.terms;
        let properties = terms.members(&shape.atoms).flat_map(|members| &members.properties).map(|property| property.0);
        let names = properties.chain(terms.required(&shape.atoms));
        names.filter(|&name| !terms.conditions(&shape.atoms, name).contains(&TermId::FALSE)).collect()
    }

    fn named_keys(&mut self, [old, new]: [&ObjectShape; 2], container: TermId) {
        let [had, has] = [old, new].map(|shape| self.declared(shape));
        let [was_required, is_required] =
            [old, new].map(|shape| Interner::from_iter(self.algebra.terms.required(&shape.atoms)));
        let conditions = |this: &Self, shape: &ObjectShape, name| this.algebra.terms.conditions(&shape.atoms, name);
        let added = Vec::from_iter(has.difference(&had).copied());
        for &name in had.difference(&has) {
            let mut twins = added.iter().filter(|&&other| conditions(self, new, other) == conditions(self, old, name));
            let message = match (twins.next(), twins.next()) {
                (Some(&twin), None) => {
                    format!("the field is removed, or renamed to {:?}", self.algebra.terms.text(twin))
                }
                _ => "the field is removed".to_owned(),
            };
            self.report_key(container, name, Verdict::Breaking, message);
        }
        for &name in &has {
            let (before, after) = (conditions(self, old, name), conditions(self, new, name));
            let change = match (had.contains(&name), was_required.contains(&name), is_required.contains(&name)) {
                (false, ..) if before.contains(&TermId::FALSE) => Some((
                    Verdict::Compatible,
                    "the field is added; a reader that still validates with the old schema will reject it",
                )),
                (false, ..) => Some((Verdict::Compatible, "the field is added")),
                (true, true, false) => Some((Verdict::Breaking, "the field was required, and may now be missing")),
                (true, false, true) => Some((Verdict::Compatible, "the field is now required")),
                _ => None,
            };
            if let Some((verdict, text)) = change {
                self.report_key(container, name, verdict, text.to_owned());
            }
            if had.contains(&name) || !before.is_empty() {
                let segment = self.algebra.terms.text(name).to_owned();
                self.within(Descent { segment, container, selector: Selector::Key(name) }, &before, &after);
            }
        }
    }

    fn other_keys(&mut self, [old, new]: [&ObjectShape; 2], container: TermId) -> Result<()> {
        let terms = &self.algebra.terms;
        let [had, has] = [old, new].map(|shape| {
            Interner::from_iter(terms.members(&shape.atoms).flat_map(|members| &members.patterns).map(|entry| entry.0))
        });
        let names: Rc<[Name]> = self.declared(new).into_iter().collect();
        if had != has {
            // Keys are sorted into other classes now, so only the whole can be compared.
            let named = || names.iter().map(|&name| (name, TermId::TRUE)).collect();
            let for_others = |members: &Members| {
                let additional =
                    members.additional.filter(|&rest| rest != TermId::FALSE || !members.patterns.is_empty());
                Members::term(named(), members.patterns.clone(), additional, Origin::Derived)
            };
            let conditions = Vec::from_iter(terms.members(&old.atoms).map(for_others));
            let conditions = Vec::from_iter(conditions.into_iter().map(|term| self.add(term)));
            return self.report_escape(
                Verdict::Risk,
                container,
                &conditions,
                "keys that it does not name allow values that they did not",
            );
        }
        for pattern in had.into_iter().map(Some).chain([None]) {
            let [before, after] = [old, new].map(|shape| {
                let mut conditions = Vec::new();
                let members = self.algebra.terms.members(&shape.atoms);
                for members in members {
                    members.conditions(None, |id| Some(id) == pattern, &mut conditions);
                }
                conditions
            });
            match [&before, &after].map(|conditions| conditions.contains(&TermId::FALSE)) {
                [true, false] => self.report(Verdict::Compatible, "it may now have other keys".to_owned(), None),
                [false, true] => self.report(Verdict::Compatible, "it can no longer have other keys".to_owned(), None),
                _ if before.is_empty() => {}
                _ => {
                    let selector = Selector::OtherKeys(Rc::clone(&names), pattern);
                    self.within(Descent { segment: "*".to_owned(), container, selector }, &before, &after);
                }
            }
        }
        Ok(())
    }

    /// An object's count window, and the other shapes that it has to fail.
    fn beyond_atoms(&mut self, shape: &ObjectShape) -> Vec<TermId> {
        let mut conditions = vec![self.add(Term::MemberCount { min: shape.min, max: shape.max })];
        for failed in &shape.fails {
            let failed = self.all(failed);
            conditions.push(self.algebra.terms.not(failed));
        }
        conditions
    }
}

impl Container for ObjectShape {
    fn term(&self, comparison: &mut Comparison<'_>) -> TermId {
        let parts = [&[comparison.add(Term::Types(types::OBJECT))], &self.atoms[..], &comparison.beyond_atoms(self)];
        let parts = parts.concat();
        comparison.all(&parts)
    }

    fn likeness(&self, comparison: &mut Comparison<'_>) -> Result<Likeness> {
        let mut tags = Vec::new();
        let keys = comparison.declared(self);
        for &name in &keys {
            let value = comparison.all(&comparison.algebra.terms.conditions(&self.atoms, name));
            if let [StringShape { only: Some(only), .. }] = &comparison.algebra.expand(value)?.strings[..]
                && let (1, Some(tag)) = (only.len(), only.iter().next())
            {
                tags.push((name, comparison.algebra.terms.derived_name(tag.to_owned())));
            }
        }
        Ok(Likeness { keys, tags })
    }

    fn compare(old: &Self, new: &Self, comparison: &mut Comparison<'_>) -> Result<()> {
        if old == new {
            return Ok(());
        }
        let container = new.term(comparison);
        comparison.named_keys([old, new], container);
        comparison.other_keys([old, new], container)?;
        let mut rest = comparison.dropped(&old.atoms, &new.atoms, |atom| matches!(atom, Term::KeyNames(_)));
        let beyond = comparison.beyond_atoms(old);
        rest.push(beyond[0]);
        comparison.report_escape(
            Verdict::Risk,
            container,
            &rest,
            "it allows keys, or a number of them, that it did not",
        )?;
        // The branches of a `oneOf` exclude each other's fields, which is nothing that a reader of one relies on.
        let own = comparison.declared(new).into_iter().map(|name| (name, TermId::TRUE)).collect::<Vec<_>>();
        let others = (!own.is_empty()).then_some(TermId::FALSE);
        let only_own = comparison.add(Members::term(own, Vec::new(), others, Origin::Derived));
        let mut container = comparison.all(&[container, only_own]);
        // A dependency is a shape to be failed, in which the dependent key is absent.
        for failed in old.fails.iter().filter(|failed| !new.fails.contains(failed)) {
            let is_absent = |name: &Name| comparison.algebra.terms.conditions(failed, *name).contains(&TermId::FALSE);
            let Some(name) = comparison.declared(new).into_iter().find(is_absent) else { continue };
            let failed = comparison.all(failed);
            let lacking = comparison.all(&[container, failed]);
            comparison.report_if_missing(lacking, name)?;
            container = comparison.minus(container, failed);
        }
        comparison.report_escape(
            Verdict::Risk,
            container,
            &beyond[1..],
            "it allows combinations of fields that it did not",
        )
    }

    fn compare_merged(lost: &Self, new: &Self, fresh: TermId, comparison: &mut Comparison<'_>) -> Result<()> {
        let terms = &comparison.algebra.terms;
        let mut alike =
            Vec::from_iter(lost.atoms.iter().copied().filter(|&atom| !matches!(terms.get(atom), Term::Required(_))));
        let dropped = terms.required(&lost.atoms).filter(|name| terms.required(&new.atoms).all(|kept| kept != *name));
        let dropped = Vec::from_iter(dropped);
        alike.extend([new.term(comparison), fresh]);
        let container = comparison.all(&alike);
        dropped.into_iter().try_for_each(|name| comparison.report_if_missing(container, name))
    }
}
