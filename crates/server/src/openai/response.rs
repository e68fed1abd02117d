//! Writes a reply of `/v1/responses`: a list of items, and in a stream the events that open, fill and close each.

use axum::response::sse::Event;
use futures_util::{Stream, StreamExt};
use serde_json::{Value, json};
use turnstile::{Finish, Generation, ToolCall};

use super::{Label, Store, no_messages, response_request, server_sent};
use crate::custom::CustomTools;
use crate::decoding::Part;
use crate::exchange::{Dialect, merged, reasoning};
use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::parts::RequestParts;
use crate::remarks::remarks;
use crate::served::Served;

pub(crate) struct Response {
    label: Label,
    /// The request's settings, which a response repeats.
    settings: Value,
    /// It is off if the request says so.
    store: Store,
    input: Vec<Value>,
    custom_tools: CustomTools,
    /// The item that pieces are going into, with its text so far.
    open: Option<(Part, String)>,
    /// How many bytes of the first call's arguments have been streamed.
    arguments_sent: usize,
    items_done: usize,
    events_sent: usize,
}

impl Dialect for Response {
    type Record = Value;
    const HAS_ARGUMENT_PIECES: bool = true;

    fn read(mut fields: Fields, served: &Served) -> Result<(Self, RequestParts<'_>)> {
        let mut settings = json!({
            "instructions": null, "max_output_tokens": null, "metadata": {}, "parallel_tool_calls": true,
            "temperature": served.settings.default_temperature, "text": {"format": {"type": "text"}},
            "tool_choice": "auto", "tools": [], "top_p": 1.0, "previous_response_id": null,
        });
        for (name, setting) in settings.as_object_mut().into_iter().flatten() {
            *setting = fields.peek(name).unwrap_or_else(|| setting.take());
        }
        let store = if fields.optional("store")?.unwrap_or(true) { served.store.clone() } else { Store::new(false) };
        let input = response_request::whole_input(&mut fields, &served.store)?;
        let parts = response_request::read(fields, &input, served)?;
        let (label, input) = (Label::new(served), input.into_iter().map(|(item, _)| item).collect());
        Ok((
            Self {
                label,
                settings,
                store,
                input,
                custom_tools: parts.custom_tools.clone(),
                open: None,
                arguments_sent: 0,
                items_done: 0,
                events_sent: 0,
            },
            parts,
        ))
    }

    fn without_messages(&self) -> Result<Value> {
        no_messages("input")
    }

    fn whole(&self, replies: &[Generation]) -> Value {
        let reply = &replies[0];
        let (status, usage) = (status(reply), reply.usage);
        let reasoning = reasoning(reply).map(|text| self.item(Part::Reasoning, Some(text), "completed"));
        let mut message = has_message(reply).then(|| self.item(Part::Text, Some(&reply.text), status));
        if let Some((message, logprobs)) = message.as_mut().zip(reply.logprobs.as_ref()) {
            message["content"][0]["logprobs"] = json!(logprobs);
        }
        let calls = reply.tool_calls.iter().enumerate().map(|(index, call)| self.whole_call(index, call));
        let written = usage.completion_tokens + usage.reasoning_tokens;
        let output = Vec::from_iter(reasoning.into_iter().chain(message).chain(calls));
        self.store.keep(&format!("resp_{}", self.label.key), &self.input, &output);
        let outcome = json!({
            "output": output,
            "incomplete_details": (status == "incomplete").then(|| json!({"reason": "max_output_tokens"})),
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
                "total_tokens": usage.prompt_tokens + written,
            },
            "turnstile": remarks(reply),
        });
        merged(self.record(status), outcome)
    }

    fn start(&mut self) -> Vec<Value> {
        let begun = json!({"response": self.record("in_progress")});
        vec![self.event("created", begun.clone()), self.event("in_progress", begun)]
    }

    fn piece(&mut self, _choice: usize, part: Part, text: String) -> Vec<Value> {
        let mut events = self.open(part);
        if let Some((_, all)) = &mut self.open {
            all.push_str(&text);
        }
        events.push(self.text_event(part, "delta", json!({"delta": text})));
        events
    }

    fn arguments(&mut self, name: &str, piece: String) -> Vec<Value> {
        let mut events = self.close("completed");
        events.extend(self.more_of_call(&self.call(0, name, ""), &piece));
        events
    }

    fn end(&mut self, result: std::result::Result<&[Generation], &Failure>) -> Vec<Value> {
        let reply = match result {
            Ok(replies) => &replies[0],
            Err(failure) => {
                let error = json!({"error": {"code": "server_error", "message": failure.message}});
                let failed = json!({"response": merged(self.record("failed"), error)});
                // The clients raise on a record with an `error`, and not on the event alone.
                return vec![self.event("failed", merged(failed, failure.for_openai()))];
            }
        };
        let status = status(reply);
        let mut events =
            if has_message(reply) && self.arguments_sent == 0 { self.open(Part::Text) } else { Vec::new() };
        events.extend(self.close(status));
        for (index, call) in reply.tool_calls.iter().enumerate() {
            let item = self.whole_call(index, call);
            let text = self.custom_tools.input_of(call).unwrap_or(&call.text);
            events.extend(self.more_of_call(&item, &text[self.arguments_sent..]));
            self.arguments_sent = 0;
            let done = self.call_event(&item, "done", json!({"name": item["name"], text_key(&item): text}));
            events.extend([done, self.item_event("done", item)]);
        }
        events.push(self.event(status, json!({"response": self.whole(std::slice::from_ref(reply))})));
        events
    }

    fn frame(records: impl Stream<Item = Value> + Send + 'static) -> axum::response::Response {
        let named = |record: Value| {
            Event::default().event(record["type"].as_str().unwrap_or_default()).data(record.to_string())
        };
        server_sent(records.map(named))
    }
}

impl Response {
    fn record(&self, status: &str) -> Value {
        let Label { key, created, model } = &self.label;
        let record = json!({
            "id": format!("resp_{key}"), "object": "response", "created_at": created, "model": model, "status": status,
            "error": null, "incomplete_details": null, "output": [], "usage": null, "store": self.store.is_on(),
        });
        merged(record, self.settings.clone())
    }

    fn item_id(&self, part: Part) -> String {
        format!("{}_{}", if part == Part::Text { "msg" } else { "rs" }, self.label.key)
    }

    fn item(&self, part: Part, text: Option<&str>, status: &str) -> Value {
        let (id, content) = (self.item_id(part), Value::from_iter(text.map(|text| content(part, text))));
        match part {
            Part::Text => {
                json!({"id": id, "type": "message", "role": "assistant", "status": status, "content": content})
            }
            Part::Reasoning => json!({"id": id, "type": "reasoning", "summary": [], "content": content}),
        }
    }

    fn call(&self, index: usize, name: &str, arguments: &str) -> Value {
        let mut item = json!({
            "id": format!("fc_{}{index}", self.label.key), "type": "function_call", "status": "completed",
            "call_id": self.label.call_id(index), "name": name, "arguments": arguments,
        });
        let tools = self.settings["tools"].as_array().into_iter().flatten();
        for namespace in tools.filter(|tool| tool["type"] == "namespace").filter_map(|tool| tool["name"].as_str()) {
            if let Some(name) = name.strip_prefix(namespace).and_then(|rest| rest.strip_prefix('.')) {
                (item["namespace"], item["name"]) = (namespace.into(), name.into());
            }
        }
        item
    }

    fn whole_call(&self, index: usize, call: &ToolCall) -> Value {
        let mut item = self.call(index, &call.name, &call.text);
        let Some((input, members)) = self.custom_tools.input_of(call).zip(item.as_object_mut()) else { return item };
        members.shift_remove("arguments");
        merged(
            item,
            json!({"id": format!("ctc_{}{index}", self.label.key), "type": "custom_tool_call", "input": input}),
        )
    }

    /// The first piece of a call opens its item.
    fn more_of_call(&mut self, item: &Value, piece: &str) -> Vec<Value> {
        let empty = merged(item.clone(), json!({text_key(item): "", "status": "in_progress"}));
        let mut events = Vec::from_iter((self.arguments_sent == 0).then(|| self.item_event("added", empty)));
        events.push(self.call_event(item, "delta", json!({"delta": piece})));
        self.arguments_sent += piece.len();
        events
    }

    fn call_event(&mut self, item: &Value, stage: &str, fields: Value) -> Value {
        let place = json!({"item_id": item["id"], "output_index": self.items_done});
        let kind = item["type"].as_str().unwrap_or_default();
        self.event(&format!("{kind}_{}.{stage}", text_key(item)), merged(place, fields))
    }

    /// The events that make an item of `part` the open one.
    fn open(&mut self, part: Part) -> Vec<Value> {
        if self.open.as_ref().is_some_and(|(open, _)| *open == part) {
            return Vec::new();
        }
        let mut events = self.close("completed");
        events.push(self.item_event("added", self.item(part, None, "in_progress")));
        events.push(self.content_event(part, "content_part.added", json!({"part": content(part, "")})));
        self.open = Some((part, String::new()));
        events
    }

    fn close(&mut self, status: &str) -> Vec<Value> {
        let Some((part, text)) = self.open.take() else { return Vec::new() };
        vec![
            self.text_event(part, "done", json!({"text": text})),
            self.content_event(part, "content_part.done", json!({"part": content(part, &text)})),
            self.item_event("done", self.item(part, Some(&text), status)),
        ]
    }

    fn text_event(&mut self, part: Part, stage: &str, fields: Value) -> Value {
        match part {
            Part::Text => {
                self.content_event(part, &format!("output_text.{stage}"), merged(fields, json!({"logprobs": []})))
            }
            Part::Reasoning => self.content_event(part, &format!("reasoning_text.{stage}"), fields),
        }
    }

    fn content_event(&mut self, part: Part, kind: &str, fields: Value) -> Value {
        let place = json!({"item_id": self.item_id(part), "output_index": self.items_done, "content_index": 0});
        self.event(kind, merged(place, fields))
    }

    fn item_event(&mut self, stage: &str, item: Value) -> Value {
        let event = self.event(&format!("output_item.{stage}"), json!({"output_index": self.items_done, "item": item}));
        self.items_done += usize::from(stage == "done");
        event
    }

    fn event(&mut self, kind: &str, fields: Value) -> Value {
        self.events_sent += 1;
        merged(json!({"type": format!("response.{kind}"), "sequence_number": self.events_sent - 1}), fields)
    }
}

/// Where the item of a call has what the model wrote.
fn text_key(item: &Value) -> &'static str {
    if item["type"] == "custom_tool_call" { "input" } else { "arguments" }
}

fn status(reply: &Generation) -> &'static str {
    if reply.finish == Finish::Stop { "completed" } else { "incomplete" }
}

fn has_message(reply: &Generation) -> bool {
    reply.tool_calls.is_empty() || !reply.text.is_empty()
}

fn content(part: Part, text: &str) -> Value {
    match part {
        Part::Text => json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []}),
        Part::Reasoning => json!({"type": "reasoning_text", "text": text}),
    }
}
