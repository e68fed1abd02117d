//! The tokens by the characters in them, so that "every token that is a space and then letters" is a few operations on masks.
//!
//! Most tokens are one character of any kind, such as a space or a bracket, and then characters of one kind. So a token is taken
//! apart into its *head*, which is its first byte if that is ASCII, and its *tail*, which is the rest.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use turnstile_vocab::internal::{ByteSet, NodeIndex, TokenSet, Trie};
use turnstile_vocab::{TokenId, Vocab};

use super::cache::Cache;
use super::tokens;
use crate::character::{Decoded, Partial};

/// It stands for the head of a token that starts beyond ASCII, which is all tail.
pub(crate) const FOREIGN_HEAD: u8 = 0x80;

/// Some characters, roughly: a bit for each of ASCII but its first five, which share one, and one for each of three other kinds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Summary(pub u128);

impl Summary {
    /// Bytes that are not UTF-8.
    pub(crate) const INVALID: Self = Self(1 << 3);
    const FOREIGN: Self = Self(0b111);

    fn of(character: char) -> Self {
        Self(
            1 << if character.is_ascii() {
                u32::from(character).max(4)
            } else {
                u32::from(character.is_alphanumeric()) + 2 * u32::from(character.is_whitespace())
            },
        )
    }

    pub(crate) fn of_codes(codes: RangeInclusive<u32>) -> Self {
        const LOOKED_AT: usize = 160;
        let more = if codes.clone().count() > LOOKED_AT { Self::FOREIGN } else { Self::default() };
        Self(
            codes.take(LOOKED_AT).filter_map(char::from_u32).fold(more.0, |all, character| all | Self::of(character).0),
        )
    }
}

/// The tokens whose tails have only characters of some set, as a mask. One that ends inside a character may still become one.
pub(crate) struct Tails {
    id: u64,
    mask: Vec<u32>,
}

pub(crate) struct Columns {
    /// For each node of the trie, the characters of its own byte and of all below.
    pub summaries: Vec<Summary>,
    by_head: Vec<TokenSet>,
    /// The tokens that have a character in their tails, or end inside one of a range of them.
    by_character: Vec<((u32, u32), TokenSet)>,
    /// Those of all characters beyond ASCII together.
    foreign: TokenSet,
    invalid: TokenSet,
    /// For each length, the tokens whose tails have more characters.
    longer: Vec<TokenSet>,
    /// The tokens that could end a JSON value and go on, each with its closing brackets and whether it has a quote. Those
    /// with the most brackets come first.
    pub closing: Vec<(TokenId, u16, bool)>,
    words: usize,
    cache: Cache,
}

impl Columns {
    pub(super) fn new(vocab: &Vocab) -> Self {
        let (mut by_head, mut ascii) = (vec![Vec::new(); FOREIGN_HEAD as usize + 1], vec![Vec::new(); 128]);
        let (mut others, mut foreign, mut invalid) = (FxHashMap::<_, Vec<_>>::default(), Vec::new(), Vec::new());
        let (mut lengths, mut closing) = (Vec::new(), Vec::new());
        for (token, bytes) in tokens(vocab) {
            by_head[usize::from(bytes[0].min(FOREIGN_HEAD))].push(token);
            let (mut tail, mut length) = (bytes[usize::from(bytes[0].is_ascii())..].iter(), 0);
            let rest = tail.try_fold(Partial::None, |partial, &byte| match partial.feed_text(byte)? {
                Decoded::Character(character) => {
                    let column = ascii.get_mut(character as usize);
                    column
                        .unwrap_or_else(|| others.entry((character.into(), character.into())).or_default())
                        .push(token);
                    length += 1;
                    Some(Partial::None)
                }
                Decoded::Partial(partial) => Some(partial),
                Decoded::Close => None,
            });
            match rest {
                None => invalid.push(token),
                Some(Partial::None) => {}
                Some(partial) => {
                    let codes = partial.codes().map(RangeInclusive::into_inner).reduce(|first, last| (first.0, last.1));
                    others.entry(codes.unwrap_or_default()).or_default().push(token);
                    length += 1;
                }
            }
            foreign.extend((!bytes.is_ascii()).then_some(token));
            lengths.push((length, token));

            let inner = &bytes[..bytes.len() - 1];
            let brackets = inner.iter().filter(|byte| b"]}".contains(byte)).count() as u16;
            closing.extend((brackets > 0 || inner.contains(&b'"')).then(|| (token, brackets, inner.contains(&b'"'))));
        }
        closing.sort_by_key(|entry| std::cmp::Reverse(entry.1));
        lengths.sort_unstable_by_key(|entry| entry.0);

        let set = |tokens| TokenSet::from_tokens(tokens, vocab.mask_words());
        let longer = |length| {
            set(lengths[lengths.partition_point(|entry| entry.0 <= length)..].iter().map(|entry| entry.1).collect())
        };
        let mut others = Vec::from_iter(others);
        others.sort_unstable_by_key(|column| column.0);
        let mut summaries = vec![Summary::default(); vocab.trie().node_count()];
        summarise(vocab.trie(), Trie::ROOT, Some(Partial::None), &mut summaries);
        Self {
            summaries,
            by_head: by_head.into_iter().map(set).collect(),
            by_character: (0..)
                .map(|code| (code, code))
                .zip(ascii)
                .chain(others)
                .map(|(codes, tokens)| (codes, set(tokens)))
                .collect(),
            foreign: set(foreign),
            invalid: set(invalid),
            longer: (0..lengths.last().map_or(0, |longest| longest.0)).map(longer).collect(),
            closing,
            words: vocab.mask_words(),
            cache: Cache::default(),
        }
    }

    /// `codes` are sorted ranges.
    pub(crate) fn tails(&self, codes: Vec<(u32, u32)>, cache_bytes: usize) -> Arc<Tails> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        self.cache.get(
            |entries| &mut entries.tails,
            codes.clone(),
            cache_bytes,
            || {
                let (mut mask, mut columns) = (vec![u32::MAX; self.words], &self.by_character[..]);
                self.invalid.remove_from(&mut mask);
                if codes.last().is_none_or(|last| last.1 < 128) {
                    self.foreign.remove_from(&mut mask);
                    columns = &columns[..128];
                }
                for ((first, last), tokens) in columns {
                    if codes.get(codes.partition_point(|range| range.1 < *first)).is_none_or(|range| range.0 > *last) {
                        tokens.remove_from(&mut mask);
                    }
                }
                (
                    Arc::new(Tails { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), mask }),
                    4 * self.words + size_of_val(&codes[..]),
                )
            },
        )
    }

    /// The tokens with one of `heads`, and one of `tails` that has at most `length` characters.
    pub(crate) fn tokens(&self, heads: ByteSet, tails: &Tails, length: u32, cache_bytes: usize) -> Arc<TokenSet> {
        let too_long = self.longer.get(length as usize);
        let key = (tails.id, heads, too_long.map_or(u32::MAX, |_| length));
        self.cache.get(
            |entries| &mut entries.headed,
            key,
            cache_bytes,
            || {
                let mut mask = vec![0; self.words];
                if let Some(too_long) = too_long {
                    self.tokens(heads, tails, u32::MAX, cache_bytes).add_to(&mut mask);
                    too_long.remove_from(&mut mask);
                } else {
                    heads.iter().for_each(|head| self.by_head[usize::from(head)].add_to(&mut mask));
                    mask.iter_mut().zip(&tails.mask).for_each(|(word, tails)| *word &= tails);
                }
                let tokens = Arc::new(TokenSet::from_mask(mask));
                (Arc::clone(&tokens), tokens.heap_size())
            },
        )
    }
}

/// Fills in the children of `node`, and gives all of them together. `partial` is `None` after bytes that are not UTF-8.
fn summarise(trie: &Trie, node: NodeIndex, partial: Option<Partial>, summaries: &mut [Summary]) -> u128 {
    trie.child_range(node).fold(0, |all, child| {
        let (own, after) = match partial.and_then(|partial| partial.feed_text(trie.label(child))) {
            Some(Decoded::Character(character)) => (Summary::of(character), Some(Partial::None)),
            Some(Decoded::Partial(partial)) if trie.tokens_at(child).is_empty() => (Summary::default(), Some(partial)),
            Some(Decoded::Partial(partial)) => (Summary::FOREIGN, Some(partial)),
            _ => (Summary::INVALID, None),
        };
        summaries[child as usize] = Summary(own.0 | summarise(trie, child, after, summaries));
        all | summaries[child as usize].0
    })
}
