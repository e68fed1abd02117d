//! Descends into the values of objects and arrays, and what comparing either needs.

use std::rc::Rc;

use super::{Comparison, Descent, Verdict};
use crate::refusal::Result;
use crate::term::{Members, Name, Origin, PatternId, Term, TermId, UNBOUNDED};

/// Which values of a container a descent leads to.
#[derive(Clone)]
pub(super) enum Selector {
    Key(Name),
    /// The keys that are none of these, and that match the pattern if there is one.
    OtherKeys(Rc<[Name]>, Option<PatternId>),
    Item(usize),
    ItemsFrom(usize),
}

impl Comparison<'_> {
    /// The containers in which some value that `descent` leads to fits `inner`.
    pub(super) fn holding(&mut self, descent: &Descent, inner: TermId) -> TermId {
        let member = |name, value| Members::term(vec![(name, value)], Vec::new(), None, Origin::Derived);
        let conditions = match descent.selector {
            Selector::Key(name) => [self.add(member(name, inner)), self.add(Term::Required([name].into()))],
            Selector::OtherKeys(ref names, pattern) => {
                let never = self.algebra.terms.not(inner);
                let named = names.iter().map(|&name| (name, TermId::TRUE)).collect();
                let by_pattern = Vec::from_iter(pattern.map(|pattern| (pattern, never)));
                let none =
                    self.add(Members::term(named, by_pattern, pattern.is_none().then_some(never), Origin::Derived));
                [self.algebra.terms.not(none), TermId::TRUE]
            }
            Selector::Item(index) => {
                let prefix = std::iter::repeat_n(TermId::TRUE, index).chain([inner]).collect();
                let long_enough = Term::ItemCount { min: index as u64 + 1, max: UNBOUNDED };
                [self.add(Term::Items { prefix, rest: None, evaluates: false }), self.add(long_enough)]
            }
            Selector::ItemsFrom(from) => {
                [self.add(Term::Contains { from, item: inner, min: 1, max: UNBOUNDED, evaluates: false }), TermId::TRUE]
            }
        };
        self.all(&[descent.container, conditions[0], conditions[1]])
    }

    /// Compares what two lists of conditions allow, if both allow something.
    pub(super) fn within(&mut self, descent: Descent, old: &[TermId], new: &[TermId]) {
        let (old, new) = (self.all(old), self.all(new));
        if old != TermId::FALSE && new != TermId::FALSE {
            self.trail.push(descent);
            self.values(old, new);
            self.trail.pop();
        }
    }

    /// Reports it if some value of `container` breaks one of the `old` conditions.
    pub(super) fn report_escape(
        &mut self,
        verdict: Verdict,
        container: TermId,
        old: &[TermId],
        message: &str,
    ) -> Result<()> {
        let old = self.all(old);
        let escape = self.minus(container, old);
        if self.has_value(escape)? {
            self.report(verdict, message.to_owned(), Some(escape));
        }
        Ok(())
    }

    /// Those of `old`'s atoms that are not among `new`'s, and that `is_wanted` picks.
    pub(super) fn dropped(&self, old: &[TermId], new: &[TermId], is_wanted: fn(&Term) -> bool) -> Vec<TermId> {
        old.iter().copied().filter(|atom| !new.contains(atom) && is_wanted(self.algebra.terms.get(*atom))).collect()
    }
}
