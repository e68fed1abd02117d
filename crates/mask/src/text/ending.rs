//! Finds a short text that finishes the one so far.
//!
//! The parser knows how many characters each of its states needs, but not where a guard asks for a separator. So this is an A*
//! search over whole terminals, which keeps each step that brings the end nearer and starts afresh from there.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;
use turnstile_syntax::internal::{Class, GuardId, LexId, ParseId, State, TerminalId};
use turnstile_vocab::TokenId;

use super::plainness;
use super::reader::{BETWEEN, Place, Reader, UNGUARDED};
use crate::character::Partial;
use crate::machine::{Cursor, Machine, Store};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Text(Vec<u8>),
    Control(TokenId),
}

/// A way to the end of a terminal. The one that promises the shortest ending is the least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Way {
    total: usize,
    /// What the parser then needs.
    cost: u32,
    pieces: Vec<Piece>,
    length: usize,
    parse: ParseId,
    /// A lexeme that is still to be written: the lexer's state, its terminal's state, and the character to begin with if it has none.
    lexeme: Option<(LexId, State, Option<Class>)>,
}

impl Reader<'_> {
    pub(super) fn completion(&mut self, place: &Place, max_bytes: usize) -> Option<Vec<TokenId>> {
        let (mut place, mut text) = (place.clone(), Vec::new());
        while place.partial != Partial::None {
            let (byte, next) = self.continuation(&place)?;
            text.push(byte);
            place = next;
        }
        let (mut ways, mut pieces) = (self.first_ways(&place, max_bytes), vec![Piece::Text(text)]);
        let (mut nearest, mut written, mut seen) = (u32::MAX, 0, FxHashSet::default());
        loop {
            let Reverse(mut way) = ways.pop().filter(|Reverse(way)| written + way.total <= max_bytes)?;
            let guard = self.finish_lexeme(&mut way)?;
            let cost = self.learned.recognizer.cost(way.parse);
            if cost < nearest {
                (nearest, written, way.length) = (cost, written + way.length, 0);
                pieces.append(&mut way.pieces);
                ways.clear();
                seen.clear();
            }
            if cost == 0 {
                return self.spell(pieces, place.strips_space);
            } else if seen.insert((way.parse, guard)) {
                for terminal in self.learned.recognizer.expected(way.parse).to_vec() {
                    ways.extend(self.way_through(&way, guard, terminal, max_bytes).map(Reverse));
                }
            }
        }
    }

    fn first_ways(&mut self, place: &Place, max_bytes: usize) -> BinaryHeap<Reverse<Way>> {
        let (automata, mut ways) = (&self.grammar.compiled.automata, Vec::new());
        for &(lexeme, parse) in &place.strands {
            if lexeme == BETWEEN {
                ways.push(self.way(Vec::new(), 0, parse, None));
                continue;
            }
            for thread in self.learned.recognizer.threads(lexeme).to_vec() {
                let after = self.learned.recognizer.after_terminal(parse, automata.terminal(thread));
                ways.push(Way {
                    parse,
                    ..self.way(Vec::new(), automata.distance(thread) as usize, after, Some((lexeme, thread, None)))
                });
            }
        }
        for strand in &place.json {
            if let Some(text) =
                self.machine(strand).and_then(|mut machine| machine.completion(strand.cursor, max_bytes))
            {
                let (length, after) =
                    (text.len(), self.learned.recognizer.after_terminal(strand.parse, strand.terminal));
                ways.push(self.way(vec![Piece::Text(text)], length, after, None));
            }
        }
        ways.into_iter().map(Reverse).collect()
    }

    fn way(
        &mut self,
        pieces: Vec<Piece>,
        length: usize,
        parse: ParseId,
        lexeme: Option<(LexId, State, Option<Class>)>,
    ) -> Way {
        let cost = self.learned.recognizer.cost(parse);
        Way { total: length + cost as usize, cost, pieces, length, parse, lexeme }
    }

    /// `from`, and then the shortest text of `terminal` that `guard` lets begin.
    fn way_through(&mut self, from: &Way, guard: GuardId, terminal: TerminalId, max_bytes: usize) -> Option<Way> {
        let (grammar, after) = (self.grammar, self.learned.recognizer.after_terminal(from.parse, terminal));
        let (about, guard) = (&grammar.compiled.terminals[terminal as usize], self.learned.recognizer.guard(guard));
        if let Some(start) = about.start() {
            let (class, thread) = self.nearest(start, |class| !guard.contains(class))?;
            let length = from.length + 1 + grammar.compiled.automata.distance(thread) as usize;
            let lexeme = (self.learned.recognizer.first(from.parse), thread, Some(class));
            return Some(Way { parse: from.parse, ..self.way(from.pieces.clone(), length, after, Some(lexeme)) });
        }
        let (piece, length) = match &grammar.json[terminal as usize] {
            Some(json) => {
                let shortest = json
                    .shortest
                    .get_or_init(|| Machine::new(&json.prepared, &mut Store::new()).completion(Cursor::START, 1 << 20));
                let text = shortest
                    .as_ref()
                    .filter(|text| text.len() <= max_bytes && !guard.contains(grammar.class(text[0].into())))?;
                (Piece::Text(text.clone()), text.len())
            }
            None if about.first.meets(guard) => return None,
            None => {
                (Piece::Control(grammar.controls.iter().find(|control| control.terminals.contains(&terminal))?.id), 1)
            }
        };
        Some(self.way([&from.pieces[..], &[piece]].concat(), from.length + length, after, None))
    }

    /// The plainest edge that leads nearest to a match.
    fn nearest(&self, state: State, is_open: impl Fn(Class) -> bool) -> Option<(Class, State)> {
        let (automata, classes) = (&self.grammar.compiled.automata, &self.grammar.classes);
        let edges = automata.edges(state).iter().copied().filter(|edge| is_open(edge.0));
        edges.min_by_key(|&(class, next)| (automata.distance(next), classes[class as usize].example.map(plainness)))
    }

    /// Writes the way's lexeme, and gives the guard after it.
    fn finish_lexeme(&mut self, way: &mut Way) -> Option<GuardId> {
        let Some((mut state, mut thread, mut class)) = way.lexeme.take() else { return Some(UNGUARDED) };
        let (automata, mut text) = (&self.grammar.compiled.automata, String::new());
        loop {
            if let Some(class) = class {
                state = self.learned.recognizer.step(state, class)?;
                text.push(self.grammar.classes[class as usize].example?);
            }
            if automata.distance(thread) == 0 {
                break;
            }
            (class, thread) = self.nearest(thread, |_| true).map(|(class, next)| (Some(class), next))?;
        }
        let end = self.learned.recognizer.end_as(state, automata.terminal(thread))?;
        way.parse = self.learned.recognizer.after(way.parse, end);
        way.pieces.push(Piece::Text(text.into_bytes()));
        Some(end.guard)
    }

    fn spell(&self, pieces: Vec<Piece>, mut strips_space: bool) -> Option<Vec<TokenId>> {
        let (mut tokens, mut text) = (Vec::new(), Vec::new());
        for piece in pieces.into_iter().map(Some).chain([None]) {
            if let Some(Piece::Text(more)) = piece {
                text.extend(more);
                continue;
            } else if std::mem::take(&mut strips_space) && text.starts_with(b" ") {
                text.insert(0, b' ');
            }
            tokens.extend(self.grammar.tables.spell_ending(&self.grammar.vocab, &std::mem::take(&mut text))?);
            tokens.extend(if let Some(Piece::Control(id)) = piece { Some(id) } else { None });
        }
        Some(tokens)
    }
}
