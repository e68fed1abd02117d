//! String shapes: a length window, patterns that must or must not match, and listed values.

use std::sync::Arc;

use super::{Algebra, Shape, common_strings, sorted};
use crate::pattern::{self, Dfa};
use crate::refusal::Result;
use crate::string_set::{Filter, StringSet};
use crate::term::{PatternId, Term, Terms, UNBOUNDED};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StringShape {
    /// In code points.
    pub min: u64,
    pub max: u64,
    /// Each pattern, and whether it must match.
    pub patterns: Vec<(PatternId, bool)>,
    /// If present, the string is one of these.
    pub only: Option<StringSet>,
    /// The string is none of these.
    pub except: StringSet,
}

impl Default for StringShape {
    fn default() -> Self {
        Self { min: 0, max: UNBOUNDED, patterns: Vec::new(), only: None, except: StringSet::default() }
    }
}

impl StringShape {
    pub(super) fn of_atom(atom: &Term) -> Option<Self> {
        Some(match *atom {
            Term::Length { min, max } => Self { min, max, ..Self::default() },
            Term::Pattern(pattern) => Self::matching(pattern, true),
            Term::Strings(ref values) => Self::listed(values.clone()),
            _ => return None,
        })
    }

    pub(crate) fn matching(pattern: PatternId, wanted: bool) -> Self {
        Self { patterns: vec![(pattern, wanted)], ..Self::default() }
    }

    fn listed(values: StringSet) -> Self {
        Self { only: Some(values), ..Self::default() }
    }

    /// Whether the shape holds a string. `None` where that hangs on the part of a format that is not implemented.
    pub(crate) fn holds(&self, text: &str, terms: &Terms) -> Option<bool> {
        if self.only.as_ref().is_some_and(|only| !only.contains(text)) {
            return Some(false);
        }
        self.holds_unlisted(text, terms)
    }

    /// As [`holds`](Self::holds), whatever `only` says.
    fn holds_unlisted(&self, text: &str, terms: &Terms) -> Option<bool> {
        if self.except.contains(text) || !(self.min..=self.max).contains(&(text.chars().count() as u64)) {
            return Some(false);
        }
        let mut holds = Some(true);
        for &(pattern, wanted) in &self.patterns {
            match terms.patterns[pattern].holds(text) {
                Some(matches) if matches != wanted => return Some(false),
                Some(_) => {}
                None => holds = None,
            }
        }
        holds
    }

    /// Those of the listed `values` that surely meet the other conditions.
    pub(crate) fn sure_among(&self, values: &StringSet, terms: &Terms) -> StringSet {
        self.among(values, false, terms)
    }

    fn among(&self, values: &StringSet, keeps_doubtful: bool, terms: &Terms) -> StringSet {
        let Some(present) = values.lengths() else { return StringSet::default() };
        // Bounds beyond the shortest and the longest value all say the same.
        let lengths = self.min.max(*present.start())..=self.max.min(*present.end());
        if lengths == present && self.patterns.is_empty() && self.except.is_empty() {
            return values.clone();
        }
        let filter = || {
            let patterns = self.patterns.iter().map(|&(id, wanted)| (terms.patterns[id].identity(), wanted));
            Filter { lengths, patterns: patterns.collect(), except: self.except.operand(), keeps_doubtful }
        };
        values.filtered(filter, |text| self.holds_unlisted(text, terms).unwrap_or(keeps_doubtful))
    }

    /// Whether it is known of every string whether the shape holds it.
    pub(crate) fn is_exact(&self, terms: &Terms) -> bool {
        self.patterns.iter().all(|&(id, _)| terms.patterns[id].is_exact())
    }

    /// Keeps the listed values that may fit, and only the conditions that are still in doubt for them.
    fn filtered(self, only: &StringSet, algebra: &mut Algebra) -> Result<Option<Self>> {
        algebra.spend(only.len())?;
        let kept = self.among(only, true, &algebra.terms);
        if kept.is_empty() {
            return Ok(None);
        }
        let is_settled = self.is_exact(&algebra.terms) || self.sure_among(&kept, &algebra.terms).len() == kept.len();
        let patterns = if is_settled { Vec::new() } else { self.patterns };
        Ok(Some(Self { patterns, ..Self::listed(kept) }))
    }

    /// Whether the patterns and the maximum length may leave any string.
    fn is_possible(&self, algebra: &mut Algebra) -> Result<bool> {
        let factors = self.patterns.iter().filter_map(|&(id, wanted)| {
            let pattern = &algebra.terms.patterns[id];
            let dfa = if wanted { &pattern.outer } else { &pattern.inner };
            (wanted || pattern.inner_length == UNBOUNDED).then(|| (Arc::clone(dfa), wanted))
        });
        let dfa = pattern::intersection(factors, &algebra.limits)?;
        if self.patterns.len() > 1 {
            algebra.spend(dfa.state_count() * dfa.successors(Dfa::DEAD).len())?;
        }
        Ok(dfa.start() != Dfa::DEAD && u64::from(dfa.shortest()[dfa.start() as usize]) <= self.max)
    }
}

impl Shape for StringShape {
    fn meet(&self, other: &Self, algebra: &mut Algebra) -> Result<Option<Self>> {
        algebra.spend(self.except.len() + other.except.len())?;
        let both = Self {
            min: self.min.max(other.min),
            max: self.max.min(other.max),
            patterns: sorted(self.patterns.iter().chain(&other.patterns).copied()),
            only: common_strings(&self.only, &other.only),
            except: StringSet::union([&self.except, &other.except]),
        };
        if both.min > both.max || both.patterns.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Ok(None);
        }
        match both.only.clone() {
            Some(only) if both == Self::listed(only.clone()) => Ok((!only.is_empty()).then_some(both)),
            Some(only) => both.filtered(&only, algebra),
            None => Ok((both.patterns.is_empty() || both.is_possible(algebra)?).then_some(both)),
        }
    }

    fn without(&self, other: &Self, algebra: &mut Algebra, out: &mut Vec<Self>) -> Result<()> {
        let any = Self::default;
        let mut escapes: Vec<_> = other.patterns.iter().map(|&(id, wanted)| Self::matching(id, !wanted)).collect();
        escapes.extend(other.min.checked_sub(1).map(|max| Self { max, ..any() }));
        escapes.extend(other.max.checked_add(1).map(|min| Self { min, ..any() }));
        escapes.extend(other.only.as_ref().map(|only| Self { except: only.clone(), ..any() }));
        escapes.push(Self::listed(other.except.clone()));
        for escape in &escapes {
            out.extend(self.meet(escape, algebra)?);
        }
        Ok(())
    }

    /// All plain lists become one, and a shape without conditions stands for the rest.
    fn merge(shapes: &mut Vec<Self>) {
        if shapes.contains(&Self::default()) {
            *shapes = vec![Self::default()];
            return;
        }
        let lists = shapes.extract_if(.., |shape| shape.only.is_some() && shape.patterns.is_empty());
        let listed = StringSet::union(&Vec::from_iter(lists.filter_map(|shape| shape.only)));
        if !listed.is_empty() {
            shapes.push(Self::listed(listed));
        }
    }
}
