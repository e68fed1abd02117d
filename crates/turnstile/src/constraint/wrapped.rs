//! A bare scalar or array, which the model writes as `{"answer": ...}`. Small models answer far better inside an object.
//!
//! The wrapper is not part of the answer. Its opening is markup, and its closing brace stands for the end.

use turnstile_mask::{TokenId, Vocab};
use turnstile_vocab::internal::{allow, tokens_in};

use super::{Advance, Closing, Constraint, Document, ForcedText, Json, Next, Output, Role};
use crate::outline::Outline;
use crate::{Error, Finish};

pub(crate) const WRAPPER_KEY: &str = "answer";

#[derive(Clone)]
pub(crate) struct Wrapped {
    vocab: Vocab,
    json: Json,
    /// The role of each token.
    roles: Vec<Role>,
}

impl Wrapped {
    /// The most tokens that the wrapper can take, one for each of its bytes.
    pub(crate) const MARKUP_TOKENS: usize = WRAPPER_KEY.len() + 7;

    /// `json` is of an object with the one key.
    pub(crate) fn new(vocab: &Vocab, json: Json) -> Self {
        Self { vocab: vocab.clone(), json, roles: Vec::new() }
    }

    /// The answer within the wrapper's `text`.
    pub(crate) fn unwrapped(text: &[u8]) -> &[u8] {
        let outline = Outline::of(text);
        outline.find(&format!("/{WRAPPER_KEY}")).map_or(&[], |node| outline.text_of(node))
    }

    /// A pointer within the wrapper, as one within the answer.
    pub(crate) fn outside(pointer: &str) -> String {
        pointer.strip_prefix('/').and_then(|rest| rest.strip_prefix(WRAPPER_KEY)).unwrap_or_default().to_owned()
    }

    fn markup(&self) -> usize {
        self.roles.iter().filter(|&&role| role == Role::Markup).count()
    }

    fn is_end(&self, token: TokenId) -> bool {
        self.vocab.bytes(token).trim_ascii_start().first().is_none_or(|&byte| byte == b'}')
    }

    fn has_whole_value(&self) -> bool {
        // A trial reads the whole text, which is too slow for each token of a long array.
        let may_be_whole = Self::outside(&self.json.matcher().pointer()).is_empty() || self.json.text().ends_with(b"]");
        let is_whole = || self.json.trial_after(self.json.text()).is_some_and(|mut trial| trial.ends_with("}"));
        self.json.is_complete() || (may_be_whole && is_whole())
    }
}

impl Constraint for Wrapped {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<Next, Error> {
        let next = self.json.fill_mask(mask)?;
        if !self.has_whole_value() || matches!(next, Next::Finished(_)) {
            return Ok(next);
        } else if tokens_in(mask).all(|token| self.is_end(token)) && !self.json.matcher().is_at_a_value() {
            return Ok(Next::End);
        }
        // The model has to be asked about a number's end even where no digit may follow, since it may want one.
        allow(mask, self.vocab.end_ids()[0]);
        Ok(Next::Choice)
    }

    fn advance(&mut self, token: TokenId) -> Result<Advance, Error> {
        if self.is_end(token) && self.has_whole_value() {
            return Ok(Advance::Finished(Finish::Stop));
        }
        let advance = self.json.advance(token)?;
        if matches!(advance, Advance::Finished(_)) {
            return Ok(advance);
        }
        let role = if Self::unwrapped(self.json.text()).is_empty() { Role::Markup } else { Role::Answer };
        self.roles.push(role);
        Ok(Advance::Wrote(token, role))
    }

    fn rollback(&mut self, tokens: usize) -> Result<(), Error> {
        self.json.rollback(tokens)?;
        self.roles.truncate(self.roles.len() - tokens);
        Ok(())
    }

    fn forced(&mut self) -> ForcedText {
        self.json.forced()
    }

    fn close(&mut self, max_tokens: usize) -> Result<Option<Closing>, Error> {
        let markup = self.markup();
        let Some(Closing { kept, mut ending, steered }) = self.json.close(max_tokens + markup)? else {
            return Ok(None);
        };
        ending.pop_if(|(bytes, _)| bytes == b"}");
        let ending = ending.into_iter().map(|(bytes, pointer)| (bytes, Self::outside(&pointer))).collect();
        let mut steered = Vec::from_iter(steered.iter().map(|pointer| Self::outside(pointer)));
        steered.dedup();
        Ok(Some(Closing { kept: kept.saturating_sub(markup), ending, steered }))
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }

    fn document(&self) -> Option<Document<'_>> {
        Some(Document { json: &self.json, call: None, is_wrapped: true })
    }

    fn output(&self) -> Output {
        Output::of_text(Self::unwrapped(self.json.text()))
    }

    fn stable_output(&mut self, closes_within: Option<usize>) -> Output {
        Output::of_text(Self::unwrapped(&self.json.stable_output(closes_within).text))
    }
}
