//! The mask inside a string that is not from a list: the tokens that stay inside, and the few that close it.

use turnstile_schema::rules::{Language, RuleId, State, UNBOUNDED};
use turnstile_vocab::TokenId;
use turnstile_vocab::internal::{Trie, allow, tokens_in};

use super::walk::Bulk;
use crate::character::{Decoded, Partial};
use crate::machine::{At, Cursor, Machine, Phase, Strand};
use crate::tables::Inner;

/// The closing tokens whose tails suit the container, kept while one string lasts.
#[derive(Clone, Default)]
pub(crate) struct Tails {
    /// The offset of the string, and the rule that it matches.
    string: Option<(u32, RuleId)>,
    /// Positions in `Closers::tokens`.
    closers: Vec<u32>,
}

impl Tails {
    pub(crate) fn forget(&mut self) {
        self.string = None;
    }
}

/// A place in a string of one language.
#[derive(Clone, Copy)]
struct Spot<'a> {
    language: &'a Language,
    state: State,
    length: u64,
    partial: Partial,
}

impl Machine<'_> {
    /// Overwrites the mask with what the cursor's open strands allow, as if no string had come before.
    pub(super) fn fill_open(&mut self, cursor: Cursor, tails: &mut Tails, mask: &mut [u32]) {
        let mut blank = true;
        for index in cursor.strands.range() {
            let strand = self.store.strands[index];
            let alike = |other: &Strand| other.rule == strand.rule && matches!(other.at, At::Open(_));
            let Some((language, state)) = self.opened(&strand) else { continue };
            if self.store.strands[cursor.strands.start as usize..index].iter().any(alike) {
                continue;
            }
            let spot = Spot { language, state, length: cursor.length.into(), partial: cursor.partial };
            let inner = self.grammar.inner(&language.dfa, state, cursor.partial);
            self.add_staying(spot, &inner, &mut blank, mask);
            for &token in &inner.closing {
                if self.allows(cursor, self.grammar.vocab.bytes(token)) {
                    allow(mask, token);
                }
            }
            if !inner.endings.is_empty() {
                if tails.string != Some((cursor.start, strand.rule)) {
                    tails.string = Some((cursor.start, strand.rule));
                    self.find_tails(cursor, alike, &mut tails.closers);
                }
                self.add_closing(cursor, spot, &inner, &tails.closers, mask);
            }
        }
        if blank {
            mask.fill(0);
        }
    }

    /// `blank` says that the mask has not been written yet, which saves clearing it.
    fn add_staying(&self, spot: Spot, inner: &Inner, blank: &mut bool, mask: &mut [u32]) {
        let (sets, vocab) = (&self.grammar.tables.strings, &self.grammar.vocab);
        let (least, most) = spot.language.safe_lengths(spot.length).into_inner();
        let unhindered = least <= 1 && most >= self.grammar.tables.longest_token as u64;
        // The sets count a token's characters from the start of one.
        let (least, most) = if unhindered || spot.partial == Partial::None { (least, most) } else { (0, 0) };
        let room = if spot.partial == Partial::None { spot.language.max - spot.length } else { UNBOUNDED };
        for (bits, characters) in &inner.sets {
            let sure = most.min(*characters);
            if *blank && least <= 1 && sure >= sets.longest() && (unhindered || spot.partial == Partial::None) {
                mask.copy_from_slice(bits);
            } else if spot.partial != Partial::None && unhindered {
                merge(mask, *blank, bits.iter().copied());
            } else if least <= 1 {
                merge(mask, *blank, bits.iter().zip(sets.at_most(sure)).map(|(bits, short)| bits & short));
            } else {
                let window =
                    sets.at_most(sure).iter().zip(sets.at_most(least - 1)).map(|(short, too_short)| short & !too_short);
                merge(mask, *blank, bits.iter().zip(window).map(|(bits, window)| bits & window));
            }
            *blank = false;
            let possible = room.min(*characters);
            if !unhindered && (least > 1 || sure < possible.min(sets.longest())) {
                let within = if spot.partial == Partial::None { sets.at_most(possible) } else { bits };
                let doubtful: Vec<u32> =
                    bits.iter().zip(within).zip(&*mask).map(|((bits, within), sure)| bits & within & !sure).collect();
                tokens_in(&doubtful)
                    .filter(|&token| spot.takes(vocab.bytes(token)))
                    .for_each(|token| allow(mask, token));
            }
        }
        if std::mem::take(blank) {
            mask.fill(0);
        }
        let fits = |token: TokenId| {
            let counted =
                spot.partial == Partial::None && (least..=most).contains(&sets.characters[token as usize].into());
            counted || spot.takes(vocab.bytes(token))
        };
        inner.listed.iter().filter(|&&token| unhindered || fits(token)).for_each(|&token| allow(mask, token));
    }

    fn find_tails(&mut self, cursor: Cursor, alike: impl Fn(&Strand) -> bool, closers: &mut Vec<u32>) {
        let marks = self.store.marks();
        closers.clear();
        if let Some(closed) = self.store.with_strands(cursor, alike).and_then(|matching| self.end_as_new(matching)) {
            let tails = &self.grammar.tables.closers.tails;
            self.store.text.push(b'"');
            closers.extend(tails.tokens_at(Trie::ROOT));
            self.walk(tails, Trie::ROOT, closed, Bulk::No, &mut |found| closers.extend(found));
        }
        self.store.truncate(marks);
    }

    fn add_closing(&mut self, cursor: Cursor, spot: Spot, inner: &Inner, suitable: &[u32], mask: &mut [u32]) {
        let closers = &self.grammar.tables.closers;
        let lengths = spot.language.min.saturating_sub(spot.length)..=spot.language.max - spot.length;
        let remembered = cursor.phase == Phase::InKey || self.store.frame(&cursor).watched;
        let repeats = if remembered { self.repeating_endings(&cursor) } else { Vec::new() };
        for &position in suitable {
            let closer = &closers.tokens[position as usize];
            if inner.endings[closer.ending as usize]
                && lengths.contains(&closers.endings[closer.ending as usize].characters)
                && !repeats.contains(&closer.ending)
                && !(remembered && closer.goes_on && !self.allows(cursor, self.grammar.vocab.bytes(closer.token)))
            {
                allow(mask, closer.token);
            }
        }
        repeats.into_iter().for_each(|ending| self.add_with_ending(cursor, ending, mask));
    }
}

impl Spot<'_> {
    /// Whether a match is within reach after bytes that stay inside the string.
    fn takes(mut self, bytes: &[u8]) -> bool {
        for &byte in bytes {
            match self.partial.feed(byte) {
                Some(Decoded::Character(character)) => {
                    self = Self {
                        state: self.language.dfa.step(self.state, character),
                        length: self.length + 1,
                        partial: Partial::None,
                        ..self
                    };
                }
                Some(Decoded::Partial(partial)) => self.partial = partial,
                _ => return false,
            }
        }
        match self.partial {
            Partial::None => self.language.is_open(self.state, self.length),
            partial => partial.codes().any(|codes| self.language.takes_any_of(self.state, self.length, codes)),
        }
    }
}

#[inline]
fn merge(mask: &mut [u32], blank: bool, words: impl Iterator<Item = u32>) {
    if blank {
        mask.iter_mut().zip(words).for_each(|(into, word)| *into = word);
    } else {
        mask.iter_mut().zip(words).for_each(|(into, word)| *into |= word);
    }
}
