//! A set of strings given by an automaton and a length window.
//!
//! Lengths are counters beside the automaton, so a bound of a billion costs nothing. To keep the two from leading into a
//! dead end together, each state knows the shortest match that is still long enough.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Dfa, State, UNBOUNDED};
use crate::term::Interner;

const NONE: u32 = u32::MAX;

/// Counting stops this many characters ahead, with the count so far as a lower bound.
const COUNTING_DEPTH: u64 = 1024;

/// The strings that an automaton accepts, of between `min` and `max` characters.
#[derive(Debug)]
pub struct Language {
    /// The automaton.
    pub dfa: Arc<Dfa>,
    /// The fewest characters, or 0 where the automaton already sees to it.
    pub min: u64,
    /// The most characters, or [`UNBOUNDED`] where the automaton already sees to it.
    pub max: u64,
    /// `excess[k][state]`: by how much the shortest match of at least `k` more characters exceeds `k`. Past its end, the
    /// rows repeat from `cycle_start`. It is empty when there is no minimum.
    excess: Interner<Vec<u32>>,
    cycle_start: usize,
    /// The most characters that any state needs to reach a match.
    margin: u64,
    /// Whether every live state can reach a match within the window, while short of `min`.
    short_is_safe: bool,
}

/// A count of strings, up to a cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    /// There are at least this many.
    pub at_least: u64,
    /// There are no more.
    pub exact: bool,
}

impl Language {
    /// `None` if the table of lengths would take more than `max_cells` entries to work out.
    pub(crate) fn new(dfa: Arc<Dfa>, min: u64, max: u64, max_cells: usize) -> Option<Self> {
        let min = if u64::from(dfa.shortest()[dfa.start() as usize]) >= min { 0 } else { min };
        let max = if dfa.longest().is_some_and(|longest| u64::from(longest) <= max) { UNBOUNDED } else { max };
        let (mut excess, mut cycle_start) = (Interner::default(), 0);
        if min > 0 {
            let mut row = dfa.shortest().to_vec();
            while excess.len() as u64 <= min {
                let best_after =
                    |state| dfa.successors(state).iter().map(|&next| row[next as usize]).min().unwrap_or(NONE);
                let next_row = (0..row.len() as State).map(best_after).collect();
                if let (earlier, false) = excess.insert_full(std::mem::replace(&mut row, next_row)) {
                    cycle_start = earlier;
                    break;
                }
                if excess.len() * row.len() > max_cells {
                    return None;
                }
            }
        }
        let worst = |row: &[u32]| row[1..].iter().copied().max().unwrap_or(0);
        let margin = if max == UNBOUNDED { 0 } else { worst(dfa.shortest()).into() };
        let short_is_safe = excess.iter().all(|row| worst(row) != NONE && min + u64::from(worst(row)) <= max);
        Some(Self { dfa, min, max, excess, cycle_start, margin, short_is_safe })
    }

    /// Whether it holds every string from some length on.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.dfa.is_any() && self.max == UNBOUNDED
    }

    /// The fewest further characters that make a match, from `state` with `length` characters written.
    #[inline]
    pub fn shortest(&self, state: State, length: u64) -> Option<u64> {
        let lacking = self.min.saturating_sub(length);
        let row = match lacking as usize {
            0 => self.dfa.shortest(),
            k if k < self.excess.len() => &self.excess[k],
            k => &self.excess[self.cycle_start + (k - self.cycle_start) % (self.excess.len() - self.cycle_start)],
        };
        let excess = row[state as usize];
        let more = lacking + u64::from(excess);
        (excess != NONE && length + more <= self.max).then_some(more)
    }

    /// Whether a match can still be reached.
    #[inline]
    pub fn is_open(&self, state: State, length: u64) -> bool {
        self.shortest(state, length).is_some()
    }

    /// Whether the string may end here.
    #[inline]
    pub fn is_match(&self, state: State, length: u64) -> bool {
        self.dfa.is_accepting(state) && (self.min..=self.max).contains(&length)
    }

    /// Whether some character among `codes` keeps a match within reach.
    pub fn takes_any_of(&self, state: State, length: u64, codes: RangeInclusive<u32>) -> bool {
        let successors = self.dfa.successors(state);
        self.dfa.classes_in(codes).any(|(_, class)| self.is_open(successors[class], length + 1))
    }

    /// Up to how many further characters every live state is open, so that only the automaton has a say.
    #[inline]
    pub fn safe_length(&self, state: State, length: u64) -> Option<u64> {
        if self.dfa.is_universal(state) {
            return Some(self.max - length);
        }
        (self.short_is_safe || length >= self.min).then(|| self.max.saturating_sub(length + self.margin))
    }

    /// Counts the ways to finish the string, stopping once there are `cap` of them.
    pub fn count(&self, state: State, length: u64, cap: u64) -> Tally {
        let many = Tally { at_least: cap, exact: false };
        let mut ways = FxHashMap::from_iter(self.is_open(state, length).then_some((state, 1u64)));
        let mut finished = 0;
        for depth in 0.. {
            // Each way that is still open ends in a string of its own.
            let at_least = ways.values().fold(finished, |sum: u64, &count| sum.saturating_add(count));
            let in_cycle = self.max == UNBOUNDED && depth > self.dfa.state_count() as u64 && !ways.is_empty();
            if at_least >= cap || in_cycle {
                return many;
            } else if ways.is_empty() || depth == COUNTING_DEPTH {
                return Tally { at_least, exact: ways.is_empty() };
            }
            for (state, count) in std::mem::take(&mut ways) {
                finished += if self.is_match(state, length + depth) { count } else { 0 };
                for (class, &next) in self.dfa.successors(state).iter().enumerate() {
                    if self.is_open(next, length + depth + 1) {
                        let total = ways.entry(next).or_default();
                        *total = total.saturating_add(count.saturating_mul(self.dfa.class_size(class).into()));
                    }
                }
            }
        }
        many
    }

    pub(super) fn heap_size(&self) -> usize {
        self.dfa.heap_size() + self.excess.len() * size_of_val(self.dfa.shortest())
    }

    /// All the strings of a language that [`Language::count`] has found to be small.
    pub(crate) fn strings(&self) -> Vec<String> {
        let (mut found, mut pending) = (Vec::new(), vec![(String::new(), self.dfa.start(), 0)]);
        while let Some((text, state, length)) = pending.pop() {
            for (codes, class) in self.dfa.classes_in(0..=char::MAX.into()) {
                let next = self.dfa.successors(state)[class];
                if self.is_open(next, length + 1) {
                    pending.extend(codes.filter_map(char::from_u32).map(|c| (format!("{text}{c}"), next, length + 1)));
                }
            }
            if self.is_match(state, length) {
                found.push(text);
            }
        }
        found
    }
}
