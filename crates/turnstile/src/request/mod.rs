//! What to generate. The library, the command, the server, Python and the laboratory all make this one type.

mod checks;
mod message;
mod options;
mod rule;
mod sampling;
mod spec;
mod tool;
mod words;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Context, Schema, Style, Traceability, Violation};
pub(crate) use checks::takes_any_object;
pub use message::Message;
pub(crate) use message::Speaker;
pub use options::Options;
pub(crate) use rule::{Rule, read_as};
pub use sampling::Sampling;
pub use spec::{OptionKind, OptionSpec};
pub use tool::{INPUT_KEY, Tool, ToolCall};
pub use words::{Escapes, Mode, OnLimit, OnOverrule, SamplerKind, SchemaPrompt};

/// A conversation, what its next reply may be, and how to decode that.
///
/// The reply is a document that fits a schema, or free text, or calls of [tools](Self::tools).
///
/// ```
/// use turnstile::{Message, Request, Sampling, Schema};
///
/// let schema = Schema::parse(r#"{"type": "integer", "minimum": 1, "maximum": 6}"#)?;
/// let roll = Request::new(&schema, "Roll a die.").max_tokens(8).sampling(Sampling::new().temperature(1.0).seed(7));
/// let taught = Request::new(&schema, "A cube has how many faces?").example("A square has how many sides?", 4);
/// let again = Request::chat([Message::user("Roll a die."), Message::assistant("3"), Message::user("Again.")]).schema(&schema);
/// let line = Request::text("Write a poem about dice.").stop(["\n"]);
/// # Ok::<(), turnstile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    pub(crate) messages: Vec<Message>,
    /// Each a prompt and its answer.
    pub(crate) examples: Vec<(String, Value)>,
    /// Without one the answer is free text.
    pub(crate) schema: Option<Schema>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) requires_call: bool,
    pub(crate) allows_parallel_calls: bool,
    pub(crate) rules: Vec<Rule>,
    pub(crate) options: Options,
    /// Whether the contexts are shown even though the schema is not.
    pub(crate) shows_contexts_alone: bool,
    /// Texts that are not quoted, in which numbers and dates get their spans too.
    pub(crate) sources: Context,
}

impl Request {
    /// The token limit of a request that sets none.
    pub const DEFAULT_MAX_TOKENS: usize = 1024;

    /// The limit on a thinking model's reasoning in a request that sets none.
    pub const DEFAULT_MAX_THINKING_TOKENS: usize = 2048;

    /// The number of repairs in a request that sets none.
    pub const DEFAULT_REPAIRS: usize = 1;

    /// A greedy request for a document in the default style, which shows the schema to the model.
    pub fn new(schema: &Schema, prompt: impl Into<String>) -> Self {
        Self::text(prompt).schema(schema)
    }

    /// A greedy request for free text.
    pub fn text(prompt: impl Into<String>) -> Self {
        Self::chat([Message::user(prompt)])
    }

    /// A greedy request for the next turn of a conversation, which is free text unless it is given a
    /// [`schema`](Self::schema).
    pub fn chat(messages: impl IntoIterator<Item = Message>) -> Self {
        Self {
            messages: messages.into_iter().collect(),
            examples: Vec::new(),
            schema: None,
            tools: Vec::new(),
            requires_call: false,
            allows_parallel_calls: true,
            rules: Vec::new(),
            options: Options::default(),
            shows_contexts_alone: false,
            sources: Context::new(),
        }
    }

    /// Adds to the end of the conversation.
    pub fn messages(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.messages.extend(messages);
        self
    }

    /// Sets the schema that the answer must fit.
    pub fn schema(mut self, schema: &Schema) -> Self {
        self.schema = Some(schema.clone());
        self
    }

    /// Adds a worked example, which the model sees as an earlier exchange. Requests with the same examples read them once.
    ///
    /// Under a schema `answer` is the document's value, and has to fit. For a text it is a string.
    pub fn example(mut self, prompt: impl Into<String>, answer: impl Into<Value>) -> Self {
        self.examples.push((prompt.into(), answer.into()));
        self
    }

    /// Adds tools that the model may call. With a schema too, a reply is calls or a document, never both.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Whether the reply has to be a call. By default the model decides.
    pub fn require_tool_call(mut self, require: bool) -> Self {
        self.requires_call = require;
        self
    }

    /// Whether the reply may have more than one call, as it may by default.
    pub fn parallel_tool_calls(mut self, allow: bool) -> Self {
        self.allows_parallel_calls = allow;
        self
    }

    /// Replaces every setting. The methods below change one at a time.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Sets the system message. Without one, the chat template may supply its own.
    pub fn system(mut self, message: impl Into<String>) -> Self {
        self.options.system = Some(message.into());
        self
    }

    /// Whether the schema, and the contexts that it names, are added to the prompt. It is enforced either way, but a model
    /// that has not seen it cannot know what the fields mean.
    pub fn show_schema(mut self, show: bool) -> Self {
        self.options.show_schema = show;
        self
    }

    /// For the laboratory's drafts. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn show_only_contexts(self) -> Self {
        Self { shows_contexts_alone: true, ..self.show_schema(false) }
    }

    /// Whether to record what the mask does to each token, in [`Generation::trace`](crate::Generation::trace). That
    /// takes more time, and does not change the answer.
    pub fn trace(mut self, trace: bool) -> Self {
        self.options.trace = trace;
        self
    }

    /// Whether text that the schema leaves no choice about is written without asking the model, as it is by default.
    ///
    /// Otherwise each token takes a step, and the model picks the tokens that spell such text. That is slower, and is
    /// the only way for a masked run to match a free one token for token, up to the first that the mask overrules.
    pub fn skip_forced(mut self, skip: bool) -> Self {
        self.options.skip_forced = skip;
        self
    }

    /// Whether the next tokens are guessed from the prompt and the text so far, as they are by default, so that the model can
    /// check several in one pass. On the CPU's own kernels the answer is the same either way.
    pub fn drafts(mut self, drafts: bool) -> Self {
        self.options.drafts = drafts;
        self
    }

    /// Draws the document from the model's own distribution over valid ones, as nearly as so many `particles` can.
    /// See [`SamplerKind::Unbiased`].
    pub fn unbiased(mut self, particles: usize) -> Self {
        (self.options.sampler, self.options.particles) = (SamplerKind::Unbiased, Some(particles));
        self
    }

    /// How the schema is brought to bear.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.options.mode = mode;
        self
    }

    /// The most times that a failed answer goes back to the model with its errors, in [`Mode::Door`] and
    /// [`Mode::Turnstile`]. Each attempt has the whole token limit.
    pub fn repairs(mut self, limit: usize) -> Self {
        self.options.repairs = Some(limit);
        self
    }

    /// Whether to look for the document inside prose or a Markdown fence, as [`DoorCheck::extract`](crate::DoorCheck::extract)
    /// does. [`Generation::extracted`](crate::Generation::extracted) says whether that was needed.
    pub fn extract(mut self, extract: bool) -> Self {
        self.options.extract = extract;
        self
    }

    /// Adds a business rule, which is given each document that fits the schema, as a `Value` or a type of your own. Its
    /// message is what a repair hands the model, so say what is wrong and what is wanted. Free text comes as a string,
    /// and tool calls are not put to it.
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

    /// The most tokens that the answer or the calls may take. The end-of-sequence token is not counted.
    pub fn max_tokens(mut self, limit: usize) -> Self {
        self.options.max_tokens = limit;
        self
    }

    /// The most tokens that a thinking model may spend before the document. At the limit its reasoning is cut off, with
    /// a warning, and the document follows. 0 turns thinking off.
    pub fn max_thinking_tokens(mut self, limit: usize) -> Self {
        self.options.max_thinking_tokens = Some(limit);
        self
    }

    /// What happens to a document that does not fit in the token limit.
    pub fn on_limit(mut self, on_limit: OnLimit) -> Self {
        self.options.on_limit = Some(on_limit);
        self
    }

    /// What happens to a value that the mask kept the model from writing as it meant. By default it is only
    /// [reported](crate::Generation::overruled).
    pub fn on_overrule(mut self, on_overrule: OnOverrule) -> Self {
        self.options.on_overrule = on_overrule;
        self
    }

    /// Whether such a value is [restated](crate::Generation::restated) where a valid one means the same, as it is by default.
    pub fn mend(mut self, mend: bool) -> Self {
        self.options.mend = mend;
        self
    }

    /// Whether to give each value's [probability](crate::Generation::confidence). That does not change the answer.
    pub fn confidence(mut self, confidence: bool) -> Self {
        self.options.confidence = confidence;
        self
    }

    /// Ends the answer before the first of these. They could cut a document short, so they cannot go with masks.
    pub fn stop(mut self, strings: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.stop = strings.into_iter().map(Into::into).collect();
        self
    }

    /// How the document is written: key order, white space and undeclared keys.
    pub fn style(mut self, style: Style) -> Self {
        self.options.key_order = Some(style.key_order);
        self.options.whitespace = Some(style.whitespace);
        self.options.undeclared_keys = Some(style.undeclared_keys);
        self
    }

    /// How each token is chosen among those that the schema allows.
    pub fn sampling(mut self, sampling: Sampling) -> Self {
        self.options.sampling = sampling;
        self
    }
}
