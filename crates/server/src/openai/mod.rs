//! OpenAI's routes, and what its two dialects share.

mod completion;
mod response;
mod response_request;
mod store;
mod text_completion;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures_util::{Stream, StreamExt};
use serde_json::{Value, json};
use turnstile::{Message, Notation};

use crate::exchange::MOST_SILENCE;
use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::parts::RequestParts;
use crate::served::Served;
use crate::shape::Shape;
pub(crate) use completion::Completion;
pub(crate) use response::Response;
pub(crate) use store::Store;
pub(crate) use text_completion::TextCompletion;

/// Fields about billing, storage, caching and logging.
const WITHOUT_EFFECT: [&str; 9] = [
    "metadata",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "user",
];

pub(crate) async fn models(served: State<Arc<Served>>) -> Json<Value> {
    Json(json!({"object": "list", "data": [model(served).await.0]}))
}

/// Every name leads to the one model.
pub(crate) async fn model(State(served): State<Arc<Served>>) -> Json<Value> {
    let (id, created, context) = (&served.settings.model_name, served.started.timestamp(), served.facts.context);
    Json(json!({"id": id, "object": "model", "created": created, "owned_by": "turnstile", "max_model_len": context}))
}

/// What names a reply.
struct Label {
    /// Its ids, and those of its parts, are made from this.
    key: String,
    created: i64,
    model: String,
}

impl Label {
    fn new(served: &Served) -> Self {
        let key = format!("{:024x}", rand::random::<u128>() >> 32);
        Self { key, created: chrono::Utc::now().timestamp(), model: served.settings.model_name.clone() }
    }

    fn call_id(&self, index: usize) -> String {
        format!("call_{}{index}", self.key)
    }
}

/// A message whose role is not a tool's.
fn plain_message(role: &str, message: &mut Fields) -> Result<Message> {
    let text = text_in(message, "content")?;
    match role {
        "system" | "developer" => Ok(Message::system(text)),
        "user" => Ok(Message::user(text)),
        "assistant" => Ok(Message::assistant(text)),
        _ => Err(message.invalid("role", format!("{role:?} is not a role that is supported"))),
    }
}

/// A string, or parts that are all text. Nothing is fetched, so an image or a file is refused.
fn text_in(message: &mut Fields, name: &str) -> Result<String> {
    let read = |mut part: Fields| match part.required::<String>("type")?.as_str() {
        "text" | "input_text" | "output_text" => part.required("text"),
        "refusal" => part.required("refusal"),
        other => Err(part.unsupported("type", format!("only text is supported, and this is {other:?}"))),
    };
    match message.take(name) {
        Some(Value::String(text)) => Ok(text),
        Some(parts @ Value::Array(_)) => {
            let parts = Fields::each(parts, &message.path_of(name))?.into_iter().map(read);
            Ok(parts.collect::<Result<Vec<String>>>()?.join("\n"))
        }
        _ => Err(message.invalid(name, "it must be a string, or an array of parts")),
    }
}

/// Reads `response_format` or `text.format`. The first nests the schema's fields under `json_schema`.
fn read_format(parent: &mut Fields, name: &str, parts: &mut RequestParts<'_>) -> Result<()> {
    let Some(format) = parent.take(name) else { return Ok(()) };
    if format["type"] == "structural_tag" {
        return parts.answer_with(Shape::Text(Notation::StructuralTag(format)), parent.path_of(name));
    }
    let mut format = Fields::of(format, parent.path_of(name))?;
    match format.required::<String>("type")?.as_str() {
        "text" => {}
        "json_object" if format.peek("schema").is_none() => parts.answer_with_any_object(parent.path_of(name))?,
        "json_schema" if format.peek("json_schema").is_some() => {
            let mut named = format.object("json_schema")?;
            read_named_schema(&mut named, parts).and_then(|()| named.finish())?;
        }
        "json_schema" | "json_object" => read_named_schema(&mut format, parts)?,
        _ => return Err(format.unsupported("type", "it must be text, json_object, json_schema or structural_tag")),
    }
    format.finish()
}

fn read_named_schema(named: &mut Fields, parts: &mut RequestParts<'_>) -> Result<()> {
    let mut schema: Value = named.required("schema")?;
    if let (Some(members), Some(description)) = (schema.as_object_mut(), named.optional::<String>("description")?) {
        members.entry("description").or_insert(description.into());
    }
    // A schema is enforced whether or not it is called strict.
    named.ignore(&["name", "strict"]);
    parts.answer_with(Shape::Json(schema), named.path_of("schema"))
}

fn no_messages(param: &str) -> Result<Value> {
    Err(Failure::invalid(param, "there must be at least one message"))
}

/// The comments that keep the connection alive also show a proxy that a request in the queue is not stuck.
fn server_sent(events: impl Stream<Item = Event> + Send + 'static) -> axum::response::Response {
    Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new().interval(MOST_SILENCE)).into_response()
}
