//! Number shapes: intervals, a divisor and non-divisors.

use super::{Algebra, Shape, sorted};
use crate::decimal::Decimal;
use crate::refusal::{Fault, Result};
use crate::term::{Interner, Term};

/// A place between numbers, so that open and closed ends compare alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Cut {
    Bottom,
    /// Just above the value if the flag is set, and just below it otherwise.
    At(Decimal, bool),
    Top,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NumberShape {
    /// Sorted and disjoint. A listed value is an interval of one point.
    pub intervals: Vec<(Cut, Cut)>,
    pub step: Option<Decimal>,
    /// The number is a multiple of none of these.
    pub non_steps: Vec<Decimal>,
    /// Whether it must be written without a fraction, or with one. Only draft 4's `integer` makes that a condition.
    pub bare: Option<bool>,
    /// Whether its type is `integer`, so that no fraction is generated. A negation takes no notice of this.
    pub integer: bool,
}

impl Default for NumberShape {
    fn default() -> Self {
        Self::within(vec![(Cut::Bottom, Cut::Top)])
    }
}

impl NumberShape {
    fn within(intervals: Vec<(Cut, Cut)>) -> Self {
        Self { intervals, step: None, non_steps: Vec::new(), bare: None, integer: false }
    }

    pub(super) fn of_atom(atom: &Term) -> Option<Self> {
        Some(match *atom {
            Term::Integer { bare } => {
                Self { step: Some(Decimal::ONE), bare: bare.then_some(true), integer: true, ..Self::default() }
            }
            Term::MultipleOf(step) => Self { step: Some(step), ..Self::default() },
            Term::Minimum { value, exclusive } => Self::within(vec![(Cut::At(value, exclusive), Cut::Top)]),
            Term::Maximum { value, exclusive } => Self::within(vec![(Cut::Bottom, Cut::At(value, !exclusive))]),
            Term::Numbers(ref values) => {
                Self::within(values.iter().map(|&value| (Cut::At(value, false), Cut::At(value, true))).collect())
            }
            _ => return None,
        })
    }

    /// The one value of an interval, if it has only one.
    pub(crate) fn point(&(low, high): &(Cut, Cut)) -> Option<Decimal> {
        match (low, high) {
            (Cut::At(a, _), Cut::At(b, _)) if a == b => Some(a),
            _ => None,
        }
    }

    fn gaps(&self) -> Vec<(Cut, Cut)> {
        let lows = [Cut::Bottom].into_iter().chain(self.intervals.iter().map(|interval| interval.1));
        let highs = self.intervals.iter().map(|interval| interval.0).chain([Cut::Top]);
        lows.zip(highs).filter(|(low, high)| low < high).collect()
    }
}

impl Shape for NumberShape {
    fn meet(&self, other: &Self, algebra: &mut Algebra) -> Result<Option<Self>> {
        algebra.spend(self.intervals.len() + other.intervals.len())?;
        if self.bare.zip(other.bare).is_some_and(|(a, b)| a != b) {
            return Ok(None);
        }
        let step = match self.step.zip(other.step) {
            Some((a, b)) => {
                Some(a.lcm(b).ok_or_else(|| Fault::limit("these divisors have no common multiple within 38 digits"))?)
            }
            None => self.step.or(other.step),
        };
        let non_steps = sorted(self.non_steps.iter().chain(&other.non_steps).copied());
        let avoided = |value: Decimal| non_steps.iter().any(|&non_step| value.is_multiple_of(non_step));
        let mut intervals = Vec::new();
        for &(low, high) in &self.intervals {
            let first = other.intervals.partition_point(|interval| interval.1 <= low);
            let overlapping = other.intervals[first..].iter().take_while(|interval| interval.0 < high);
            intervals.extend(overlapping.map(|interval| (low.max(interval.0), high.min(interval.1))));
        }
        intervals.retain(|interval| {
            Self::point(interval)
                .is_none_or(|value| step.is_none_or(|step| value.is_multiple_of(step)) && !avoided(value))
        });
        let empty = intervals.is_empty() || step.is_some_and(avoided);
        let (bare, integer) = (self.bare.or(other.bare), self.integer || other.integer);
        Ok((!empty).then_some(Self { intervals, step, non_steps, bare, integer }))
    }

    fn without(&self, other: &Self, algebra: &mut Algebra, out: &mut Vec<Self>) -> Result<()> {
        let shared = || Self::within(other.intervals.clone());
        let mut escapes = vec![Self::within(other.gaps())];
        escapes.extend(other.step.map(|step| Self { non_steps: vec![step], ..shared() }));
        escapes.extend(other.non_steps.iter().map(|&step| Self { step: Some(step), ..shared() }));
        escapes.extend(other.bare.map(|bare| Self {
            bare: Some(!bare),
            step: (!bare).then_some(Decimal::ONE),
            ..shared()
        }));
        for escape in &escapes {
            out.extend(self.meet(escape, algebra)?);
        }
        Ok(())
    }

    /// Shapes that differ only in their intervals become one.
    fn merge(shapes: &mut Vec<Self>) {
        let (mut kinds, mut all_intervals) = (Interner::default(), Vec::new());
        for mut shape in shapes.drain(..) {
            let intervals = std::mem::take(&mut shape.intervals);
            let kind = kinds.insert_full(shape).0;
            all_intervals.resize(kinds.len(), Vec::new());
            all_intervals[kind].extend(intervals);
        }
        shapes.extend(kinds.into_iter().zip(all_intervals).map(|(kind, mut intervals)| {
            intervals.sort_unstable();
            intervals.dedup_by(|later, earlier| {
                let touches = later.0 <= earlier.1;
                if touches {
                    earlier.1 = earlier.1.max(later.1);
                }
                touches
            });
            Self { intervals, ..kind }
        }));
    }
}
