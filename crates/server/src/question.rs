//! What a request asks, in no dialect, and the parameters that the dialects share.

use std::collections::{BTreeMap, BTreeSet};

use axum::http::StatusCode;
use serde_json::{Value, json};
use turnstile::advice::ignored_keywords;
use turnstile::internal::{Chat, Message, Reply, Turn};
use turnstile::{Context, Error, Sampling, Schema, SchemaOptions};
use turnstile_input::internal::{Content, grounded_uses, with_contents};

use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::served::Served;

const MAX_STOPS: usize = 32;
const MAX_STOP_BYTES: usize = 256;

pub(crate) struct Question {
    pub chat: Chat,
    pub is_streamed: bool,
    warnings: Vec<String>,
    unused_contexts: BTreeSet<String>,
    options: SchemaOptions,
    /// No prompt with more bytes can fit the model's context.
    most_bytes: usize,
}

impl Question {
    /// Reads the model, `stream`, and Turnstile's own fields.
    pub(crate) fn new(fields: &mut Fields, served: &Served, streams_by_default: bool) -> Result<Self> {
        let mut chat = Chat::new(Vec::new());
        chat.max_tokens = served.settings.default_max_tokens;
        chat.sampling = Sampling::new().temperature(served.settings.default_temperature);
        chat.show_schema = fields.optional("show_schema")?.unwrap_or(true);
        chat.max_thinking_tokens = fields.optional("max_thinking_tokens")?;

        let ours = &served.settings.model_name;
        let other = fields.optional::<String>("model")?.filter(|name| name != ours);
        let warning = other.map(|name| format!("the request names the model {name:?}, and {ours} answered it"));
        let contents: BTreeMap<String, Content> = fields.optional("context")?.unwrap_or_default();
        Ok(Self {
            chat,
            is_streamed: fields.optional("stream")?.unwrap_or(streams_by_default),
            warnings: Vec::from_iter(warning),
            options: SchemaOptions::new().context(with_contents(Context::new(), &contents)),
            unused_contexts: contents.into_keys().collect(),
            most_bytes: served.facts.context_bytes,
        })
    }

    /// Compiles the schema at `param`. It is a value, so it can name no file.
    pub(crate) fn compile(&mut self, schema: Value, param: &str, is_shown: bool) -> Result<Schema> {
        if is_shown && schema.to_string().len() > self.most_bytes {
            let message = "the schema cannot fit in the model's context; shorten it, or if it is the answer's, send \
                           \"show_schema\": false";
            return Err(Failure::new(StatusCode::BAD_REQUEST, "context_length_exceeded", message).at(param));
        }
        let schema = self.options.compile(schema).map_err(|error| Failure::from(error).at(param))?;
        self.warnings.extend(ignored_keywords(schema.json()).iter().map(|finding| format!("{param}: {finding}")));
        grounded_uses(schema.json()).iter().for_each(|used| _ = self.unused_contexts.remove(used.name));
        Ok(schema)
    }

    pub(crate) fn answer_with(&mut self, schema: Value, param: &str) -> Result<()> {
        self.chat.schema = Some(self.compile(schema, param, self.chat.show_schema)?);
        Ok(())
    }

    pub(crate) fn answer_with_any_object(&mut self) -> Result<()> {
        self.answer_with(json!({"type": "object"}), "format")
    }

    pub(crate) fn read_max_tokens(&mut self, fields: &mut Fields, name: &str) -> Result<()> {
        match fields.optional::<i64>(name)? {
            Some(limit @ 1..) => self.chat.max_tokens = usize::try_from(limit).unwrap_or(usize::MAX),
            Some(-2 | -1) => self.chat.max_tokens = usize::MAX,
            Some(_) => return Err(fields.invalid(name, "it must be at least 1, or -1 for all the room that there is")),
            None => {}
        }
        Ok(())
    }

    /// `penalty` is the dialect's name for the repetition penalty.
    pub(crate) fn read_sampling(&mut self, fields: &mut Fields, penalty: &str) -> Result<()> {
        type Setter = fn(Sampling, f32) -> Sampling;
        let mut sampling = self.chat.sampling;
        for (name, set) in [
            ("temperature", Sampling::temperature as Setter),
            // The fewest tokens that add up to nothing are the likeliest one.
            ("top_p", |sampling, p| if p == 0.0 { sampling.top_k(1) } else { sampling.top_p(p) }),
            ("min_p", Sampling::min_p),
            (penalty, Sampling::repetition_penalty),
        ] {
            sampling = fields.optional(name)?.into_iter().fold(sampling, set);
            if let Err(Error::Parameter { expected, value, .. }) = sampling.validate() {
                return Err(fields.invalid(name, format!("it must be {expected}, but it is {value}")));
            }
        }
        // Other servers take 0 and -1 as no limit, and -1 as no seed.
        let top_k = fields.optional::<i64>("top_k")?.filter(|k| !matches!(k, -1 | 0)).map(usize::try_from).transpose();
        sampling =
            top_k.map_err(|_| fields.invalid("top_k", "it is negative"))?.into_iter().fold(sampling, Sampling::top_k);
        let seed = fields.optional::<Value>("seed")?.filter(|seed| *seed != -1).map(|seed| {
            let bits = seed.as_u64().or(seed.as_i64().map(i64::cast_unsigned));
            bits.ok_or_else(|| fields.invalid("seed", "it must be an integer of 64 bits"))
        });
        self.chat.sampling = seed.transpose()?.into_iter().fold(sampling, Sampling::seed);
        fields.off(&["frequency_penalty", "presence_penalty"])
    }

    /// The answer's schema has to have been read.
    pub(crate) fn read_stop(&mut self, fields: &mut Fields) -> Result<()> {
        let stop: Vec<String> = match fields.peek("stop") {
            Some(Value::String(_)) => vec![fields.required("stop")?],
            _ => fields.optional("stop")?.unwrap_or_default(),
        };
        if stop.len() > MAX_STOPS || stop.iter().any(|text| !(1..=MAX_STOP_BYTES).contains(&text.len())) {
            return Err(
                fields.invalid("stop", format!("it may hold {MAX_STOPS} strings of 1 to {MAX_STOP_BYTES} bytes"))
            );
        } else if !stop.is_empty() && self.chat.schema.is_some() {
            return Err(fields.unsupported("stop", "it could cut the document short, so it cannot go with a schema"));
        }
        self.chat.stop = stop;
        Ok(())
    }

    /// Reads a level of reasoning as a limit on thinking, unless `max_thinking_tokens` has set one.
    pub(crate) fn read_effort(&mut self, fields: &mut Fields, name: &str) -> Result<()> {
        let limit = fields.optional::<String>(name)?.map(|effort| match effort.as_str() {
            "none" | "minimal" => Ok(0),
            "low" => Ok(512),
            "medium" => Ok(2048),
            "high" | "xhigh" | "max" => Ok(8192),
            _ => Err(fields.invalid(name, "it must be none, minimal, low, medium, high, xhigh or max")),
        });
        self.chat.max_thinking_tokens = self.chat.max_thinking_tokens.or(limit.transpose()?);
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
        let place = self.chat.messages.iter().take_while(|message| matches!(message, Message::System(_))).count();
        self.chat.messages.insert(place, Message::System(instruction.to_owned()));
        Ok(())
    }

    /// The turn, and the warnings that reading it gave.
    pub(crate) fn start(self, served: &Served) -> Result<(Turn, Vec<String>)> {
        let Self { chat, mut warnings, unused_contexts, most_bytes, .. } = self;
        warnings.extend(
            unused_contexts.iter().map(|name| format!("no schema names the context {name:?}, so it is not used")),
        );
        let bytes: usize = chat.messages.iter().map(|message| message.text().len()).sum();
        if bytes > most_bytes {
            let message = format!(
                "the messages have {bytes} bytes, which cannot fit in the model's context of {} tokens; shorten them",
                served.facts.context
            );
            return Err(Failure::new(StatusCode::BAD_REQUEST, "context_length_exceeded", message));
        }
        Ok((Turn::new(&served.engine, chat)?, warnings))
    }
}

/// What no dialect has a place for. It goes in each reply, under `turnstile`.
pub(crate) fn remarks(reply: &Reply) -> Value {
    json!({"steered": reply.steered, "seed": reply.seed, "warnings": reply.warnings})
}
