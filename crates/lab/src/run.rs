//! A line of `runs.jsonl`: one arm's answer to one case.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use turnstile::{Finish, Generation, Overruled, Trace};

use crate::{Answer, Score, Settings};

/// What a result depends on. Results are compared or resumed only if all of it is the same, the names of the model and
/// the release aside.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Provenance {
    pub(crate) version: u32,
    pub(crate) task: String,
    pub(crate) task_hash: String,
    pub(crate) model: String,
    pub(crate) model_revision: String,
    /// The weight format, the device and the kernels.
    pub(crate) engine: String,
    pub(crate) turnstile_version: String,
    pub(crate) settings: Settings,
}

impl Provenance {
    /// What keeps an `earlier` result from standing beside those of this run.
    pub(crate) fn conflict(&self, earlier: &Self) -> Option<String> {
        let [settings, before] = [self, earlier].map(|run| serde_json::json!(run.settings));
        let setting = settings.as_object().into_iter().flatten().find(|(name, value)| before[*name] != **value);
        match setting {
            _ if self.task_hash != earlier.task_hash => {
                Some("another task, or this one before it was changed".to_owned())
            }
            _ if self.model_revision != earlier.model_revision => {
                Some(format!("another model, {} at revision {}", earlier.model, earlier.model_revision))
            }
            _ if self.engine != earlier.engine => Some(format!("another weight format or device, {}", earlier.engine)),
            Some((name, value)) => Some(format!("a run with {name} {}, and not {value}", before[name])),
            None => None,
        }
    }
}

/// One arm's answer to one case, with its verdicts and costs.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Run {
    /// The case's id. It comes first in the record.
    pub case: String,
    /// The arm's name.
    pub arm: String,
    pub(crate) prompt: String,
    pub(crate) expected: Value,
    /// The last attempt.
    pub(crate) text: String,
    /// The draft, or the attempts that were repaired.
    pub(crate) earlier_texts: Vec<String>,
    pub(crate) draft_truncated: bool,
    pub(crate) steered: Vec<String>,
    #[serde(default)]
    pub(crate) overruled: Vec<Overruled>,
    #[serde(default)]
    pub(crate) restated: Vec<Overruled>,
    /// Why the model could not be asked.
    pub error: Option<String>,
    /// Settings that could not be followed as given.
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub(crate) score: Score,
    #[serde(flatten)]
    pub(crate) spent: Spent,
    pub(crate) trace: Option<Trace>,
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
}

/// The work behind one answer, with its draft and its repairs.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Spent {
    pub prompt_tokens: usize,
    /// With any reasoning, and what closing took back.
    pub completion_tokens: usize,
    pub forward_passes: usize,
    pub retries: usize,
    /// Reading the prompt that has the schema. Of the arms that share it, only the first has this to do.
    pub prompt_seconds: f64,
    /// All else.
    pub answer_seconds: f64,
}

impl Spent {
    /// `shares_prompt` is false for a draft and its restatement.
    pub(crate) fn add(&mut self, Generation { usage, timing, attempts, .. }: &Generation, shares_prompt: bool) {
        self.prompt_tokens += usage.prompt_tokens;
        self.completion_tokens += usage.completion_tokens + usage.reasoning_tokens + usage.discarded_tokens;
        self.forward_passes += usage.forward_passes + usage.probe_passes;
        self.retries += attempts - 1;
        if shares_prompt {
            self.prompt_seconds += timing.prefill.as_secs_f64();
        } else {
            self.answer_seconds += timing.prefill.as_secs_f64();
        }
        self.answer_seconds += (timing.compile + timing.decode + timing.mask).as_secs_f64();
    }
}

/// The attempts of a generation, to be scored.
pub(crate) fn attempts(generation: &Generation) -> Vec<Answer<'_>> {
    let earlier = generation
        .failed_attempts
        .iter()
        .take(generation.attempts - 1)
        .map(|attempt| (&attempt.text, attempt.finish, &[][..]));
    let all = earlier.chain([(&generation.text, generation.finish, &generation.steered[..])]);
    all.map(|(text, finish, steered)| Answer {
        text,
        is_truncated: finish == Finish::Length,
        is_closed: !steered.is_empty(),
        steered,
    })
    .collect()
}
