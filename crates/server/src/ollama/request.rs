//! Reads a request to `/api/chat` or `/api/generate`.

use serde_json::Value;
use turnstile::{Message, Request};
use turnstile_input::internal::subschemas_mut;

use super::history::History;
use crate::failure::Result;
use crate::fields::Fields;
use crate::parts::RequestParts;
use crate::served::Served;
use crate::shape::Shape;
use crate::tools;

/// Options about loading and truncating. The model is loaded already, and a prompt is never truncated.
const WITHOUT_EFFECT: [&str; 12] = [
    "f16_kv",
    "logits_all",
    "low_vram",
    "main_gpu",
    "num_batch",
    "num_ctx",
    "num_gpu",
    "num_keep",
    "num_thread",
    "numa",
    "use_mlock",
    "use_mmap",
];

pub(super) fn chat(mut fields: Fields, served: &Served) -> Result<RequestParts<'_>> {
    let mut parts = read_settings(&mut fields, served)?;
    parts.messages = fields.objects("messages")?.into_iter().map(read_message).collect::<Result<_>>()?;
    tools::read(&mut fields, &mut parts, split_unions)?;
    parts.read_rest(fields)
}

/// Also gives the texts of the exchanges so far, which end with this prompt.
pub(super) fn generate(mut fields: Fields, served: &Served) -> Result<(RequestParts<'_>, History)> {
    // As an array, `context` is Ollama's own.
    let is_history = fields.peek("context").is_some_and(|context| context.is_array());
    let mut history =
        if is_history { History::read(&fields.required::<Vec<u32>>("context")?)? } else { History::default() };
    let mut parts = read_settings(&mut fields, served)?;
    let mut text = |name| Result::Ok(fields.optional::<String>(name)?.filter(|text| !text.is_empty()));
    if let (system, Some(prompt)) = (text("system")?, text("prompt")?) {
        history.0.push(prompt);
        parts.messages.extend(system.map(Message::system).into_iter().chain(history.messages()));
    }
    parts.options.raw_prompt = fields.switch("raw")?;
    fields.off(&["images", "suffix", "template"])?;
    Ok((parts.read_rest(fields)?, history))
}

fn read_settings<'a>(fields: &mut Fields, served: &'a Served) -> Result<RequestParts<'a>> {
    let mut parts = RequestParts::new(fields, served, true)?;
    if fields.peek("think").is_some_and(|think| think != false) && !served.facts.thinks {
        return Err(fields.unsupported("think", "this model does not think"));
    } else if fields.peek("think").is_some_and(|think| think.is_boolean()) {
        let limit = if fields.required("think")? { Request::DEFAULT_MAX_THINKING_TOKENS } else { 0 };
        parts.options.max_thinking_tokens = Some(limit);
    }
    parts.read_effort(fields, "think")?;
    fields.ignore(&["keep_alive"]);
    let wants_logprobs = fields.switch("logprobs")?;
    parts.read_logprobs(fields, wants_logprobs)?;
    match fields.take("format").filter(|format| format != "") {
        Some(format) if format == "json" => parts.answer_with_any_object("format".to_owned())?,
        Some(Value::String(_)) => return Err(fields.invalid("format", "it must be \"json\", or a schema as an object")),
        Some(schema) => parts.answer_with(Shape::Json(schema), "format".to_owned())?,
        None => {}
    }

    let mut options = fields.object("options")?;
    parts.read_max_tokens(&mut options, "num_predict")?;
    parts.read_sampling(&mut options, "repeat_penalty")?;
    parts.read_stop(&mut options)?;
    options.ignore(&WITHOUT_EFFECT);
    if options.peek("mirostat").is_none_or(|version| version == 0) {
        options.ignore(&["mirostat", "mirostat_eta", "mirostat_tau"]);
    }
    options.only("typical_p", 1)?;
    if options.peek("tfs_z").is_some_and(|z| z.as_f64() == Some(1.0)) {
        options.ignore(&["tfs_z"]);
    }
    // Ollama, too, only logs an option that it does not know, or no longer has.
    let unknown = options.unread();
    parts.pass_over(&mut options, &unknown);
    Ok(parts)
}

fn read_message(mut message: Fields) -> Result<Message> {
    message.off(&["images"])?;
    let text: String = message.optional("content")?.unwrap_or_default();
    match message.required::<String>("role")?.as_str() {
        "system" => Ok(Message::system(text)),
        "user" => Ok(Message::user(text)),
        "assistant" => {
            let reasoning: String = message.optional("thinking")?.unwrap_or_default();
            Ok(Message::tool_calls(text, tools::past_calls(&mut message)?).with_reasoning(reasoning))
        }
        "tool" => Ok(Message::tool_result_by(message.optional("tool_call_id")?, message.optional("tool_name")?, text)),
        other => Err(message.invalid("role", format!("{other:?} is not a role that is supported"))),
    }
}

/// The Python client writes a union as `"type": "integer, string"`, and a parameter that can only be `None` as `""`.
fn split_unions(schema: &mut Value) {
    let Some(members) = schema.as_object_mut() else { return };
    if let Some(kind) = members.get_mut("type") {
        match kind.as_str() {
            Some("") => *kind = "null".into(),
            Some(names) if names.contains(',') => *kind = names.split(',').map(str::trim).collect(),
            _ => {}
        }
    }
    subschemas_mut(members).into_iter().for_each(|(_, subschema)| split_unions(subschema));
}
