//! Sets of the tokens that stay inside a string: by length, by first byte, and by the bytes that they hold later.

use std::sync::Arc;

use turnstile_vocab::internal::{ByteSet, TokenSet, Trie, allow, forbid};
use turnstile_vocab::{TokenId, Vocab};

use super::first_bytes::Exceptions;
use super::outline::{Inside, scan_inside};

/// A whole mask that several holders share.
pub(crate) type Bits = Arc<[u32]>;

pub(crate) struct StringSets {
    /// The tokens that stay inside a string when they start between characters.
    pub free: Bits,
    /// Those of them that hold a backslash. The rest are *plain*.
    pub escaping: Vec<TokenId>,
    /// How many characters each of them holds, counting an unfinished one.
    pub characters: Vec<u16>,
    /// `at_most[n]`: those of at most `n` characters. The last is all of them.
    at_most: Vec<Bits>,
    /// All of them, the shortest first.
    by_length: Vec<TokenId>,
    /// The plain tokens by their first byte.
    starting: Vec<TokenSet>,
    /// The plain tokens in which a later character starts with one of these bytes. Common groups come first, so that
    /// they need not be put together from their members.
    holding: Vec<(ByteSet, TokenSet)>,
    /// Each character beyond ASCII of each token that stays inside, sorted.
    wide: Vec<(u32, TokenId)>,
    /// How many plain tokens hold each byte after their first.
    pub(super) weights: Vec<usize>,
    /// For each node of the vocabulary's trie, the bytes anywhere below it.
    pub(super) below: Vec<ByteSet>,
}

/// The code that stands for a character of which a token holds only the start.
pub(super) fn unfinished(lead: u8) -> u32 {
    u32::from(char::MAX) + u32::from(lead)
}

impl StringSets {
    pub(super) fn new(vocab: &Vocab) -> Self {
        let words = vocab.mask_words();
        let (mut escaping, mut characters, mut by_length) = (Vec::new(), vec![0; vocab.width()], vec![Vec::new()]);
        let (mut starting, mut holding) = (vec![Vec::new(); 256], vec![Vec::new(); 256]);
        let mut wide = Vec::new();
        for (token, bytes) in super::tokens(vocab) {
            let Some(Inside::Stays(length)) = scan_inside(bytes) else { continue };
            characters[token as usize] = length as u16;
            by_length.resize(by_length.len().max(length + 1), Vec::new());
            by_length[length].push(token);
            for chunk in bytes.utf8_chunks().filter(|_| !bytes.is_ascii()) {
                let whole = chunk.valid().chars().filter(|character| !character.is_ascii()).map(u32::from);
                wide.extend(whole.chain(chunk.invalid().first().copied().map(unfinished)).map(|code| (code, token)));
            }
            if bytes.contains(&b'\\') {
                escaping.push(token);
                continue;
            }
            starting[usize::from(bytes[0])].push(token);
            let later = ByteSet::of(&bytes[1..]).iter().filter(|byte| !(0x80..0xC0).contains(byte));
            for byte in later {
                holding[usize::from(byte)].push(token);
            }
        }

        let (mut at_most, mut so_far): (Vec<Bits>, _) = (Vec::new(), vec![0; words]);
        for tokens in &by_length {
            for &token in tokens.iter() {
                allow(&mut so_far, token);
            }
            at_most.push(at_most.last().filter(|_| tokens.is_empty()).cloned().unwrap_or_else(|| so_far[..].into()));
        }

        wide.sort_unstable();

        let set = |tokens| TokenSet::from_tokens(tokens, words);
        let groups = [0xC2..=0xF4, b'a'..=b'z', b'g'..=b'z', b'A'..=b'Z', b'G'..=b'Z']
            .into_iter()
            .chain((0..=255).map(|byte| byte..=byte));
        let group = |bytes: std::ops::RangeInclusive<u8>| {
            (bytes.clone().collect(), set(bytes.flat_map(|byte| &holding[usize::from(byte)]).copied().collect()))
        };
        Self {
            free: so_far.into(),
            escaping,
            characters,
            at_most,
            by_length: by_length.concat(),
            starting: starting.into_iter().map(set).collect(),
            wide,
            weights: holding.iter().map(Vec::len).collect(),
            holding: groups.map(group).collect(),
            below: bytes_below(vocab.trie()),
        }
    }

    /// The most characters in a token.
    pub(crate) fn longest(&self) -> u64 {
        self.at_most.len() as u64 - 1
    }

    #[inline]
    pub(crate) fn at_most(&self, characters: u64) -> &[u32] {
        &self.at_most[characters.min(self.longest()) as usize]
    }

    /// Those of more than `least` and at most `most` characters.
    pub(crate) fn longer_than(&self, least: u64, most: u64) -> &[TokenId] {
        let up_to =
            |length| self.by_length.partition_point(|&token| u64::from(self.characters[token as usize]) <= length);
        &self.by_length[up_to(least.min(most))..up_to(most)]
    }

    /// The tokens that hold one of these exceptions. A token may come more than once.
    pub(super) fn holding_any<'a>(&'a self, exceptions: &'a Exceptions) -> impl Iterator<Item = TokenId> + 'a {
        exceptions.iter().flat_map(|codes| {
            let from = &self.wide[self.wide.partition_point(|entry| entry.0 < *codes.start())..];
            from.iter().take_while(|entry| entry.0 <= *codes.end()).map(|entry| entry.1)
        })
    }

    /// The plain tokens that start with one of `first`, whose later characters all start with one of `later`, and that
    /// hold none of the exceptions.
    pub(super) fn made_of(&self, first: ByteSet, later: ByteSet, exceptions: &Exceptions) -> Bits {
        let mut bits = vec![0; self.free.len()];
        for byte in first.iter() {
            self.starting[usize::from(byte)].add_to(&mut bits);
        }
        let mut unwanted = !later;
        for (bytes, tokens) in &self.holding {
            if *bytes & unwanted == *bytes {
                tokens.remove_from(&mut bits);
                unwanted = unwanted & !*bytes;
            }
        }
        for token in self.holding_any(exceptions) {
            forbid(&mut bits, token);
        }
        bits.into()
    }
}

fn bytes_below(trie: &Trie) -> Vec<ByteSet> {
    let mut below = vec![ByteSet::EMPTY; trie.node_count()];
    for node in (0..below.len()).rev() {
        for child in trie.child_range(node as u32) {
            below[node] = below[node] | below[child as usize] | ByteSet::of(&[trie.label(child)]);
        }
    }
    below
}
