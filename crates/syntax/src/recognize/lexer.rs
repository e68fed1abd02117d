//! The lexer: the automata of the terminals that the parser expects, run side by side.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::{Lists, Recognizer, slot};
use crate::bits::BitSet;
use crate::compile::{Class, State, TerminalId};

/// A state of the lexer: one state of each terminal that the lexeme so far may become.
pub type LexId = u32;

/// A set of classes that may not come next. 0 is the empty one.
pub type GuardId = u32;

/// One way in which a lexeme can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct End {
    /// What it is. The number of a terminal stands for it alone, and larger ones for several.
    pub(super) terminals: u32,
    /// Whether the parser stays as it was.
    pub is_ignored: bool,
    /// What may not come next.
    pub guard: GuardId,
}

pub(super) struct Lexer {
    pub states: Lists<State>,
    rows: Vec<Option<Box<Row>>>,
    pub terminal_sets: Lists<TerminalId>,
    guards: IndexSet<BitSet, FxBuildHasher>,
}

struct Row {
    live: BitSet,
    /// For each live class.
    next: Vec<LexId>,
    /// Each with the classes that can come after it.
    ends: Vec<(End, BitSet)>,
}

impl Lexer {
    pub(super) fn new() -> Self {
        Self {
            states: Lists::new(),
            rows: Vec::new(),
            terminal_sets: Lists::new(),
            guards: IndexSet::from_iter([BitSet::default()]),
        }
    }
}

impl Recognizer {
    /// The state after a character of that class.
    #[inline]
    pub fn step(&mut self, state: LexId, class: Class) -> Option<LexId> {
        let row = self.row(state);
        Some(row.next[row.live.rank(class)?])
    }

    /// The classes that a state can step on.
    #[inline]
    pub fn live(&mut self, state: LexId) -> &BitSet {
        &self.row(state).live
    }

    /// The way of that number in which a lexeme can end in `state`, with the classes that can then come.
    #[inline]
    pub fn end(&mut self, state: LexId, number: usize) -> Option<(End, &BitSet)> {
        self.row(state).ends.get(number).map(|(end, follow)| (*end, follow))
    }

    /// The way in which a lexeme ends in `state` as `terminal`, which it has to match.
    pub fn end_as(&mut self, state: LexId, terminal: TerminalId) -> Option<End> {
        let is_ignored = self.compiled.terminal(terminal).is_ignored();
        let mut ends = self.row(state).ends.iter().map(|end| end.0);
        ends.find(|end| if is_ignored { end.is_ignored && end.terminals == terminal } else { !end.is_ignored })
    }

    /// The states of terminals that a state is made of.
    pub fn threads(&self, state: LexId) -> &[State] {
        self.lexer.states.get(state)
    }

    /// A guard's classes.
    #[inline]
    pub fn guard(&self, guard: GuardId) -> &BitSet {
        &self.lexer.guards[guard as usize]
    }

    /// The guard of these classes.
    pub fn guard_of(&mut self, classes: BitSet) -> GuardId {
        self.lexer.guards.insert_full(classes).0 as GuardId
    }

    #[inline]
    fn row(&mut self, state: LexId) -> &Row {
        if self.lexer.rows.get(state as usize).is_none_or(Option::is_none) {
            self.add_row(state);
        }
        self.lexer.rows[state as usize].as_ref().expect("it has just been added")
    }

    #[cold]
    fn add_row(&mut self, state: LexId) {
        let (compiled, threads) = (self.compiled.clone(), self.lexer.states.get(state).clone());
        let automata = &compiled.automata;
        let mut edges = Vec::from_iter(threads.iter().flat_map(|&thread| automata.edges(thread)).copied());
        edges.sort_unstable();
        let (mut row, mut targets) = (Row { live: BitSet::default(), next: Vec::new(), ends: Vec::new() }, Vec::new());
        for on_one_class in edges.chunk_by(|a, b| a.0 == b.0) {
            let is_as_before = targets.iter().eq(on_one_class.iter().map(|edge| &edge.1));
            targets.clear();
            targets.extend(on_one_class.iter().map(|edge| edge.1));
            row.live.insert(on_one_class[0].0);
            row.next.push(
                row.next.last().copied().filter(|_| is_as_before).unwrap_or_else(|| self.lexer.states.number(&targets)),
            );
        }

        let matched =
            threads.iter().filter(|&&thread| automata.distance(thread) == 0).map(|&thread| automata.terminal(thread));
        let (ignored, terminals): (Vec<_>, Vec<_>) = matched.partition(|&id| compiled.terminal(id).is_ignored());
        for id in ignored {
            let guard = self.guard_of(compiled.terminal(id).guard.clone());
            row.ends.push((End { terminals: id, is_ignored: true, guard }, compiled.terminal(id).follow.clone()));
        }
        if !terminals.is_empty() {
            let (mut follow, mut guard) = (BitSet::default(), BitSet::default());
            terminals.iter().for_each(|&id| _ = follow.add(&compiled.terminal(id).follow));
            if let Some(unguarded) = &compiled.unguarded {
                guard = edges.iter().filter(|edge| automata.distance(edge.1) == 0).map(|edge| edge.0).collect();
                terminals.iter().for_each(|&id| _ = guard.add(&compiled.terminal(id).guard));
                guard = guard.without(unguarded);
            }
            let terminals = match terminals[..] {
                [only] => only,
                _ => compiled.terminals.len() as u32 + self.lexer.terminal_sets.number(&terminals),
            };
            let follow = follow.without(&guard);
            row.ends.push((End { terminals, is_ignored: false, guard: self.guard_of(guard) }, follow));
        }
        self.bytes += size_of::<Row>() + size_of_val(&row.next[..]) + row.live.heap_size() * (1 + row.ends.len());
        *slot(&mut self.lexer.rows, state) = Some(Box::new(row));
    }
}
