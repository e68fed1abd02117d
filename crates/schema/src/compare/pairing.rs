//! Decides which old alternative of a union each new one continues.

use super::{Comparison, Verdict};
use crate::refusal::Result;
use crate::shape::Shape;
use crate::term::{Interner, Name, TermId};

/// How many old alternatives that look equally close are compared in full.
const MAX_TRIALS: usize = 8;

/// What an alternative is recognised by.
#[derive(Default)]
pub(super) struct Likeness {
    pub keys: Interner<Name>,
    /// The keys that have one string as their value.
    pub tags: Vec<(Name, Name)>,
}

pub(super) trait Container: Shape {
    fn term(&self, comparison: &mut Comparison<'_>) -> TermId;

    fn likeness(&self, comparison: &mut Comparison<'_>) -> Result<Likeness>;

    fn compare(old: &Self, new: &Self, comparison: &mut Comparison<'_>) -> Result<()>;

    /// Reports what a `lost` alternative promised, and a continued one does not in its `fresh` values.
    fn compare_merged(_lost: &Self, _new: &Self, _fresh: TermId, _: &mut Comparison<'_>) -> Result<()> {
        Ok(())
    }
}

impl Likeness {
    /// The shared tags, then the share of the keys in thousandths. `None` if it is another variant.
    fn closeness(&self, old: &Self, is_only: bool) -> Option<(usize, usize)> {
        let conflicts = |(key, value): &(Name, Name)| old.tags.iter().any(|tag| tag.0 == *key && tag.1 != *value);
        if self.tags.iter().any(conflicts) {
            return None;
        }
        let shared = self.keys.intersection(&old.keys).count();
        let is_related = is_only || shared > 0 || old.keys.is_empty();
        let tags = self.tags.iter().filter(|tag| old.tags.contains(tag)).count();
        is_related.then(|| (tags, 1000 * (shared + 1) / (self.keys.len() + old.keys.len() - shared + 1)))
    }
}

impl Comparison<'_> {
    pub(super) fn alternatives<C: Container>(&mut self, old: &[C], new: &[C]) -> Result<()> {
        match (old, new) {
            ([], _) | (_, []) => return Ok(()),
            ([old], [new]) => return C::compare(old, new, self),
            _ => self.algebra.spend(old.len() * new.len())?,
        }
        let known = old.iter().map(|shape| shape.likeness(self)).collect::<Result<Vec<_>>>()?;
        let (mut is_continued, mut continuing, mut added) = (vec![false; old.len()], Vec::new(), Vec::new());
        for (position, shape) in new.iter().enumerate() {
            let likeness = shape.likeness(self)?;
            let closeness = Vec::from_iter(known.iter().map(|known| likeness.closeness(known, old.len() == 1)));
            let best = closeness.iter().max().copied().flatten();
            let mut closest =
                Vec::from_iter((0..old.len()).filter(|&index| best.is_some() && closeness[index] == best));
            closest.sort_by_key(|&index| (old[index] != *shape, index.abs_diff(position)));
            closest.truncate(MAX_TRIALS);
            if let Some(index) = self.gentlest(old, &closest, shape)? {
                is_continued[index] = true;
                continuing.push(shape);
            } else {
                added.push((shape, likeness));
            }
        }
        let lost = old.iter().zip(&known).zip(is_continued).filter(|(_, is_continued)| !is_continued);
        let lost = Vec::from_iter(lost.map(|(lost, _)| lost));
        // One in place of one, with no tag to tell them apart, is that one with other fields.
        if let ([(old, known)], [(new, likeness)]) = (&lost[..], &added[..])
            && likeness.closeness(known, true).is_some()
        {
            return C::compare(old, new, self);
        }
        for (shape, likeness) in added {
            let probe = shape.term(self);
            self.report(Verdict::Risk, format!("it has a new alternative{}", self.described(&likeness)), Some(probe));
        }
        for (shape, likeness) in lost {
            let (fresh, beyond_new, term) = (self.none_of(old), self.none_of(new), shape.term(self));
            continuing.iter().take(MAX_TRIALS).try_for_each(|new| C::compare_merged(shape, new, fresh, self))?;
            let gone = self.all(&[term, beyond_new]);
            if self.has_value(gone).unwrap_or(true) {
                self.report(
                    Verdict::Compatible,
                    format!("it has lost an alternative{}", self.described(likeness)),
                    None,
                );
            }
        }
        Ok(())
    }

    fn none_of<C: Container>(&mut self, shapes: &[C]) -> TermId {
        let terms = Vec::from_iter(shapes.iter().map(|shape| shape.term(self)));
        let negated = Vec::from_iter(terms.into_iter().map(|term| self.algebra.terms.not(term)));
        self.all(&negated)
    }

    /// Keeps the findings against the candidate from which `new` differs least.
    fn gentlest<C: Container>(&mut self, old: &[C], candidates: &[usize], new: &C) -> Result<Option<usize>> {
        let (before, mut trials) = (self.found.len(), Vec::new());
        for &index in candidates {
            C::compare(&old[index], new, self)?;
            trials.push((index, self.found.split_off(before)));
            if trials.last().is_some_and(|(_, found)| found.is_empty()) {
                break;
            }
        }
        let least =
            trials.into_iter().min_by_key(|(_, found)| (found.iter().map(|one| one.verdict).max(), found.len()));
        Ok(least.map(|(index, found)| {
            self.found.extend(found);
            index
        }))
    }

    fn described(&self, likeness: &Likeness) -> String {
        let text = |name: Name| self.algebra.terms.text(name);
        match (likeness.tags.first(), likeness.keys.first()) {
            (Some(&(key, value)), _) => format!(", in which {:?} is {:?}", text(key), text(value)),
            (None, Some(&key)) => format!(", with the key {:?}", text(key)),
            (None, None) => String::new(),
        }
    }
}
