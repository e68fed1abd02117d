//! The matcher: one sequence's place in a grammar.

use std::borrow::BorrowMut;
use std::fmt;

use turnstile_vocab::internal::{NodeIndex, Trie};
use turnstile_vocab::{TokenId, Vocab};

use crate::MatchError;
use crate::json_matcher::JsonMatcher;
use crate::text::TextMatcher;

/// Offsets are 32 bits wide, and a byte of text can leave several entries in the store.
pub(crate) const MAX_DOCUMENT_BYTES: usize = 256 << 20;

/// Follows one document, token by token.
///
/// A clone goes its own way from the same place, and costs a copy of the document's record so far. Rolling back costs
/// no more than what it removes.
#[derive(Clone)]
pub struct Matcher(pub(crate) Follower);

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a sequence has one, and a box would cost each step a load")]
pub(crate) enum Follower {
    Json(JsonMatcher),
    Text(TextMatcher),
}

/// The same expression for either kind of matcher.
macro_rules! either {
    ($follower:expr, $matcher:ident => $body:expr) => {
        match $follower {
            $crate::matcher::Follower::Json($matcher) => $body,
            $crate::matcher::Follower::Text($matcher) => $body,
        }
    };
}
pub(crate) use either;

impl Matcher {
    pub(crate) fn vocab(&self) -> &Vocab {
        either!(&self.0, matcher => &matcher.grammar.vocab)
    }

    /// Overwrites `mask` with the tokens that may come next. There is always at least one.
    ///
    /// The end ids are allowed exactly when the document is complete, and after one of them nothing else is. Padding ids
    /// never are, and control tokens only where a [`Syntax`](crate::Syntax) has them.
    pub fn fill_mask(&mut self, mask: &mut [u32]) -> Result<(), MatchError> {
        let expected = self.vocab().mask_words();
        if mask.len() != expected {
            return Err(MatchError::MaskLength { expected, found: mask.len() });
        }
        either!(&mut self.0, matcher => matcher.fill_mask(mask));
        Ok(())
    }

    /// Takes a token, which has to be one that the mask allows. No mask needs to have been filled.
    pub fn advance(&mut self, token: TokenId) -> Result<(), MatchError> {
        either!(&mut self.0, matcher => matcher.advance(token))
    }

    /// Whether the text so far is a whole, valid document. A number at the top level may be complete and still go on, and so
    /// may the text of a syntax.
    pub fn is_complete(&self) -> bool {
        either!(&self.0, matcher => matcher.is_complete())
    }

    /// The bytes that every continuation starts with. They may end inside a character.
    pub fn forced_bytes(&mut self) -> Vec<u8> {
        either!(&mut self.0, matcher => matcher.forced_bytes())
    }

    /// Whether two bytes can come next, of which neither starts an escape of JSON.
    #[doc(hidden)]
    pub fn offers_several_bytes(&mut self) -> bool {
        either!(&mut self.0, matcher => matcher.offers_several_bytes())
    }

    /// How many of the [`forced_bytes`](Self::forced_bytes) come before the first place where an allowed token could
    /// start and reach past their end.
    ///
    /// Only tokens within that many bytes should be taken unasked. The model may expect the rest to be part of a longer
    /// token, and splitting it there would give it a text that it never saw in training.
    #[doc(hidden)]
    pub fn settled_bytes(&mut self, forced: &[u8]) -> usize {
        either!(&mut self.0, matcher => matcher.settled_bytes(forced))
    }

    /// Whether the next token can have a say in a JSON value: it starts one or is in one, or follows an item of an array, or
    /// follows a number and a comma, as in `12,480`.
    #[doc(hidden)]
    pub fn is_at_a_value(&self) -> bool {
        matches!(&self.0, Follower::Json(matcher) if matcher.is_at_a_value())
    }

    /// Whether each value that can start with the next byte is one of a list: an enum's, `true`, `false` or `null`.
    #[doc(hidden)]
    pub fn offers_only_choices(&mut self) -> bool {
        if let Follower::Json(matcher) = &mut self.0 { matcher.offers_only_choices() } else { false }
    }

    /// Whether a string can start with the next byte, and every such string is a passage of a text.
    #[doc(hidden)]
    pub fn offers_quotes(&mut self) -> bool {
        if let Follower::Json(matcher) = &mut self.0 { matcher.offers_quotes() } else { false }
    }

    /// Takes any `bytes` as if they were one token, if they fit. Under a syntax, a leading space is then part of the text.
    #[doc(hidden)]
    pub fn advance_bytes(&mut self, bytes: &[u8]) -> bool {
        either!(&mut self.0, matcher => matcher.advance_bytes(bytes))
    }

    /// Takes back the last `tokens` tokens.
    pub fn rollback(&mut self, tokens: usize) -> Result<(), MatchError> {
        let taken = self.token_count();
        let kept = taken.checked_sub(tokens).ok_or(MatchError::RollbackTooFar { requested: tokens, taken })?;
        either!(&mut self.0, matcher => matcher.keep(kept));
        Ok(())
    }

    /// The number of tokens taken, end ids included.
    pub fn token_count(&self) -> usize {
        either!(&self.0, matcher => matcher.token_count())
    }

    /// The document so far, without a leading space that is the tokenizer's own. A control token is in it as its text.
    pub fn text(&self) -> &[u8] {
        either!(&self.0, matcher => matcher.text())
    }

    /// The JSON pointer of the value being written. Between values, and in a key, it is that of the array or object. Under a
    /// syntax it is empty.
    pub fn pointer(&self) -> String {
        if let Follower::Json(matcher) = &self.0 { matcher.pointer() } else { String::new() }
    }
}

/// The first place in `forced` from which its rest leads to a node of the trie that `goes_on`, or else its end.
pub(crate) fn first_crossing(trie: &Trie, forced: &[u8], mut goes_on: impl FnMut(NodeIndex) -> bool) -> usize {
    let mut starts = forced.len().saturating_sub(trie.height(Trie::ROOT) as usize)..forced.len();
    let crosses = |&start: &usize| trie.path(&forced[start..]).nth(forced.len() - start - 1).is_some_and(&mut goes_on);
    starts.find(crosses).unwrap_or(forced.len())
}

/// Fills the masks of a batch: `masks` has one row for each matcher, in their order, as vLLM lays them out.
///
/// The matchers may have different grammars. If the rows do not add up to `masks`, nothing is written.
pub fn fill_masks<M: BorrowMut<Matcher>>(matchers: &mut [M], mut masks: &mut [u32]) -> Result<(), MatchError> {
    let words = |matcher: &M| matcher.borrow().vocab().mask_words();
    let expected = matchers.iter().map(words).sum();
    if masks.len() != expected {
        return Err(MatchError::MaskLength { expected, found: masks.len() });
    }
    matchers.iter_mut().try_for_each(|matcher| {
        let row = masks.split_off_mut(..words(matcher)).unwrap_or_default();
        matcher.borrow_mut().fill_mask(row)
    })
}

impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matcher").field("text", &String::from_utf8_lossy(self.text())).finish_non_exhaustive()
    }
}
