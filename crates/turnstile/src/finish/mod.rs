//! Takes a finished sequence to a result: the door check, the caller's rules, and a repair if one is due.

mod answer;
mod calls;
mod confidence;
mod overruled;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::constraint::Output;
use crate::prepare::Prepared;
use crate::sequence::Sequence;
use crate::{Attempt, Error, Finish, Generation, Mode, OnLimit, Timing, ToolCall, Trace, Usage, Violation};
pub(crate) use answer::CUT_TEXT;
use answer::check_answer;
pub use answer::cut_text;
pub use calls::CUT_CALL;
pub(crate) use calls::call_so_far;
use calls::check_calls;
pub use confidence::{RunnerUp, TokenLogprob};
use overruled::Bent;
pub use overruled::{OVERRULED, Overruled};

/// How the warning of a loop starts.
pub const LOOP: &str = "the model was in a loop";

/// A request over all its attempts.
pub(crate) struct Attempts {
    pub prepared: Prepared,
    failed: Vec<Attempt>,
    /// The values for which the last of those failed.
    bent: Vec<Bent>,
    /// The reasoning and the text that came before calls that were repaired. A stream has sent them, so the reply keeps them.
    pub said: (String, String),
    /// Whether a stream has sent part of a call, which no repair could take back.
    pub has_shown_a_call: bool,
    /// The work of the attempts that have ended.
    pub usage: Usage,
    pub timing: Timing,
}

#[expect(clippy::large_enum_variant, reason = "it is taken apart as soon as it is made")]
pub(crate) enum Outcome {
    Done(Result<Generation, Error>),
    Repair(Box<Sequence>),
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
        Self {
            prepared,
            failed: Vec::new(),
            bent: Vec::new(),
            said: Default::default(),
            has_shown_a_call: false,
            usage: Usage::default(),
            timing: Timing::default(),
        }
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
        let request = &self.prepared.request;
        let is_masked_and_cut = request.options.mode == Mode::Turnstile && request.chosen_on_limit() == OnLimit::Cut;
        let needs_room = finish == Finish::Length && (is_masked_and_cut || !output.call_documents.is_empty());
        let is_about_calls = !output.call_documents.is_empty();
        let has_repairs_left = self.failed.len() <= self.prepared.request.most_repairs(is_about_calls);
        if has_repairs_left && !needs_room && !self.has_shown_a_call {
            match self.prepared.attempt(&self.failed, sequence.sampler().for_next_attempt()) {
                Ok(repair) => {
                    if self.prepared.request.is_sure_to_pass() {
                        self.said = (generation.reasoning.unwrap_or_default(), generation.text);
                    }
                    return Outcome::Repair(Box::new(repair));
                }
                Err(error) => generation.warnings.insert(0, format!("no repair could be asked for: {error}")),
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
        let has_calls = !output.call_documents.is_empty();
        let mut checked = if has_calls {
            check_calls(prepared, output, finish)?
        } else {
            check_answer(prepared, &output.text, finish == Finish::Stop || sequence.closing().is_some())?
        };
        let (mut bent, restated) = overruled::sort(prepared, sequence, output, &checked);
        checked.errors.extend(overruled::objections(prepared, &mut bent, &self.bent, &checked));
        let mut warnings = overruled::warnings(&bent, &checked);
        warnings.extend(
            sequence
                .loop_text()
                .map(|text| format!("{LOOP}, repeating {}, so the reply was ended early", overruled::quoted(&text))),
        );
        let overruled = Vec::from_iter(bent.iter().map(|bent| bent.value.clone()));
        self.bent = bent;

        let Checked { text, extracted_from, mut value, mut calls, errors } = checked;
        if !errors.is_empty() {
            let said = extracted_from.as_ref().unwrap_or(&text).clone();
            let text = if calls.is_empty() { said } else { said + &output.call_documents.join("\n") };
            self.failed.push(Attempt { text, errors: errors.clone(), finish });
            (value, calls) = (Value::Null, Vec::new());
        }
        let (options, tokenizer) = (&prepared.request.options, &prepared.engine.0.tokenizer);
        let has_confidence = options.confidence && prepared.request.has_masks() && !has_calls;
        let text = self.said.1.clone() + &text;
        if let (Value::String(_), None) = (&value, &prepared.request.schema) {
            value = text.as_str().into();
        }
        let mut confidence = has_confidence.then(|| match prepared.request.notation() {
            Some(_) => confidence::of_text(sequence),
            None => confidence::of_values(sequence, &output.text, &overruled),
        });
        if let (Some(confidence), Some(schema)) = (&mut confidence, &prepared.request.schema) {
            confidence::share_among_repeats(confidence, &value, schema);
        }
        // A stop string is no part of the answer.
        let shown = if options.stop.is_empty() || has_calls { usize::MAX } else { output.text.len() };
        Ok(Generation {
            spans: prepared.request.spans_in(&value).filter(|_| errors.is_empty() && !has_calls),
            chunks: Vec::new(),
            conflicts: Vec::new(),
            confidence,
            runners_up: has_confidence.then(|| confidence::runners_up(sequence, &value)),
            logprobs: options
                .top_logprobs
                .map(|count| confidence::of_tokens(sequence, tokenizer.vocab(), count, shown)),
            unbiased: sequence.unbiased(),
            text,
            value,
            tool_calls: calls,
            reasoning: Some(self.said.0.clone() + output.reasoning.as_deref().unwrap_or_default())
                .filter(|all| output.reasoning.is_some() || !all.is_empty()),
            valid: errors.is_empty(),
            attempts: self.failed.len() + usize::from(errors.is_empty()),
            errors,
            finish,
            steered: sequence.closing().map(|closing| closing.steered.clone()).unwrap_or_default(),
            overruled,
            restated,
            failed_attempts: self.failed.clone(),
            extracted: extracted_from.is_some(),
            extracted_from,
            seed: sequence.sampler().seed(),
            warnings_about_text: warnings.len(),
            warnings: [prepared.warnings.to_vec(), warnings].concat(),
            usage: self.usage,
            timing: self.timing,
            trace: options.trace.then(|| Trace::of(sequence, tokenizer)),
        })
    }
}

/// The error for what the masks let through and the door check did not.
fn masks_were_wrong(text: &str, violations: &[Violation]) -> Error {
    let reasons = Vec::from_iter(violations.iter().map(ToString::to_string)).join(" ");
    Error::Internal(format!("the door check rejected what the masks allowed. {reasons} The text is {text:?}"))
}
