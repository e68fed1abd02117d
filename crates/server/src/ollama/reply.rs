//! Writes a reply of `/api/chat` or `/api/generate`: one record, or one a line.

use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};
use serde::{Serialize, Serializer, ser};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turnstile::{Finish, Generation};

use super::history::History;
use super::request;
use crate::decoding::Part;
use crate::exchange::{Dialect, merged, reasoning};
use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::parts::RequestParts;
use crate::remarks::remarks;
use crate::served::Served;

pub(crate) struct Ollama<const IS_CHAT: bool> {
    model: String,
    begun: Instant,
    history: History,
}

/// A call's arguments go out as the model wrote them. In a [`Value`], a long number would be rounded.
#[derive(Serialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    rest: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Said>,
}

#[derive(Serialize)]
struct Said {
    #[serde(flatten)]
    rest: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum ToolCall {
    Function {
        index: usize,
        name: String,
        #[serde(serialize_with = "on_one_line")]
        arguments: String,
    },
}

fn on_one_line<S: Serializer>(json: &str, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    RawValue::from_string(json.replace(['\r', '\n'], " ")).map_err(ser::Error::custom)?.serialize(serializer)
}

impl<const IS_CHAT: bool> Dialect for Ollama<IS_CHAT> {
    type Record = Record;

    fn read(fields: Fields, served: &Served) -> Result<(Self, RequestParts<'_>)> {
        let begun = Instant::now();
        let (parts, history) = if IS_CHAT {
            (request::chat(fields, served)?, History::default())
        } else {
            request::generate(fields, served)?
        };
        if parts.messages.is_empty() && parts.shape.is_some() {
            return Err(Failure::invalid(
                if IS_CHAT { "messages" } else { "prompt" },
                "a format needs something to answer",
            ));
        }
        Ok((Self { model: served.settings.model_name.clone(), begun, history }, parts))
    }

    /// It is how a client asks for the model to be loaded.
    fn without_messages(&self) -> Result<Record> {
        Ok(self.record("", "", &[], json!({"done": true, "done_reason": "load"})))
    }

    fn whole(&self, replies: &[Generation]) -> Record {
        let reply = &replies[0];
        self.record(&reply.text, reasoning(reply).unwrap_or_default(), &reply.tool_calls, self.totals(reply))
    }

    fn piece(&mut self, _choice: usize, part: Part, text: String) -> Vec<Record> {
        let (text, thinking) = if part == Part::Text { (&*text, "") } else { ("", &*text) };
        vec![self.record(text, thinking, &[], Value::Null)]
    }

    fn heartbeat(&self) -> Vec<Record> {
        vec![self.record("", "", &[], Value::Null)]
    }

    fn end(&mut self, result: std::result::Result<&[Generation], &Failure>) -> Vec<Record> {
        match result {
            Ok(replies) => {
                let reply = &replies[0];
                let calls = (!reply.tool_calls.is_empty()).then(|| self.record("", "", &reply.tool_calls, Value::Null));
                calls.into_iter().chain([self.record("", "", &[], self.totals(reply))]).collect()
            }
            Err(failure) => vec![Record { rest: failure.for_ollama(), message: None }],
        }
    }

    fn frame(records: impl Stream<Item = Record> + Send + 'static) -> Response {
        let lines = records.map(|record| serde_json::to_string(&record).map(|line| line + "\n"));
        ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
    }
}

impl<const IS_CHAT: bool> Ollama<IS_CHAT> {
    fn record(&self, text: &str, thinking: &str, calls: &[turnstile::ToolCall], more: Value) -> Record {
        let mut said = if IS_CHAT { json!({"role": "assistant", "content": text}) } else { json!({"response": text}) };
        if !thinking.is_empty() {
            said["thinking"] = thinking.into();
        }
        let head = json!({"model": self.model, "created_at": chrono::Utc::now().to_rfc3339(), "done": false});
        if !IS_CHAT {
            return Record { rest: merged(merged(head, said), more), message: None };
        }
        let tool_calls = calls.iter().enumerate().map(|(index, call)| {
            let (name, arguments) = (call.name.clone(), call.text.clone());
            ToolCall::Function { index, name, arguments }
        });
        Record { rest: merged(head, more), message: Some(Said { rest: said, tool_calls: tool_calls.collect() }) }
    }

    fn totals(&self, reply: &Generation) -> Value {
        let (nanoseconds, Generation { usage, timing, .. }) = (|time: Duration| time.as_nanos() as u64, reply);
        let mut totals = json!({
            "done": true,
            "done_reason": if reply.finish == Finish::Stop { "stop" } else { "length" },
            "total_duration": nanoseconds(self.begun.elapsed()),
            "load_duration": 0,
            "prompt_eval_count": usage.prompt_tokens,
            "prompt_eval_duration": nanoseconds(timing.prefill),
            "eval_count": usage.completion_tokens + usage.reasoning_tokens,
            "eval_duration": nanoseconds(timing.decode + timing.mask),
            "turnstile": remarks(reply),
        });
        if let Some(logprobs) = &reply.logprobs {
            totals["logprobs"] = json!(logprobs);
        }
        if IS_CHAT { totals } else { merged(totals, json!({"context": self.history.with_response(&reply.text)})) }
    }
}
