//! Finishing within a budget, for a decoder that cannot take tokens back.
//!
//! A guide keeps a *witness*: tokens that complete the document within what is left. A token is accepted only if there is a
//! witness after it. Finding that out costs too much for a whole vocabulary, so the caller offers its likeliest tokens.

use pyo3::prelude::*;
use turnstile_mask::{MatchError, TokenId, Vocab};

use crate::errors::{exception, value_error};
use crate::masks::{Grammar, Matcher};

#[pyclass(module = "turnstile._core")]
pub(crate) struct Guide {
    inner: Matcher,
    vocab: Vocab,
    max_tokens: usize,
    taken: Vec<TokenId>,
    /// One for the start, and one after each token.
    witnesses: Vec<Vec<TokenId>>,
}

#[pymethods]
impl Guide {
    #[new]
    fn new(py: Python<'_>, grammar: &Grammar, max_tokens: usize) -> PyResult<Self> {
        let mut inner = grammar.matcher();
        let witness =
            py.detach(|| grammar.grammar.check_budget(max_tokens).map(|()| inner.matcher.completion(usize::MAX)));
        let witnesses = vec![witness.map_err(exception)?.unwrap_or_default()];
        Ok(Self { inner, vocab: grammar.vocab.clone(), max_tokens, taken: Vec::new(), witnesses })
    }

    /// Goes to the end of `tokens`, from wherever it is. What follows an end id is padding.
    fn follow(&mut self, py: Python<'_>, tokens: Vec<TokenId>) -> PyResult<()> {
        let length =
            tokens.iter().position(|token| self.vocab.end_ids().contains(token)).map_or(tokens.len(), |end| end + 1);
        let kept = self.taken.iter().zip(&tokens).take_while(|(ours, theirs)| ours == theirs).count();
        py.detach(|| {
            self.inner.matcher.rollback(self.taken.len() - kept)?;
            self.taken.truncate(kept);
            self.witnesses.truncate(kept + 1);
            tokens[kept..length].iter().try_for_each(|&token| {
                let refusal = MatchError::NotAllowed { token, offset: self.inner.matcher.text().len() };
                let witness = self.witness_after(token).ok_or(refusal)?;
                self.witnesses.push(witness);
                self.taken.push(token);
                self.inner.matcher.advance(token)
            })
        })
        .map_err(value_error)
    }

    fn fill_bitmask(&mut self, bitmask: &Bound<'_, PyAny>, row: usize) -> PyResult<()> {
        self.inner.fill_bitmask(bitmask, row)
    }

    /// Those of `candidates` after which the document still fits, and the witness's own next token.
    fn keep(&mut self, py: Python<'_>, mut candidates: Vec<TokenId>) -> Vec<TokenId> {
        py.detach(|| candidates.retain(|&token| self.witness_after(token).is_some()));
        candidates.push(*self.witnesses[self.taken.len()].first().unwrap_or(&self.vocab.end_ids()[0]));
        candidates
    }

    /// Whether `token` is the last that fits, and ends a number that the model then has no chance to go on with.
    fn cuts_number(&self, token: TokenId) -> bool {
        self.taken.len() + 1 == self.max_tokens && self.vocab.bytes(token).last().is_some_and(u8::is_ascii_digit)
    }

    /// Whether `token` is the last that fits, and more than an end id could follow it.
    fn cuts_text(&self, token: TokenId) -> PyResult<bool> {
        if self.taken.len() + 1 != self.max_tokens || self.vocab.end_ids().contains(&token) {
            return Ok(false);
        }
        let (mut after, mut mask) = (self.inner.matcher.clone(), vec![0_u32; self.vocab.mask_words()]);
        after.advance(token).and_then(|()| after.fill_mask(&mut mask)).map_err(value_error)?;
        Ok(mask.iter().map(|word| word.count_ones() as usize).sum::<usize>() > self.vocab.end_ids().len())
    }

    fn pointer(&self) -> String {
        self.inner.matcher.pointer()
    }

    fn text(&self) -> &[u8] {
        self.inner.matcher.text()
    }
}

impl Guide {
    fn witness_after(&mut self, token: TokenId) -> Option<Vec<TokenId>> {
        let (matcher, witness) = (&mut self.inner.matcher, &self.witnesses[self.taken.len()]);
        if self.vocab.end_ids().contains(&token) {
            return matcher.is_complete().then(Vec::new);
        } else if witness.first() == Some(&token) {
            return Some(witness[1..].to_vec());
        }
        let left = self.max_tokens.checked_sub(self.taken.len() + 1)?;
        matcher.advance(token).ok()?;
        // Inside a string the same ending nearly always does, and trying it is cheaper than a search.
        let is_reusable = witness.len() <= left && {
            let fits = witness.iter().all(|&next| matcher.advance(next).is_ok())
                && matcher.is_complete()
                && !matcher.is_too_deep();
            matcher.rollback(matcher.token_count() - self.taken.len() - 1).is_ok() && fits
        };
        let found = if is_reusable { Some(witness.clone()) } else { matcher.completion(left) };
        matcher.rollback(1).ok().and(found)
    }
}
