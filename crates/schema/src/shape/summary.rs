//! A quick outline of a term: its types and its listed values.
//!
//! It needs no expansion, so it can be asked of a shape's children. That is how a tag such as `"kind": {"const": "a"}`
//! shows that two object shapes never meet.

use std::rc::Rc;

use super::{Algebra, common_strings, sorted};
use crate::decimal::Decimal;
use crate::string_set::StringSet;
use crate::term::{Term, TermId, types};

/// A superset of the values that fit a term.
#[derive(Clone)]
pub(super) struct Summary {
    pub types: u8,
    /// `None` for all of them.
    strings: Option<StringSet>,
    /// Sorted, and `None` for all of them.
    numbers: Option<Rc<[Decimal]>>,
    /// Whether all of these values fit.
    exact: bool,
}

impl Summary {
    const UNKNOWN: Self = Self { types: types::ALL, strings: None, numbers: None, exact: false };
    const ALL: Self = Self { types: types::ALL, strings: None, numbers: None, exact: true };

    fn meet(&self, other: &Self) -> Self {
        let strings = common_strings(&self.strings, &other.strings);
        let numbers: Option<Rc<[Decimal]>> = match (&self.numbers, &other.numbers) {
            (Some(a), Some(b)) => Some(in_both(a, b).collect()),
            (a, b) => a.as_ref().or(b.as_ref()).cloned(),
        };
        let mut types = self.types & other.types;
        if strings.as_ref().is_some_and(|list| list.is_empty()) {
            types &= !types::STRING;
        }
        if numbers.as_ref().is_some_and(|list| list.is_empty()) {
            types &= !types::NUMBER;
        }
        Self { types, strings, numbers, exact: self.exact && other.exact }
    }

    fn join(branches: &[Self], exact: bool) -> Self {
        let having = |bit| branches.iter().filter(move |branch| branch.types & bit != 0);
        let strings: Option<Vec<_>> = having(types::STRING).map(|branch| branch.strings.as_ref()).collect();
        let numbers: Option<Vec<_>> = having(types::NUMBER).map(|branch| branch.numbers.as_deref()).collect();
        Self {
            types: branches.iter().fold(0, |types, branch| types | branch.types),
            strings: strings.map(StringSet::union),
            numbers: numbers.map(|lists| sorted(lists.concat()).into()),
            exact: exact && branches.iter().all(|branch| branch.exact),
        }
    }

    /// The one value that may fit, if that is a string.
    pub(super) fn only_string(&self) -> Option<&str> {
        self.strings.as_ref().filter(|strings| self.types == types::STRING && strings.len() == 1)?.iter().next()
    }

    /// Whether some value may fit both.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let share_a_string = || match (&self.strings, &other.strings) {
            (Some(a), Some(b)) => a.overlaps(b),
            _ => true,
        };
        let share_a_number = || match (&self.numbers, &other.numbers) {
            (Some(a), Some(b)) => in_both(a, b).next().is_some(),
            _ => true,
        };
        let both = self.types & other.types;
        both & !(types::STRING | types::NUMBER) != 0
            || (both & types::STRING != 0 && share_a_string())
            || (both & types::NUMBER != 0 && share_a_number())
    }

    /// Whether every value that fits this surely fits `other`.
    fn implies(&self, other: &Self) -> bool {
        let strings_fit = || match (&self.strings, &other.strings) {
            (Some(a), Some(b)) => a.is_subset(b),
            (_, b) => b.is_none(),
        };
        let numbers_fit = || match (&self.numbers, &other.numbers) {
            (Some(a), Some(b)) => a.iter().all(|number| b.binary_search(number).is_ok()),
            (_, b) => b.is_none(),
        };
        other.exact
            && self.types & !other.types == 0
            && (self.types & types::STRING == 0 || strings_fit())
            && (self.types & types::NUMBER == 0 || numbers_fit())
    }
}

/// The numbers that are in both sorted lists.
fn in_both<'n>(a: &'n [Decimal], b: &'n [Decimal]) -> impl Iterator<Item = Decimal> + 'n {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    short.iter().copied().filter(move |number| long.binary_search(number).is_ok())
}

impl Algebra<'_> {
    pub(super) fn summary(&mut self, term: TermId) -> Summary {
        self.summary_within(term, self.limits.nesting)
    }

    /// The summary of a value that has to fit all of `conditions`.
    pub(super) fn summary_of_all(&mut self, conditions: &[TermId]) -> Summary {
        conditions.iter().fold(Summary::ALL, |so_far, &condition| so_far.meet(&self.summary(condition)))
    }

    /// Whether a value that fits all of `conditions` surely fits `goal`.
    pub(super) fn implies(&mut self, conditions: &[TermId], goal: TermId) -> bool {
        conditions.contains(&goal) || self.summary_of_all(conditions).implies(&self.summary(goal))
    }

    fn summary_within(&mut self, term: TermId, levels: usize) -> Summary {
        let term = self.terms.resolved(term);
        if self.summaries.len() <= term.index() {
            self.summaries.resize(term.index() + 1, None);
        }
        if let Some(known) = &self.summaries[term.index()] {
            return known.clone();
        }
        let Some(levels) = levels.checked_sub(1) else { return Summary::UNKNOWN };
        // What a cycle finds when it comes back to this term.
        self.summaries[term.index()] = Some(Summary::UNKNOWN);
        let atom = self.terms.get(term).clone();
        let mut of = |term| self.summary_within(term, levels);
        let summary = match atom {
            Term::Types(types) => Summary { types, ..Summary::ALL },
            Term::Strings(strings) => Summary { strings: Some(strings), ..Summary::ALL },
            Term::Numbers(numbers) => Summary { numbers: Some(numbers), ..Summary::ALL },
            Term::All(parts) => parts.iter().fold(Summary::ALL, |so_far, &part| so_far.meet(&of(part))),
            Term::Any(branches) => Summary::join(&branches.iter().map(|&branch| of(branch)).collect::<Vec<_>>(), true),
            Term::One(branches) => Summary::join(&branches.iter().map(|&branch| of(branch)).collect::<Vec<_>>(), false),
            Term::Unevaluated { base, .. } => Summary { exact: false, ..of(base) },
            Term::Silent(inner) => of(inner),
            _ => Summary::UNKNOWN,
        };
        self.summaries[term.index()] = Some(summary.clone());
        summary
    }
}
