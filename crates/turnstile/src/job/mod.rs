//! Takes a request through its attempts: each is a sequence, and each finished sequence is judged.

mod start;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::conversation::Conversation;
use crate::lane::Lane;
use crate::sampler::Sampler;
use crate::sequence::Tracer;
use crate::verdict::Verdict;
use crate::{Attempt, Engine, Error, Finish, Generation, Mode, OnLimit, Request};
use start::Start;

/// A request that is being answered.
pub(crate) struct Job {
    pub id: usize,
    /// The attempt under way.
    pub lane: Lane,
    pub outcome: Option<Result<Generation, Error>>,
    start: Start,
    failed: Vec<Attempt>,
    /// The attempt before this one, as the record that it would have been.
    previous: Option<Generation>,
}

impl Job {
    /// Needs no weights.
    pub(crate) fn new(engine: &Engine, request: &Request, id: usize) -> Result<Self, Error> {
        request.validate()?;
        let mut start = Start::new(engine.clone(), request.clone(), Conversation::new(request))?;
        let lane = Lane::new(start.first(Sampler::new(request.sampling))?);
        let mut job = Self { id, lane, outcome: None, start, failed: Vec::new(), previous: None };
        job.settle();
        Ok(job)
    }

    /// Judges a finished attempt, and starts the next if there is to be one. That may need no choice either.
    pub(crate) fn settle(&mut self) {
        if let Some(error) = self.lane.failure.take() {
            self.outcome = Some(Err(error));
        }
        while let (None, Some(finish)) = (&self.outcome, self.lane.sequence.finish) {
            self.lane.retire(&self.start.engine);
            let (mut generation, request) = (self.record(finish), &self.start.request);
            // Masked text that is cut has no error to repair: it needs more room.
            let is_cut =
                finish == Finish::Length && request.mode == Mode::Turnstile && request.on_limit == Some(OnLimit::Cut);
            if !generation.valid && !is_cut && self.failed.len() <= request.most_repairs() {
                match self.start.next(&self.failed, self.lane.sequence.sampler.for_next_attempt()) {
                    Ok(sequence) => {
                        (self.lane.sequence, self.previous) = (sequence, Some(generation));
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
        let sequence = &self.lane.sequence;
        self.start.warnings.extend(sequence.warning());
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
            reasoning: sequence.reasoning(),
            valid: errors.is_empty(),
            attempts: self.failed.len() + usize::from(errors.is_empty()),
            errors,
            finish,
            steered: sequence.steered.clone(),
            failed_attempts: self.failed.clone(),
            extracted: extracted.is_some(),
            extracted_from: extracted.map(|_| answer),
            seed: sequence.sampler.seed(),
            warnings: self.start.warnings.to_vec(),
            usage: usage.plus(sequence.usage),
            timing: timing.plus(sequence.timing),
            trace: sequence.tracer.as_ref().map(Tracer::trace),
        }
    }
}
