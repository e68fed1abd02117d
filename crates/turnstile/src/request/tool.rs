//! Tools, and the calls that a model makes of them.

use serde::Serialize;
use serde_json::Value;
use turnstile_input::internal::{Reach, each_schema};

use crate::resource::Resource;
use crate::{Error, Limits, Refusal, RefusalKind, Schema};

const MAX_NAME_BYTES: usize = 128;

/// A function that a model may call. Turnstile only writes the call: running it is the caller's part.
///
/// ```
/// use turnstile::{Engine, Message, Request, Schema, Tool};
///
/// let city = Schema::parse(r#"{"properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}"#)?;
/// let weather = Tool::new("get_weather", "Get the weather in a city.", &city)?;
/// let question = Request::chat([Message::user("What is the weather in Rome?")]).tools([weather]);
///
/// let engine = Engine::load("smollm2-135m")?;
/// let reply = engine.generate(&question.clone().require_tool_call(true).parallel_tool_calls(false))?;
/// let call = &reply.tool_calls[0];
/// assert!(call.name == "get_weather" && call.arguments["city"].is_string());
///
/// let result = Message::tool_result(call, "18 degrees");
/// let answer = engine.generate(&question.messages([reply.message(), result]).max_tokens(40))?;
/// # Ok::<(), turnstile::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) schema: Schema,
}

/// A call of a [`Tool`]. One in a [`Generation`](crate::Generation) was finished by the model, and has passed the door
/// check of its tool.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// What its result refers to it by. In a generation it tells the calls of that reply apart.
    pub id: Option<String>,
    /// The tool's name.
    pub name: String,
    /// The parsed arguments.
    pub arguments: Value,
    /// The arguments as they were written, with every digit of their numbers.
    pub text: String,
}

impl ToolCall {
    /// A call for the history of a conversation. With no `id`, a result answers the first open call of its name.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self { id: None, name: name.into(), text: arguments.to_string(), arguments }
    }
}

impl Tool {
    /// `arguments` is their schema, which some object has to fit. The model is shown all three.
    pub fn new(name: impl Into<String>, description: impl Into<String>, arguments: &Schema) -> Result<Self, Error> {
        let tool = Self { name: name.into(), description: description.into(), schema: arguments.clone() };
        // Templates write the name between quotes as it is.
        let is_plain = !tool.name.contains(|c: char| c.is_control() || c == '"' || c == '\\');
        let expected = "1 to 128 bytes with no quote, backslash or control character";
        let is_allowed = is_plain && (1..=MAX_NAME_BYTES).contains(&tool.name.len());
        Error::require(is_allowed, "a tool's name", expected, format_args!("{:.200?}", tool.name))?;

        if let Err(refusal) = &tool.schema.0.masks {
            return Err(refusal.clone().into());
        }
        if tool.schema.json()["type"] != "object" {
            let context = &tool.schema.0.context;
            turnstile_mask::Schema::grounded(tool.embedded_schema(0), context, &Limits::default()).map_err(|_| {
                let message = "a tool's arguments are an object, and no object fits this type".to_owned();
                Refusal::at(RefusalKind::Unsatisfiable, "/type".to_owned(), message)
            })?;
        }
        Ok(tool)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn refers_by_identifier(&self) -> bool {
        let mut found = false;
        each_schema(self.schema.json(), Reach::Anywhere, |_, schema| {
            let mut references =
                ["$ref", "$dynamicRef"].into_iter().filter_map(|keyword| schema.get(keyword)?.as_str());
            found |= references.any(|to| !to.starts_with('#'));
        });
        found
    }

    /// Its schema, made to mean the same inside another as it does alone. `number` tells it from the other tools.
    pub(crate) fn embedded_schema(&self, number: usize) -> Value {
        let mut resource = Resource::new(self.schema.json().clone(), None, 2 * number);
        // Two tools may claim one identifier.
        if !self.refers_by_identifier() {
            resource.id = Resource::made_id(2 * number);
        }
        resource.embedded(2 * number + 1, Some("object"))
    }
}
