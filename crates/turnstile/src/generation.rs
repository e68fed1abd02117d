//! The record of one generation.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::{Conflict, Message, Overruled, RunnerUp, Span, TokenLogprob, ToolCall, Trace, Violation};

/// A generated document and how it came about. It serializes as the record that `turnstile generate --json` prints.
///
/// One that is returned as `Ok` is always valid. An invalid one comes only inside an [`Error`](crate::Error).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Generation {
    /// The document as the model wrote it, or the free text. Beside tool calls it is any free text that came first.
    pub text: String,
    /// The parsed document, or free text as a string. It is null if that is not valid, and beside tool calls.
    pub value: Value,
    /// The calls that the model completed, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// What a thinking model wrote before the document. No schema holds it, and it is not checked.
    pub reasoning: Option<String>,
    /// Whether `text` passed the door check and the request's rules.
    pub valid: bool,
    /// What those found wrong.
    pub errors: Vec<Violation>,
    /// Why decoding ended.
    pub finish: Finish,
    /// JSON pointers of the values that were cut short or filled in, to close the document within the token limit.
    pub steered: Vec<String>,
    /// The values that do not say what the model meant, because the mask did not allow it. Each has a warning too.
    pub overruled: Vec<Overruled>,
    /// The values that were written again, in a valid form of what the model meant.
    pub restated: Vec<Overruled>,
    /// With `x-quote-of`, the place of each quote, by JSON pointer. A number or a date has one too, where that is certain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spans: Option<BTreeMap<String, Span>>,
    /// The parts of a long text that were answered one by one, if it was split.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chunks: Vec<Span>,
    /// The values on which those disagreed. Each has a warning too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Conflict>,
    /// The model's probability for each leaf value, by JSON pointer, if the request asked. It is how sure the model was,
    /// which is not how often it is right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<BTreeMap<String, f64>>,
    /// With that, the next likeliest values of each enum and boolean, the likeliest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runners_up: Option<BTreeMap<String, Vec<RunnerUp>>>,
    /// The tokens of the answer or the calls, if the request asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<Vec<TokenLogprob>>,
    /// What the unbiased sampler found in the last attempt, if it was used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unbiased: Option<Unbiased>,
    /// How many answers the model wrote, this one included.
    pub attempts: usize,
    /// Each answer that failed, in order. In an [`Error`](crate::Error) this one is the last of them.
    pub failed_attempts: Vec<Attempt>,
    /// Whether `text` was found inside a longer answer, by [`Request::extract`](crate::Request::extract).
    pub extracted: bool,
    /// That whole answer.
    pub extracted_from: Option<String>,
    /// The seed that repeats this generation. Greedy decoding has none.
    pub seed: Option<u64>,
    /// Settings that could not be followed as given, overruled values and any loop, a sentence each.
    pub warnings: Vec<String>,
    /// How many of those, at the end, are about what the model wrote.
    #[serde(skip)]
    pub(crate) warnings_about_text: usize,
    /// The work done in all attempts, in tokens and passes.
    pub usage: Usage,
    /// The same in time.
    #[serde(rename = "timing_ms")]
    pub timing: Timing,
    /// What the mask did in the last attempt, if the request asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
}

impl Generation {
    /// The record of a valid document that no model wrote.
    pub(crate) fn of(value: Value) -> Self {
        Self {
            text: turnstile_model::spaced_json(&value),
            value,
            tool_calls: Vec::new(),
            reasoning: None,
            valid: true,
            errors: Vec::new(),
            finish: Finish::Stop,
            steered: Vec::new(),
            overruled: Vec::new(),
            restated: Vec::new(),
            spans: None,
            chunks: Vec::new(),
            conflicts: Vec::new(),
            confidence: None,
            runners_up: None,
            logprobs: None,
            unbiased: None,
            attempts: 0,
            failed_attempts: Vec::new(),
            extracted: false,
            extracted_from: None,
            seed: None,
            warnings: Vec::new(),
            warnings_about_text: 0,
            usage: Usage::default(),
            timing: Timing::default(),
            trace: None,
        }
    }

    /// The warnings about the request, and those about what the model wrote. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn split_warnings(&self) -> (&[String], &[String]) {
        self.warnings.split_at(self.warnings.len().saturating_sub(self.warnings_about_text))
    }

    /// The reply as a turn of the conversation, to go on from.
    pub fn message(&self) -> Message {
        Message::tool_calls(&self.text, self.tool_calls.clone())
    }
}

/// What the particles of the [unbiased sampler](crate::SamplerKind::Unbiased) say of a request.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Unbiased {
    /// How many there were.
    pub particles: usize,
    /// An estimate of the probability that the model alone, at temperature 1, writes a document that the masks allow, within
    /// the token limit. It is right on average, and with few particles it is mostly too low.
    pub probability_valid: f64,
    /// How many equal particles their weights were worth, at the worst point. Near 1, more are needed.
    pub effective_sample_size: f64,
    /// How often they were drawn again by their weights.
    pub resamplings: usize,
}

/// An answer that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Attempt {
    /// All that the model wrote, less any reasoning.
    pub text: String,
    /// Why it failed. A repair hands these to the model.
    pub errors: Vec<Violation>,
    /// Why its decoding ended.
    pub finish: Finish,
}

/// Why decoding ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Finish {
    /// The reply was complete, and the model, the schema or a stop string ended it.
    Stop,
    /// The token limit ended it, or it was in a loop that would have run to the limit, or it nested more than 127 levels
    /// deep. It may be valid even so, but the model had more to write.
    Length,
}

/// Counts of tokens and forward passes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens in the prompt, with its template and any schema shown in it.
    pub prompt_tokens: usize,
    /// Those of the prompt's tokens that another request had already taken through the model.
    pub cached_tokens: usize,
    /// Tokens in the reasoning.
    pub reasoning_tokens: usize,
    /// Tokens in the document. The end-of-sequence token is not counted.
    pub completion_tokens: usize,
    /// Those of the document's tokens that the schema left no choice about.
    pub forced_tokens: usize,
    /// How many tokens shorter closing at the limit made the document.
    pub discarded_tokens: usize,
    /// Passes through the model, the prompt's included. One more may look at the last tokens if those were forced, and
    /// is not counted.
    pub forward_passes: usize,
    /// Further passes, which found out what the model wanted where it was overruled, or found runners-up.
    pub probe_passes: usize,
}

/// Where the time went, loading the model aside. The parts do not overlap, and serialize as milliseconds.
///
/// A pass that serves several requests is shared out by their tokens in it, so their times add up to the batch's.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// Building the grammar from the compiled schema and the vocabulary.
    #[serde(serialize_with = "milliseconds")]
    pub compile: Duration,
    /// Running the prompt through the model.
    #[serde(serialize_with = "milliseconds")]
    pub prefill: Duration,
    /// The later passes through the model, those of a repair's prompt too, and sampling.
    #[serde(serialize_with = "milliseconds")]
    pub decode: Duration,
    /// Filling masks and advancing the matcher.
    #[serde(serialize_with = "milliseconds")]
    pub mask: Duration,
}

/// Sentences, each once.
#[derive(Debug, Default)]
pub(crate) struct Warnings(Vec<String>);

impl Warnings {
    pub(crate) fn add(&mut self, warning: String) {
        if !self.0.contains(&warning) {
            self.0.push(warning);
        }
    }

    pub(crate) fn extend(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            self.add(warning);
        }
    }

    pub(crate) fn to_vec(&self) -> Vec<String> {
        self.0.clone()
    }
}

impl Usage {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            prompt_tokens: self.prompt_tokens + other.prompt_tokens,
            cached_tokens: self.cached_tokens + other.cached_tokens,
            reasoning_tokens: self.reasoning_tokens + other.reasoning_tokens,
            completion_tokens: self.completion_tokens + other.completion_tokens,
            forced_tokens: self.forced_tokens + other.forced_tokens,
            discarded_tokens: self.discarded_tokens + other.discarded_tokens,
            forward_passes: self.forward_passes + other.forward_passes,
            probe_passes: self.probe_passes + other.probe_passes,
        }
    }
}

impl Timing {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            compile: self.compile + other.compile,
            prefill: self.prefill + other.prefill,
            decode: self.decode + other.decode,
            mask: self.mask + other.mask,
        }
    }
}

fn milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1000.0)
}
