//! The flags that shape a request. `batch` stores a hash of them, so a new one must serialize as nothing when unset.

use clap::{Args, ValueEnum};
use serde::Serialize;
use turnstile::{Context, Mode, OnLimit, Request, Sampling, Schema, SchemaOptions};

use super::{SourcesArgs, StyleArgs};

#[derive(Args, Serialize)]
pub struct RequestArgs {
    /// The system message
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// How the schema is brought to bear. Every mode gives a valid document or an error
    #[arg(long, default_value = "turnstile")]
    mode: ModeArg,
    /// The most times that a failed answer goes back to the model with its errors [default: 1]
    #[arg(long, value_name = "N")]
    repairs: Option<usize>,
    /// Look for the document inside prose or a Markdown fence
    #[arg(long)]
    extract: bool,
    #[command(flatten)]
    sources: SourcesArgs,
    /// The most tokens that the document may take
    #[arg(long, value_name = "N", default_value_t = Request::DEFAULT_MAX_TOKENS)]
    max_tokens: usize,
    /// The most tokens that a thinking model may spend before the document; 0 turns thinking off [default: 2048]
    #[arg(long, value_name = "N")]
    max_thinking_tokens: Option<usize>,
    /// What to do with a document that does not fit
    #[arg(long, value_name = "ACTION", default_value = "close")]
    pub on_limit: OnLimitArg,
    /// Do not show the schema and its contexts to the model; they are enforced all the same
    #[arg(long)]
    hide_schema: bool,
    /// Show what the mask did to each token: as tables on standard error, or in the record. It is slower
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    trace: bool,
    #[command(flatten)]
    pub sampling: SamplingArgs,
    #[command(flatten)]
    style: StyleArgs,
}

impl RequestArgs {
    pub fn schema_options(&self, context: Context) -> SchemaOptions {
        SchemaOptions::new().context(context).defer_refusal(self.checks_afterwards())
    }

    /// Whether the schema only has to be checked, and not enforced.
    pub fn checks_afterwards(&self) -> bool {
        !matches!(self.mode, ModeArg::Turnstile)
    }

    pub fn resolve(&self, schema: &Schema, prompt: String) -> Request {
        let request = Request::new(schema, prompt)
            .mode(self.mode.into())
            .extract(self.extract)
            .trace(self.trace)
            .show_schema(!self.hide_schema)
            .max_tokens(self.max_tokens)
            .on_limit(self.on_limit.into())
            .sampling(self.sampling.resolve())
            .style(self.style.over(Mode::from(self.mode).default_style()));
        let request = self.system.iter().fold(request, Request::system);
        let request = self.repairs.into_iter().fold(request, Request::repairs);
        let request = self.sources.resolve().into_iter().fold(request, Request::traceability);
        self.max_thinking_tokens.into_iter().fold(request, Request::max_thinking_tokens)
    }
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// 0 always takes the likeliest token; 1 samples from the model's own distribution
    #[arg(long, value_name = "T", default_value_t = 0.0)]
    pub temperature: f32,
    /// Sample among the K likeliest tokens
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Sample among the likeliest tokens whose probabilities add up to P
    #[arg(long, value_name = "P", default_value_t = 1.0)]
    top_p: f32,
    /// Sample among the tokens at least P times as likely as the likeliest
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_p: f32,
    /// Above 1, discourages tokens that are already in the document
    #[arg(long, value_name = "R", default_value_t = 1.0)]
    repetition_penalty: f32,
    /// Makes sampling repeatable [default: random, and reported]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl SamplingArgs {
    pub fn resolve(&self) -> Sampling {
        let sampling = Sampling::new()
            .temperature(self.temperature)
            .top_p(self.top_p)
            .min_p(self.min_p)
            .repetition_penalty(self.repetition_penalty);
        let sampling = self.top_k.map_or(sampling, |k| sampling.top_k(k));
        self.seed.map_or(sampling, |seed| sampling.seed(seed))
    }
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
enum ModeArg {
    /// Masks hold the model to the schema
    Turnstile,
    /// The model writes freely, and a failed answer goes back to it with the errors
    Door,
    /// Masks hold the model to some JSON object, and its one attempt is checked
    Json,
    /// The prompt asks, the model writes freely, and its one attempt is checked
    Sign,
}

impl From<ModeArg> for Mode {
    fn from(flag: ModeArg) -> Self {
        match flag {
            ModeArg::Turnstile => Self::Turnstile,
            ModeArg::Door => Self::Door,
            ModeArg::Json => Self::Json,
            ModeArg::Sign => Self::Sign,
        }
    }
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
pub enum OnLimitArg {
    /// End it early as a valid document, and say which values that affected
    Close,
    /// Stop at the limit, and print the text as far as it got
    Cut,
}

impl From<OnLimitArg> for OnLimit {
    fn from(flag: OnLimitArg) -> Self {
        match flag {
            OnLimitArg::Close => Self::Close,
            OnLimitArg::Cut => Self::Cut,
        }
    }
}
