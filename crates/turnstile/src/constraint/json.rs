//! A JSON document under a schema's masks.

use turnstile_mask::{Grammar, Matcher, TokenId, Vocab};
use turnstile_vocab::internal::{is_allowed, tokens_in};

use super::escapes::open_escape;
use super::{Advance, Closing, Constraint, Document, EscapeTokens, ForcedText, Next, Output, Role, field_between};
use crate::meaning::Trial;
use crate::{Error, Finish};

/// Tokenizers split text into words first, so what comes earlier than this has no say in how forced text is split.
const CONTEXT_BYTES: usize = 32;

#[derive(Clone)]
pub(crate) struct Json {
    vocab: Vocab,
    matcher: Matcher,
    /// With these, only the escapes that JSON needs are written.
    escapes: Option<EscapeTokens>,
}

impl Json {
    pub(crate) fn new(grammar: &Grammar, vocab: &Vocab, escapes: Option<EscapeTokens>) -> Self {
        Self { vocab: vocab.clone(), matcher: grammar.matcher(), escapes }
    }

    /// An empty document of another grammar, with the same settings.
    pub(super) fn sibling(&self, grammar: &Grammar) -> Self {
        Self::new(grammar, &self.vocab, self.escapes.clone())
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

    /// The tokens of its shortest ending.
    pub(crate) fn tokens_to_end(&self) -> Option<usize> {
        self.matcher.clone().completion(usize::MAX).map(|tokens| tokens.len())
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
        self.matcher.fill_mask(mask)?;
        if let Some(escapes) = &self.escapes {
            escapes.remove_needless(mask, &mut self.matcher, &self.vocab);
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
        if self.matcher.is_complete() || self.matcher.is_too_deep() || !open_escape(self.text()).is_empty() {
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
        self.matcher.advance(token)?;
        Ok(Advance::Wrote(token, Role::Answer))
    }

    fn rollback(&mut self, tokens: usize) -> Result<(), Error> {
        Ok(self.matcher.rollback(tokens)?)
    }

    fn forced(&mut self) -> ForcedText {
        let bytes = self.matcher.forced_bytes();
        if bytes.is_empty() {
            return ForcedText::default();
        }
        let settled = self.matcher.settled_bytes(&bytes);
        let recent = &self.text()[self.text().len().saturating_sub(CONTEXT_BYTES)..];
        let before = recent.utf8_chunks().last().map_or("", |chunk| chunk.valid()).to_owned();
        ForcedText { bytes, settled, before }
    }

    fn close(&mut self, max_tokens: usize) -> Result<Option<Closing>, Error> {
        let mut original = self.matcher.clone();
        // The request's limit was found large enough before the first token, so a refusal here is no fault of its own.
        let steered = self.matcher.close_within(max_tokens).map_err(|refusal| Error::Internal(refusal.to_string()))?;

        // Goes back to the last token that the closed document has in common with the original.
        let common_bytes = original.text().iter().zip(self.text()).take_while(|(a, b)| a == b).count();
        let (mut closed, mut ending) = (self.matcher.clone(), Vec::new());
        loop {
            original.rollback(original.token_count().saturating_sub(closed.token_count()))?;
            let end = closed.text().len();
            if closed.token_count() == original.token_count() && end == original.text().len() && end <= common_bytes {
                break;
            }
            let after = closed.pointer();
            closed.rollback(1)?;
            ending.push((self.text()[closed.text().len()..end].to_vec(), field_between(closed.pointer(), after)));
        }
        ending.reverse();
        Ok(Some(Closing { kept: closed.token_count(), ending, steered }))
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
        let is_kept = closes_within.is_none_or(|tokens| self.matcher.completion(tokens).is_some());
        if is_kept { self.output() } else { Output::default() }
    }
}
