//! Forced text, as tokens.

use std::sync::Arc;

use quick_cache::sync::Cache;
use turnstile_mask::TokenId;
use turnstile_vocab::tokenizer::Tokenizer;

use super::{Drafter, Proposal};
use crate::constraint::{Constraint, ForcedText};

/// Each token that proves wrong has cost a row of a step for nothing.
const MAX_DRAFT_TOKENS: usize = 3;
const KNOWN_TEXTS: usize = 4096;
const MAX_KNOWN_BYTES: usize = 256;

/// Proposes the text that a schema leaves no choice about, in the tokens that the model expects for it.
///
/// After `{` a schema may force `"name": "`. The tokens `"`, `name` and `":` are certain. The last, ` "`, is only likely:
/// for a value that starts with a dollar sign the model expects the one token ` "$`.
pub(crate) struct ForcedTextDrafter {
    tokenizer: Arc<Tokenizer>,
    /// By the text before, and the text. The same few come again and again, and a GPU waits while they are tokenized.
    known: Cache<(String, String), Vec<TokenId>>,
}

impl ForcedTextDrafter {
    pub(crate) fn new(tokenizer: Arc<Tokenizer>) -> Self {
        Self { tokenizer, known: Cache::new(KNOWN_TEXTS) }
    }

    /// The tokens of `text`, where it follows `before`.
    pub(super) fn encode(&self, before: &str, text: &str) -> Vec<TokenId> {
        // Tokenizers split where a word or a number meets punctuation or a space, so what comes earlier has no say.
        let is_split = |pair: &[u8]| pair[0].is_ascii_alphanumeric() && br#"",:]} "#.contains(&pair[1]);
        let before = &before[before.as_bytes().windows(2).rposition(is_split).unwrap_or(0)..];
        let encode = || self.tokenizer.encode_after(before, text);
        if text.len() > MAX_KNOWN_BYTES {
            return encode().unwrap_or_default();
        }
        self.known.get_or_insert_with(&(before.to_owned(), text.to_owned()), encode).unwrap_or_default()
    }
}

impl Drafter for ForcedTextDrafter {
    /// There is nothing in the middle of a character, or where the tokenizer cannot spell the text. Masks settle those.
    fn propose(&self, _tokens: &[TokenId], constraint: &mut dyn Constraint) -> Proposal {
        let ForcedText { bytes, settled, before } = constraint.forced();
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        if text.is_empty() {
            return Proposal::default();
        }
        let mut certain = self.encode(&before, text);
        let mut end = 0;
        let first_unsettled = certain.iter().position(|&token| {
            end += self.tokenizer.vocab().bytes(token).len();
            end > settled
        });
        let mut likely = certain.split_off(first_unsettled.unwrap_or(certain.len()));
        likely.truncate(MAX_DRAFT_TOKENS);
        Proposal { certain, likely }
    }
}
