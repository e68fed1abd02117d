//! Reads a request to `/v1/responses`.

use std::collections::HashSet;

use serde_json::{Value, json};
use turnstile::Message;

use super::{Store, WITHOUT_EFFECT, plain_message, read_format, text_in};
use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::parts::RequestParts;
use crate::served::Served;
use crate::tools;

/// Items, each with the parameter that it came from.
pub(super) type Input = Vec<(Value, String)>;

/// The conversation's items: those of any previous response, and the request's own with each reference replaced.
pub(super) fn whole_input(fields: &mut Fields, store: &Store) -> Result<Input> {
    let mut input = Vec::new();
    if let Some(id) = fields.optional::<String>("previous_response_id")? {
        let param = "previous_response_id";
        input.extend(store.items(&id, param)?.into_iter().map(|item| (item, param.to_owned())));
    }
    let own = match fields.take("input") {
        Some(Value::String(text)) => vec![json!({"role": "user", "content": text})],
        Some(Value::Array(items)) => items,
        Some(_) => return Err(fields.invalid("input", "it must be a string or an array")),
        None => return Err(fields.invalid("input", "it is missing")),
    };
    let mut referred = HashSet::new();
    for (index, item) in own.into_iter().enumerate() {
        let param = format!("input[{index}]");
        let is_reference = item["type"] == "item_reference" || (item["type"].is_null() && item["role"].is_null());
        match item["id"].as_str().filter(|_| is_reference) {
            // Many references to one long text would take far more memory than the request.
            Some(id) if id.starts_with("resp_") || !referred.insert(id.to_owned()) => {
                return Err(Failure::invalid(&param, "it must refer to an item, and to each only once"));
            }
            Some(id) => input.extend(store.items(id, &param)?.into_iter().map(|item| (item, param.clone()))),
            None => input.push((item, param)),
        }
    }
    Ok(input)
}

pub(super) fn read<'a>(mut fields: Fields, input: &Input, served: &'a Served) -> Result<RequestParts<'a>> {
    if let Some(name) = ["conversation", "prompt"].iter().find(|name| fields.peek(name).is_some()) {
        return Err(fields.unsupported(name, "this is not supported; send previous_response_id, or the whole history"));
    }
    let mut parts = RequestParts::new(&mut fields, served, false)?;
    parts.messages.extend(fields.optional::<String>("instructions")?.map(Message::system));
    let mut reasoning = String::new();
    for (item, param) in input {
        read_item(Fields::of(item.clone(), param.clone())?, &mut parts.messages, &mut reasoning)?;
    }
    parts.read_max_tokens(&mut fields, "max_output_tokens")?;
    parts.read_stop(&mut fields)?;
    parts.read_sampling(&mut fields, "repetition_penalty")?;

    let mut reasoning = fields.object("reasoning")?;
    parts.read_effort(&mut reasoning, "effort")?;
    reasoning.ignore(&["summary", "generate_summary", "context"]);
    reasoning.only("mode", "standard")?;
    reasoning.finish()?;

    // The other things that can be included belong to hosted tools, or to encrypted reasoning.
    let included = fields.optional::<Vec<String>>("include")?.unwrap_or_default();
    parts.read_logprobs(&mut fields, included.iter().any(|wanted| wanted.contains("logprobs")))?;
    fields.ignore(&WITHOUT_EFFECT);
    // The limit is on calls of built-in tools, of which there are none.
    fields.ignore(&["max_tool_calls"]);
    let mut streaming = fields.object("stream_options")?;
    streaming.ignore(&["include_obfuscation", "include_usage"]);
    streaming.finish()?;
    fields.off(&["background", "context_management"])?;
    fields.only("truncation", "disabled")?;

    let mut text = fields.object("text")?;
    parts.read_verbosity(&mut text)?;
    read_format(&mut text, "format", &mut parts)?;
    text.finish()?;
    parts.read_extensions(&mut fields)?;
    tools::read(&mut fields, &mut parts, |_| {})?;
    parts.read_rest(fields)
}

/// `reasoning` waits for the reply that it came before.
fn read_item(mut item: Fields, messages: &mut Vec<Message>, reasoning: &mut String) -> Result<()> {
    match item.optional::<String>("type")?.as_deref().unwrap_or("message") {
        "message" => {
            let message = plain_message(&item.required::<String>("role")?, &mut item)?;
            messages.push(message.with_reasoning(std::mem::take(reasoning)));
        }
        "function_call" | "custom_tool_call" => {
            let call = tools::past_call(item.optional("call_id")?, &mut item)?;
            match messages.last_mut().and_then(Message::calls_mut) {
                Some(calls) => calls.push(call),
                None => messages.push(Message::tool_calls("", [call]).with_reasoning(std::mem::take(reasoning))),
            }
        }
        "function_call_output" | "custom_tool_call_output" => {
            let (id, text) = (item.optional("call_id")?, text_in(&mut item, "output")?);
            messages.push(Message::tool_result_by(id, None, text));
        }
        "reasoning" => {
            for mut part in item.objects("content")? {
                *reasoning += &part.optional::<String>("text")?.unwrap_or_default();
            }
        }
        other => return Err(item.unsupported("type", format!("items of type {other:?} are not supported"))),
    }
    Ok(())
}
