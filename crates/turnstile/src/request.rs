//! What to generate.

use crate::{Error, Sampling, Schema, Style};

/// What happens to a document that does not fit in the token limit. Either way its finish is
/// [`Finish::Length`](crate::Finish::Length).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnLimit {
    /// It is closed early as a valid document, and [`Generation::steered`](crate::Generation::steered) names the values
    /// that the model did not choose.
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
    prompt: String,
    pub(crate) system: Option<String>,
    show_schema: bool,
    pub(crate) max_tokens: usize,
    pub(crate) max_thinking_tokens: Option<usize>,
    pub(crate) on_limit: OnLimit,
    pub(crate) style: Style,
    pub(crate) sampling: Sampling,
}

impl Request {
    /// The token limit of a request that sets none.
    pub const DEFAULT_MAX_TOKENS: usize = 1024;

    /// The limit on a thinking model's reasoning in a request that sets none.
    pub const DEFAULT_MAX_THINKING_TOKENS: usize = 2048;

    /// A greedy request in the default style, which shows the schema to the model.
    pub fn new(schema: &Schema, prompt: impl Into<String>) -> Self {
        Self {
            schema: schema.clone(),
            prompt: prompt.into(),
            system: None,
            show_schema: true,
            max_tokens: Self::DEFAULT_MAX_TOKENS,
            max_thinking_tokens: None,
            on_limit: OnLimit::Close,
            style: Style::default(),
            sampling: Sampling::new(),
        }
    }

    /// Sets the system message. Without one, the chat template may supply its own.
    pub fn system(mut self, message: impl Into<String>) -> Self {
        self.system = Some(message.into());
        self
    }

    /// Whether the schema is added to the prompt. It is enforced either way, but a model that has not seen it cannot
    /// know what the fields mean.
    pub fn show_schema(mut self, show: bool) -> Self {
        self.show_schema = show;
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
        self.on_limit = on_limit;
        self
    }

    /// How the document is written: key order, white space and undeclared keys.
    pub fn style(mut self, style: Style) -> Self {
        self.style = style;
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
        self.sampling.validate()
    }

    /// The schema comes first, so that requests with one schema start with the same tokens and read them once.
    pub(crate) fn user_message(&self) -> String {
        if self.show_schema {
            format!(
                "Answer with one JSON document that fits this JSON Schema:\n{}\n\n{}",
                self.schema.json(),
                self.prompt
            )
        } else {
            self.prompt.clone()
        }
    }
}
