//! `if`, `then` and `else`.
//!
//! A conditional splits each shape in two, so a form with many independent ones would have exponentially many. Once an
//! object has many shapes, a conditional that only names keys becomes clauses instead: "never the condition together
//! with this way of breaking `then`".

use std::rc::Rc;

use super::{Algebra, Atoms, ObjectShape, Shapes, joined};
use crate::refusal::Result;
use crate::term::{Members, Name, Origin, Term, TermId, UNBOUNDED};

/// Separate shapes are quicker to match and say more exactly which keys are declared, while they are this few.
const FEW_SHAPES: usize = 16;

/// An object schema that is made of `properties` and `required` alone.
struct Flat {
    atoms: Atoms,
    names: Vec<Name>,
    /// The ways to break it, each a conjunction.
    breaches: Vec<Atoms>,
}

impl Algebra<'_> {
    pub(super) fn conditional(
        &mut self,
        mut shapes: Shapes,
        condition: TermId,
        [then, otherwise]: [TermId; 2],
        track: bool,
    ) -> Result<Shapes> {
        if !track && then == TermId::TRUE && otherwise == TermId::TRUE {
            return Ok(shapes);
        }
        let mut union = Shapes::default();
        if !track
            && shapes.objects.len() >= FEW_SHAPES
            && let Some(clauses) = self.as_clauses(condition, then, otherwise)?
        {
            union.objects = self.meet_all(&std::mem::take(&mut shapes.objects), &[clauses])?;
        }
        let holding = self.inside(&shapes, condition, track)?;
        union.add(self.inside(&holding, then, track)?);
        let failing = self.outside(shapes, condition)?;
        union.add(self.inside(&failing, otherwise, track)?);
        self.tidied(union)
    }

    fn as_clauses(&mut self, condition: TermId, then: TermId, otherwise: TermId) -> Result<Option<ObjectShape>> {
        let place = self.terms.place(condition);
        let (Some(condition), Some(then), Some(otherwise)) =
            (self.flat(condition)?, self.flat(then)?, self.flat(otherwise)?)
        else {
            return Ok(None);
        };
        self.spend(otherwise.breaches.len() * condition.breaches.len())?;
        let mut fails: Vec<Atoms> = then.breaches.iter().map(|breach| joined(&condition.atoms, breach)).collect();
        for breach in &otherwise.breaches {
            fails.extend(condition.breaches.iter().map(|unmet| joined(unmet, breach)));
        }
        // This atom asks for nothing. It counts the keys as declared, so that they can be written.
        let names =
            [condition.names, then.names, otherwise.names].concat().into_iter().map(|name| (name, TermId::TRUE));
        let declared = self.terms.add(Members::term(names.collect(), Vec::new(), None, Origin::Derived), place);
        Ok(Some(ObjectShape { atoms: [declared][..].into(), fails, ..ObjectShape::default() }))
    }

    fn flat(&mut self, term: TermId) -> Result<Option<Flat>> {
        let (shapes, place) = (self.expand(term)?, self.terms.place(term));
        let [shape] = &shapes.objects[..] else { return Ok(None) };
        if (shape.min, shape.max) != (0, UNBOUNDED) || !shape.fails.is_empty() {
            return Ok(None);
        }
        let mut flat = Flat { atoms: shape.atoms.clone(), names: Vec::new(), breaches: Vec::new() };
        for &atom in &shape.atoms {
            // For each key: the value that breaks the atom, where `None` stands for its absence.
            let breaking: Vec<(Name, Option<TermId>)> = match self.terms.get(atom).clone() {
                Term::Required(names) => names.iter().map(|&name| (name, None)).collect(),
                Term::Members(members)
                    if members.patterns.is_empty() && members.additional.is_none_or(|rest| rest == TermId::TRUE) =>
                {
                    members.properties.iter().map(|&(name, value)| (name, Some(self.terms.not(value)))).collect()
                }
                _ => return Ok(None),
            };
            for (name, value) in breaking {
                let member =
                    Members::term(vec![(name, value.unwrap_or(TermId::FALSE))], Vec::new(), None, Origin::Derived);
                let atoms = [member].into_iter().chain(value.map(|_| Term::Required(Rc::new([name]))));
                flat.breaches.push(atoms.map(|atom| self.terms.add(atom, place)).collect());
                flat.names.push(name);
            }
        }
        Ok(Some(flat))
    }
}
