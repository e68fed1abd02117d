//! The tokens that close a string, each split at its quote into an ending and a tail.
//!
//! Whether the ending suits the string and whether the tail suits the container are separate questions, each with a few
//! hundred cases. The answer for the tails holds for as long as the string lasts.

use rustc_hash::FxHashMap;
use turnstile_vocab::internal::Trie;
use turnstile_vocab::{TokenId, Vocab};

use super::outline::{Inside, outline, scan_inside};
use crate::character::unescaped;

pub(crate) struct Closer {
    pub token: TokenId,
    /// A position in [`Closers::endings`].
    pub ending: u32,
    /// Whether the tail goes on to another item or member, which the string itself may have used up.
    pub goes_on: bool,
}

/// What a token holds before the closing quote.
pub(crate) struct Ending {
    /// As written, with the quote.
    pub bytes: Vec<u8>,
    pub text: String,
    pub characters: u64,
}

pub(crate) struct Closers {
    pub tokens: Vec<Closer>,
    /// The first is the empty one.
    pub endings: Vec<Ending>,
    /// The endings by the last byte of their text.
    pub by_last_byte: Vec<Vec<u32>>,
    /// The outlines of the tails. Its tokens are positions in `tokens`.
    pub tails: Trie,
    /// Each ending, followed by the outline of its tail.
    pub whole: Trie,
}

impl Closers {
    pub(super) fn new(vocab: &Vocab) -> Self {
        let (mut tokens, mut tails, mut whole) = (Vec::new(), Vec::new(), Vec::new());
        let mut spelled: Vec<&[u8]> = vec![b"\""];
        let mut positions = FxHashMap::from_iter([(spelled[0], 0)]);
        for (token, bytes) in super::tokens(vocab).filter(|(_, bytes)| bytes.contains(&b'"')) {
            let Some(Inside::Closes(quote)) = scan_inside(bytes) else { continue };
            let (ending, tail) = bytes.split_at(quote + 1);
            let Some(tail) = outline(tail) else { continue };
            whole.push(([ending, &tail].concat(), token));
            let ending = *positions.entry(ending).or_insert_with(|| {
                spelled.push(ending);
                spelled.len() as u32 - 1
            });
            tokens.push(Closer { token, ending, goes_on: tail.contains(&b',') });
            tails.push((tail, tokens.len() as u32 - 1));
        }
        let mut by_last_byte = vec![Vec::new(); 256];
        let endings = spelled.into_iter().zip(0..).map(|(bytes, position)| {
            let text = String::from_utf8_lossy(&unescaped(&bytes[..bytes.len() - 1])).into_owned();
            text.bytes().last().into_iter().for_each(|last| by_last_byte[usize::from(last)].push(position));
            Ending { bytes: bytes.to_vec(), characters: text.chars().count() as u64, text }
        });
        let endings = endings.collect();
        Self { tokens, endings, by_last_byte, tails: Trie::new(tails), whole: Trie::new(whole) }
    }
}
