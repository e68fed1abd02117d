//! Writes a reply of `/api/chat` or `/api/generate`: one record, or one a line.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};
use serde_json::{Value, json};
use turnstile::Finish;
use turnstile::internal::{Call, Reply};

use super::history::History;
use super::request;
use crate::decoding::Part;
use crate::exchange::{Dialect, merged};
use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::question::{Question, remarks};
use crate::served::Served;

pub(crate) struct Ollama<const IS_CHAT: bool> {
    model: String,
    begun: Instant,
    history: History,
}

impl<const IS_CHAT: bool> Dialect for Ollama<IS_CHAT> {
    fn read(fields: Fields, served: &Served) -> Result<(Self, Question)> {
        let begun = Instant::now();
        let (question, history) = if IS_CHAT {
            (request::chat(fields, served)?, History::default())
        } else {
            request::generate(fields, served)?
        };
        Ok((Self { model: served.settings.model_name.clone(), begun, history }, question))
    }

    /// It is how a client asks for the model to be loaded.
    fn without_messages(&self) -> Result<Value> {
        Ok(merged(self.record("", "", &[]), json!({"done": true, "done_reason": "load"})))
    }

    fn whole(&self, reply: &Reply) -> Value {
        merged(self.record(&reply.text, &reply.reasoning, &reply.calls), self.totals(reply))
    }

    fn piece(&mut self, part: Part, text: String) -> Vec<Value> {
        vec![if part == Part::Text { self.record(&text, "", &[]) } else { self.record("", &text, &[]) }]
    }

    fn end(&mut self, result: std::result::Result<&Reply, &Failure>) -> Vec<Value> {
        match result {
            Ok(reply) => {
                let calls = (!reply.calls.is_empty()).then(|| self.record("", "", &reply.calls));
                calls.into_iter().chain([merged(self.record("", "", &[]), self.totals(reply))]).collect()
            }
            Err(failure) => vec![failure.for_ollama()],
        }
    }

    fn frame(records: impl Stream<Item = Value> + Send + 'static) -> Response {
        let lines = records.map(|record| Ok::<_, Infallible>(format!("{record}\n")));
        ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
    }
}

impl<const IS_CHAT: bool> Ollama<IS_CHAT> {
    fn record(&self, text: &str, thinking: &str, calls: &[Call]) -> Value {
        let mut said = if IS_CHAT { json!({"role": "assistant", "content": text}) } else { json!({"response": text}) };
        if !thinking.is_empty() {
            said["thinking"] = thinking.into();
        }
        if !calls.is_empty() {
            let function =
                |(index, call): (usize, &Call)| json!({"index": index, "name": call.name, "arguments": call.value});
            said["tool_calls"] = calls.iter().enumerate().map(|call| json!({"function": function(call)})).collect();
        }
        let record = json!({"model": self.model, "created_at": chrono::Utc::now().to_rfc3339(), "done": false});
        merged(record, if IS_CHAT { json!({"message": said}) } else { said })
    }

    fn totals(&self, reply: &Reply) -> Value {
        let (nanoseconds, Reply { usage, timing, .. }) = (|time: Duration| time.as_nanos() as u64, reply);
        let totals = json!({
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
        if IS_CHAT { totals } else { merged(totals, json!({"context": self.history.with_response(&reply.text)})) }
    }
}
