//! The parts of a [`Request`] while a dialect reads them, and the parameters that the dialects share.

use axum::http::StatusCode;
use serde_json::{Map, Value, json};
use turnstile::internal::{Job, OptionSpec};
use turnstile::{Error, Message, Mode, Options, Request, Sampling, Schema, Tool};

use crate::custom::CustomTools;
use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::schemas::Contexts;
use crate::served::Served;
use crate::shape::Shape;

const MAX_CHOICES: usize = 16;
/// Other servers' fields about their own caches, queues and logs.
const WITHOUT_EFFECT: [&str; 8] = [
    "guided_decoding_backend",
    "cache_prompt",
    "cache_salt",
    "id_slot",
    "keep_alive",
    "priority",
    "request_id",
    "timings_per_token",
];
/// Other servers' features, which their clients send turned off.
const UNSUPPORTED: [&str; 9] = [
    "bad_words",
    "echo",
    "grammar_lazy",
    "grammar_triggers",
    "ignore_eos",
    "include_stop_str_in_output",
    "mirostat",
    "stop_token_ids",
    "use_beam_search",
];

pub(crate) struct RequestParts<'a> {
    served: &'a Served,
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub custom_tools: CustomTools,
    pub requires_call: bool,
    pub allows_parallel_calls: bool,
    pub options: Options,
    pub is_streamed: bool,
    /// How many replies are wanted.
    choices: usize,
    /// What the answer has to fit, and its parameter. How it is compiled depends on options that may be read after it.
    pub shape: Option<(Shape, String)>,
    contexts: Contexts,
    /// About the request's fields.
    pub warnings: Vec<String>,
}

/// What reading a request found, to go before and after the warnings of its reply.
#[derive(Default)]
pub(crate) struct Warnings {
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl<'a> RequestParts<'a> {
    /// Reads the model, `stream` and `context`.
    pub(crate) fn new(fields: &mut Fields, served: &'a Served, streams_by_default: bool) -> Result<Self> {
        let ours = &served.settings.model_name;
        let other = fields.optional::<String>("model")?.filter(|name| name != ours);
        Ok(Self {
            served,
            messages: Vec::new(),
            tools: Vec::new(),
            custom_tools: CustomTools::default(),
            requires_call: false,
            allows_parallel_calls: true,
            options: default_options(served),
            is_streamed: fields.optional("stream")?.unwrap_or(streams_by_default),
            choices: 1,
            shape: None,
            contexts: served.schemas.contexts(fields.optional("context")?.unwrap_or_default()),
            warnings: Vec::from_iter(
                other.map(|name| format!("the request names the model {name:?}, and {ours} answered it")),
            ),
        })
    }

    /// Compiles the schema at `param`. It is a value, so it can name no file.
    pub(crate) fn compile(&mut self, shape: Shape, param: &str, is_shown: bool, is_enforced: bool) -> Result<Schema> {
        let text = match &shape {
            Shape::Json(schema) => schema.to_string(),
            Shape::Text(notation) => json!(notation).to_string(),
        };
        // A long grammar is not shown.
        if is_shown && matches!(shape, Shape::Json(_)) && text.len() > self.served.facts.context_bytes {
            let message = "the schema cannot fit in the model's context; shorten it, or if it is the answer's, send \
                           \"show_schema\": false";
            return Err(Failure::new(StatusCode::BAD_REQUEST, "context_length_exceeded", message).at(param));
        }
        let compiled = self.served.schemas.compile(shape, &text, &mut self.contexts, is_enforced);
        compiled.map_err(|error| Failure::from(error).at(param))
    }

    /// Sets an option to what the field `name` stands for.
    fn set(&mut self, option: &'static OptionSpec, value: Value, fields: &Fields, name: &str) -> Result<()> {
        option.set(&mut self.options, &value).and_then(|()| self.options.validate()).map_err(|error| match error {
            Error::Parameter { expected, value, .. } => {
                fields.invalid(name, format!("it must be {expected}, but it is {value}"))
            }
            other => other.into(),
        })
    }

    /// Reads the field `name`, which is a dialect's spelling of `option`. `respell` may give the option and the value that
    /// it stands for.
    fn read_as(
        &mut self,
        fields: &mut Fields,
        name: &str,
        respell: impl FnOnce(Value) -> (&'static str, Value),
    ) -> Result<()> {
        let Some((option, value)) = fields.optional::<Value>(name)?.map(respell) else { return Ok(()) };
        let option =
            OptionSpec::named(option).ok_or_else(|| Failure::internal(format!("there is no option {option}")))?;
        self.set(option, value, fields, name)
    }

    pub(crate) fn read_max_tokens(&mut self, fields: &mut Fields, name: &str) -> Result<()> {
        match fields.optional::<i64>(name)? {
            Some(limit @ 1..) => self.options.max_tokens = usize::try_from(limit).unwrap_or(usize::MAX),
            Some(-2 | -1) => self.options.max_tokens = usize::MAX,
            Some(_) => return Err(fields.invalid(name, "it must be at least 1, or -1 for all the room that there is")),
            None => {}
        }
        Ok(())
    }

    /// `penalty` is the dialect's name for the repetition penalty.
    pub(crate) fn read_sampling(&mut self, fields: &mut Fields, penalty: &str) -> Result<()> {
        self.read_as(fields, "temperature", |value| ("temperature", value))?;
        // The fewest tokens that add up to nothing are the likeliest one.
        self.read_as(fields, "top_p", |p| if p.as_f64() == Some(0.0) { ("top_k", 1.into()) } else { ("top_p", p) })?;
        self.read_as(fields, "min_p", |value| ("min_p", value))?;
        self.read_as(fields, penalty, |value| ("repetition_penalty", value))?;
        // Other servers take 0 and -1 as no limit, and -1 as no seed.
        if fields.peek("top_k").is_some_and(|k| matches!(k.as_f64(), Some(-1.0 | 0.0))) {
            fields.ignore(&["top_k"]);
        }
        self.read_as(fields, "top_k", |value| ("top_k", value))?;
        self.read_as(fields, "seed", |seed| match seed.as_i64() {
            Some(-1) => ("seed", Value::Null),
            Some(signed) => ("seed", signed.cast_unsigned().into()),
            None => ("seed", seed),
        })?;
        self.read_as(fields, "presence_penalty", |value| ("presence_penalty", value))?;
        self.read_as(fields, "frequency_penalty", |value| ("frequency_penalty", value))?;
        self.read_as(fields, "repeat_last_n", |n| ("penalty_window", if n == -1 { Value::Null } else { n }))?;
        self.read_as(fields, "logit_bias", |biases| match &biases {
            Value::Object(by_id) => ("logit_bias", by_id.iter().map(|(id, bias)| format!("{id}={bias}")).collect()),
            _ => ("logit_bias", biases),
        })
    }

    /// Reads what vLLM and llama.cpp add to OpenAI's fields: their names for a schema, and the settings of the template.
    pub(crate) fn read_extensions(&mut self, fields: &mut Fields) -> Result<()> {
        self.read_other_servers_shapes(fields)?;
        self.pass_over(fields, &WITHOUT_EFFECT);
        fields.off(&UNSUPPORTED)?;
        fields.only("best_of", 1)?;
        fields.only("length_penalty", 1)?;
        fields.only("skip_special_tokens", true)?;
        self.read_as(fields, "repeat_penalty", |value| ("repetition_penalty", value))?;

        fields.only(
            "add_generation_prompt",
            fields.peek("continue_final_message").is_none_or(|goes_on| goes_on != true),
        )?;
        let mut variables: Map<String, Value> = fields.optional("chat_template_kwargs")?.unwrap_or_default();
        match variables.shift_remove("enable_thinking") {
            Some(Value::Bool(false)) => self.options.max_thinking_tokens = Some(0),
            None | Some(Value::Bool(true)) => {}
            Some(_) => return Err(fields.invalid("chat_template_kwargs", "enable_thinking must be true or false")),
        }
        self.options.template_variables = (!variables.is_empty()).then(|| Value::from(variables).to_string());
        self.options.validate().map_err(|error| Failure::from(error).at("chat_template_kwargs"))
    }

    /// Warns of each of these fields that is there.
    pub(crate) fn pass_over(&mut self, fields: &mut Fields, names: &[impl AsRef<str>]) {
        for name in names.iter().map(AsRef::as_ref) {
            self.warnings.extend(fields.take(name).map(|_| format!("{} has no effect", fields.path_of(name))));
        }
    }

    /// `is_asked` says that the dialect's own switch for them is on. A count of 0 alone asks for nothing.
    pub(crate) fn read_logprobs(&mut self, fields: &mut Fields, is_asked: bool) -> Result<()> {
        self.read_as(fields, "top_logprobs", |count| ("top_logprobs", count))?;
        self.options.top_logprobs = self.options.top_logprobs.filter(|&count| count > 0).or(is_asked.then_some(0));
        Ok(())
    }

    pub(crate) fn read_choices(&mut self, fields: &mut Fields) -> Result<usize> {
        self.choices = fields.optional("n")?.unwrap_or(1);
        if !(1..=MAX_CHOICES).contains(&self.choices) {
            return Err(fields.invalid("n", format!("it must be from 1 to {MAX_CHOICES}")));
        }
        Ok(self.choices)
    }

    pub(crate) fn read_stop(&mut self, fields: &mut Fields) -> Result<()> {
        self.read_as(fields, "stop", |value| ("stop", value))
    }

    /// Reads a level of reasoning as a limit on thinking. `max_thinking_tokens` replaces it.
    pub(crate) fn read_effort(&mut self, fields: &mut Fields, name: &str) -> Result<()> {
        let Some(effort) = fields.optional::<String>(name)? else { return Ok(()) };
        self.options.max_thinking_tokens = Some(match effort.as_str() {
            "none" | "minimal" => 0,
            "low" => 512,
            "medium" => 2048,
            "high" | "xhigh" | "max" => 8192,
            _ => return Err(fields.invalid(name, "it must be none, minimal, low, medium, high, xhigh or max")),
        });
        Ok(())
    }

    /// The messages have to have been read. The model gets the level as an instruction.
    pub(crate) fn read_verbosity(&mut self, fields: &mut Fields) -> Result<()> {
        let instruction = match fields.optional::<String>("verbosity")?.as_deref() {
            None | Some("medium") => return Ok(()),
            Some("low") => "Be brief.",
            Some("high") => "Answer in detail.",
            Some(_) => return Err(fields.invalid("verbosity", "it must be low, medium or high")),
        };
        let place = self.messages.iter().take_while(|message| message.is_system()).count();
        self.messages.insert(place, Message::system(instruction));
        Ok(())
    }

    /// Reads what the dialect has left: any of Turnstile's options, under its own name, and nothing else.
    pub(crate) fn read_rest(mut self, mut fields: Fields) -> Result<Self> {
        let defaults = default_options(self.served);
        for option in OptionSpec::all() {
            if let Some(value) = fields.optional(&option.name)? {
                let before = option.get(&self.options);
                self.set(option, value, &fields, &option.name)?;
                // An effort is only a rough limit on thinking, so a number may replace it.
                let was_set = before != option.get(&defaults) && option.name != "max_thinking_tokens";
                if was_set && before != option.get(&self.options) {
                    return Err(
                        fields.invalid(&option.name, format!("another field sets this to {before}; send one of them"))
                    );
                }
            }
        }
        fields.finish().map(|()| self)
    }

    /// Compiles the request, and encodes its prompt. Each choice has a job, and the next seed.
    pub(crate) fn into_jobs(mut self) -> Result<(Vec<Job>, Warnings)> {
        let engine = &self.served.engine;
        let mut request = Request::chat(std::mem::take(&mut self.messages));
        if let Some((shape, param)) = self.shape.take() {
            let Options { show_schema, mode, .. } = self.options;
            request = request.schema(&self.compile(shape, &param, show_schema, mode == Mode::Turnstile)?);
        }
        let sampling = self.options.sampling;
        let request = request.tools(self.tools).options(self.options);
        let request = request.require_tool_call(self.requires_call).parallel_tool_calls(self.allows_parallel_calls);
        let job =
            |choice| Job::new(engine, &request.clone().sampling(sampling.with_later_seed(choice)), self.is_streamed);
        let jobs =
            (0..self.choices as u64).map(job).collect::<std::result::Result<_, _>>().map_err(|error| match error {
                Error::Parameter { name, .. } if OptionSpec::named(name).is_some() => Failure::from(error).at(name),
                other => other.into(),
            })?;

        let unused =
            self.contexts.unused().map(|name| format!("no schema names the context {name:?}, so it is not used"));
        let alike = (self.choices > 1 && sampling.is_greedy())
            .then(|| "at temperature 0 all the choices are the same".to_owned());
        Ok((jobs, Warnings { before: self.warnings.into_iter().chain(alike).collect(), after: unused.collect() }))
    }
}

fn default_options(served: &Served) -> Options {
    let mut options = Options::default();
    options.max_tokens = served.settings.default_max_tokens;
    options.sampling = Sampling::new().temperature(served.settings.default_temperature);
    options
}
