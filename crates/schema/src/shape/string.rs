//! String shapes: a length window, patterns that must or must not match, and listed values.

use std::rc::Rc;
use std::sync::Arc;

use super::{Algebra, Shape, common, sorted};
use crate::pattern::{self, Dfa};
use crate::refusal::Result;
use crate::term::{Name, PatternId, Term, Terms, UNBOUNDED};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StringShape {
    /// In code points.
    pub min: u64,
    pub max: u64,
    /// Each pattern, and whether it must match.
    pub patterns: Vec<(PatternId, bool)>,
    /// If present, the string is one of these. Sorted.
    pub only: Option<Rc<[Name]>>,
    /// The string is none of these. Sorted.
    pub except: Vec<Name>,
}

impl Default for StringShape {
    fn default() -> Self {
        Self { min: 0, max: UNBOUNDED, patterns: Vec::new(), only: None, except: Vec::new() }
    }
}

impl StringShape {
    pub(super) fn of_atom(atom: &Term) -> Option<Self> {
        Some(match *atom {
            Term::Length { min, max } => Self { min, max, ..Self::default() },
            Term::Pattern(pattern) => Self::matching(pattern, true),
            Term::Strings(ref values) => Self::listed(Rc::clone(values)),
            _ => return None,
        })
    }

    pub(crate) fn matching(pattern: PatternId, wanted: bool) -> Self {
        Self { patterns: vec![(pattern, wanted)], ..Self::default() }
    }

    fn listed(values: Rc<[Name]>) -> Self {
        Self { only: Some(values), ..Self::default() }
    }

    /// Whether the shape holds a string. `None` where that hangs on the part of a format that is not implemented.
    pub(crate) fn holds(&self, name: Name, terms: &Terms) -> Option<bool> {
        let text = terms.text(name);
        let mut verdict = Some(true);
        if self.only.as_ref().is_some_and(|only| only.binary_search(&name).is_err())
            || self.except.binary_search(&name).is_ok()
            || !(self.min..=self.max).contains(&(text.chars().count() as u64))
        {
            return Some(false);
        }
        for &(pattern, wanted) in &self.patterns {
            match terms.patterns[pattern].holds(text) {
                Some(matches) if matches != wanted => return Some(false),
                Some(_) => {}
                None => verdict = None,
            }
        }
        verdict
    }

    /// Keeps the listed values that may fit, and only the conditions that are still in doubt for them.
    fn filtered(self, only: &[Name], algebra: &mut Algebra) -> Result<Option<Self>> {
        algebra.spend(only.len())?;
        let unlisted = Self { only: None, ..self };
        let mut settled = true;
        let kept = only.iter().copied().filter(|&name| {
            let verdict = unlisted.holds(name, &algebra.terms);
            settled &= verdict.is_some();
            verdict != Some(false)
        });
        let kept: Rc<[Name]> = kept.collect();
        let patterns = if settled { Vec::new() } else { unlisted.patterns };
        Ok((!kept.is_empty()).then_some(Self { patterns, ..Self::listed(kept) }))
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
            only: common(&self.only, &other.only),
            except: sorted(self.except.iter().chain(&other.except).copied()),
        };
        if both.min > both.max || both.patterns.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Ok(None);
        }
        match both.only.clone() {
            Some(only) if both == Self::listed(Rc::clone(&only)) => Ok((!only.is_empty()).then_some(both)),
            Some(only) => both.filtered(&only, algebra),
            None => Ok((both.patterns.is_empty() || both.is_possible(algebra)?).then_some(both)),
        }
    }

    fn without(&self, other: &Self, algebra: &mut Algebra, out: &mut Vec<Self>) -> Result<()> {
        let any = Self::default;
        let mut escapes: Vec<_> = other.patterns.iter().map(|&(id, wanted)| Self::matching(id, !wanted)).collect();
        escapes.extend(other.min.checked_sub(1).map(|max| Self { max, ..any() }));
        escapes.extend(other.max.checked_add(1).map(|min| Self { min, ..any() }));
        escapes.extend(other.only.as_ref().map(|only| Self { except: only.to_vec(), ..any() }));
        escapes.push(Self::listed(other.except.as_slice().into()));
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
        let listed = sorted(lists.filter_map(|shape| shape.only).collect::<Vec<_>>().concat());
        shapes.extend((!listed.is_empty()).then(|| Self::listed(listed.into())));
    }
}
