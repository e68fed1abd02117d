//! A JSON document under a schema's masks.

use std::sync::Arc;

use turnstile_mask::{Grammar, MatchError, Matcher, TokenId, Vocab};
use turnstile_vocab::internal::{is_allowed, tokens_in};

use super::dialect::{FreeReader, Rules, Spelled, Spelling};
use super::escapes::open_escape;
use super::inputs::Inputs;
use super::{
    Advance, Closing, Constraint, Document, EscapeTokens, ForcedText, InputGrammars, Next, Output, Role, masked,
};
use crate::meaning::Trial;
use crate::{Error, Finish};

#[derive(Clone)]
pub(crate) struct Json {
    vocab: Vocab,
    matcher: Matcher,
    /// With these, only the escapes that JSON needs are written.
    escapes: Option<EscapeTokens>,
    /// For a call, if some tool is custom.
    inputs: Option<Inputs>,
    /// For a call in a dialect, whose tokens are not the JSON's own bytes.
    spelled: Option<Spelled>,
}

impl Json {
    pub(crate) fn new(grammar: &Grammar, vocab: &Vocab, escapes: Option<EscapeTokens>) -> Self {
        Self { vocab: vocab.clone(), matcher: grammar.matcher(), escapes, inputs: None, spelled: None }
    }

    /// Makes it a call.
    pub(super) fn of_call(self, grammars: Option<Arc<InputGrammars>>, spelling: Option<&Arc<Spelling>>) -> Self {
        Self { inputs: grammars.map(Inputs::new), spelled: spelling.map(Spelled::new), ..self }
    }

    /// What would read on from here with no schema, if it is in a dialect.
    pub(crate) fn free_reader(&self) -> Option<FreeReader> {
        self.spelled.as_ref().map(Spelled::free_reader)
    }

    /// The JSON that `tokens` would add, whether or not they are allowed.
    pub(crate) fn reading(&self, tokens: &[TokenId]) -> Vec<u8> {
        let Some(mut reader) = self.free_reader() else { return self.vocab.joined(tokens) };
        let mut json = Vec::new();
        tokens.iter().for_each(|&token| reader.read(token, &mut json));
        json
    }

    pub(crate) fn is_in_a_dialect(&self) -> bool {
        self.spelled.is_some()
    }

    fn dialect(&mut self) -> Option<(&mut Spelled, Rules<'_>)> {
        let spelled = self.spelled.as_mut()?;
        let inputs = self.inputs.as_mut().filter(|inputs| inputs.is_custom_call(self.matcher.text()));
        Some((spelled, Rules { matcher: &mut self.matcher, inputs }))
    }

    fn fill_json_mask(&mut self, mask: &mut [u32]) -> Result<(), Error> {
        self.matcher.fill_mask(mask)?;
        if let Some(inputs) = &mut self.inputs {
            inputs.narrow(self.matcher.text(), mask, &self.vocab)?;
        }
        if let Some(escapes) = &self.escapes {
            escapes.remove_needless(mask, &mut self.matcher, &self.vocab);
        }
        Ok(())
    }

    /// Whether it is a call of a custom tool, whose name has been written.
    pub(crate) fn is_custom_call(&self) -> bool {
        self.inputs.as_ref().is_some_and(|inputs| inputs.is_custom_call(self.text()))
    }

    /// An empty document of another grammar, with the same settings.
    pub(super) fn sibling(&self, grammar: &Grammar) -> Self {
        let (inputs, spelled) = (self.inputs.clone(), self.spelled.as_ref().map(Spelled::fresh));
        Self { inputs, spelled, ..Self::new(grammar, &self.vocab, self.escapes.clone()) }
    }

    pub(crate) fn matcher(&self) -> &Matcher {
        &self.matcher
    }

    /// For values that follow `before`, which agrees with this document for as long as both last.
    pub(crate) fn trial_after(&self, before: &[u8]) -> Option<Trial> {
        let mut matcher = self.matcher.clone();
        while matcher.text().len() > before.len() {
            matcher.rollback(1).ok()?;
        }
        for token in self.vocab.spell(&before[matcher.text().len()..])? {
            matcher.advance(token).ok()?;
        }
        Some(Trial::new(matcher, &self.vocab))
    }

    pub(crate) fn text(&self) -> &[u8] {
        self.matcher.text()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.matcher.token_count() == 0
    }

    pub(super) fn is_complete(&self) -> bool {
        self.matcher.is_complete()
    }
}

impl Constraint for Json {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<Next, Error> {
        match self.dialect() {
            Some((spelled, mut rules)) => spelled.fill_mask(&mut rules, mask)?,
            None => self.fill_json_mask(mask)?,
        }
        let ends = self.vocab.end_ids().iter().filter(|&&end| is_allowed(mask, end)).count();
        let first_allowed = Vec::from_iter(tokens_in(mask).take(ends + 2));
        // A number at the top level is the only document that can be whole and still go on.
        let may_go_on = first_allowed.len() > ends && self.text().last().is_some_and(u8::is_ascii_digit);
        Ok(match first_allowed[..] {
            [] => return Err(Error::DeadEnd { pointer: self.matcher.pointer() }),
            _ if self.matcher.is_too_deep() => Next::Finished(Finish::Length),
            _ if ends > 0 && !may_go_on => Next::End,
            [token] => Next::Only(token),
            _ => Next::Choice,
        })
    }

    fn offers_a_choice(&mut self, forced: Option<TokenId>) -> bool {
        if self.matcher.is_complete()
            || self.matcher.is_too_deep()
            || self.inputs.is_some()
            || self.is_in_a_dialect()
            || !open_escape(self.text()).is_empty()
        {
            return false;
        }
        // A longer token of forced text is allowed beside its own first byte.
        forced.map_or_else(|| self.matcher.offers_several_bytes(), |token| self.vocab.bytes(token).len() > 1)
    }

    fn advance(&mut self, token: TokenId) -> Result<Advance, Error> {
        // An end id has no bytes. A number at the top level also ends at white space.
        if self.vocab.bytes(token).trim_ascii().is_empty() && self.matcher.is_complete() {
            return Ok(Advance::Finished(Finish::Stop));
        }
        if self.matcher.is_too_deep() {
            return Ok(Advance::Finished(Finish::Length));
        }
        if let Some((spelled, mut rules)) = self.dialect() {
            return spelled.advance(&mut rules, token).map(|()| Advance::Wrote(token, Role::Answer));
        }
        self.matcher.advance(token)?;
        if self.inputs.as_mut().is_some_and(|inputs| !inputs.admit(self.matcher.text())) {
            self.matcher.rollback(1)?;
            return Err(MatchError::NotAllowed { token, offset: self.text().len() }.into());
        }
        Ok(Advance::Wrote(token, Role::Answer))
    }

    fn rollback(&mut self, tokens: usize) -> Result<(), Error> {
        match &mut self.spelled {
            Some(spelled) => spelled.rollback(&mut self.matcher, tokens),
            None => Ok(self.matcher.rollback(tokens)?),
        }
    }

    fn forced(&mut self) -> ForcedText {
        if self.is_in_a_dialect() {
            return ForcedText::default();
        }
        let of_input = self.inputs.as_mut().and_then(|inputs| inputs.forced(self.matcher.text()));
        of_input.unwrap_or_else(|| masked::forced(&mut self.matcher))
    }

    fn close(&mut self, max_tokens: usize) -> Result<Option<Closing>, Error> {
        masked::close(&mut self.matcher, max_tokens).map(Some)
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }

    fn document(&self) -> Option<Document<'_>> {
        Some(Document { json: self, call: None, is_wrapped: false })
    }

    fn output(&self) -> Output {
        Output::of_text(self.text())
    }

    fn stable_output(&mut self, closes_within: Option<usize>) -> Output {
        Output::of_text(masked::stable_text(&mut self.matcher, closes_within))
    }
}
