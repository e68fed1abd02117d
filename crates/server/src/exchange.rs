//! One request from its body to its reply, in any dialect.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use turnstile::internal::CUT_CALL;
use turnstile::{Error, Finish, Generation};
use turnstile_input::internal::rounded_decimals;

use crate::decoding::{Event, Part, Place};
use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::parts::{RequestParts, Warnings};
use crate::served::Served;

/// The longest that a body may take to arrive.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// Clients and proxies give up on a stream that sends nothing, as it would while it waits or a tool call is written.
pub(crate) const MOST_SILENCE: Duration = Duration::from_secs(2);
/// A client that is still sending sees a reset connection in place of the 413, so this much more is read and dropped.
const MAX_DISCARDED_BYTES: usize = 256 << 20;

/// A route's way to read a request, and to write that request's reply.
pub(crate) trait Dialect: Sized + Send + 'static {
    /// A whole reply, or one event or line of a stream.
    type Record: Serialize + Send;
    /// Whether it has a way to send a call's arguments in pieces.
    const HAS_ARGUMENT_PIECES: bool = false;

    fn read(fields: Fields, served: &Served) -> Result<(Self, RequestParts<'_>)>;

    /// The reply to a request that has no messages.
    fn without_messages(&self) -> Result<Self::Record>;

    /// There is a reply for each choice, and so only one unless the dialect has asked for more.
    fn whole(&self, replies: &[Generation]) -> Self::Record;

    /// The first records of a stream.
    fn start(&mut self) -> Vec<Self::Record> {
        Vec::new()
    }

    fn piece(&mut self, choice: usize, part: Part, text: String) -> Vec<Self::Record>;

    /// A piece of the first call's arguments. [`end`](Self::end) sends the rest.
    fn arguments(&mut self, _name: &str, _piece: String) -> Vec<Self::Record> {
        Vec::new()
    }

    /// What a stream sends when it has been silent, unless its framing sees to that.
    fn heartbeat(&self) -> Vec<Self::Record> {
        Vec::new()
    }

    /// The last records of a stream, once all of the reasoning and the text have been pieces.
    fn end(&mut self, result: std::result::Result<&[Generation], &Failure>) -> Vec<Self::Record>;

    /// Puts a stream's records on the wire.
    fn frame(records: impl Stream<Item = Self::Record> + Send + 'static) -> Response;
}

/// A reply's reasoning, unless it has none to show.
pub(crate) fn reasoning(reply: &Generation) -> Option<&str> {
    reply.reasoning.as_deref().filter(|text| !text.is_empty())
}

/// The object `record`, with the members of the object `more`.
pub(crate) fn merged(mut record: Value, more: Value) -> Value {
    if let (Value::Object(record), Value::Object(more)) = (&mut record, more) {
        record.extend(more);
    }
    record
}

enum Started<D: Dialect> {
    Decoding(D, Listener),
    Answered(D::Record),
}

/// Hears one request's events.
struct Listener {
    served: Arc<Served>,
    events: UnboundedReceiver<(usize, Event)>,
    /// For each choice, once it is done.
    replies: Vec<Option<Generation>>,
    is_streamed: bool,
    /// If arguments are streamed, those that have been.
    arguments: Option<String>,
    warnings: Warnings,
}

/// An event, as a dialect takes it.
enum Heard {
    Piece(usize, Part, String),
    Arguments(String, String),
    Done(Result<Vec<Generation>>),
}

pub(crate) async fn answer<D: Dialect>(State(served): State<Arc<Served>>, request: Request) -> Response {
    let uri = request.uri().clone();
    exchange::<D>(served, request.into_body()).await.unwrap_or_else(|failure| failure.response(&uri))
}

async fn exchange<D: Dialect>(served: Arc<Served>, body: Body) -> Result<Response> {
    let body = read_body(body, served.settings.max_body_bytes).await?;
    let place = served.queue.place()?;
    let shared = Arc::clone(&served);
    let (mut dialect, mut listener) =
        match served.compilers.run(body.len(), move || start::<D>(shared, &body, place)).await? {
            Started::Decoding(dialect, listener) => (dialect, listener),
            Started::Answered(reply) => return Ok(Json(reply).into_response()),
        };
    while !listener.is_streamed {
        if let Heard::Done(result) = listener.next().await {
            return Ok(Json(dialect.whole(&result?)).into_response());
        }
    }
    let first = stream::iter(dialect.start());
    let rest = stream::unfold(Some((dialect, listener)), async |state| {
        let (mut dialect, mut listener) = state?;
        Some(match tokio::time::timeout(MOST_SILENCE, listener.next()).await {
            Ok(Heard::Piece(choice, part, text)) => (dialect.piece(choice, part, text), Some((dialect, listener))),
            Ok(Heard::Arguments(name, piece)) => (dialect.arguments(&name, piece), Some((dialect, listener))),
            Ok(Heard::Done(result)) => (dialect.end(result.as_deref()), None),
            Err(_) => (dialect.heartbeat(), Some((dialect, listener))),
        })
    });
    Ok(D::frame(first.chain(rest.flat_map(stream::iter))))
}

/// All that can refuse a request happens here, before its status is sent, and off the threads that decode and serve.
fn start<D: Dialect>(served: Arc<Served>, body: &[u8], place: Place) -> Result<Started<D>> {
    let begun = Instant::now();
    let (dialect, mut parts) = D::read(Fields::parse(body)?, &served)?;
    parts.warnings.extend(rounded_decimals(str::from_utf8(body).unwrap_or_default()));
    if parts.messages.is_empty() {
        return dialect.without_messages().map(Started::Answered);
    }
    // A custom tool's input goes whole, and a piece does not say yet which kind of call it is of.
    let has_pieces = D::HAS_ARGUMENT_PIECES && parts.custom_tools.0.is_empty();
    let is_streamed = parts.is_streamed;
    let (mut jobs, warnings) = parts.into_jobs()?;
    let mut arguments = None;
    if let ([job], true) = (&mut jobs[..], is_streamed && has_pieces && served.settings.streams_arguments) {
        job.stream_arguments();
        arguments = Some(String::new());
    }
    served.metrics.compile_seconds.inc_by(begun.elapsed().as_secs_f64());
    let (replies, events) = (vec![None; jobs.len()], served.queue.submit(jobs, place));
    Ok(Started::Decoding(dialect, Listener { served, events, replies, is_streamed, arguments, warnings }))
}

impl Listener {
    /// The failure of any choice is that of the request.
    async fn next(&mut self) -> Heard {
        while self.replies.iter().any(Option::is_none) {
            let (choice, result) = match self.events.recv().await {
                Some((choice, Event::Piece(part, text))) => return Heard::Piece(choice, part, text),
                Some((_, Event::Arguments(name, piece))) => {
                    self.arguments.get_or_insert_default().push_str(&piece);
                    return Heard::Arguments(name, piece);
                }
                Some((choice, Event::Done(result))) => (choice, *result),
                None => (0, Err(Error::Internal("decoding failed".to_owned()))),
            };
            match self.reply_of(result) {
                Ok(reply) => self.replies[choice] = Some(reply),
                Err(failure) => return Heard::Done(Err(failure)),
            }
        }
        Heard::Done(Ok(self.replies.drain(..).flatten().collect()))
    }

    fn reply_of(&self, mut result: std::result::Result<Generation, Error>) -> Result<Generation> {
        if let Ok(reply) = &mut result {
            self.add_warnings(reply);
        } else if let Err(Error::TokenLimit(reply) | Error::Rejected(reply)) = &mut result {
            self.add_warnings(reply);
        }
        if let Some(sent) = &self.arguments {
            result = result.and_then(|reply| ensure_it_finishes(reply, sent));
        }
        let may_end_at_the_limit = self.arguments.is_none();
        match result {
            Ok(reply) => Ok(reply),
            // The dialects have a way to say that a reply ends at the limit, and a cut call leaves nothing invalid in it.
            Err(Error::TokenLimit(reply))
                if may_end_at_the_limit && reply.errors.iter().any(|error| error.keyword == CUT_CALL) =>
            {
                Ok(*reply)
            }
            Err(error) => {
                let failure = Failure::from(error);
                if failure.status.is_server_error() {
                    (self.served.settings.log)(&format!("error: {}", failure.message));
                }
                Err(failure)
            }
        }
    }

    fn add_warnings(&self, reply: &mut Generation) {
        let Warnings { before, after } = &self.warnings;
        // The others quote the reply, which has no place in a log.
        self.served.log_warnings(&[&before[..], reply.split_warnings().0, after].concat());
        reply.warnings = [&before[..], &reply.warnings, after].concat();
    }
}

/// Once arguments are streamed, only an error keeps a client from completing a cut call, and running it.
fn ensure_it_finishes(reply: Generation, sent: &str) -> std::result::Result<Generation, Error> {
    match reply.tool_calls.first() {
        Some(_) if reply.finish == Finish::Length => Err(Error::TokenLimit(Box::new(reply))),
        call if call.map_or("", |call| &call.text).starts_with(sent) => Ok(reply),
        _ => Err(Error::Internal("a tool call changed after part of it was sent".to_owned())),
    }
}

pub(crate) async fn read_body(body: Body, limit: usize) -> Result<Vec<u8>> {
    let (mut chunks, mut bytes, mut length) = (body.into_data_stream(), Vec::new(), 0);
    let reading = tokio::time::timeout(BODY_TIMEOUT, async {
        while length <= limit.saturating_add(MAX_DISCARDED_BYTES)
            && let Some(chunk) = chunks.next().await.transpose()?
        {
            length += chunk.len();
            if length <= limit {
                bytes.extend_from_slice(&chunk);
            }
        }
        Ok::<(), axum::Error>(())
    });
    let (status, code, message) = match reading.await {
        _ if length > limit => {
            (StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", format!("is larger than the limit of {limit} bytes"))
        }
        Ok(Ok(())) => return Ok(bytes),
        Ok(Err(error)) => (StatusCode::BAD_REQUEST, "invalid_body", format!("cannot be read: {error}")),
        Err(_) => (StatusCode::REQUEST_TIMEOUT, "body_timeout", format!("did not arrive within {BODY_TIMEOUT:?}")),
    };
    Err(Failure::new(status, code, format!("the request's body {message}")))
}
