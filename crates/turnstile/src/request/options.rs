//! The settings of a request, declared once.
//!
//! A field of [`Options`] is also a flag of `generate` and `batch`, an option of a row, a field of an HTTP request, a Python
//! keyword, and a change of an arm in `compare`. They all read it from the [`OptionSpec`](super::OptionSpec) that its
//! type, its default and its doc comment give. So the doc comments here are help text, and have no links.
//!
//! An option whose default changes the answers has `x-version-1`: the value with which stored results of version 1 were made.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::runner::Bias;
use crate::{
    Error, Escapes, KeyOrder, Mode, OnLimit, OnOverrule, Request, SamplerKind, Sampling, SchemaPrompt, Style,
    UndeclaredKeys, Whitespace,
};

const MAX_STOP_STRINGS: usize = 32;
const MAX_STOP_BYTES: usize = 256;
const MAX_TOP_LOGPROBS: usize = 20;
const MAX_BIASES: usize = 1024;
const MAX_PARTICLES: usize = 1024;
/// The variables that a template gets from the request's other settings.
const OWN_VARIABLES: [&str; 4] = ["messages", "tools", "add_generation_prompt", "enable_thinking"];

/// Every setting of a [`Request`]. It is read and written by serde under the names of its fields, with those of
/// [`Sampling`] among them.
///
/// ```
/// use turnstile::{Mode, Options, Request};
///
/// let mut options = Options::default();
/// options.max_tokens = 64;
/// options.stop = vec!["\n".to_owned()];
/// let request = Request::text("Name a colour.").options(options);
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Options {
    /// The system message.
    pub system: Option<String>,
    /// How the schema is brought to bear. Every mode gives a valid document or an error.
    #[serde(default)]
    pub mode: Mode,
    /// The most times that a failed answer goes back to the model with its errors. The default is 1.
    pub repairs: Option<usize>,
    /// Look for the document inside prose or a Markdown fence.
    #[serde(default)]
    pub extract: bool,
    /// The most tokens that the answer may take.
    #[serde(default = "number::<{ Request::DEFAULT_MAX_TOKENS }>")]
    pub max_tokens: usize,
    /// The model may not end free text before it has this many tokens. A stop string still can.
    #[serde(default)]
    pub min_tokens: usize,
    /// The most tokens that a thinking model may spend before the answer; 0 turns thinking off. The default is 2048.
    pub max_thinking_tokens: Option<usize>,
    /// What to do with a document that does not fit in the token limit. The default is close; for a type or a grammar, cut.
    pub on_limit: Option<OnLimit>,
    /// What to do with a value that does not say what the model meant, because the mask did not allow it.
    #[serde(default)]
    pub on_overrule: OnOverrule,
    /// Mend an overruled value, where a valid one means the same.
    #[serde(default = "yes")]
    #[schemars(extend("x-version-1" = false))]
    pub mend: bool,
    /// Withhold a tool call in which a number or a text is still overruled after a repair.
    #[serde(default = "yes")]
    #[schemars(extend("x-version-1" = false))]
    pub withhold_calls: bool,
    /// End an answer early if it repeats itself and would run to the token limit.
    #[serde(default = "yes")]
    #[schemars(extend("x-version-1" = false))]
    pub stop_loops: bool,
    /// A text before which an answer without masks ends.
    #[serde(default)]
    pub stop: Vec<String>,
    /// A token's id and a number from -100 to 100 to add to its logit, as in 1734=-100.
    #[serde(default)]
    pub logit_bias: Vec<String>,
    /// Variables for the chat template, as a JSON object.
    pub template_variables: Option<String>,
    /// Go on with the last message, which is the assistant's, in free text and without thinking.
    #[serde(default)]
    pub continue_final_message: bool,
    /// Give the model the prompt as it is, with no chat template and no schema. Control tokens in it are read as such.
    #[serde(default)]
    pub raw_prompt: bool,
    /// Show the schema and its contexts to the model. They are enforced either way.
    #[serde(default = "yes")]
    #[schemars(extend("x-flag" = "hide-schema"))]
    pub show_schema: bool,
    /// How the schema is shown.
    #[serde(default)]
    #[schemars(extend("x-version-1" = "raw"))]
    pub schema_prompt: SchemaPrompt,
    /// Which characters may be written as escapes.
    #[serde(default)]
    #[schemars(extend("x-version-1" = "any"))]
    pub escapes: Escapes,
    /// Give the model's probability for each value, and the runners-up of each enum and boolean. The answer is the same.
    #[serde(default)]
    pub confidence: bool,
    /// Give the log-probability of each token, and those of this many of the likeliest in its place, up to 20.
    pub top_logprobs: Option<usize>,
    /// Skip asking the model for text that the schema leaves no choice about. Asking takes a step for each token, and
    /// lets the model pick the tokens that spell such text.
    #[serde(default = "yes")]
    pub skip_forced: bool,
    /// Guess the next tokens from the prompt and the text so far, and have the model check several in one pass. The answer
    /// comes sooner if it copies, and on the CPU's own kernels it is the same. There are no such drafts while forced text is not skipped.
    #[serde(default = "yes")]
    pub drafts: bool,
    /// Record what the mask did to each token. The answer is the same.
    #[serde(default)]
    pub trace: bool,
    /// Which distribution a document under masks is drawn from.
    #[serde(default)]
    pub sampler: SamplerKind,
    /// How many particles the unbiased sampler has. The default is 8.
    pub particles: Option<usize>,
    /// How each token is chosen among those that the schema allows.
    #[serde(flatten)]
    pub sampling: Sampling,
    /// The order of an object's keys. The default is declared, and for a tool's arguments, replay and sample any.
    #[schemars(extend("x-style" = true))]
    pub key_order: Option<KeyOrder>,
    /// White space between values. The default is spaced, and where any object will do, or for replay, flexible.
    #[schemars(extend("x-style" = true))]
    pub whitespace: Option<Whitespace>,
    /// Other keys, where an object declares some and is silent about the rest. The default is omit, and for replay and
    /// sample allow.
    #[schemars(extend("x-style" = true))]
    pub undeclared_keys: Option<UndeclaredKeys>,
}

fn yes() -> bool {
    true
}

fn number<const N: usize>() -> usize {
    N
}

impl Default for Options {
    fn default() -> Self {
        Self::deserialize(serde_json::json!({})).expect("every option has a default")
    }
}

impl Options {
    /// `default`, changed by the three options of style that are set.
    pub fn style_over(&self, default: Style) -> Style {
        default
            .with_key_order(self.key_order.unwrap_or(default.key_order))
            .with_whitespace(self.whitespace.unwrap_or(default.whitespace))
            .with_undeclared_keys(self.undeclared_keys.unwrap_or(default.undeclared_keys))
    }

    /// Checks that each value is in its range.
    pub fn validate(&self) -> Result<(), Error> {
        Error::require(self.max_tokens > 0, "max-tokens", "at least 1", self.max_tokens)?;
        let likeliest = self.top_logprobs.unwrap_or(0);
        Error::require(likeliest <= MAX_TOP_LOGPROBS, "top-logprobs", "at most 20", likeliest)?;
        let count = format_args!("{} strings", self.stop.len());
        Error::require(self.stop.len() <= MAX_STOP_STRINGS, "stop", "at most 32 strings", count)?;
        for stop in &self.stop {
            let is_allowed = (1..=MAX_STOP_BYTES).contains(&stop.len());
            Error::require(is_allowed, "stop", "strings of 1 to 256 bytes", format_args!("one of {}", stop.len()))?;
        }
        let particles = self.particles.unwrap_or(1);
        Error::require((1..=MAX_PARTICLES).contains(&particles), "particles", "from 1 to 1,024", particles)?;
        self.biases()?;
        self.variables()?;
        self.sampling.validate()
    }

    pub(crate) fn biases(&self) -> Result<Vec<Bias>, Error> {
        let count = self.logit_bias.len();
        Error::require(count <= MAX_BIASES, "logit_bias", "for at most 1,024 tokens", format_args!("for {count}"))?;
        let read = |entry: &String| {
            let parts =
                entry.split_once('=').and_then(|(id, bias)| Some((id.parse().ok()?, bias.parse::<f32>().ok()?)));
            parts.filter(|(_, bias)| bias.abs() <= 100.0).ok_or_else(|| Error::Parameter {
                name: "logit_bias",
                expected: "a token's id with a number from -100 to 100",
                value: format!("{entry:.200?}"),
            })
        };
        self.logit_bias.iter().map(read).collect()
    }

    pub(crate) fn variables(&self) -> Result<Map<String, Value>, Error> {
        let text = self.template_variables.as_deref().unwrap_or("{}");
        let is_ours = |name: &String| OWN_VARIABLES.contains(&name.as_str()) || name.ends_with("_token");
        let variables = serde_json::from_str::<Map<String, Value>>(text).ok().filter(|all| !all.keys().any(is_ours));
        variables.ok_or_else(|| Error::Parameter {
            name: "template_variables",
            expected: "a JSON object without messages, tools, add_generation_prompt, enable_thinking or a control token",
            value: format!("{text:.200}"),
        })
    }
}
