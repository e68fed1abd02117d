//! Takes a finished sequence to a result: the door check, the caller's rules, and a repair if one is due.

mod answer;
mod calls;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::constraint::Output;
use crate::prepare::Prepared;
use crate::sequence::Sequence;
use crate::{Attempt, Error, Finish, Generation, Mode, OnLimit, Timing, ToolCall, Trace, Usage, Violation};
use answer::check_answer;
pub use calls::CUT_CALL;
use calls::check_calls;

/// A request over all its attempts.
pub(crate) struct Attempts {
    pub prepared: Prepared,
    failed: Vec<Attempt>,
    /// The work of the attempts that have ended.
    pub usage: Usage,
    pub timing: Timing,
}

pub(crate) enum Outcome {
    Done(Result<Generation, Error>),
    Repair(Sequence),
}

/// What one attempt wrote, and what is wrong with it.
#[derive(Default)]
struct Checked {
    /// The document, or the free text.
    text: String,
    /// The whole answer, if the document was found inside it.
    extracted_from: Option<String>,
    value: Value,
    calls: Vec<ToolCall>,
    errors: Vec<Violation>,
}

impl Attempts {
    pub(crate) fn new(prepared: Prepared) -> Self {
        Self { prepared, failed: Vec::new(), usage: Usage::default(), timing: Timing::default() }
    }

    /// Adds the work of a sequence that has ended, in whatever way.
    pub(crate) fn count(&mut self, sequence: &Sequence) {
        self.usage = self.usage.plus(sequence.usage);
        self.timing = self.timing.plus(sequence.timing);
    }

    /// Judges an attempt that has been [counted](Self::count).
    pub(crate) fn judge(&mut self, sequence: &Sequence, finish: Finish) -> Outcome {
        let output = sequence.output();
        let mut generation = match self.record(sequence, &output, finish) {
            Ok(generation) if generation.valid => return Outcome::Done(Ok(generation)),
            Ok(generation) => generation,
            Err(error) => return Outcome::Done(Err(error)),
        };

        // Masked text that is cut has no error to repair: it needs more room.
        let options = &self.prepared.request.options;
        let is_masked_and_cut = options.mode == Mode::Turnstile && options.on_limit == Some(OnLimit::Cut);
        let needs_room = finish == Finish::Length && (is_masked_and_cut || !output.call_documents.is_empty());
        if !needs_room && self.failed.len() <= self.prepared.request.most_repairs() {
            match self.prepared.attempt(&self.failed, sequence.sampler().for_next_attempt()) {
                Ok(repair) => return Outcome::Repair(repair),
                Err(error) => generation.warnings.push(format!("no repair could be asked for: {error}")),
            }
        }
        Outcome::Done(Err(match finish {
            Finish::Length => Error::TokenLimit(Box::new(generation)),
            Finish::Stop => Error::Rejected(Box::new(generation)),
        }))
    }

    /// The record of the attempts so far.
    fn record(&mut self, sequence: &Sequence, output: &Output, finish: Finish) -> Result<Generation, Error> {
        let prepared = &mut self.prepared;
        if let Some(limit) = output.reasoning_cut_at {
            prepared.warnings.add(format!("the reasoning was cut off at its limit of {limit} tokens"));
        }
        let Checked { text, extracted_from, value, calls, errors } = if output.call_documents.is_empty() {
            check_answer(prepared, &output.text, finish == Finish::Stop || sequence.closing().is_some())?
        } else {
            check_calls(prepared, output, finish)?
        };
        if !errors.is_empty() {
            let text = extracted_from.as_ref().unwrap_or(&text).clone();
            self.failed.push(Attempt { text, errors: errors.clone(), finish });
        }
        Ok(Generation {
            text,
            value,
            tool_calls: calls,
            reasoning: output.reasoning.clone(),
            valid: errors.is_empty(),
            attempts: self.failed.len() + usize::from(errors.is_empty()),
            errors,
            finish,
            steered: sequence.closing().map(|closing| closing.steered.clone()).unwrap_or_default(),
            failed_attempts: self.failed.clone(),
            extracted: extracted_from.is_some(),
            extracted_from,
            seed: sequence.sampler().seed(),
            warnings: prepared.warnings.to_vec(),
            usage: self.usage,
            timing: self.timing,
            trace: prepared.request.options.trace.then(|| Trace::of(sequence, &prepared.engine.0.tokenizer)),
        })
    }
}

/// The error for what the masks let through and the door check did not.
fn masks_were_wrong(text: &str, violations: &[Violation]) -> Error {
    let reasons = Vec::from_iter(violations.iter().map(ToString::to_string)).join(" ");
    Error::Internal(format!("the door check rejected what the masks allowed. {reasons} The text is {text:?}"))
}
