//! Finds how far a lexeme can run on over some set of characters, so that tokens made of those need not be looked at.
//!
//! Inside SQL's name `ab` that set is the letters, the digits and `_`, without end. Another token can only fit if it has a character
//! that may follow a name. Under `[a-z]{1,9}` it is the letters, for seven more, and no other token fits.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::{LexId, Recognizer};
use crate::bits::BitSet;
use crate::compile::{Compiled, State};

/// A set that stands for less text than this is quicker to walk through.
const LEAST_WEIGHT: u32 = 8;
const MAX_STATES: usize = 1024;
/// A run this long takes nearly every token of its characters.
const LONG: u32 = 24;

/// What can be said of all texts from a state of the lexer.
pub struct Stretch {
    /// Every text of these fits, up to the length.
    pub classes: BitSet,
    /// In characters. `u32::MAX` is longer than any token.
    pub length: u32,
    /// Whether no longer text of those classes fits.
    pub is_exact: bool,
    /// A text with other classes than those can only fit if it has one of these, or is longer and the length is not exact.
    pub leaving: BitSet,
}

/// The same for one terminal's automaton.
#[derive(Clone)]
pub(super) struct Run {
    stretch: (BitSet, u32, bool),
    /// The other classes on the edges of its states.
    others: BitSet,
    /// Whether some, and whether all, of its texts match.
    matches: (bool, bool),
}

pub(super) type Runs = FxHashMap<State, Option<Run>>;

impl Recognizer {
    /// The widest stretch from `state`, for tokens of at most `horizon` characters.
    pub fn stretch(&mut self, state: LexId, horizon: u32) -> Option<Stretch> {
        let (compiled, threads) = (&*self.compiled, self.lexer.states.get(state));
        let weight =
            |thread: State| compiled.alphabet.weight(compiled.automata.edges(thread).iter().map(|edge| edge.0));
        let own = threads
            .iter()
            .copied()
            .max_by_key(|&thread| weight(thread))
            .filter(|&thread| weight(thread) >= LEAST_WEIGHT)?;
        let run = self.runs.entry(own).or_insert_with(|| {
            self.bytes += size_of::<Run>();
            Run::widest(compiled, own, horizon)
        });
        let Run { stretch: (classes, length, mut is_exact), others: mut leaving, matches } = run.clone()?;

        // While each longer text matches too, the lexeme cannot end before a character of the stretch.
        let unguarded = compiled.unguarded.as_ref().filter(|_| matches.1 && length == u32::MAX);
        let inner_ends =
            unguarded.map_or_else(|| classes.clone(), |unguarded| classes.without(&classes.without(unguarded)));
        for &thread in &**threads {
            let (terminal, live) = (compiled.terminal_of(thread), compiled.automata.live(thread));
            let runs_along = thread != own && live.meets(&classes);
            leaving.add(if runs_along { &terminal.used } else { &live });
            is_exact &= !runs_along;
            if runs_along || (thread == own && matches.0) {
                leaving.add(&terminal.follow);
                if terminal.follow.meets(if terminal.is_ignored() { &classes } else { &inner_ends }) {
                    (leaving, is_exact) = ((0..compiled.alphabet.count() as u32).collect(), false);
                }
            }
        }
        Some(Stretch { leaving: leaving.without(&classes), classes, length, is_exact })
    }
}

impl Run {
    /// Over all of the state's classes if that gets far, and otherwise over those that most often lead to one state.
    fn widest(compiled: &Compiled, state: State, horizon: u32) -> Option<Self> {
        let whole = Self::over(compiled, state, compiled.automata.live(state), horizon);
        if whole.stretch.1 >= LONG || whole.stretch.2 {
            return Some(whole);
        }
        let mut edges = compiled.automata.edges(state).to_vec();
        edges.sort_unstable_by_key(|edge| edge.1);
        let weight = |edges: &[(u32, State)]| compiled.alphabet.weight(edges.iter().map(|edge| edge.0));
        let widest = edges
            .chunk_by(|a, b| a.1 == b.1)
            .max_by_key(|edges| weight(edges))
            .filter(|edges| weight(edges) >= LEAST_WEIGHT)?;
        Some(Self::over(compiled, state, widest.iter().map(|edge| edge.0).collect(), horizon))
            .filter(|run| run.stretch.1 > 1 || run.stretch.2)
    }

    /// Goes breadth first, to the first state that lacks one of `classes`.
    fn over(compiled: &Compiled, start: State, classes: BitSet, horizon: u32) -> Self {
        let (automata, count) = (&compiled.automata, classes.iter().count());
        let (mut others, mut matches, mut is_layered) = (BitSet::default(), (false, true), true);
        let (mut layer, mut depths) = (vec![start], FxHashMap::from_iter([(start, 0)]));
        for depth in 0..=horizon {
            let (mut next, mut counts) = (Vec::new(), (usize::MAX, 0));
            for &state in &layer {
                let mut found = 0;
                for &(class, target) in automata.edges(state) {
                    if !classes.contains(class) {
                        others.insert(class);
                        continue;
                    }
                    let is_match = automata.distance(target) == 0;
                    (found, matches) = (found + 1, (matches.0 || is_match, matches.1 && is_match));
                    match depths.entry(target) {
                        Entry::Occupied(earlier) => is_layered &= *earlier.get() == depth + 1,
                        Entry::Vacant(vacant) => next.push(*vacant.insert_entry(depth + 1).key()),
                    }
                }
                counts = (counts.0.min(found), counts.1.max(found));
            }
            if counts.0 < count || depths.len() > MAX_STATES {
                return Self { stretch: (classes, depth, is_layered && counts.1 == 0), others, matches };
            } else if next.is_empty() {
                break;
            }
            layer = next;
        }
        Self { stretch: (classes, u32::MAX, false), others, matches }
    }
}
