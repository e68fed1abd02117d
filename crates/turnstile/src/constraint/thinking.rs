//! Free text between `<think>` and `</think>`, or a family's own such marks, and then another constraint.

use std::sync::Arc;

use turnstile_mask::{Matcher, TokenId, Vocab};
use turnstile_vocab::internal::allow;
use turnstile_vocab::tokenizer::Tokenizer;

use super::{
    Advance, Channels, Closing, Constraint, Document, ForcedText, FreeMasks, Next, Output, Role, insert,
    nothing_to_roll_back,
};
use crate::Error;
use crate::utf8::complete_text;

/// How a model opens and ends its reasoning after one prompt.
#[derive(Clone)]
pub(crate) struct ThinkingTokens {
    opening: Vec<TokenId>,
    /// Whether the model always thinks, and so is not asked.
    is_sure: bool,
    close: TokenId,
    /// The closing token, and what the model is trained to expect around it.
    pub ending: Vec<TokenId>,
    /// Whether the prompt ends with the opening.
    pub is_open: bool,
}

impl ThinkingTokens {
    /// `None` if the model cannot think, or its template has already ended the reasoning.
    pub(crate) fn after(prompt: &[TokenId], tokenizer: &Tokenizer) -> Option<Self> {
        let [open, close] = tokenizer.thinking_ids()?;
        let is_space = |bytes: &[u8]| !bytes.is_empty() && bytes.trim_ascii().is_empty();
        let last = prompt.iter().copied().rfind(|&token| !is_space(tokenizer.vocab().bytes(token)));
        if last == Some(close) {
            return None;
        }
        let (encode, name) =
            (|text| tokenizer.encode_after("", text).unwrap_or_default(), tokenizer.decode_prompt(&[open]));
        let (opening, ending) = match &*name {
            "<think>" => (vec![open], [encode("\n"), vec![close], encode("\n\n")].concat()),
            "<|channel>" => ([vec![open], encode("thought\n")].concat(), vec![close]),
            "<|channel|>" => {
                let Channels { speaker, of_reasoning, .. } = Channels::after(prompt, tokenizer)?;
                (of_reasoning, [vec![close], speaker].concat())
            }
            _ => (vec![open], vec![close]),
        };
        let is_open = last == Some(open) || prompt.ends_with(&opening);
        Some(Self { opening, is_sure: name == "<|channel|>", close, ending, is_open })
    }

    /// The most tokens that thinking adds to a sequence, beside the reasoning itself.
    pub(crate) fn overhead(&self) -> usize {
        self.opening.len() + self.ending.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// The first token may open the reasoning or the answer. Some models have the tokens and never use them.
    Undecided,
    /// This many tokens of the opening are written.
    Opening(usize),
    Reasoning,
    /// This many tokens of the ending are written.
    Ending(usize),
    Answer,
}

#[derive(Clone)]
pub(crate) struct Thinking {
    vocab: Vocab,
    text_mask: Arc<[u32]>,
    tokens: ThinkingTokens,
    limit: usize,
    answer: Box<dyn Constraint>,
    stage: Stage,
    /// The stage before each token.
    trail: Vec<Stage>,
    /// `None` until it opens.
    reasoning: Option<Vec<TokenId>>,
    was_cut: bool,
}

impl Thinking {
    pub(crate) fn new(
        vocab: &Vocab,
        masks: &FreeMasks,
        tokens: ThinkingTokens,
        limit: usize,
        answer: Box<dyn Constraint>,
    ) -> Self {
        Self {
            vocab: vocab.clone(),
            text_mask: Arc::clone(&masks.text),
            stage: match tokens {
                ThinkingTokens { is_open: true, .. } => Stage::Reasoning,
                ThinkingTokens { is_sure: true, .. } => Stage::Opening(0),
                _ => Stage::Undecided,
            },
            reasoning: (tokens.is_open || tokens.is_sure).then(Vec::new),
            tokens,
            limit,
            answer,
            trail: Vec::new(),
            was_cut: false,
        }
    }

    /// Writes the opening's token at `index`.
    fn write_opening(&mut self, index: usize) -> Advance {
        let opening = &self.tokens.opening;
        self.stage = if index + 1 < opening.len() { Stage::Opening(index + 1) } else { Stage::Reasoning };
        self.reasoning.get_or_insert_default();
        Advance::Wrote(opening[index], Role::Markup)
    }

    /// Writes the ending's token at `index`.
    fn write_ending(&mut self, index: usize) -> Advance {
        let ending = &self.tokens.ending;
        self.stage = if index + 1 < ending.len() { Stage::Ending(index + 1) } else { Stage::Answer };
        Advance::Wrote(ending[index], Role::Markup)
    }

    fn advance_reasoning(&mut self, token: TokenId) -> Advance {
        let reasoning = self.reasoning.get_or_insert_default();
        if token == self.tokens.close {
            let index = self.tokens.ending.iter().position(|&known| known == token);
            self.write_ending(index.unwrap_or_default())
        } else if reasoning.len() == self.limit {
            self.was_cut = true;
            self.write_ending(0)
        } else {
            reasoning.push(token);
            Advance::Wrote(token, Role::Reasoning)
        }
    }

    fn with_reasoning(&self, answer: Output) -> Output {
        let text = |tokens: &Vec<TokenId>| complete_text(&self.vocab.joined(tokens)).trim().to_owned();
        Output {
            reasoning: self.reasoning.as_ref().map(text),
            reasoning_cut_at: self.was_cut.then_some(self.limit),
            ..answer
        }
    }
}

impl Constraint for Thinking {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<Next, Error> {
        match self.stage {
            Stage::Undecided => {
                self.answer.fill_mask(mask)?;
                allow(mask, self.tokens.opening[0]);
                Ok(Next::Choice)
            }
            // With no end id in the mask, a model cannot stop before its answer.
            Stage::Reasoning => {
                mask.copy_from_slice(&self.text_mask);
                allow(mask, self.tokens.close);
                Ok(Next::Choice)
            }
            Stage::Opening(written) => Ok(insert(self.tokens.opening[written], mask)),
            Stage::Ending(written) => Ok(insert(self.tokens.ending[written], mask)),
            Stage::Answer => self.answer.fill_mask(mask),
        }
    }

    fn advance(&mut self, token: TokenId) -> Result<Advance, Error> {
        let before = self.stage;
        let advance = match before {
            Stage::Undecided if token == self.tokens.opening[0] => self.write_opening(0),
            Stage::Opening(written) => self.write_opening(written),
            Stage::Reasoning => self.advance_reasoning(token),
            Stage::Ending(written) => self.write_ending(written),
            Stage::Undecided | Stage::Answer => match self.answer.advance(token)? {
                finished @ Advance::Finished(_) => return Ok(finished),
                wrote => {
                    self.stage = Stage::Answer;
                    wrote
                }
            },
        };
        self.trail.push(before);
        Ok(advance)
    }

    fn rollback(&mut self, tokens: usize) -> Result<(), Error> {
        for _ in 0..tokens {
            let before = self.trail.pop().ok_or_else(nothing_to_roll_back)?;
            match (before, self.stage) {
                (Stage::Undecided | Stage::Answer, Stage::Answer) => self.answer.rollback(1)?,
                (Stage::Undecided, _) => self.reasoning = None,
                (Stage::Reasoning, Stage::Reasoning) => _ = self.reasoning.get_or_insert_default().pop(),
                (Stage::Reasoning, _) => self.was_cut = false,
                (Stage::Opening(_) | Stage::Ending(_) | Stage::Answer, _) => {}
            }
            self.stage = before;
        }
        Ok(())
    }

    fn offers_a_choice(&mut self, forced: Option<TokenId>) -> bool {
        self.stage == Stage::Answer && self.answer.offers_a_choice(forced)
    }

    fn forced(&mut self) -> ForcedText {
        if self.stage == Stage::Answer { self.answer.forced() } else { ForcedText::default() }
    }

    fn close(&mut self, max_tokens: usize) -> Result<Option<Closing>, Error> {
        self.answer.close(max_tokens)
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }

    fn document(&self) -> Option<Document<'_>> {
        self.answer.document().filter(|_| matches!(self.stage, Stage::Undecided | Stage::Answer))
    }

    fn grammar_text(&self) -> Option<&Matcher> {
        self.answer.grammar_text().filter(|_| matches!(self.stage, Stage::Undecided | Stage::Answer))
    }

    fn output(&self) -> Output {
        self.with_reasoning(self.answer.output())
    }

    fn stable_output(&mut self, closes_within: Option<usize>) -> Output {
        let answer = self.answer.stable_output(closes_within);
        self.with_reasoning(answer)
    }
}
