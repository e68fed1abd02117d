//! The deterministic automata of all terminals, in one list of states. From every state a match can be reached.

use std::collections::VecDeque;

use super::{Alphabet, Class, NEVER, Result, TerminalId, Work};
use crate::bits::BitSet;

/// A state of one of the automata.
pub type State = u32;

/// One automaton in the making. It starts in its first state.
#[derive(Clone, Default)]
pub(super) struct Table {
    pub is_accepting: Vec<bool>,
    pub edges: Vec<Vec<(Class, State)>>,
}

impl Table {
    pub(super) fn push(&mut self, is_accepting: bool, edges: Vec<(Class, State)>) {
        self.is_accepting.push(is_accepting);
        self.edges.push(edges);
    }

    /// Exactly `words`, as a trie.
    pub(super) fn of_words(words: &[String], alphabet: &Alphabet) -> Self {
        let (mut table, mut words) = (Self::default(), Vec::from_iter(words));
        words.sort_unstable();
        table.push(false, Vec::new());
        for word in words {
            let mut state = 0;
            for class in word.chars().map(|character| alphabet.of(character)) {
                if table.edges[state].last().is_none_or(|edge| edge.0 != class) {
                    let fresh = table.edges.len() as State;
                    table.edges[state].push((class, fresh));
                    table.push(false, Vec::new());
                }
                state = table.edges[state].last().map_or(0, |edge| edge.1 as usize);
            }
            table.is_accepting[state] = true;
        }
        table
    }

    /// Any text that has none of `words` in it. This is Aho and Corasick's automaton, whose matches are the dead states.
    pub(super) fn without_words(words: &[String], alphabet: &Alphabet, work: &mut Work) -> Result<Self> {
        let trie = Self::of_words(words, alphabet);
        work.spend(trie.edges.len() * alphabet.count())?;
        let (mut rows, mut has_a_word) = (vec![vec![0; alphabet.count()]; trie.edges.len()], trie.is_accepting);
        // Each state comes with that of its longest proper suffix.
        let mut queue = VecDeque::from([(0, 0)]);
        while let Some((state, suffix)) = queue.pop_front() {
            has_a_word[state] |= has_a_word[suffix];
            rows[state] = rows[suffix].clone();
            for &(class, next) in &trie.edges[state] {
                queue.push_back((next as usize, std::mem::replace(&mut rows[state][class as usize], next) as usize));
            }
        }
        let mut table = Self::default();
        for (row, has_a_word) in rows.iter().zip(has_a_word) {
            let edges = alphabet.examples().filter(|_| !has_a_word).map(|(class, _)| (class, row[class as usize]));
            table.push(!has_a_word, edges.collect());
        }
        Ok(table)
    }

    /// Removes the edges on `excluded` and those that lead to no match, and gives each state's distance to a match.
    pub(super) fn trim(&mut self, excluded: &BitSet) -> Vec<u32> {
        let mut sources = vec![Vec::new(); self.edges.len()];
        for (state, edges) in self.edges.iter_mut().enumerate() {
            edges.retain(|edge| !excluded.contains(edge.0));
            for &(_, next) in &*edges {
                if sources[next as usize].last() != Some(&state) {
                    sources[next as usize].push(state);
                }
            }
        }
        let mut distances =
            Vec::from_iter(self.is_accepting.iter().map(|&is_accepting| if is_accepting { 0 } else { NEVER }));
        let mut queue = VecDeque::from_iter((0..distances.len()).filter(|&state| distances[state] == 0));
        while let Some(state) = queue.pop_front() {
            for &source in &sources[state] {
                if distances[source] == NEVER {
                    distances[source] = distances[state] + 1;
                    queue.push_back(source);
                }
            }
        }
        self.edges.iter_mut().for_each(|edges| edges.retain(|edge| distances[edge.1 as usize] != NEVER));
        distances
    }
}

/// The automata of all terminals.
#[derive(Default)]
pub struct Automata {
    edges: Vec<(Class, State)>,
    states: Vec<About>,
}

struct About {
    /// Where its edges start and end.
    edges: (u32, u32),
    terminal: TerminalId,
    distance: u32,
}

impl Automata {
    /// Gives the table's start.
    pub(super) fn add(&mut self, mut table: Table, terminal: TerminalId, excluded: &BitSet) -> State {
        let (start, distances) = (self.states.len() as State, table.trim(excluded));
        for (mut edges, distance) in table.edges.into_iter().zip(distances) {
            let first = self.edges.len() as u32;
            edges.sort_unstable();
            self.edges.extend(edges.into_iter().map(|(class, next)| (class, start + next)));
            self.states.push(About { edges: (first, self.edges.len() as u32), terminal, distance });
        }
        start
    }

    /// A state's edges, by class.
    #[inline]
    pub fn edges(&self, state: State) -> &[(Class, State)] {
        let (first, end) = self.states[state as usize].edges;
        &self.edges[first as usize..end as usize]
    }

    /// The terminal that a state belongs to.
    #[inline]
    pub fn terminal(&self, state: State) -> TerminalId {
        self.states[state as usize].terminal
    }

    /// The fewest characters from a state to a match.
    #[inline]
    pub fn distance(&self, state: State) -> u32 {
        self.states[state as usize].distance
    }

    pub(crate) fn step(&self, state: State, class: Class) -> Option<State> {
        let edges = self.edges(state);
        edges.binary_search_by_key(&class, |edge| edge.0).ok().map(|index| edges[index].1)
    }

    /// The classes on a state's edges.
    pub(crate) fn live(&self, state: State) -> BitSet {
        self.edges(state).iter().map(|edge| edge.0).collect()
    }

    /// The classes on the edges of the automaton that was added last, which starts at `start`.
    pub(super) fn used_from(&self, start: State) -> BitSet {
        self.edges[self.states[start as usize].edges.0 as usize..].iter().map(|edge| edge.0).collect()
    }

    pub(super) fn heap_size(&self) -> usize {
        size_of_val(&self.edges[..]) + size_of_val(&self.states[..])
    }
}
