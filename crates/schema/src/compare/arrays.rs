//! Compares two arrays item by item.

use super::containers::Selector;
use super::pairing::{Container, Likeness};
use super::{Comparison, Descent, Verdict};
use crate::refusal::Result;
use crate::shape::ArrayShape;
use crate::term::{Term, TermId, UNBOUNDED, types};

impl Container for ArrayShape {
    fn term(&self, comparison: &mut Comparison<'_>) -> TermId {
        let own = [Term::Types(types::ARRAY), Term::ItemCount { min: self.min, max: self.max }];
        let parts = Vec::from_iter(own.into_iter().map(|term| comparison.add(term)).chain(self.atoms.iter().copied()));
        comparison.all(&parts)
    }

    fn likeness(&self, _: &mut Comparison<'_>) -> Result<Likeness> {
        Ok(Likeness::default())
    }

    fn compare(old: &Self, new: &Self, comparison: &mut Comparison<'_>) -> Result<()> {
        let container = new.term(comparison);
        let last = comparison.algebra.terms.prefix_length(&[&old.atoms[..], &new.atoms].concat());
        for index in (0..=last).take_while(|&index| (index as u64) < old.max.min(new.max)) {
            let [before, after] = [old, new].map(|shape| comparison.algebra.terms.item_conditions(&shape.atoms, index));
            let (segment, selector) = match index == last {
                true => ("*".to_owned(), Selector::ItemsFrom(index)),
                false => (index.to_string(), Selector::Item(index)),
            };
            comparison.within(Descent { segment, container, selector }, &before, &after);
        }
        // The items of a tuple are fields.
        let is_tuple = comparison.algebra.terms.prefix_length(&old.atoms) as u64 > new.min;
        for (verdict, min, max, message) in [
            (if is_tuple { Verdict::Breaking } else { Verdict::Risk }, old.min, UNBOUNDED, "it may have fewer items"),
            (Verdict::Risk, 0, old.max, "it may have more items"),
        ] {
            let count = comparison.add(Term::ItemCount { min, max });
            comparison.report_escape(verdict, container, &[count], message)?;
        }
        if (old.min, old.max) != (new.min, new.max) && old.min <= new.min && new.max <= old.max {
            comparison.report(Verdict::Compatible, "its number of items has a narrower range".to_owned(), None);
        }
        if old.unique == Some(true) && new.unique != Some(true) && new.max > 1 {
            // The shortest array of two alike items has the same one twice.
            let two = comparison.add(Term::ItemCount { min: 2, max: UNBOUNDED });
            let probe = (last == 0).then(|| comparison.all(&[container, two]));
            comparison.report(Verdict::Risk, "its items may now repeat".to_owned(), probe);
        }
        let counted = comparison.dropped(&old.atoms, &new.atoms, |atom| matches!(atom, Term::Contains { .. }));
        comparison.report_escape(Verdict::Risk, container, &counted, "it need not contain what it did")
    }
}
