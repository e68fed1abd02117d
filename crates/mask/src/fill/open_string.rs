//! The mask inside a string that is not from a list: the tokens that stay inside, and the few that close it.

use std::sync::Arc;

use turnstile_vocab::internal::{Trie, allow};

use super::allow_all;
use super::memo::{Found, Walk};
use super::walk::{Bulk, add};
use crate::character::Partial;
use crate::machine::{At, Cursor, Machine, Strand};
use crate::tables::{Inner, Spot};

/// With no more tokens than this long enough to be in doubt, they are tried one by one.
const FEW_IN_DOUBT: usize = 200;

impl Machine<'_> {
    /// Overwrites the mask with what the cursor's open strands allow, as if no string had come before.
    pub(super) fn fill_open(&mut self, cursor: Cursor, mask: &mut [u32]) {
        let mut blank = true;
        for index in cursor.strands.range() {
            let strand = self.store.strands[index];
            let alike = |other: &Strand| other.rule == strand.rule && matches!(other.at, At::Open(_));
            let Some((language, state)) = self.opened(&strand) else { continue };
            if self.store.strands[cursor.strands.start as usize..index].iter().any(alike) {
                continue;
            }
            let spot = Spot { language, state, length: Some(cursor.length.into()), partial: cursor.partial };
            let inner = self.add_staying(spot, std::mem::take(&mut blank), mask);
            for &token in &inner.closing {
                if self.allows(cursor, self.grammar.vocab.bytes(token)) {
                    allow(mask, token);
                }
            }
            if !inner.endings.is_empty() {
                let tails = self.remembered(Walk::Tails(strand.rule), &cursor, |machine, found| {
                    machine.find_tails(cursor, alike, found)
                });
                self.add_closing(spot, &inner, tails, mask);
            }
        }
        if blank {
            mask.fill(0);
        }
    }

    /// Adds the tokens that stay inside the string. `blank` says that the mask has not been written yet.
    fn add_staying(&self, spot: Spot, mut blank: bool, mask: &mut [u32]) -> Arc<Inner> {
        let (sets, vocab, length) = (&self.grammar.tables.strings, &self.grammar.vocab, spot.length.unwrap_or(0));
        // Up to `sure` characters, the automaton alone decides. Lengths are part of the cached answer only where
        // that leaves many tokens in doubt.
        let (sure, in_doubt) = match spot.language.safe_length(spot.state, length) {
            Some(sure) if sure >= self.grammar.tables.longest_token as u64 => (Some(u64::MAX), &[][..]),
            Some(sure) if spot.partial == Partial::None => {
                let in_doubt = sets.longer_than(sure, spot.language.max - length);
                if in_doubt.len() <= FEW_IN_DOUBT { (Some(sure), in_doubt) } else { (None, &[][..]) }
            }
            _ => (None, &[][..]),
        };
        let inner = self.grammar.inner(Spot { length: spot.length.filter(|_| sure.is_none()), ..spot });
        let sure = sure.unwrap_or(u64::MAX);
        for (bits, characters) in &inner.sets {
            let short = (sure.min(*characters) < sets.longest()).then(|| sets.at_most(sure.min(*characters)));
            merge(mask, std::mem::take(&mut blank), bits, short);
        }
        if blank {
            mask.fill(0);
        }
        let listed = inner
            .listed
            .iter()
            .filter(|&&token| sure == u64::MAX || u64::from(sets.characters[token as usize]) <= sure);
        listed
            .chain(in_doubt.iter().filter(|&&token| spot.takes(vocab.bytes(token))))
            .for_each(|&token| allow(mask, token));
        inner
    }

    /// Finds the closing tokens whose tails suit the container, after a string that the `alike` strands match.
    fn find_tails(&mut self, cursor: Cursor, alike: impl Fn(&Strand) -> bool, found: &mut Found) {
        if let Some(closed) = self.store.with_strands(cursor, alike).and_then(|matching| self.end_as_new(matching)) {
            let tails = &self.grammar.tables.closers.tails;
            self.store.text.push(b'"');
            add(found, tails.range_at(Trie::ROOT));
            self.walk(tails, Trie::ROOT, closed, Bulk::No, found);
        }
    }

    /// Adds the closing tokens among `tails` whose endings suit the string.
    fn add_closing(&self, spot: Spot, inner: &Inner, tails: Found, mask: &mut [u32]) {
        let (closers, length) = (&self.grammar.tables.closers, spot.length.unwrap_or(0));
        let lengths = spot.language.min.saturating_sub(length)..=spot.language.max - length;
        if spot.language.dfa.is_universal(spot.state)
            && lengths.contains(&0)
            && lengths.contains(&closers.longest_ending)
        {
            return allow_all(mask, &closers.tails, tails);
        }
        for positions in tails {
            let endings = &closers.ending_of[positions.start as usize..positions.end as usize];
            for (&token, &ending) in closers.tails.tokens(positions).iter().zip(endings) {
                if inner.endings[ending as usize] && lengths.contains(&closers.endings[ending as usize].characters) {
                    allow(mask, token);
                }
            }
        }
    }
}

/// Adds the tokens of `bits` that are also in `within`, to a mask that counts as empty if it is `blank`.
#[inline]
fn merge(mask: &mut [u32], blank: bool, bits: &[u32], within: Option<&[u32]>) {
    match (blank, within) {
        (true, None) => mask.copy_from_slice(bits),
        (true, Some(within)) => {
            mask.iter_mut().zip(bits).zip(within).for_each(|((into, bits), within)| *into = bits & within)
        }
        (false, _) => mask
            .iter_mut()
            .zip(bits)
            .zip(within.unwrap_or(bits))
            .for_each(|((into, bits), within)| *into |= bits & within),
    }
}
