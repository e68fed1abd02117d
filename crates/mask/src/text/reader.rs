//! Reads a text one byte at a time. This defines what is allowed; masks are only a faster way to ask.
//!
//! Every way to cut the text into terminals that is still possible runs side by side, as a *strand*: a state of the parser, and the
//! lexeme or the JSON value that is under way. The tables have no dead ends, so a text fits while it has a strand.

use std::sync::MutexGuard;

use smallvec::SmallVec;
use turnstile_syntax::internal::{Class, GuardId, LexId, ParseId, TerminalId};
use turnstile_vocab::internal::{ByteSet, NodeIndex};
use turnstile_vocab::{LeadingSpace, TokenId};

use super::{Control, Learned, TextGrammar};
use crate::character::{Decoded, Partial};
use crate::machine::{Cursor, Machine, Marks, Phase, Store, WHITESPACE};

/// In place of the lexer's state, for a strand that is between two terminals.
pub(super) const BETWEEN: LexId = LexId::MAX;
pub(super) const UNGUARDED: GuardId = 0;
pub(super) const CONTINUATIONS: std::ops::Range<u8> = 0x80..0xC0;
/// With more strands than this, those in one state of the lexer are joined. An ambiguous grammar could double them with each token.
const FEW_STRANDS: usize = 16;

pub(super) type Strands = SmallVec<[(LexId, ParseId); 2]>;

#[derive(Clone, Default)]
pub(super) struct Place {
    /// As they were after the last whole character. They are sorted.
    pub strands: Strands,
    pub json: Vec<JsonStrand>,
    pub partial: Partial,
    /// How many of the stores are in use.
    pub stores: usize,
    /// Whether a leading space would be the tokenizer's own.
    pub strips_space: bool,
}

#[derive(Clone, Copy)]
pub(super) struct JsonStrand {
    pub parse: ParseId,
    pub terminal: TerminalId,
    pub store: usize,
    pub cursor: Cursor,
    /// The store is cut back to these before it is used, so trying a byte leaves no trace.
    marks: Marks,
}

pub(super) struct Reader<'a> {
    pub grammar: &'a TextGrammar,
    pub learned: MutexGuard<'a, Learned>,
    pub stores: &'a mut Vec<Store>,
}

impl Place {
    /// One with no strand yet, to come after this one.
    pub(super) fn successor(&self) -> Self {
        Self { stores: self.stores, ..Self::default() }
    }

    pub(super) fn if_alive(mut self) -> Option<Self> {
        if self.strands.len() > 1 {
            self.strands.sort_unstable();
            self.strands.dedup();
        }
        (!self.strands.is_empty() || !self.json.is_empty()).then_some(self)
    }
}

impl<'a> Reader<'a> {
    pub(super) fn start(&mut self) -> Place {
        let strands = Strands::from_slice(&[(BETWEEN, self.learned.recognizer.start())]);
        Place {
            strands,
            strips_space: self.grammar.vocab.leading_space() == LeadingSpace::Stripped,
            ..Place::default()
        }
    }

    /// The place after a token that is no end id, and the text that it adds.
    pub(super) fn take(&mut self, place: &Place, token: TokenId) -> Option<(Place, &'a [u8])> {
        let (next, text) = match self.grammar.vocab.bytes(token) {
            [] => {
                let control = self.grammar.controls.iter().find(|control| control.id == token)?;
                (self.after_control(place, control)?, control.text.as_bytes())
            }
            [b' ', text @ ..] if place.strips_space => (self.read(place, text)?, text),
            text => (self.read(place, text)?, text),
        };
        Some((self.settle(next)?, text))
    }

    pub(super) fn read(&mut self, place: &Place, bytes: &[u8]) -> Option<Place> {
        let Some((&first, rest)) = bytes.split_first() else {
            return Some(Place { strips_space: false, ..place.clone() });
        };
        rest.iter().try_fold(self.step(place, first)?, |place, &byte| self.step(&place, byte))
    }

    /// A place as it is at the end of a token. There a JSON value's history, and gaps in the vocabulary, can still make a dead end.
    pub(super) fn settle(&mut self, mut place: Place) -> Option<Place> {
        place.json.retain(|strand| self.machine(strand).is_some_and(|mut machine| machine.can_go_on(&strand.cursor)));
        if place.strands.len() > FEW_STRANDS {
            place.strands.dedup_by(|later, kept| {
                if later.0 == kept.0 {
                    kept.1 = self.learned.recognizer.either([kept.1, later.1]);
                }
                later.0 == kept.0
            });
        }
        let has_no_way_on =
            self.grammar.tables.has_gaps && place.partial != Partial::None && self.continuation(&place).is_none();
        place.if_alive().filter(|_| !has_no_way_on)
    }

    /// A token of one byte that goes on with the character under way, and the place after it.
    pub(super) fn continuation(&mut self, place: &Place) -> Option<(u8, Place)> {
        let tables = &self.grammar.tables;
        let mut bytes = CONTINUATIONS.filter(|&byte| tables.single_bytes.contains(byte));
        bytes.find_map(|byte| self.step(place, byte).and_then(|next| self.settle(next)).map(|next| (byte, next)))
    }

    pub(super) fn step(&mut self, place: &Place, byte: u8) -> Option<Place> {
        let mut next = place.successor();
        match place.partial.feed_text(byte)? {
            Decoded::Character(character) => {
                let class = self.grammar.class(character);
                for &(lexeme, parse) in &place.strands {
                    self.step_strand(lexeme, parse, class, byte, &mut next);
                }
            }
            Decoded::Partial(partial) => {
                next.partial = partial;
                next.strands.extend(
                    place.strands.iter().copied().filter(|&(lexeme, parse)| self.may_become(lexeme, parse, partial)),
                );
            }
            Decoded::Close => return None,
        }
        for &strand in &place.json {
            self.step_json(strand, byte, &mut next);
        }
        next.if_alive()
    }

    fn step_strand(&mut self, lexeme: LexId, parse: ParseId, class: Class, byte: u8, next: &mut Place) {
        if lexeme == BETWEEN {
            return self.begin(parse, class, byte, next);
        }
        next.strands.extend(self.learned.recognizer.step(lexeme, class).map(|lexeme| (lexeme, parse)));
        for number in 0.. {
            let Some((end, follow)) = self.learned.recognizer.end(lexeme, number) else { break };
            if follow.contains(class) {
                let parse = self.learned.recognizer.after(parse, end);
                self.begin(parse, class, byte, next);
            }
        }
    }

    /// Begins a terminal with a character, whose last byte is `byte`.
    fn begin(&mut self, parse: ParseId, class: Class, byte: u8, next: &mut Place) {
        let first = self.learned.recognizer.first(parse);
        next.strands.extend(self.learned.recognizer.step(first, class).map(|lexeme| (lexeme, parse)));
        self.begin_json(parse, class, byte, next);
    }

    #[inline]
    pub(super) fn begin_json(&mut self, parse: ParseId, class: Class, byte: u8, next: &mut Place) {
        for index in 0..self.learned.recognizer.others(parse).len() {
            let terminal = self.learned.recognizer.others(parse)[index];
            if self.grammar.json[terminal as usize].is_some()
                && self.grammar.compiled.terminals[terminal as usize].first.contains(class)
            {
                self.stores.truncate(next.stores);
                self.stores.push(Store::new());
                let strand = JsonStrand {
                    parse,
                    terminal,
                    store: next.stores,
                    cursor: Cursor::START,
                    marks: self.stores[next.stores].marks(),
                };
                next.stores += 1;
                self.step_json(strand, byte, next);
            }
        }
    }

    /// White space around a value is the grammar's business, and no part of the value.
    fn step_json(&mut self, strand: JsonStrand, byte: u8, next: &mut Place) {
        let Some(mut machine) = self.machine(&strand) else { return };
        let Some(cursor) = machine.step(strand.cursor, byte) else { return };
        let (is_whole, marks) = (machine.store.is_complete(machine.grammar, &cursor), machine.store.marks());
        if !is_whole || cursor.phase == Phase::InNumber {
            next.json.push(JsonStrand { cursor, marks, ..strand });
        }
        if is_whole && !WHITESPACE.contains(byte) {
            next.strands.push((BETWEEN, self.learned.recognizer.after_terminal(strand.parse, strand.terminal)));
        }
    }

    pub(super) fn machine(&mut self, strand: &JsonStrand) -> Option<Machine<'_>> {
        let store = &mut self.stores[strand.store];
        store.truncate(strand.marks);
        Some(Machine::new(&self.grammar.json[strand.terminal as usize].as_ref()?.prepared, store))
    }

    fn after_control(&mut self, place: &Place, control: &Control) -> Option<Place> {
        let as_text = control.is_spelled_out.then(|| self.read(place, control.text.as_bytes())).flatten();
        let (mut next, class) =
            (as_text.unwrap_or_else(|| place.successor()), self.grammar.class(control.text.chars().next()?));
        for (parse, guard, is_after_ignored) in self.boundaries(place) {
            let recognizer = &mut self.learned.recognizer;
            // The door check sees its text, which an ignored comment would take.
            let is_taken =
                place.partial != Partial::None || (is_after_ignored && recognizer.guard(guard).contains(class));
            for &terminal in control.terminals.iter().filter(|_| !is_taken) {
                if recognizer.others(parse).contains(&terminal) {
                    next.strands.push((BETWEEN, recognizer.after_terminal(parse, terminal)));
                }
            }
        }
        next.if_alive()
    }

    /// The states of the parser if a terminal ends here, each with its guard and whether that terminal is ignored.
    pub(super) fn boundaries(&mut self, place: &Place) -> SmallVec<[(ParseId, GuardId, bool); 2]> {
        self.boundaries_of(&place.strands)
    }

    fn boundaries_of(&mut self, strands: &[(LexId, ParseId)]) -> SmallVec<[(ParseId, GuardId, bool); 2]> {
        let (recognizer, mut boundaries) = (&mut self.learned.recognizer, SmallVec::new());
        for &(lexeme, parse) in strands {
            if lexeme == BETWEEN {
                boundaries.push((parse, UNGUARDED, false));
                continue;
            }
            for number in 0.. {
                let Some((end, _)) = recognizer.end(lexeme, number) else { break };
                boundaries.push((recognizer.after(parse, end), end.guard, end.is_ignored));
            }
        }
        boundaries
    }

    pub(super) fn is_complete(&mut self, place: &Place) -> bool {
        place.partial == Partial::None
            && self.boundaries(place).iter().any(|boundary| self.learned.recognizer.is_accepting(boundary.0))
    }

    /// Whether a strand can take one of the characters that `partial` can become.
    fn may_become(&mut self, lexeme: LexId, parse: ParseId, partial: Partial) -> bool {
        let (grammar, boundaries) = (self.grammar, self.boundaries_of(&[(lexeme, parse)]));
        let recognizer = &mut self.learned.recognizer;
        (lexeme != BETWEEN && grammar.may_take(recognizer, lexeme, UNGUARDED, partial))
            || boundaries
                .iter()
                .any(|&(parse, guard, _)| grammar.may_take(recognizer, recognizer.first(parse), guard, partial))
    }

    /// A superset of the bytes that [`step`](Self::step) takes.
    pub(super) fn next_bytes(&mut self, place: &Place) -> ByteSet {
        if place.partial != Partial::None {
            return CONTINUATIONS.collect();
        }
        let (grammar, mut bytes) = (self.grammar, ByteSet::EMPTY);
        for (parse, ..) in self.boundaries(place) {
            let first = self.learned.recognizer.first(parse);
            bytes |= self.hint(first).first_bytes;
            for &terminal in self.learned.recognizer.others(parse) {
                bytes |= grammar.first_bytes(&grammar.compiled.terminals[terminal as usize].first);
            }
        }
        for &(lexeme, _) in place.strands.iter().filter(|strand| strand.0 != BETWEEN) {
            bytes |= self.hint(lexeme).first_bytes;
        }
        for strand in &place.json {
            bytes |= self.machine(strand).map_or(ByteSet::EMPTY, |machine| machine.next_bytes(&strand.cursor));
        }
        bytes
    }

    /// Gives `visit` the tokens below `node` that fit after `place`, for as long as it says to go on.
    pub(super) fn try_below(
        &mut self,
        node: NodeIndex,
        place: &Place,
        visit: &mut impl FnMut(&[TokenId]) -> bool,
    ) -> bool {
        let (trie, mut goes_on) = (self.grammar.vocab.trie(), true);
        if trie.height(node) > 0 {
            trie.for_children_in(node, self.next_bytes(place), |byte, child| {
                goes_on = goes_on && self.step(place, byte).is_none_or(|next| self.try_at(child, next, visit));
            });
        }
        goes_on
    }

    /// The same with those at `node` itself, whose bytes have led to `place`.
    pub(super) fn try_at(&mut self, node: NodeIndex, place: Place, visit: &mut impl FnMut(&[TokenId]) -> bool) -> bool {
        let tokens = self.grammar.vocab.trie().tokens_at(node);
        self.try_below(node, &place, visit) && (tokens.is_empty() || self.settle(place).is_none() || visit(tokens))
    }
}
