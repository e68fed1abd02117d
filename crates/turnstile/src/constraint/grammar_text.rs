//! A text under the masks of a regular expression, a choice or a grammar.

use turnstile_mask::{Grammar, Matcher, TokenId, Vocab};
use turnstile_vocab::internal::tokens_in;

use super::{Advance, Closing, Constraint, ForcedText, Next, Output, Role, masked};
use crate::{Error, Finish};

#[derive(Clone)]
pub(crate) struct GrammarText {
    vocab: Vocab,
    matcher: Matcher,
}

impl GrammarText {
    pub(crate) fn new(grammar: &Grammar, vocab: &Vocab) -> Self {
        Self { vocab: vocab.clone(), matcher: grammar.matcher() }
    }

    fn ends(&self, token: TokenId) -> bool {
        self.matcher.is_complete() && self.vocab.end_ids().contains(&token)
    }
}

impl Constraint for GrammarText {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<Next, Error> {
        self.matcher.fill_mask(mask)?;
        let mut others = tokens_in(mask).filter(|&token| !self.ends(token));
        Ok(match (others.next(), others.next(), self.matcher.is_complete()) {
            _ if self.matcher.is_too_deep() => Next::Finished(Finish::Length),
            (None, _, true) => Next::End,
            (None, _, false) => return Err(Error::DeadEnd { pointer: String::new() }),
            (Some(token), None, false) => Next::Only(token),
            _ => Next::Choice,
        })
    }

    fn offers_a_choice(&mut self, _forced: Option<TokenId>) -> bool {
        !self.matcher.is_too_deep() && self.matcher.offers_several_bytes()
    }

    fn advance(&mut self, token: TokenId) -> Result<Advance, Error> {
        if self.ends(token) {
            return Ok(Advance::Finished(Finish::Stop));
        }
        self.matcher.advance(token)?;
        Ok(Advance::Wrote(token, Role::Answer))
    }

    fn rollback(&mut self, tokens: usize) -> Result<(), Error> {
        Ok(self.matcher.rollback(tokens)?)
    }

    fn forced(&mut self) -> ForcedText {
        masked::forced(&mut self.matcher)
    }

    fn close(&mut self, max_tokens: usize) -> Result<Option<Closing>, Error> {
        masked::close(&mut self.matcher, max_tokens).map(Some)
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }

    fn grammar_text(&self) -> Option<&Matcher> {
        Some(&self.matcher)
    }

    fn output(&self) -> Output {
        Output::of_text(self.matcher.text())
    }

    fn stable_output(&mut self, closes_within: Option<usize>) -> Output {
        Output::of_text(masked::stable_text(&mut self.matcher, closes_within))
    }
}
