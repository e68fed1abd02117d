//! `unevaluatedItems` and `unevaluatedProperties`.
//!
//! Once a schema is multiplied out, each shape knows which of its atoms evaluate something. The keyword then becomes an
//! ordinary `items` or `additionalProperties` for that shape.

use super::{Algebra, Atoms, Shapes};
use crate::refusal::Result;
use crate::term::{Members, Origin, Term, TermId};

impl Algebra<'_> {
    /// The part of `outer` that fits `base` and the two keywords. Atoms of `outer` evaluate nothing for them.
    pub(super) fn unevaluated(
        &mut self,
        outer: &Shapes,
        base: TermId,
        items: Option<TermId>,
        members: Option<TermId>,
        track: bool,
    ) -> Result<Shapes> {
        let mut shapes = Shapes::clone(&*self.expand_tracking(base, true)?);
        for array in &mut shapes.arrays {
            let atom = items.and_then(|items| self.other_items(&array.evaluated, items));
            finish(atom, &mut array.atoms, &mut array.evaluated, track);
        }
        for object in &mut shapes.objects {
            let atom = members.and_then(|members| self.other_members(&object.evaluated, members));
            finish(atom, &mut object.atoms, &mut object.evaluated, track);
        }
        self.meet(outer, &shapes)
    }

    /// The atom that holds the items that `evaluated` leaves to `condition`, unless it leaves none.
    fn other_items(&mut self, evaluated: &Atoms, condition: TermId) -> Option<TermId> {
        let mut choices = vec![condition];
        for &atom in evaluated {
            match *self.terms.get(atom) {
                Term::Items { rest: Some(_), .. } => return None,
                Term::Contains { item, .. } => choices.push(item),
                _ => {}
            }
        }
        let place = self.terms.place(condition);
        let rest = if choices.len() == 1 { condition } else { self.terms.add(Term::Any(choices.into()), place) };
        let prefix = vec![TermId::TRUE; self.terms.prefix_length(evaluated)].into();
        Some(self.terms.add(Term::Items { prefix, rest: Some(rest), evaluates: true }, place))
    }

    /// The atom that holds the members that `evaluated` leaves to `condition`, unless it leaves none.
    fn other_members(&mut self, evaluated: &Atoms, condition: TermId) -> Option<TermId> {
        let (mut properties, mut patterns) = (Vec::new(), Vec::new());
        for members in self.terms.members(evaluated) {
            if members.additional.is_some() {
                return None;
            }
            properties.extend(members.properties.iter().map(|&(name, _)| (name, TermId::TRUE)));
            patterns.extend(members.patterns.iter().map(|&(pattern, _)| (pattern, TermId::TRUE)));
        }
        let atom = Members::term(properties, patterns, Some(condition), Origin::OtherKeywords);
        Some(self.terms.add(atom, self.terms.place(condition)))
    }
}

fn finish(atom: Option<TermId>, atoms: &mut Atoms, evaluated: &mut Atoms, track: bool) {
    atoms.extend(atom);
    evaluated.extend(atom);
    if !track {
        evaluated.clear();
    }
}
