//! Reads a request to `/v1/responses`.

use serde_json::Value;
use turnstile::Message;

use super::{WITHOUT_EFFECT, plain_message, read_format, text_in};
use crate::failure::Result;
use crate::fields::Fields;
use crate::parts::RequestParts;
use crate::served::Served;
use crate::tools;

const STATELESS: &str = "nothing is stored, so send the whole history as input";

pub(super) fn read(mut fields: Fields, served: &Served) -> Result<RequestParts<'_>> {
    if let Some(name) =
        ["previous_response_id", "conversation", "prompt"].iter().find(|name| fields.peek(name).is_some())
    {
        return Err(fields.unsupported(name, STATELESS));
    }
    let mut parts = RequestParts::new(&mut fields, served, false)?;
    let messages = &mut parts.messages;
    messages.extend(fields.optional::<String>("instructions")?.map(Message::system));
    match fields.take("input") {
        Some(Value::String(text)) => messages.push(Message::user(text)),
        Some(items) => Fields::each(items, "input")?.into_iter().try_for_each(|item| read_item(item, messages))?,
        None => return Err(fields.invalid("input", "it is missing")),
    }
    parts.read_max_tokens(&mut fields, "max_output_tokens")?;
    parts.read_stop(&mut fields)?;
    parts.read_sampling(&mut fields, "repetition_penalty")?;

    let mut reasoning = fields.object("reasoning")?;
    parts.read_effort(&mut reasoning, "effort")?;
    reasoning.ignore(&["summary", "generate_summary", "context"]);
    reasoning.only("mode", "standard")?;
    reasoning.finish()?;

    // The other things that can be included belong to tools that are refused, or to storage.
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
    tools::read(&mut fields, &mut parts, |_| {})?;
    parts.read_rest(fields)
}

fn read_item(mut item: Fields, messages: &mut Vec<Message>) -> Result<()> {
    match item.optional::<String>("type")?.as_deref().unwrap_or("message") {
        "message" => messages.push(plain_message(&item.required::<String>("role")?, &mut item)?),
        "function_call" => {
            let call = tools::past_call(item.optional("call_id")?, &mut item)?;
            match messages.last_mut().and_then(Message::calls_mut) {
                Some(calls) => calls.push(call),
                None => messages.push(Message::tool_calls("", [call])),
            }
        }
        "function_call_output" => {
            let (id, text) = (item.optional("call_id")?, text_in(&mut item, "output")?);
            messages.push(Message::tool_result_by(id, None, text));
        }
        // Templates drop earlier reasoning too.
        "reasoning" => {}
        "item_reference" => return Err(item.unsupported("type", STATELESS)),
        other => return Err(item.unsupported("type", format!("items of type {other:?} are not supported"))),
    }
    Ok(())
}
