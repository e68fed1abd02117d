//! Reads a request to `/v1/responses`.

use serde_json::Value;
use turnstile::internal::Message;

use super::{WITHOUT_EFFECT, plain_message, read_format, text_in};
use crate::failure::Result;
use crate::fields::Fields;
use crate::question::Question;
use crate::served::Served;
use crate::tools;

const STATELESS: &str = "nothing is stored, so send the whole history as input";

pub(super) fn read(mut fields: Fields, served: &Served) -> Result<Question> {
    if let Some(name) =
        ["previous_response_id", "conversation", "prompt"].iter().find(|name| fields.peek(name).is_some())
    {
        return Err(fields.unsupported(name, STATELESS));
    }
    let mut question = Question::new(&mut fields, served, false)?;
    let messages = &mut question.chat.messages;
    messages.extend(fields.optional("instructions")?.map(Message::System));
    match fields.take("input") {
        Some(Value::String(text)) => messages.push(Message::User(text)),
        Some(items) => Fields::each(items, "input")?.into_iter().try_for_each(|item| read_item(item, messages))?,
        None => return Err(fields.invalid("input", "it is missing")),
    }
    question.read_max_tokens(&mut fields, "max_output_tokens")?;
    question.read_sampling(&mut fields, "repetition_penalty")?;

    let mut reasoning = fields.object("reasoning")?;
    question.read_effort(&mut reasoning, "effort")?;
    reasoning.ignore(&["summary", "generate_summary", "context"]);
    reasoning.only("mode", "standard")?;
    reasoning.finish()?;

    // The other things that can be included belong to tools that are refused, or to storage.
    if fields.optional::<Vec<String>>("include")?.iter().flatten().any(|wanted| wanted.contains("logprobs")) {
        return Err(fields.unsupported("include", "log probabilities are not supported"));
    }
    fields.ignore(&WITHOUT_EFFECT);
    // The limit is on calls of built-in tools, of which there are none.
    fields.ignore(&["max_tool_calls"]);
    let mut streaming = fields.object("stream_options")?;
    streaming.ignore(&["include_obfuscation", "include_usage"]);
    streaming.finish()?;
    fields.off(&["background", "context_management", "top_logprobs"])?;
    fields.only("truncation", "disabled")?;

    let mut text = fields.object("text")?;
    question.read_verbosity(&mut text)?;
    read_format(&mut text, "format", &mut question)?;
    text.finish()?;
    tools::read(&mut fields, &mut question, |_| {})?;
    fields.finish().map(|()| question)
}

fn read_item(mut item: Fields, messages: &mut Vec<Message>) -> Result<()> {
    match item.optional::<String>("type")?.as_deref().unwrap_or("message") {
        "message" => messages.push(plain_message(&item.required::<String>("role")?, &mut item)?),
        "function_call" => {
            let call = tools::past_call(item.optional("call_id")?, &mut item)?;
            match messages.last_mut() {
                Some(Message::Assistant(_, calls)) => calls.push(call),
                _ => messages.push(Message::Assistant(String::new(), vec![call])),
            }
        }
        "function_call_output" => {
            let (id, text) = (item.optional("call_id")?, text_in(&mut item, "output")?);
            messages.push(Message::Result { id, name: None, text });
        }
        // Templates drop earlier reasoning too.
        "reasoning" => {}
        "item_reference" => return Err(item.unsupported("type", STATELESS)),
        other => return Err(item.unsupported("type", format!("items of type {other:?} are not supported"))),
    }
    Ok(())
}
