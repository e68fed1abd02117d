//! One answer in the making: what it needs from the model next, and what it does with the logits.
//!
//! It decodes as if there were no limit, so that a document that fits is the same whatever the limit is.

mod masked;
#[cfg(test)]
mod tests;
mod traced;

use std::borrow::Cow;

use turnstile_mask::{Grammar, LeadingSpace, Matcher, TokenId, Vocab};
use turnstile_vocab::internal::allow;
use turnstile_vocab::tokenizer::Tokenizer;

use crate::forced::whole_characters;
use crate::generation::timed;
use crate::sampler::Sampler;
use crate::thinking::{Stage, Thinking, all_text};
use crate::{Error, Finish, OnLimit, Timing, Usage};
pub(crate) use traced::Tracer;

/// The limits of a sequence, in tokens.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub document: usize,
    pub on_limit: OnLimit,
    pub context: usize,
}

pub(crate) struct Sequence<'a> {
    tokenizer: &'a Tokenizer,
    /// Free decoding has none.
    matcher: Option<Matcher>,
    pub sampler: Sampler,
    room: Room,
    pub thinking: Option<Thinking>,
    /// The prompt and all that was written after it. The model reads them once there is a choice to make.
    pub tokens: Vec<TokenId>,
    /// Tokens that probably come next. The model reads them in the same pass, and each that it then chooses saves one.
    pub guesses: Vec<TokenId>,
    /// The mask of the next token, and of the one after each guess.
    pub masks: Vec<Vec<u32>>,
    /// With one, the logits come unmasked.
    pub tracer: Option<Tracer>,
    pub finish: Option<Finish>,
    pub steered: Vec<String>,
    pub usage: Usage,
    pub timing: Timing,
}

impl<'a> Sequence<'a> {
    /// Goes as far as the first choice.
    pub(crate) fn new(
        grammar: Option<&Grammar>,
        tokenizer: &'a Tokenizer,
        tokens: Vec<TokenId>,
        thinking: Option<Thinking>,
        sampler: Sampler,
        room: Room,
        tracer: Option<Tracer>,
    ) -> Result<Self, Error> {
        let (matcher, usage) =
            (grammar.map(Grammar::matcher), Usage { prompt_tokens: tokens.len(), ..Usage::default() });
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
            tracer,
            finish,
            steered,
            usage,
            timing,
        };
        sequence.choose(&[])?;
        Ok(sequence)
    }

    /// Takes the logits under each of the masks, and goes as far as the next choice.
    pub(crate) fn choose(&mut self, logits: &[Vec<f32>]) -> Result<(), Error> {
        let mut matcher = self.matcher.take();
        let result = self.take_choices(matcher.as_mut(), logits).and_then(|()| self.go_on(matcher.as_mut()));
        self.matcher = matcher;
        result
    }

    /// The answer so far, and whether it has U+FFFD for bytes that are not UTF-8. Under masks there are none, but a last
    /// character may be left out.
    pub(crate) fn answer(&self) -> (String, bool) {
        if let Some(matcher) = &self.matcher {
            return (whole_characters(matcher.text()).to_owned(), false);
        }
        let (vocab, written) =
            (self.tokenizer.vocab(), &self.tokens[self.tokens.len() - self.usage.completion_tokens..]);
        let bytes = Vec::from_iter(written.iter().flat_map(|&token| vocab.bytes(token)).copied());
        let text = match (vocab.leading_space(), &bytes[..]) {
            (LeadingSpace::Stripped, [b' ', text @ ..]) | (_, text) => String::from_utf8_lossy(text),
        };
        (text.to_string(), matches!(text, Cow::Owned(_)))
    }

    /// The masked document so far if closing at the limit would keep all of it, and otherwise nothing.
    pub(crate) fn lasting_text(&mut self) -> &str {
        let (Some(matcher), left) = (&mut self.matcher, self.room.document - self.usage.completion_tokens) else {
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
        let (start, vocab) = (std::time::Instant::now(), self.tokenizer.vocab());
        match (self.thinking.as_ref().map_or(Stage::Over, |thinking| thinking.stage), matcher) {
            // Free text keeps its mask for as long as it lasts.
            (Stage::Open, _) if self.usage.reasoning_tokens > 0 => {}
            (Stage::Over, None) if self.usage.completion_tokens > 1 => {}
            (Stage::Open, _) => self.masks = vec![all_text(vocab)],
            (_, None) => self.masks = vec![free_mask(vocab)],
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
        if let Some(thinking) = self.thinking.as_ref().filter(|thinking| thinking.stage != Stage::Over) {
            thinking.allow(&mut self.masks[0]);
        }
        self.timing.mask += start.elapsed();
        Ok(())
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
        self.sampler.advance(token);
        self.tokens.push(token);
        self.usage.completion_tokens += 1;
    }

    fn is_spent(&self) -> bool {
        self.usage.completion_tokens == self.room.document
    }
}

/// What free decoding allows: all text, and the end.
fn free_mask(vocab: &Vocab) -> Vec<u32> {
    let mut mask = all_text(vocab);
    vocab.end_ids().iter().for_each(|&end| allow(&mut mask, end));
    mask
}
