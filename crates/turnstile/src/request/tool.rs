//! Tools, and the calls that a model makes of them.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use turnstile_input::internal::{Reach, each_schema, subschemas_mut};

use crate::prepare::notation;
use crate::resource::Resource;
use crate::source::Masks;
use crate::{Error, Limits, Refusal, RefusalKind, Schema};

/// The one argument of a custom tool.
pub const INPUT_KEY: &str = "input";
const MAX_NAME_BYTES: usize = 128;
/// Each costs one more compilation.
const MAX_UNMASKED_KEYWORDS: usize = 8;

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
    /// What the masks hold the arguments to. It allows more than the schema if they cannot enforce that.
    masked: Arc<Value>,
    /// For a custom tool, what its input fits.
    pub(crate) input: Option<Schema>,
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
    ///
    /// If the masks refuse the schema and that was [deferred](crate::SchemaOptions::defer_refusal), each call is checked
    /// afterwards, and repaired like a document.
    ///
    /// With a [regular expression](Schema::regex), a choice or a grammar it is a *custom* tool, whose arguments are
    /// `{"input": text}`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, arguments: &Schema) -> Result<Self, Error> {
        if let Some(notation) = arguments.notation() {
            if matches!(arguments.0.masks.as_ref().map_err(Refusal::clone)?, Masks::Syntax(syntax) if syntax.needs_control_tokens())
            {
                return Err(Refusal::whole(
                    RefusalKind::Unsupported,
                    "a tool's input cannot have a control token".to_owned(),
                )
                .into());
            }
            let mut input = json!({"type": "string"});
            if let Some(shown) = notation::shown(notation) {
                input["description"] = format!("It must be {shown}").into();
            }
            let object = json!({"type": "object", "properties": {INPUT_KEY: input}, "required": [INPUT_KEY], "additionalProperties": false});
            return Ok(Self { input: Some(arguments.clone()), ..Self::new(name, description, &Schema::new(object)?)? });
        }
        let mut masked = enforceable_part(arguments);
        free_nested_objects(&mut masked, false);
        let (name, description) = (name.into(), description.into());
        let tool = Self { name, description, schema: arguments.clone(), masked: Arc::new(masked), input: None };
        // Templates write the name between quotes as it is.
        let is_plain = !tool.name.contains(|c: char| c.is_control() || c == '"' || c == '\\');
        let expected = "1 to 128 bytes with no quote, backslash or control character";
        let is_allowed = is_plain && (1..=MAX_NAME_BYTES).contains(&tool.name.len());
        Error::require(is_allowed, "a tool's name", expected, format_args!("{:.200?}", tool.name))?;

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
        let mut resource = Resource::new(Value::clone(&self.masked), None, 2 * number);
        // Two tools may claim one identifier.
        if !self.refers_by_identifier() {
            resource.id = Resource::made_id(2 * number);
        }
        resource.embedded(2 * number + 1, Some("object"))
    }
}

/// The schema less the keywords that the masks refuse. Where leaving one out might allow less, it is any object.
fn enforceable_part(schema: &Schema) -> Value {
    let (mut json, mut refusal) = (schema.json().clone(), schema.0.masks.as_ref().err().cloned());
    let mut is_monotonic = true;
    each_schema(schema.json(), Reach::Anywhere, |_, keywords| {
        is_monotonic &= ["not", "oneOf", "if", "maxContains"].iter().all(|keyword| !keywords.contains_key(*keyword));
    });
    for _ in 0..=MAX_UNMASKED_KEYWORDS {
        let Some(refused) = refusal else { return json };
        let place = refused.pointer().rsplit_once('/').filter(|(parent, keyword)| {
            is_monotonic && !parent.ends_with("roperties") && !keyword.ends_with("roperties")
        });
        if place
            .and_then(|(parent, keyword)| json.pointer_mut(parent)?.as_object_mut()?.shift_remove(keyword))
            .is_none()
        {
            break;
        }
        refusal = turnstile_mask::Schema::grounded(json.clone(), &schema.0.context, &Limits::default()).err();
    }
    json!({"type": "object"})
}

/// Frameworks write a free-form argument, such as headers, as an object with empty `properties`. Only for the arguments
/// as a whole does that mean that there are none.
fn free_nested_objects(schema: &mut Value, is_nested: bool) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if is_nested && keywords.get("properties") == Some(&json!({})) {
        keywords.shift_remove("properties");
    }
    for (pointer, subschema) in subschemas_mut(keywords) {
        let is_in_place = ["/allOf/", "/anyOf/", "/oneOf/"].iter().any(|keyword| pointer.starts_with(keyword));
        free_nested_objects(subschema, is_nested || !is_in_place);
    }
}
