//! Takes a request through its attempts: each is a sequence, and each finished sequence is judged.

mod start;
#[cfg(test)]
mod tests;

use std::time::Duration;

use serde_json::Value;
use turnstile_model::KvCache;

use crate::conversation::Conversation;
use crate::prefixes::common_prefix;
use crate::sampler::Sampler;
use crate::sequence::{Sequence, Tracer};
use crate::thinking::Thinking;
use crate::verdict::Verdict;
use crate::{Attempt, Engine, Error, Finish, Generation, Mode, OnLimit, Request};
use start::Start;

/// A request that is being answered.
pub(crate) struct Job<'e> {
    pub id: usize,
    /// The attempt under way.
    pub sequence: Sequence<'e>,
    /// Holds the first of the sequence's tokens. There is none until the attempt's first pass.
    pub cache: Option<KvCache>,
    pub outcome: Option<Result<Generation, Error>>,
    has_chosen: bool,
    start: Start<'e>,
    failed: Vec<Attempt>,
    /// The attempt before this one, as the record that it would have been.
    previous: Option<Generation>,
}

impl<'e> Job<'e> {
    /// Needs no weights.
    pub(crate) fn new(engine: &'e Engine, request: &Request, id: usize) -> Result<Self, Error> {
        request.validate()?;
        let mut start = Start::new(engine, request.clone(), Conversation::new(request))?;
        let sequence = start.first(Sampler::new(request.sampling))?;
        let (cache, outcome, has_chosen, failed, previous) = Default::default();
        let mut job = Self { id, sequence, cache, outcome, has_chosen, start, failed, previous };
        job.settle();
        Ok(job)
    }

    /// Takes what a pass gave. There are no logits if it read only a piece of the prompt.
    pub(crate) fn take_turn(&mut self, logits: &[Vec<f32>], elapsed: Duration) {
        let sequence = &mut self.sequence;
        *if self.has_chosen { &mut sequence.timing.decode } else { &mut sequence.timing.prefill } += elapsed;
        sequence.usage.forward_passes += 1;
        if logits.is_empty() {
            return;
        }
        self.has_chosen = true;
        let (known, guesses) = (sequence.tokens.len(), sequence.guesses.clone());
        self.outcome = sequence.choose(logits).err().map(Err);
        // The model has read the guesses, and has to forget those that were wrong.
        let right = common_prefix(&sequence.tokens[known..], &guesses);
        self.cache.iter_mut().for_each(|cache| cache.truncate(known + right));
        self.settle();
    }

    /// Judges a finished attempt, and starts the next if there is to be one. That may need no choice either.
    fn settle(&mut self) {
        while let (None, Some(finish)) = (&self.outcome, self.sequence.finish) {
            if let Some(cache) = self.cache.take() {
                self.start.engine.prefixes.keep(&self.sequence.tokens, cache);
            }
            let (mut generation, request) = (self.record(finish), &self.start.request);
            // Masked text that is cut has no error to repair: it needs more room.
            let is_cut =
                finish == Finish::Length && request.mode == Mode::Turnstile && request.on_limit == Some(OnLimit::Cut);
            if !generation.valid && !is_cut && self.failed.len() <= request.most_repairs() {
                match self.start.next(&self.failed, self.sequence.sampler.for_next_attempt()) {
                    Ok(sequence) => {
                        (self.sequence, self.previous) = (sequence, Some(generation));
                        continue;
                    }
                    Err(error) => generation.warnings.push(format!("no repair could be asked for: {error}")),
                }
            }
            self.outcome = Some(match finish {
                _ if generation.valid => Ok(generation),
                Finish::Length => Err(Error::TokenLimit(Box::new(generation))),
                Finish::Stop => Err(Error::Rejected(Box::new(generation))),
            });
        }
    }

    /// The record of the attempts so far.
    fn record(&mut self, finish: Finish) -> Generation {
        let sequence = &self.sequence;
        if let Some(Thinking { budget, .. }) = sequence.thinking.as_ref().filter(|thinking| thinking.was_cut) {
            self.start.warn(format!("the reasoning was cut off at its limit of {budget} tokens"));
        }
        let (answer, is_damaged) = sequence.answer();
        let Verdict { extracted, value } = Verdict::on(&answer, is_damaged, &self.start.request);
        let (value, errors) = value.map_or_else(|errors| (Value::Null, errors), |value| (value, Vec::new()));
        if !errors.is_empty() {
            self.failed.push(Attempt { text: answer.clone(), errors: errors.clone(), finish });
        }
        let (usage, timing) = self.previous.as_ref().map(|before| (before.usage, before.timing)).unwrap_or_default();
        Generation {
            text: answer[extracted.clone().unwrap_or(0..answer.len())].to_owned(),
            value,
            reasoning: sequence
                .thinking
                .as_ref()
                .and_then(|thinking| thinking.text(self.start.engine.tokenizer.vocab())),
            valid: errors.is_empty(),
            attempts: self.failed.len() + usize::from(errors.is_empty()),
            errors,
            finish,
            steered: sequence.steered.clone(),
            failed_attempts: self.failed.clone(),
            extracted: extracted.is_some(),
            extracted_from: extracted.map(|_| answer),
            seed: sequence.sampler.seed(),
            warnings: self.start.warnings.clone(),
            usage: usage.plus(sequence.usage),
            timing: timing.plus(sequence.timing),
            trace: sequence.tracer.as_ref().map(Tracer::trace),
        }
    }
}
