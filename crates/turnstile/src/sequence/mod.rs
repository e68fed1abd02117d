//! One answer in the making: what it needs from the model next, and what it does with the logits.
//!
//! It decodes as if there were no limit, so that a document that fits is the same whatever the limit is.

#[cfg(test)]
mod tests;

use turnstile_mask::{Grammar, Matcher, TokenId};
use turnstile_vocab::internal::{is_allowed, tokens_in};
use turnstile_vocab::tokenizer::Tokenizer;

use crate::forced::{Forced, whole_characters};
use crate::generation::timed;
use crate::sampler::Sampler;
use crate::thinking::{Stage, Thinking, all_text};
use crate::{Error, Finish, OnLimit, Timing, Usage};

/// Each guess that proves wrong has cost a row of a pass for nothing.
const MAX_GUESSES: usize = 3;

/// What the mask leaves open.
enum Allowed {
    EndOnly,
    One(TokenId),
    Several,
}

/// The limits of a sequence, in tokens.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub document: usize,
    pub on_limit: OnLimit,
    pub context: usize,
}

pub(crate) struct Sequence<'a> {
    tokenizer: &'a Tokenizer,
    matcher: Matcher,
    pub sampler: Sampler,
    room: Room,
    pub thinking: Option<Thinking>,
    /// The prompt and all that was written after it. The model reads them once there is a choice to make.
    pub tokens: Vec<TokenId>,
    /// Tokens that probably come next. The model reads them in the same pass, and each that it then chooses saves one.
    pub guesses: Vec<TokenId>,
    /// The mask of the next token, and of the one after each guess.
    pub masks: Vec<Vec<u32>>,
    pub finish: Option<Finish>,
    pub steered: Vec<String>,
    pub usage: Usage,
    pub timing: Timing,
}

impl<'a> Sequence<'a> {
    /// Goes as far as the first choice.
    pub(crate) fn new(
        grammar: &Grammar,
        tokenizer: &'a Tokenizer,
        tokens: Vec<TokenId>,
        thinking: Option<Thinking>,
        sampler: Sampler,
        room: Room,
    ) -> Result<Self, Error> {
        let (matcher, usage) = (grammar.matcher(), Usage { prompt_tokens: tokens.len(), ..Usage::default() });
        let (guesses, masks, finish, steered, timing) = Default::default();
        let mut sequence = Self {
            tokenizer,
            matcher,
            sampler,
            room,
            thinking,
            tokens,
            guesses,
            masks,
            finish,
            steered,
            usage,
            timing,
        };
        sequence.go_on()?;
        Ok(sequence)
    }

    /// Takes the logits under each of the masks, and goes as far as the next choice.
    pub(crate) fn choose(&mut self, logits: &[Vec<f32>]) -> Result<(), Error> {
        let mut guesses = std::mem::take(&mut self.guesses).into_iter();
        for logits in logits {
            let token = timed(&mut self.timing.decode, || self.sampler.choose(logits))?;
            if !self.think(token) {
                self.write(token)?;
            }
            if self.finish.is_some() || guesses.next() != Some(token) {
                break;
            }
        }
        self.go_on()
    }

    /// The document so far, less a last character whose bytes have not all been written.
    pub(crate) fn text(&self) -> &str {
        whole_characters(self.matcher.text())
    }

    /// The document so far if closing at the limit would keep all of it, and otherwise nothing.
    pub(crate) fn lasting_text(&mut self) -> &str {
        let left = self.room.document - self.usage.completion_tokens;
        let lasts = self.room.on_limit == OnLimit::Cut
            || timed(&mut self.timing.mask, || self.matcher.completion(left).is_some());
        if lasts { self.text() } else { "" }
    }

    fn go_on(&mut self) -> Result<(), Error> {
        let start = std::time::Instant::now();
        match self.thinking.as_ref().map_or(Stage::Over, |thinking| thinking.stage) {
            Stage::Undecided => self.masks = vec![self.mask()?.0],
            // The mask stays the same for as long as the thinking lasts.
            Stage::Open if self.usage.reasoning_tokens > 0 => {}
            Stage::Open => self.masks = vec![all_text(self.tokenizer.vocab())],
            Stage::Over => self.write_up_to_a_choice()?,
        }
        if let Some(thinking) = self.thinking.as_ref().filter(|thinking| thinking.stage != Stage::Over) {
            thinking.allow(&mut self.masks[0]);
        }
        if self.finish == Some(Finish::Length) && self.room.on_limit == OnLimit::Close {
            self.steered = self.matcher.close_within(self.room.document)?;
            self.usage.completion_tokens = self.matcher.token_count();
        }
        self.timing.mask += start.elapsed();
        Ok(())
    }

    fn write_up_to_a_choice(&mut self) -> Result<(), Error> {
        while self.finish.is_none() {
            let likely = self.write_forced_text();
            if self.finish.is_some() {
                break;
            }
            match self.mask()? {
                _ if self.matcher.is_too_deep() => self.finish = Some(Finish::Length),
                (_, Allowed::EndOnly) => self.finish = Some(Finish::Stop),
                _ if self.is_spent() && !self.matcher.is_complete() => self.finish = Some(Finish::Length),
                (_, Allowed::One(token)) => self.usage.forced_tokens += usize::from(self.write(token)?),
                (mask, Allowed::Several) => {
                    self.masks = vec![mask];
                    return self.guess(&likely);
                }
            }
        }
        Ok(())
    }

    /// Writes the settled tokens, and gives those that are likely to follow.
    fn write_forced_text(&mut self) -> Vec<TokenId> {
        let Forced { settled, likely } = Forced::find(&mut self.matcher, self.tokenizer);
        for token in settled {
            // Where not every byte has a token, one that splits a character may not be allowed.
            if !matches!(self.write(token), Ok(true)) {
                return Vec::new();
            }
            self.usage.forced_tokens += 1;
        }
        likely
    }

    fn guess(&mut self, likely: &[TokenId]) -> Result<(), Error> {
        let taken = self.matcher.token_count();
        for &token in likely.iter().take(MAX_GUESSES.min(self.room.context - self.tokens.len())) {
            if self.matcher.advance(token).is_err() {
                break;
            }
            match self.mask()? {
                (_, Allowed::EndOnly) => break,
                (mask, _) => self.masks.push(mask),
            }
            self.guesses.push(token);
        }
        Ok(self.matcher.rollback(self.matcher.token_count() - taken)?)
    }

    fn mask(&mut self) -> Result<(Vec<u32>, Allowed), Error> {
        let vocab = self.tokenizer.vocab();
        let mut mask = vec![0; vocab.mask_words()];
        self.matcher.fill_mask(&mut mask)?;
        let ends = vocab.end_ids().iter().filter(|&&end| is_allowed(&mask, end)).count();
        let allowed = match Vec::from_iter(tokens_in(&mask).take(ends + 2))[..] {
            [] => return Err(Error::DeadEnd { pointer: self.matcher.pointer() }),
            // Only white space can follow a whole document, unless it is a number.
            ref some
                if some.len() == ends || (ends > 0 && !self.matcher.text().last().is_some_and(u8::is_ascii_digit)) =>
            {
                Allowed::EndOnly
            }
            [token] => Allowed::One(token),
            _ => Allowed::Several,
        };
        Ok((mask, allowed))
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

    /// Adds `token` to the document, or returns false if the document ends there.
    fn write(&mut self, token: TokenId) -> Result<bool, Error> {
        // A number at the top level ends when the model writes anything but more of it.
        if self.tokenizer.vocab().bytes(token).trim_ascii().is_empty() && self.matcher.is_complete() {
            self.finish = Some(Finish::Stop);
        } else if self.is_spent() || self.matcher.is_too_deep() {
            self.finish = Some(Finish::Length);
        } else {
            self.matcher.advance(token)?;
            self.sampler.advance(token);
            self.tokens.push(token);
            self.usage.completion_tokens += 1;
        }
        Ok(self.finish.is_none())
    }

    fn is_spent(&self) -> bool {
        self.usage.completion_tokens == self.room.document
    }
}
