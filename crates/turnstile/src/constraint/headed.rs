//! The header that a message has in gpt-oss, and then another constraint.
//!
//! Its reply is `<|channel|>final<|message|>` and the answer, or `<|channel|>commentary` and a call. So the first token heads the
//! whole reply, and the others only the answer.

use turnstile_mask::{MatchError, Matcher, TokenId};
use turnstile_vocab::tokenizer::Tokenizer;

use super::{Advance, Closing, Constraint, Document, ForcedText, Next, Output, Role, insert, nothing_to_roll_back};
use crate::Error;

/// The headers of a model whose messages go to channels.
pub(crate) struct Channels {
    /// What starts each of the model's messages. The prompt ends with it.
    pub speaker: Vec<TokenId>,
    pub of_reasoning: Vec<TokenId>,
    pub of_reply: Vec<TokenId>,
    /// What follows that, unless the reply is a call.
    pub of_answer: Vec<TokenId>,
}

impl Channels {
    /// `None` for any other model, or if the prompt does not end where a message starts.
    pub(crate) fn after(prompt: &[TokenId], tokenizer: &Tokenizer) -> Option<Self> {
        let [start, channel, message] =
            ["<|start|>", "<|channel|>", "<|message|>"].map(|text| tokenizer.control_id(text));
        let (start, channel, message) = (start?, channel?, message?);
        let word = |word| tokenizer.encode_after("", word).unwrap_or_default();
        let speaker = [vec![start], word("assistant")].concat();
        prompt.ends_with(&speaker).then(|| Self {
            speaker,
            of_reasoning: [vec![channel], word("analysis"), vec![message]].concat(),
            of_reply: vec![channel],
            of_answer: [word("final"), vec![message]].concat(),
        })
    }
}

#[derive(Clone)]
pub(crate) struct Headed {
    header: Vec<TokenId>,
    body: Box<dyn Constraint>,
    /// The tokens of both so far.
    written: usize,
}

impl Headed {
    pub(crate) fn new(header: &[TokenId], body: Box<dyn Constraint>) -> Self {
        Self { header: header.to_vec(), body, written: 0 }
    }

    fn is_in_body(&self) -> bool {
        self.written >= self.header.len()
    }
}

impl Constraint for Headed {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<Next, Error> {
        let Some(&token) = self.header.get(self.written) else { return self.body.fill_mask(mask) };
        Ok(insert(token, mask))
    }

    fn advance(&mut self, token: TokenId) -> Result<Advance, Error> {
        let advance = match self.header.get(self.written) {
            Some(&expected) if token == expected => Advance::Wrote(token, Role::Markup),
            Some(_) => return Err(MatchError::NotAllowed { token, offset: 0 }.into()),
            None => self.body.advance(token)?,
        };
        self.written += usize::from(matches!(advance, Advance::Wrote(..)));
        Ok(advance)
    }

    fn rollback(&mut self, tokens: usize) -> Result<(), Error> {
        let kept = self.written.checked_sub(tokens).ok_or_else(nothing_to_roll_back)?;
        self.body.rollback(self.written.saturating_sub(kept.max(self.header.len())))?;
        self.written = kept;
        Ok(())
    }

    fn offers_a_choice(&mut self, forced: Option<TokenId>) -> bool {
        self.is_in_body() && self.body.offers_a_choice(forced)
    }

    fn forced(&mut self) -> ForcedText {
        if self.is_in_body() { self.body.forced() } else { ForcedText::default() }
    }

    fn close(&mut self, max_tokens: usize) -> Result<Option<Closing>, Error> {
        self.body.close(max_tokens)
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }

    fn document(&self) -> Option<Document<'_>> {
        self.body.document().filter(|_| self.is_in_body())
    }

    fn grammar_text(&self) -> Option<&Matcher> {
        self.body.grammar_text().filter(|_| self.is_in_body())
    }

    fn output(&self) -> Output {
        self.body.output()
    }

    fn stable_output(&mut self, closes_within: Option<usize>) -> Output {
        self.body.stable_output(closes_within)
    }
}
