//! The moves from inside a string or a key, best first.

use std::ops::RangeInclusive;

use turnstile_schema::rules::{Cost, Key, Language, NEVER, Prices, State, plus};

use super::{Action, Keep, Moves};
use crate::character::Partial;
use crate::machine::{At, Cursor, Machine, Phase};

/// All characters, those that read best first.
const PREFERENCE: [RangeInclusive<char>; 10] = [
    'a'..='z',
    '0'..='9',
    'A'..='Z',
    '#'..='/',
    ':'..='@',
    ' '..='"',
    '['..='`',
    '{'..='~',
    '\u{7f}'..=char::MAX,
    '\0'..='\u{1f}',
];

/// Among no more listed strings than this, the best has the fewest tokens. Among more, it has the fewest bytes.
const FEW_SPELLINGS: u32 = 32;

impl<'a> Machine<'a> {
    pub(super) fn string_moves(&self, cursor: Cursor) -> Moves<'a> {
        let depth = self.store.lexeme(&cursor).len();
        let ranked = self.ranked_strands(&cursor, |index| self.strand_cost(&cursor, index));
        let by_strand = ranked.into_iter().map(|index| -> Moves<'a> {
            let strand = &self.store.strands[index];
            let At::Listed(start, end) = strand.at else { return self.open_moves(&cursor, index) };
            let spellings = self.spellings(&cursor, strand);
            let rest = |position| &spellings.spelling(position)[depth..];
            let tokens = |position| self.grammar.vocab.spell(rest(position)).map(|tokens| tokens.len());
            let shortest = match end - start {
                ..=FEW_SPELLINGS => (start..end).min_by_key(|&position| (tokens(position), rest(position).len())),
                _ => spellings.shortest(start..end),
            };
            let in_order = shortest.into_iter().chain((start..end).filter(move |&position| Some(position) != shortest));
            Box::new(
                in_order
                    .map(move |position| (Keep::Strand(index), Action::write(&spellings.spelling(position)[depth..]))),
            )
        });
        Box::new(by_strand.collect::<Vec<_>>().into_iter().flatten())
    }

    /// The fewest bytes that end a strand's string.
    fn strand_cost(&self, cursor: &Cursor, index: usize) -> Cost {
        let strand = &self.store.strands[index];
        let rest = match strand.at {
            At::Listed(start, end) => {
                let spellings = self.spellings(cursor, strand);
                let length = spellings.shortest(start..end).map(|position| spellings.spelling(position).len());
                length.map(|length| (length - self.store.lexeme(cursor).len()) as Cost)
            }
            At::Quoted(..) => {
                self.quoted(strand).map(|(passages, _)| plus(passages.least().saturating_sub(cursor.length.into()), 1))
            }
            _ => self
                .opened(strand)
                .and_then(|(language, state)| language.shortest(state, cursor.length.into()))
                .map(|more| plus(more, 1)),
        };
        rest.unwrap_or(NEVER)
    }

    /// Thread by thread: the key that its plan has next, then the others by cost.
    pub(super) fn key_moves(&self, cursor: Cursor) -> Moves<'a> {
        let (frame, depth) = (self.store.frame(&cursor), self.store.lexeme(&cursor).len());
        let mut moves: Vec<Moves<'a>> = Vec::new();
        for owner in self.ranked_threads(&cursor) {
            let thread = &self.store.threads[owner];
            let (rule, planned) = (&self.rules.objects[thread.rule as usize], self.remaining(frame, thread, None).1);
            let strands = || cursor.strands.range().filter(|&index| self.store.strands[index].owner as usize == owner);
            let names = self.grammar.names(thread.rule);
            let named = |index, position| -> Moves<'a> {
                Box::new(std::iter::once((
                    Keep::Strand(index),
                    Action::write(&names.spellings.spelling(position)[depth..]),
                )))
            };
            // A required key can be written now at no loss, unless that passes over keys which could make an item new.
            if let Some(Key::Named(property)) = planned
                && rule.properties[property as usize].required
                && depth == 0
                && (!self.keys.ordered || cursor.rival.is_none())
                && let Some(index) = strands().find(|&index| matches!(self.store.strands[index].at, At::Listed(..)))
            {
                moves.push(named(index, names.positions[property as usize]));
                continue;
            }
            let rank = |key, length: Cost| {
                let prices = Prices { costs: &self.rules.costs, below: NEVER };
                let value = rule.outcomes(self.keys, key).iter().filter_map(|outcome| prices.of(outcome.node)).min();
                let required = matches!(key, Key::Named(property) if rule.properties[property as usize].required);
                (Some(key) != planned, !required, plus(length, value.unwrap_or(NEVER)))
            };
            let mut options = Vec::new();
            for index in strands() {
                let strand = &self.store.strands[index];
                let At::Listed(start, end) = strand.at else {
                    options.extend(
                        self.key_of(strand)
                            .map(|key| (rank(key, self.strand_cost(&cursor, index)), self.open_moves(&cursor, index))),
                    );
                    continue;
                };
                for position in start..end {
                    let key = Key::Named(names.spellings.index(position));
                    if self.takes(&cursor, strand.owner, key) {
                        options.push((
                            rank(key, (names.spellings.spelling(position).len() - depth) as Cost),
                            named(index, position),
                        ));
                    }
                }
            }
            options.sort_by_key(|option| option.0);
            moves.extend(options.into_iter().map(|option| option.1));
        }
        Box::new(moves.into_iter().flatten())
    }

    /// The closing quote, then every character, those nearest to a match first.
    fn open_moves(&self, cursor: &Cursor, index: usize) -> Moves<'a> {
        let (partial, length, tables) = (cursor.partial, cursor.length.into(), &self.grammar.tables);
        let strand = &self.store.strands[index];
        let (is_match, spans): (_, Box<dyn Iterator<Item = RangeInclusive<u32>>>) =
            match (self.opened(strand), self.quoted(strand)) {
                (Some((language, state)), _) => {
                    let spans = std::iter::once_with(move || next_characters(language, state, length, partial));
                    (language.is_match(state, length), Box::new(spans.flatten()))
                }
                (_, Some((passages, among))) => {
                    let is_match = passages.is_match(among.clone(), length);
                    let next = preferred(partial)
                        .flat_map(move |codes| passages.next_characters(among.clone(), length, codes));
                    (is_match, Box::new(next.map(|character| character.into()..=character.into())))
                }
                _ => return Box::new(std::iter::empty()),
            };
        let close = (partial == Partial::None && is_match).then(|| Action::write(b"\""));
        let must_differ = cursor.rival.is_some() || cursor.phase == Phase::InKey;
        let rotation = if must_differ { self.rotation(cursor, 26) as u32 } else { 0 };
        let characters = spans.flat_map(move |codes| {
            let pivot = codes.start() + rotation % (codes.end() - codes.start() + 1);
            (pivot..=*codes.end()).chain(*codes.start()..pivot).filter_map(char::from_u32)
        });
        let spelled =
            characters.map(
                move |character| {
                    if partial == Partial::None { tables.spell(character) } else { partial.rest(character) }
                },
            );
        let writable = spelled.filter(move |bytes| {
            partial == Partial::None || bytes.iter().all(|&byte| tables.single_bytes.contains(byte))
        });
        Box::new(close.into_iter().chain(writable.map(Action::Write)).map(move |action| (Keep::Strand(index), action)))
    }
}

/// The characters that `partial` can become, those that read best first.
fn preferred(partial: Partial) -> impl Iterator<Item = RangeInclusive<u32>> {
    let within = move |wanted: RangeInclusive<char>| {
        let (first, last) = (u32::from(*wanted.start()), u32::from(*wanted.end()));
        partial.codes().map(move |possible| first.max(*possible.start())..=last.min(*possible.end()))
    };
    PREFERENCE.into_iter().flat_map(within).filter(|codes| !codes.is_empty())
}

/// The characters that keep a match within reach, in runs of equal cost.
fn next_characters(language: &Language, state: State, length: u64, partial: Partial) -> Vec<RangeInclusive<u32>> {
    let cost = |class: usize| language.shortest(language.dfa.successors(state)[class], length + 1);
    let classes = preferred(partial).flat_map(|codes| language.dfa.classes_in(codes));
    let mut spans = Vec::from_iter(classes.filter_map(|(codes, class)| Some((cost(class)?, codes))));
    spans.sort_by_key(|span| span.0);
    spans.into_iter().map(|span| span.1).collect()
}
