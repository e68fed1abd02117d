//! A line of `runs.jsonl`: one arm's answer to one case.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use turnstile::{Generation, Overruled, Trace, Unbiased};

use crate::diagnosis::Diagnosis;
use crate::{Score, Settings};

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
    /// Whether both come from the same model, in the same form.
    pub(crate) fn has_the_model_of(&self, other: &Self) -> bool {
        (&self.model_revision, &self.engine) == (&other.model_revision, &other.engine)
    }

    /// What keeps an `earlier` result from standing beside those of this run, whatever its model.
    pub(crate) fn conflict(&self, earlier: &Self) -> Option<String> {
        let [settings, before] = [self, earlier].map(|run| serde_json::json!(run.settings));
        let setting = settings.as_object().into_iter().flatten().find(|(name, value)| before[*name] != **value);
        match setting {
            _ if self.task_hash != earlier.task_hash => {
                Some("another task, or this one before it was changed".to_owned())
            }
            Some((name, value)) => Some(format!("a run with {name} {}, and not {value}", before[name])),
            None => None,
        }
    }

    /// What an `earlier` result comes from, if its model is not this one.
    pub(crate) fn other_model(&self, earlier: &Self) -> String {
        if self.model_revision == earlier.model_revision {
            format!("another weight format or device, {}", earlier.engine)
        } else {
            format!("another model, {} at revision {}", earlier.model, earlier.model_revision)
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
    /// From 0. Each has its own seed.
    #[serde(default)]
    pub(crate) repeat: usize,
    pub(crate) prompt: String,
    pub(crate) expected: Value,
    /// The last attempt.
    pub(crate) text: String,
    /// The draft, or the attempts that were repaired.
    pub(crate) earlier_texts: Vec<String>,
    /// Those that were rejected, or outvoted.
    #[serde(default)]
    pub(crate) other_samples: Vec<String>,
    pub(crate) draft_truncated: bool,
    pub(crate) steered: Vec<String>,
    #[serde(default)]
    pub(crate) overruled: Vec<Overruled>,
    #[serde(default)]
    pub(crate) restated: Vec<Overruled>,
    #[serde(default)]
    pub(crate) confidence: Option<BTreeMap<String, f64>>,
    #[serde(default)]
    pub(crate) unbiased: Option<Unbiased>,
    /// Why the model could not be asked.
    pub error: Option<String>,
    /// Settings that could not be followed as given.
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub(crate) score: Score,
    /// An earlier release wrote none, and such a run gets one when it is read.
    #[serde(flatten)]
    pub(crate) diagnosis: Option<Diagnosis>,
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
    pub(crate) fn of(Generation { usage, timing, attempts, .. }: &Generation) -> Self {
        Self {
            prompt_tokens: usage.prompt_tokens,
            completion_tokens: usage.completion_tokens + usage.reasoning_tokens + usage.discarded_tokens,
            forward_passes: usage.forward_passes + usage.probe_passes,
            retries: attempts - 1,
            prompt_seconds: timing.prefill.as_secs_f64(),
            answer_seconds: (timing.compile + timing.decode + timing.mask).as_secs_f64(),
        }
    }

    /// `shares_prompt` is false for a draft and its restatement.
    pub(crate) fn add(&mut self, other: Self, shares_prompt: bool) {
        self.prompt_tokens += other.prompt_tokens;
        self.completion_tokens += other.completion_tokens;
        self.forward_passes += other.forward_passes;
        self.retries += other.retries;
        self.answer_seconds += other.answer_seconds;
        if shares_prompt {
            self.prompt_seconds += other.prompt_seconds;
        } else {
            self.answer_seconds += other.prompt_seconds;
        }
    }
}
