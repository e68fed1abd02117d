//! One answer in the making: what it needs from the model next, and what it does with the logits.
//!
//! It decodes as if there were no limit, so that a document that fits is the same whatever the limit is.

mod calling;
mod masked;
mod room;
#[cfg(test)]
mod tests;
mod traced;

use std::borrow::Cow;
use std::sync::Arc;

use turnstile_mask::{Grammar, LeadingSpace, Matcher, TokenId, Vocab};
use turnstile_vocab::internal::allow;
use turnstile_vocab::tokenizer::Tokenizer;

use crate::forced::whole_characters;
use crate::generation::timed;
use crate::sampler::Sampler;
use crate::thinking::{Stage, Thinking, all_text};
use crate::{Error, Finish, OnLimit, Timing, Usage};
pub(crate) use calling::{CallPlan, Calling, NextCall};
pub(crate) use room::Wanted;
use room::{Opening, Room};
pub(crate) use traced::Tracer;

pub(crate) struct Sequence {
    tokenizer: Arc<Tokenizer>,
    /// Free decoding has none.
    matcher: Option<Matcher>,
    pub sampler: Sampler,
    room: Room,
    thinking: Option<Thinking>,
    /// The place of the answer's first token, once it has one.
    answer_start: usize,
    /// The prompt and all that was written after it. The model reads them once there is a choice to make.
    pub tokens: Vec<TokenId>,
    /// Tokens that probably come next. The model reads them in the same pass, and each that it then chooses saves one.
    pub guesses: Vec<TokenId>,
    /// The mask of the next token, and of the one after each guess.
    pub masks: Vec<Vec<u32>>,
    /// With one, the logits come unmasked.
    pub tracer: Option<Tracer>,
    /// With one, the answer may be tool calls.
    pub calling: Option<Calling>,
    pub finish: Option<Finish>,
    pub steered: Vec<String>,
    pub usage: Usage,
    pub timing: Timing,
}

impl Sequence {
    /// It is ready for the model once [`choose`](Self::choose) has been given no logits.
    pub(crate) fn new(
        grammar: Option<&Grammar>,
        tokenizer: &Arc<Tokenizer>,
        opening: Opening,
        sampler: Sampler,
    ) -> Self {
        Self {
            tokenizer: Arc::clone(tokenizer),
            matcher: grammar.map(Grammar::matcher),
            sampler,
            room: opening.room,
            thinking: opening.thinking,
            answer_start: 0,
            usage: Usage { prompt_tokens: opening.prompt.len(), ..Usage::default() },
            tokens: opening.prompt,
            guesses: Vec::new(),
            masks: Vec::new(),
            tracer: None,
            calling: None,
            finish: None,
            steered: Vec::new(),
            timing: Timing::default(),
        }
    }

    /// Takes the logits under each of the masks, and goes as far as the next choice.
    pub(crate) fn choose(&mut self, logits: &[Vec<f32>]) -> Result<(), Error> {
        let (mut matcher, mut calling) = (self.matcher.take(), self.calling.take());
        let result = match &mut calling {
            Some(calling) => self.choose_among_calls(calling, &mut matcher, logits),
            None => self.take_choices(matcher.as_mut(), logits).and_then(|()| self.go_on(matcher.as_mut())),
        };
        (self.matcher, self.calling) = (matcher, calling);
        result
    }

    pub(crate) fn reasoning(&self) -> Option<String> {
        self.thinking.as_ref()?.text(self.tokenizer.vocab())
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let Thinking { budget, .. } = self.thinking.as_ref().filter(|thinking| thinking.was_cut)?;
        Some(format!("the reasoning was cut off at its limit of {budget} tokens"))
    }

    /// The first `tokens` tokens of a free answer, less a leading space that is the tokenizer's own.
    pub(crate) fn free_bytes(&self, tokens: usize) -> Vec<u8> {
        let vocab = self.tokenizer.vocab();
        let mut bytes = vocab.joined(&self.tokens[self.answer_start..][..tokens]);
        if vocab.leading_space() == LeadingSpace::Stripped && bytes.first() == Some(&b' ') {
            bytes.remove(0);
        }
        bytes
    }

    /// The answer so far, and whether it has U+FFFD for bytes that are not UTF-8. Under masks there are none, but a last
    /// character may be left out.
    pub(crate) fn answer(&self) -> (String, bool) {
        if let Some(matcher) = &self.matcher {
            return (whole_characters(matcher.text()).to_owned(), false);
        }
        let bytes = self.free_bytes(self.usage.completion_tokens);
        let text = String::from_utf8_lossy(&bytes);
        (text.to_string(), matches!(text, Cow::Owned(_)))
    }

    /// The masked document so far if closing at the limit would keep all of it, and otherwise nothing.
    pub(crate) fn lasting_text(&mut self) -> &str {
        let (Some(matcher), left) = (&mut self.matcher, self.room.answer - self.usage.completion_tokens) else {
            return "";
        };
        let lasts =
            self.room.on_limit == OnLimit::Cut || timed(&mut self.timing.mask, || matcher.completion(left).is_some());
        if lasts { whole_characters(matcher.text()) } else { "" }
    }

    fn take_choices(&mut self, mut matcher: Option<&mut Matcher>, logits: &[Vec<f32>]) -> Result<(), Error> {
        if let Some(mut tracer) = self.tracer.take_if(|_| !logits.is_empty()) {
            let result = self.take_traced_choice(&mut tracer, matcher, &logits[0]);
            self.tracer = Some(tracer);
            return result;
        }
        let mut guesses = std::mem::take(&mut self.guesses).into_iter();
        for logits in logits {
            let token = timed(&mut self.timing.decode, || self.sampler.choose(logits))?;
            match (self.think(token), &mut matcher) {
                (true, _) => {}
                (false, Some(matcher)) => _ = self.write_masked(matcher, token)?,
                (false, None) => self.write_freely(token),
            }
            if self.finish.is_some() || guesses.next() != Some(token) {
                break;
            }
        }
        Ok(())
    }

    fn go_on(&mut self, matcher: Option<&mut Matcher>) -> Result<(), Error> {
        let start = std::time::Instant::now();
        match (self.stage(), matcher) {
            // Free text keeps its mask for as long as it lasts.
            (Stage::Open, _) if self.usage.reasoning_tokens > 0 => {}
            (Stage::Over, None) if self.usage.completion_tokens > 1 && !self.masks.is_empty() => {}
            (Stage::Open, _) => self.masks = vec![all_text(self.tokenizer.vocab())],
            (_, None) => self.masks = vec![free_mask(self.tokenizer.vocab())],
            (Stage::Undecided, Some(matcher)) => self.masks = vec![self.mask(matcher)?.0],
            (Stage::Over, Some(matcher)) => {
                if self.tracer.is_some() {
                    self.offer_next_token(matcher)
                } else {
                    self.write_up_to_a_choice(matcher)
                }?;
                self.close_if_cut_short(matcher)?;
            }
        }
        self.allow_thinking();
        self.timing.mask += start.elapsed();
        Ok(())
    }

    fn stage(&self) -> Stage {
        self.thinking.as_ref().map_or(Stage::Over, |thinking| thinking.stage)
    }

    fn allow_thinking(&mut self) {
        if let Some(thinking) = self.thinking.as_ref().filter(|thinking| thinking.stage != Stage::Over) {
            thinking.allow(&mut self.masks[0]);
        }
    }

    /// Whether `token` belongs to the thinking.
    fn think(&mut self, token: TokenId) -> bool {
        let Some(thinking) = self.thinking.as_mut().filter(|thinking| thinking.stage != Stage::Over) else {
            return false;
        };
        if !thinking.take(token, &mut self.tokens) {
            return false;
        }
        self.usage.reasoning_tokens = thinking.token_count();
        self.sampler.advance(token);
        if thinking.stage == Stage::Over {
            self.sampler.forget();
        }
        true
    }

    fn write_freely(&mut self, token: TokenId) {
        if self.tokenizer.vocab().end_ids().contains(&token) {
            self.finish = Some(Finish::Stop);
        } else if self.is_spent() {
            self.finish = Some(Finish::Length);
        } else {
            self.push(token);
        }
    }

    fn push(&mut self, token: TokenId) {
        if self.usage.completion_tokens == 0 {
            self.answer_start = self.tokens.len();
        }
        self.sampler.advance(token);
        self.tokens.push(token);
        self.usage.completion_tokens += 1;
    }

    fn is_spent(&self) -> bool {
        self.usage.completion_tokens == self.room.answer
    }
}

/// What free decoding allows: all text, and the end.
fn free_mask(vocab: &Vocab) -> Vec<u32> {
    let mut mask = all_text(vocab);
    vocab.end_ids().iter().for_each(|&end| allow(&mut mask, end));
    mask
}
