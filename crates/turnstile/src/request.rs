//! What to generate.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::verdict::Rule;
use crate::{Error, Sampling, Schema, Style, Traceability, Violation, Whitespace};

/// How the schema is brought to bear. Every mode has the same prompt, and gives a valid document or an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The prompt asks, the model writes freely, and its one attempt is checked.
    Sign,
    /// Masks hold the model to some JSON object, and its one attempt is checked against the schema.
    Json,
    /// The model writes freely. An answer that fails goes back to it with the errors, up to [`Request::repairs`] times.
    Door,
    /// Masks hold the model to the schema. Only an answer that breaks a [rule](Request::rule) needs a repair.
    #[default]
    Turnstile,
}

impl Mode {
    /// The style of a request that sets none. [`Mode::Json`] leaves white space to the model: with no keys to force, a
    /// model that may not start a new line after `{` tends to make up a meaningless key.
    pub fn default_style(self) -> Style {
        match self {
            Self::Json => Style::default().with_whitespace(Whitespace::Flexible),
            _ => Style::default(),
        }
    }
}

/// What happens to a document that does not fit in the token limit. Either way its finish is
/// [`Finish::Length`](crate::Finish::Length).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnLimit {
    /// It is closed early as a valid document, and [`Generation::steered`](crate::Generation::steered) names the values
    /// that the model did not choose. Free text, as in [`Mode::Sign`] and [`Mode::Door`], can only be cut.
    #[default]
    Close,
    /// It is cut at the limit, which nearly always gives [`Error::TokenLimit`].
    Cut,
}

/// A prompt, the schema that its answer must fit, and how to decode it.
///
/// ```
/// use turnstile::{Request, Sampling, Schema};
///
/// let schema = Schema::parse(r#"{"type": "integer", "minimum": 1, "maximum": 6}"#)?;
/// let request = Request::new(&schema, "Roll a die.").max_tokens(8).sampling(Sampling::new().temperature(1.0).seed(7));
/// # Ok::<(), turnstile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    pub(crate) schema: Schema,
    pub(crate) prompt: String,
    pub(crate) system: Option<String>,
    pub(crate) show_schema: bool,
    pub(crate) show_contexts: bool,
    pub(crate) trace: bool,
    pub(crate) mode: Mode,
    pub(crate) repairs: Option<usize>,
    pub(crate) extract: bool,
    pub(crate) rules: Vec<Rule>,
    pub(crate) max_tokens: usize,
    pub(crate) max_thinking_tokens: Option<usize>,
    pub(crate) on_limit: Option<OnLimit>,
    style: Option<Style>,
    pub(crate) sampling: Sampling,
}

impl Request {
    /// The token limit of a request that sets none.
    pub const DEFAULT_MAX_TOKENS: usize = 1024;

    /// The limit on a thinking model's reasoning in a request that sets none.
    pub const DEFAULT_MAX_THINKING_TOKENS: usize = 2048;

    /// The number of repairs in a request that sets none.
    pub const DEFAULT_REPAIRS: usize = 1;

    /// A greedy request in the default style, which shows the schema to the model.
    pub fn new(schema: &Schema, prompt: impl Into<String>) -> Self {
        Self {
            schema: schema.clone(),
            prompt: prompt.into(),
            system: None,
            show_schema: true,
            show_contexts: true,
            trace: false,
            max_tokens: Self::DEFAULT_MAX_TOKENS,
            max_thinking_tokens: None,
            mode: Mode::Turnstile,
            repairs: None,
            extract: false,
            rules: Vec::new(),
            on_limit: None,
            style: None,
            sampling: Sampling::new(),
        }
    }

    /// Sets the system message. Without one, the chat template may supply its own.
    pub fn system(mut self, message: impl Into<String>) -> Self {
        self.system = Some(message.into());
        self
    }

    /// Whether the schema, and the contexts that it names, are added to the prompt. It is enforced either way, but a model
    /// that has not seen it cannot know what the fields mean.
    pub fn show_schema(mut self, show: bool) -> Self {
        (self.show_schema, self.show_contexts) = (show, show);
        self
    }

    /// For the laboratory's drafts. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn show_only_contexts(self) -> Self {
        Self { show_schema: false, show_contexts: true, ..self }
    }

    /// Whether to record what the mask does to each token, in [`Generation::trace`](crate::Generation::trace).
    ///
    /// Forced text then takes a pass for each token, and the model picks those tokens itself. So it is slower, and the
    /// document can differ from the one without a trace.
    pub fn trace(mut self, trace: bool) -> Self {
        self.trace = trace;
        self
    }

    /// How the schema is brought to bear.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// The most times that a failed answer goes back to the model with its errors, in [`Mode::Door`] and
    /// [`Mode::Turnstile`]. Each attempt has the whole token limit.
    pub fn repairs(mut self, limit: usize) -> Self {
        self.repairs = Some(limit);
        self
    }

    /// Whether to look for the document inside prose or a Markdown fence, as [`DoorCheck::extract`](crate::DoorCheck::extract)
    /// does. [`Generation::extracted`](crate::Generation::extracted) says whether that was needed.
    pub fn extract(mut self, extract: bool) -> Self {
        self.extract = extract;
        self
    }

    /// Adds a business rule, which is given each document that fits the schema, as a `Value` or a type of your own. Its
    /// message is what a repair hands the model, so say what is wrong and what is wanted.
    ///
    /// ```
    /// use serde_json::Value;
    /// use turnstile::{Request, Schema};
    ///
    /// let schema = Schema::parse(r#"{"properties": {"refund": {"type": "number"}}, "required": ["refund"]}"#)?;
    /// let total = 59.0;
    /// let request = Request::new(&schema, "...").rule(move |answer: &Value| match answer["refund"].as_f64() {
    ///     Some(refund) if refund > total => Err(format!("The refund may not exceed the order's total of {total}.")),
    ///     _ => Ok(()),
    /// });
    /// # Ok::<(), turnstile::Error>(())
    /// ```
    pub fn rule<T: DeserializeOwned>(
        mut self,
        rule: impl Fn(&T) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.rules.push(Rule::on_type(rule));
        self
    }

    /// Adds a check of the document's declared sources as a [rule](Self::rule).
    pub fn traceability(self, check: Traceability) -> Self {
        self.checked_by(move |_, value| check.check(value))
    }

    /// Adds a rule that sees the text too, and names the places at fault. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn checked_by(mut self, check: impl Fn(&str, &Value) -> Vec<Violation> + Send + Sync + 'static) -> Self {
        self.rules.push(Rule::new(check));
        self
    }

    /// The most tokens that the document may take. The end-of-sequence token is not counted.
    pub fn max_tokens(mut self, limit: usize) -> Self {
        self.max_tokens = limit;
        self
    }

    /// The most tokens that a thinking model may spend before the document. At the limit its reasoning is cut off, with
    /// a warning, and the document follows. 0 turns thinking off.
    pub fn max_thinking_tokens(mut self, limit: usize) -> Self {
        self.max_thinking_tokens = Some(limit);
        self
    }

    /// What happens to a document that does not fit in the token limit.
    pub fn on_limit(mut self, on_limit: OnLimit) -> Self {
        self.on_limit = Some(on_limit);
        self
    }

    /// How the document is written: key order, white space and undeclared keys.
    pub fn style(mut self, style: Style) -> Self {
        self.style = Some(style);
        self
    }

    /// How each token is chosen among those that the schema allows.
    pub fn sampling(mut self, sampling: Sampling) -> Self {
        self.sampling = sampling;
        self
    }

    /// Checks every setting, as generating does first. It needs no model.
    pub fn validate(&self) -> Result<(), Error> {
        Error::require(self.max_tokens > 0, "max-tokens", "at least 1", self.max_tokens)?;
        let only_type = self.schema.json()["type"].as_str().filter(|_| self.mode == Mode::Json);
        let expected = "another for a schema whose type is not object";
        Error::require(only_type.is_none_or(|name| name == "object"), "mode", expected, "json")?;
        self.sampling.validate()
    }

    pub(crate) fn chosen_style(&self) -> Style {
        self.style.unwrap_or(self.mode.default_style())
    }

    /// How many repairs the mode and the rules leave room for.
    pub(crate) fn most_repairs(&self) -> usize {
        let can_repair = self.mode == Mode::Door || (self.mode == Mode::Turnstile && !self.rules.is_empty());
        if can_repair { self.repairs.unwrap_or(Self::DEFAULT_REPAIRS) } else { 0 }
    }

    /// Whether the masks alone make the text valid, so that it can be shown as it is written.
    pub(crate) fn streams(&self) -> bool {
        self.mode == Mode::Turnstile && self.rules.is_empty()
    }

    /// The settings that the others make idle, a sentence each.
    pub(crate) fn idle_settings(&self) -> impl Iterator<Item = String> {
        let is_free = matches!(self.mode, Mode::Sign | Mode::Door);
        let idle = [
            (
                self.repairs > Some(0) && matches!(self.mode, Mode::Sign | Mode::Json),
                "the modes sign and json make one attempt, so repairs have no effect",
            ),
            (
                is_free && self.chosen_style() != Style::default(),
                "the modes sign and door have no masks, so the style has no effect",
            ),
        ];
        let idle = idle.into_iter().filter(|(is_idle, _)| *is_idle).map(|(_, sentence)| sentence.to_owned());
        self.sampling.idle_settings().into_iter().chain(idle)
    }
}
