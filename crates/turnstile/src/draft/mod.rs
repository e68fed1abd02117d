//! Drafts: tokens that are put to the model before it has chosen them.
//!
//! A pass reads a draft together with the token before it, and the model chooses at every place. For as long as it
//! chooses the draft's tokens, its next choice is ready too, and each saves a pass. Noise depends only on the seed, the
//! position and the token, so a draft never changes what is written.
//!
//! There are two kinds. The end of [forced] text is a [`Draft`] within a step. A [`Guesser`] foresees the model's own choices
//! from the prompt and the text so far, and with those a sequence [plans](crate::sequence::Plan) whole steps ahead, for as many
//! rows as the [`RowBudget`] finds worth their time.

mod budget;
mod copies;
mod forced;
mod guess;
mod json_place;
#[cfg(test)]
mod tests;

use turnstile_mask::{TokenId, Vocab};
use turnstile_vocab::internal::{is_allowed, tokens_in};

use crate::Error;
use crate::constraint::{Advance, Constraint, Mask, Next, Role};
pub(crate) use budget::RowBudget;
pub(crate) use forced::ForcedTextDrafter;
pub(crate) use guess::{Guess, Guesser};

/// Of the tokens in a mask.
const MOST_LOOKED_AT: usize = 64;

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

/// A sequence's next choice, and the choices after it if the model agrees with the draft.
#[derive(Clone, Debug, Default)]
pub(crate) struct Draft {
    pub tokens: Vec<TokenId>,
    /// The mask of the next token, and of the one after each of `tokens`.
    pub masks: Vec<Mask>,
}

impl Draft {
    /// Keeps as much of `likely` as the masks allow, starting from the next token's `mask`.
    pub(crate) fn new(
        mask: Mask,
        likely: &[TokenId],
        vocab: &Vocab,
        constraint: &mut dyn Constraint,
    ) -> Result<Self, Error> {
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
        if draft.ends_before_a_word(vocab) {
            draft.tokens.pop();
            draft.masks.pop();
        }
        Ok(draft)
    }

    /// Whether its last token is a space that the model will join to the next word, as between those of a list's entries.
    fn ends_before_a_word(&self, vocab: &Vocab) -> bool {
        let ([.., last], [.., before, after]) = (&self.tokens[..], &self.masks[..]) else { return false };
        let offered = |mask| tokens_in(mask).take(MOST_LOOKED_AT).map(|token| vocab.bytes(token));
        vocab.bytes(*last) == b" "
            && offered(after).all(|bytes| matches!(bytes, [b'a'..=b'z' | b'A'..=b'Z' | b'\\', ..]))
            && offered(before).any(|bytes| matches!(bytes, [b' ', _, ..]))
    }
}
