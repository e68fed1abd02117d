//! The vocabulary: token bytes, end ids and the trie over them.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::trie::Trie;

/// A token's position in the model's logits.
pub type TokenId = u32;

/// The longest token that a vocabulary may hold. Walks over the trie recurse once per byte.
const MAX_TOKEN_BYTES: usize = 2048;

/// What the tokenizer does with a space at the start of a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeadingSpace {
    /// It belongs to the text, as in byte-level BPE.
    Kept,
    /// It is the tokenizer's own, as in SentencePiece: added when encoding and removed when decoding.
    Stripped,
}

/// Why a list of tokens is no vocabulary.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VocabError {
    /// Nothing could end a document.
    #[error("the vocabulary has no end-of-sequence id")]
    NoEndId,
    /// An end id lies beyond the last token.
    #[error("the end-of-sequence id {id} is outside the vocabulary of {width} tokens")]
    EndIdOutOfRange {
        /// The end id.
        id: TokenId,
        /// The number of tokens.
        width: usize,
    },
    /// A token is longer than the limit.
    #[error("token {id} is {length} bytes long, and the limit is {MAX_TOKEN_BYTES}")]
    TokenTooLong {
        /// The token.
        id: TokenId,
        /// Its length in bytes.
        length: usize,
    },
}

/// The exact bytes of every token. Clones share their storage.
///
/// ```
/// use turnstile_vocab::{LeadingSpace, Vocab};
///
/// let tokens = ["a", "b", "ab", "<end>"].map(|token| token.as_bytes().to_vec());
/// let vocab = Vocab::new(tokens.to_vec(), &[3], LeadingSpace::Kept)?;
/// assert_eq!(vocab.spell(b"aab"), Some(vec![0, 2]));
/// assert_eq!(vocab.bytes(3), b"");
/// # Ok::<(), turnstile_vocab::VocabError>(())
/// ```
#[derive(Clone)]
pub struct Vocab(Arc<Inner>);

struct Inner {
    bytes: Vec<u8>,
    /// Token `i` is `bytes[offsets[i]..offsets[i + 1]]`.
    offsets: Vec<usize>,
    end_ids: Vec<TokenId>,
    leading_space: LeadingSpace,
    trie: Trie,
    controls: Vec<(String, TokenId)>,
    derived: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Vocab {
    /// Builds a vocabulary from one entry per logit. An empty entry is a control or padding id, which no document
    /// contains. The bytes given for an end id are not used.
    ///
    /// # Errors
    ///
    /// If there is no end id, one is out of range, or a token is longer than 2,048 bytes.
    pub fn new(tokens: Vec<Vec<u8>>, end_ids: &[TokenId], leading_space: LeadingSpace) -> Result<Self, VocabError> {
        Self::with_controls(tokens, end_ids, leading_space, Vec::new())
    }

    /// Like [`new`](Self::new), with control tokens that a grammar can name, each as its text and its id. The bytes given for
    /// those are not used, and one beyond the last token is left out.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new).
    pub fn with_controls(
        mut tokens: Vec<Vec<u8>>,
        end_ids: &[TokenId],
        leading_space: LeadingSpace,
        mut controls: Vec<(String, TokenId)>,
    ) -> Result<Self, VocabError> {
        controls.retain(|(text, id)| tokens.get_mut(*id as usize).map(Vec::clear).is_some() && !text.is_empty());
        let width = tokens.len();
        let mut distinct_ends = Vec::new();
        for &id in end_ids {
            tokens.get_mut(id as usize).ok_or(VocabError::EndIdOutOfRange { id, width })?.clear();
            if !distinct_ends.contains(&id) {
                distinct_ends.push(id);
            }
        }
        if distinct_ends.is_empty() {
            return Err(VocabError::NoEndId);
        }
        if let Some((token, id)) = tokens.iter().zip(0..).find(|(token, _)| token.len() > MAX_TOKEN_BYTES) {
            return Err(VocabError::TokenTooLong { id, length: token.len() });
        }
        let bytes = tokens.concat();
        let mut offsets = vec![0];
        for token in &tokens {
            offsets.push(offsets[offsets.len() - 1] + token.len());
        }
        let spelled = offsets.windows(2).map(|ends| &bytes[ends[0]..ends[1]]).zip(0..);
        let trie = Trie::new(spelled.filter(|(token, _)| !token.is_empty()).collect());
        let derived = OnceLock::new();
        Ok(Self(Arc::new(Inner { bytes, offsets, end_ids: distinct_ends, leading_space, trie, controls, derived })))
    }

    /// The number of ids, which is the number of logits.
    pub fn width(&self) -> usize {
        self.0.offsets.len() - 1
    }

    /// The length of a mask, in `u32` words.
    pub fn mask_words(&self) -> usize {
        self.width().div_ceil(32)
    }

    /// The ids that end a sequence.
    pub fn end_ids(&self) -> &[TokenId] {
        &self.0.end_ids
    }

    /// What the tokenizer does with a space at the start of a text.
    pub fn leading_space(&self) -> LeadingSpace {
        self.0.leading_space
    }

    /// A token's bytes, which may start or end inside a UTF-8 character. Control, padding, end and unknown ids have
    /// none.
    #[inline]
    pub fn bytes(&self, token: TokenId) -> &[u8] {
        match self.0.offsets.get(token as usize..) {
            Some(&[start, end, ..]) => &self.0.bytes[start..end],
            _ => &[],
        }
    }

    /// The control tokens that have a text.
    #[doc(hidden)]
    pub fn controls(&self) -> &[(String, TokenId)] {
        &self.0.controls
    }

    /// The bytes of `tokens`, one after another.
    #[doc(hidden)]
    pub fn joined(&self, tokens: &[TokenId]) -> Vec<u8> {
        tokens.iter().flat_map(|&token| self.bytes(token)).copied().collect()
    }

    /// The fewest tokens whose bytes join to exactly `text`, or `None` if no tokens do.
    pub fn spell(&self, text: &[u8]) -> Option<Vec<TokenId>> {
        let trie = &self.0.trie;
        // For each offset: how many tokens spell the rest, and the first of them.
        let mut best: Vec<Option<(usize, TokenId)>> = vec![None; text.len() + 1];
        best[text.len()] = Some((0, 0));
        for start in (0..text.len()).rev() {
            for (node, end) in trie.path(&text[start..]).zip(start + 1..) {
                // Byte-fallback tokens come before the ordinary pieces that have the same bytes.
                if let (Some(&token), Some((rest, _))) = (trie.tokens_at(node).last(), best[end])
                    && best[start].is_none_or(|(count, _)| rest < count)
                {
                    best[start] = Some((rest + 1, token));
                }
            }
        }
        let (mut tokens, mut offset) = (Vec::new(), 0);
        while offset < text.len() {
            let (_, token) = best[offset]?;
            tokens.push(token);
            offset += self.bytes(token).len();
        }
        Some(tokens)
    }

    /// A number that its clones share, and that no other living vocabulary has.
    #[doc(hidden)]
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The trie of all tokens that have bytes.
    #[doc(hidden)]
    #[inline]
    pub fn trie(&self) -> &Trie {
        &self.0.trie
    }

    /// Tables that `turnstile-mask` derives from the vocabulary, built on first use and kept for as long as it lives.
    #[doc(hidden)]
    pub fn derived<T: Any + Send + Sync>(&self, build: impl Fn() -> T) -> Arc<T> {
        let kept = self.0.derived.get_or_init(|| Arc::new(build()));
        Arc::clone(kept).downcast().unwrap_or_else(|_| Arc::new(build()))
    }
}

impl fmt::Debug for Vocab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vocab").field("width", &self.width()).field("end_ids", &self.end_ids()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vocab(tokens: &[&str], end_ids: &[TokenId]) -> Result<Vocab, VocabError> {
        Vocab::new(tokens.iter().map(|token| token.as_bytes().to_vec()).collect(), end_ids, LeadingSpace::Kept)
    }

    #[test]
    fn spelling_takes_the_fewest_tokens_and_not_the_longest_first() {
        let vocab = vocab(&["", "a", "ab", "bcd", "c", "d"], &[0]).unwrap();
        assert_eq!(vocab.spell(b"abcd"), Some(vec![1, 3]));
        assert_eq!(vocab.spell(b""), Some(vec![]));
        assert_eq!(vocab.spell(b"ax"), None);
    }

    #[test]
    fn end_ids_and_unknown_ids_spell_nothing() {
        let vocab = vocab(&["a", "</s>", "<eot>"], &[2, 1, 2]).unwrap();
        assert_eq!(vocab.end_ids(), [2, 1]);
        assert_eq!([vocab.bytes(1), vocab.bytes(3), vocab.bytes(u32::MAX)], [b""; 3]);
        assert_eq!(vocab.spell(b"</s>"), None);
    }

    #[test]
    fn a_vocabulary_needs_an_end_id_in_range_and_tokens_within_the_limit() {
        assert!(matches!(vocab(&["a"], &[]), Err(VocabError::NoEndId)));
        assert!(matches!(vocab(&["a"], &[1]), Err(VocabError::EndIdOutOfRange { id: 1, width: 1 })));
        assert!(matches!(vocab(&["", &"a".repeat(2049)], &[0]), Err(VocabError::TokenTooLong { id: 1, .. })));
    }
}
