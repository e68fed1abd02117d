//! Array shapes: item conditions by position, a length window, counted items and uniqueness.

use smallvec::smallvec;

use super::{Algebra, Atoms, Shape, joined};
use crate::refusal::Result;
use crate::term::{Term, TermId, UNBOUNDED};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ArrayShape {
    pub min: u64,
    pub max: u64,
    /// Whether the items must all differ, or two must be equal.
    pub unique: Option<bool>,
    /// [`Term::Items`] and [`Term::Contains`].
    pub atoms: Atoms,
    /// The atoms that evaluate items, while those are tracked.
    pub evaluated: Atoms,
}

impl Default for ArrayShape {
    fn default() -> Self {
        Self::sized(0, UNBOUNDED)
    }
}

impl ArrayShape {
    fn sized(min: u64, max: u64) -> Self {
        Self { min, max, unique: None, atoms: Atoms::new(), evaluated: Atoms::new() }
    }

    pub(super) fn of_atom(id: TermId, atom: &Term, track: bool) -> Option<Self> {
        Some(match *atom {
            Term::ItemCount { min, max } => Self::sized(min, max),
            Term::Unique => Self { unique: Some(true), ..Self::default() },
            Term::Items { evaluates, .. } | Term::Contains { evaluates, .. } => {
                let evaluated = (track && evaluates).then_some(id).into_iter().collect();
                let min = match *atom {
                    Term::Contains { from, min: min @ 1.., .. } => from as u64 + min,
                    _ => 0,
                };
                Self { atoms: smallvec![id], evaluated, ..Self::sized(min, UNBOUNDED) }
            }
            _ => return None,
        })
    }

    /// The shape of an atom that comes from negating `source`.
    fn derived(atom: Term, source: TermId, algebra: &mut Algebra) -> Self {
        let id = algebra.terms.add(atom.clone(), algebra.terms.place(source));
        Self::of_atom(id, &atom, false).unwrap_or_default()
    }

    /// Adds the ways in which one of this shape's arrays can break `atom`.
    fn escapes(&self, atom: TermId, algebra: &mut Algebra, escapes: &mut Vec<Self>) {
        match algebra.terms.get(atom).clone() {
            Term::Items { prefix, rest, .. } => {
                let alike_from = algebra.terms.prefix_length(&self.atoms);
                for (index, item) in prefix.iter().copied().chain(rest).enumerate() {
                    let own = algebra.terms.item_conditions(&self.atoms, index);
                    let long_enough = Self::sized(index as u64 + 1, UNBOUNDED);
                    if !algebra.summary_of_all(&own).overlaps(&algebra.summary(item)) {
                        // Having this item is enough, and every later escape has it too.
                        return escapes.push(long_enough);
                    }
                    let is_rest = index == prefix.len();
                    if algebra.implies(&own, item) && (!is_rest || index >= alike_from) {
                        continue;
                    }
                    let item = algebra.terms.not(item);
                    let broken = if is_rest {
                        Term::Contains { from: index, item, min: 1, max: UNBOUNDED, evaluates: false }
                    } else {
                        let prefix = std::iter::repeat_n(TermId::TRUE, index).chain([item]).collect();
                        Term::Items { prefix, rest: None, evaluates: false }
                    };
                    escapes.push(Self { min: long_enough.min, ..Self::derived(broken, atom, algebra) });
                }
            }
            Term::Contains { from, item, min, max, .. } => {
                let windows = [min.checked_sub(1).map(|max| (0, max)), max.checked_add(1).map(|min| (min, UNBOUNDED))];
                for (min, max) in windows.into_iter().flatten() {
                    escapes.push(Self::derived(
                        Term::Contains { from, item, min, max, evaluates: false },
                        atom,
                        algebra,
                    ));
                }
            }
            _ => {}
        }
    }
}

impl Shape for ArrayShape {
    fn meet(&self, other: &Self, algebra: &mut Algebra) -> Result<Option<Self>> {
        let mut both = Self {
            min: self.min.max(other.min),
            max: self.max.min(other.max),
            unique: self.unique.or(other.unique),
            atoms: joined(&self.atoms, &other.atoms),
            evaluated: joined(&self.evaluated, &other.evaluated),
        };
        if both.atoms.len() > 1 {
            let positions = algebra.terms.prefix_length(&both.atoms) + 1;
            algebra.spend(positions * both.atoms.len())?;
            let impossible = |&index: &usize| {
                let conditions = algebra.terms.item_conditions(&both.atoms, index);
                algebra.summary_of_all(&conditions).types == 0
            };
            both.max = (0..positions).find(impossible).map_or(both.max, |index| both.max.min(index as u64));
        }
        if both.unique == Some(false) {
            both.min = both.min.max(2);
        }
        let contradicts = self.unique.zip(other.unique).is_some_and(|(a, b)| a != b);
        Ok((both.min <= both.max && !contradicts).then_some(both))
    }

    fn without(&self, other: &Self, algebra: &mut Algebra, out: &mut Vec<Self>) -> Result<()> {
        let mut escapes = Vec::new();
        escapes.extend(other.min.checked_sub(1).map(|max| Self::sized(0, max)));
        escapes.extend(other.max.checked_add(1).map(|min| Self::sized(min, UNBOUNDED)));
        escapes.extend(other.unique.map(|unique| Self { unique: Some(!unique), ..Self::default() }));
        for &atom in other.atoms.iter().filter(|atom| !self.atoms.contains(atom)) {
            algebra.spend(algebra.terms.prefix_length(&[atom]).pow(2))?;
            self.escapes(atom, algebra, &mut escapes);
        }
        for escape in &escapes {
            out.extend(self.meet(escape, algebra)?);
        }
        Ok(())
    }

    /// Drops each shape that another covers with the same atoms or none, and a window at least as wide.
    fn merge(shapes: &mut Vec<Self>) {
        let covers = |wide: &Self, narrow: &Self| {
            wide != narrow
                && wide.min <= narrow.min
                && wide.max >= narrow.max
                && wide.unique.is_none_or(|unique| narrow.unique == Some(unique))
                && wide.atoms.len() <= narrow.atoms.len()
                && narrow.atoms.starts_with(&wide.atoms)
                && wide.evaluated == narrow.evaluated
        };
        if shapes.len() <= 64 {
            let all = shapes.clone();
            shapes.retain(|shape| !all.iter().any(|other| covers(other, shape)));
        }
    }
}
