//! Drafts: tokens that are put to the model before it has chosen them.
//!
//! A step reads a draft together with the token before it, and the model chooses at every place. For as long as it
//! chooses the draft's tokens, its next choice is ready too, and each saves a step. Noise depends only on the seed, the
//! position and the token, so a draft never changes what is written.

use std::sync::Arc;

use quick_cache::sync::Cache;
use turnstile_mask::TokenId;
use turnstile_vocab::internal::is_allowed;
use turnstile_vocab::tokenizer::Tokenizer;

use crate::Error;
use crate::constraint::{Advance, Constraint, ForcedText, Mask, Next, Role};

/// Each token that proves wrong has cost a row of a step for nothing.
const MAX_DRAFT_TOKENS: usize = 3;
const KNOWN_TEXTS: usize = 4096;
const MAX_KNOWN_BYTES: usize = 256;

pub(crate) trait Drafter: Send + Sync {
    /// What follows `tokens`, which are the prompt and all that was written. It leaves `constraint` as it was.
    fn propose(&self, tokens: &[TokenId], constraint: &mut dyn Constraint) -> Proposal;
}

#[derive(Debug, Default)]
pub(crate) struct Proposal {
    /// Tokens that are written without asking the model.
    pub certain: Vec<TokenId>,
    /// The tokens after those, for the model to verify. They need not be allowed.
    pub likely: Vec<TokenId>,
}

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

    fn encode(&self, before: &str, text: &str) -> Vec<TokenId> {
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

/// A sequence's next choice, and the choices after it if the model agrees with the draft.
#[derive(Clone, Debug, Default)]
pub(crate) struct Draft {
    pub tokens: Vec<TokenId>,
    /// The mask of the next token, and of the one after each of `tokens`.
    pub masks: Vec<Mask>,
}

impl Draft {
    /// Keeps as much of `likely` as the masks allow, starting from the next token's `mask`.
    pub(crate) fn new(mask: Mask, likely: &[TokenId], constraint: &mut dyn Constraint) -> Result<Self, Error> {
        let (mut draft, mut advanced) = (Self { tokens: Vec::new(), masks: vec![mask] }, 0);
        for &token in likely {
            if !is_allowed(&draft.masks[advanced], token) {
                break;
            }
            let Advance::Wrote(_, role) = constraint.advance(token)? else { break };
            advanced += 1;
            let mut mask = vec![0; draft.masks[0].len()];
            if role == Role::Markup || !matches!(constraint.fill_mask(&mut mask)?, Next::Choice | Next::Only(_)) {
                break;
            }
            draft.tokens.push(token);
            draft.masks.push(mask);
        }
        constraint.rollback(advanced)?;
        Ok(draft)
    }
}
