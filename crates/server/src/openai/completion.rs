//! `/v1/chat/completions`.

use axum::response::Response;
use axum::response::sse::Event;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use turnstile::{Finish, Generation, Message, Usage};

use super::{Label, WITHOUT_EFFECT, no_messages, plain_message, read_format, server_sent, text_in};
use crate::custom::CustomTools;
use crate::decoding::Part;
use crate::exchange::{Dialect, merged, reasoning};
use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::parts::RequestParts;
use crate::remarks::remarks;
use crate::served::Served;
use crate::tools;

pub(crate) struct Completion {
    label: Label,
    /// Whether a stream's usage gets a chunk of its own, with no choices.
    has_usage_chunk: bool,
    choices: usize,
    custom_tools: CustomTools,
    /// How many bytes of the first call's arguments have been streamed.
    arguments_sent: usize,
}

impl Dialect for Completion {
    type Record = Value;
    const HAS_ARGUMENT_PIECES: bool = true;

    fn read(mut fields: Fields, served: &Served) -> Result<(Self, RequestParts<'_>)> {
        let mut parts = RequestParts::new(&mut fields, served, false)?;
        parts.messages = fields.objects("messages")?.into_iter().map(read_message).collect::<Result<_>>()?;
        if !parts.messages.is_empty() {
            parts.read_verbosity(&mut fields)?;
        }
        if fields.peek("max_tokens").zip(fields.peek("max_completion_tokens")).is_some_and(|(old, new)| old != new) {
            return Err(fields.invalid("max_tokens", "it differs from max_completion_tokens; send one of them"));
        }
        parts.read_max_tokens(&mut fields, "max_tokens")?;
        parts.read_max_tokens(&mut fields, "max_completion_tokens")?;
        parts.read_sampling(&mut fields, "repetition_penalty")?;
        parts.read_effort(&mut fields, "reasoning_effort")?;
        let has_usage_chunk = wants_usage_chunk(&mut fields)?;

        fields.ignore(&WITHOUT_EFFECT);
        fields.off(&["functions"])?;
        let wants_logprobs = fields.switch("logprobs")?;
        parts.read_logprobs(&mut fields, wants_logprobs)?;
        let choices = parts.read_choices(&mut fields)?;
        fields.only("modalities", json!(["text"]))?;
        read_format(&mut fields, "response_format", &mut parts)?;
        parts.read_extensions(&mut fields)?;
        parts.read_stop(&mut fields)?;
        tools::read(&mut fields, &mut parts, |_| {})?;
        let custom_tools = parts.custom_tools.clone();
        Ok((
            Self { label: Label::new(served), has_usage_chunk, choices, custom_tools, arguments_sent: 0 },
            parts.read_rest(fields)?,
        ))
    }

    fn without_messages(&self) -> Result<Value> {
        no_messages("messages")
    }

    fn whole(&self, replies: &[Generation]) -> Value {
        let choices = replies.iter().enumerate().map(|(index, reply)| {
            let content = (reply.tool_calls.is_empty() || !reply.text.is_empty()).then_some(&reply.text);
            let mut message = json!({"role": "assistant", "content": content, "refusal": null});
            if let Some(reasoning) = reasoning(reply) {
                message["reasoning_content"] = reasoning.into();
            }
            if !reply.tool_calls.is_empty() {
                message["tool_calls"] = self.calls(replies, index).collect();
            }
            self.ended(json!({"index": index, "message": message}), reply)
        });
        with_totals(self.record("chat.completion", choices.collect()), replies)
    }

    fn start(&mut self) -> Vec<Value> {
        (0..self.choices).map(|choice| self.chunk(choice, json!({"role": "assistant"}))).collect()
    }

    fn piece(&mut self, choice: usize, part: Part, text: String) -> Vec<Value> {
        let key = if part == Part::Text { "content" } else { "reasoning_content" };
        vec![self.chunk(choice, json!({key: text}))]
    }

    fn arguments(&mut self, name: &str, piece: String) -> Vec<Value> {
        let call = self.call(0, name, &piece);
        let chunk = self.call_chunk(0, 0, call, &piece);
        self.arguments_sent += piece.len();
        vec![chunk]
    }

    fn end(&mut self, result: std::result::Result<&[Generation], &Failure>) -> Vec<Value> {
        let replies = match result {
            Ok(replies) => replies,
            Err(failure) => return vec![failure.for_openai()],
        };
        let mut chunks = Vec::new();
        for (choice, reply) in replies.iter().enumerate() {
            for (index, call) in self.calls(replies, choice).enumerate() {
                chunks.push(self.call_chunk(choice, index, call, &reply.tool_calls[0].text[self.arguments_sent..]));
            }
            let delta =
                if reply.text.is_empty() && reply.tool_calls.is_empty() { json!({"content": ""}) } else { json!({}) };
            let last = self.ended(json!({"index": choice, "delta": delta}), reply);
            chunks.push(self.record("chat.completion.chunk", json!([last])));
        }
        if self.has_usage_chunk {
            chunks.push(self.record("chat.completion.chunk", json!([])));
        }
        if let Some(last) = chunks.last_mut() {
            *last = with_totals(last.take(), replies);
        }
        chunks
    }

    fn frame(records: impl Stream<Item = Value> + Send + 'static) -> Response {
        let data = records.map(|record| record.to_string()).chain(stream::iter(["[DONE]".to_owned()]));
        server_sent(data.map(|data| Event::default().data(data)))
    }
}

impl Completion {
    fn record(&self, object: &str, choices: Value) -> Value {
        let Label { key, created, model } = &self.label;
        json!({"id": format!("chatcmpl-{key}"), "object": object, "created": created, "model": model, "choices": choices})
    }

    fn chunk(&self, choice: usize, delta: Value) -> Value {
        self.record("chat.completion.chunk", json!([{"index": choice, "delta": delta, "finish_reason": null}]))
    }

    /// A choice, with what is known of it at its end.
    fn ended(&self, mut choice: Value, reply: &Generation) -> Value {
        choice["logprobs"] = json!(reply.logprobs.as_ref().map(|tokens| json!({"content": tokens, "refusal": null})));
        choice["finish_reason"] = finish_reason(reply).into();
        if self.choices > 1 {
            choice["turnstile"] = remarks(reply);
        }
        choice
    }

    fn calls(&self, replies: &[Generation], choice: usize) -> impl Iterator<Item = Value> {
        let earlier: usize = replies[..choice].iter().map(|reply| reply.tool_calls.len()).sum();
        (earlier..).zip(&replies[choice].tool_calls).map(|(index, call)| match self.custom_tools.input_of(call) {
            Some(input) => json!({"id": self.label.call_id(index), "type": "custom", "custom": {"name": call.name, "input": input}}),
            None => self.call(index, &call.name, &call.text),
        })
    }

    fn call(&self, index: usize, name: &str, arguments: &str) -> Value {
        json!({"id": self.label.call_id(index), "type": "function", "function": {"name": name, "arguments": arguments}})
    }

    /// Of a call that has been begun it sends only `more`, since clients join whatever is repeated.
    fn call_chunk(&self, choice: usize, index: usize, call: Value, more: &str) -> Value {
        let call = if index == 0 && self.arguments_sent > 0 { json!({"function": {"arguments": more}}) } else { call };
        self.chunk(choice, json!({"tool_calls": [merged(call, json!({"index": index}))]}))
    }
}

pub(super) fn wants_usage_chunk(fields: &mut Fields) -> Result<bool> {
    let mut streaming = fields.object("stream_options")?;
    let is_wanted = streaming.optional("include_usage")?.unwrap_or(false);
    streaming.ignore(&["include_obfuscation"]);
    streaming.finish().map(|()| is_wanted)
}

/// Clients send replies back with whatever fields their own types have, so other fields are let through.
fn read_message(mut message: Fields) -> Result<Message> {
    message.off(&["audio", "function_call", "images", "prefix"])?;
    match message.required::<String>("role")?.as_str() {
        "tool" => {
            let (id, name) = (message.optional("tool_call_id")?, message.optional("name")?);
            Ok(Message::tool_result_by(id, name, text_in(&mut message, "content")?))
        }
        "assistant" => {
            let name = ["content", "refusal"].into_iter().find(|name| message.peek(name).is_some());
            let text = name.map(|name| text_in(&mut message, name)).transpose()?;
            let reasoning = ["reasoning_content", "reasoning"]
                .iter()
                .find_map(|name| Some(message.peek(name)?.as_str()?.to_owned()));
            let calls = tools::past_calls(&mut message)?;
            Ok(Message::tool_calls(text.unwrap_or_default(), calls).with_reasoning(reasoning.unwrap_or_default()))
        }
        role => plain_message(role, &mut message),
    }
}

pub(super) fn finish_reason(reply: &Generation) -> &'static str {
    match reply.finish {
        Finish::Stop if reply.tool_calls.is_empty() => "stop",
        Finish::Stop => "tool_calls",
        _ => "length",
    }
}

/// The prompt counts once, and the remarks are those of the first choice.
pub(super) fn with_totals(mut record: Value, replies: &[Generation]) -> Value {
    let total = |count: fn(&Usage) -> usize| replies.iter().map(|reply| count(&reply.usage)).sum::<usize>();
    let (first, reasoning) = (replies[0].usage, total(|usage| usage.reasoning_tokens));
    let written = total(|usage| usage.completion_tokens) + reasoning;
    record["usage"] = json!({
        "prompt_tokens": first.prompt_tokens,
        "completion_tokens": written,
        "total_tokens": first.prompt_tokens + written,
        "prompt_tokens_details": {"cached_tokens": first.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    });
    record["turnstile"] = remarks(&replies[0]);
    record
}
