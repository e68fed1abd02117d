//! Why a request gets no reply, as a status and in the words of each family of clients.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use turnstile::{Error, ErrorKind, RefusalKind};

use crate::remarks::remarks;

/// A message may quote the request, and need not quote all of it.
const MAX_MESSAGE_CHARS: usize = 2000;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub status: StatusCode,
    code: &'static str,
    /// The path of the field at fault, as `tools[1].function.parameters`.
    param: Option<String>,
    pub message: String,
    /// If the model did answer, what a reply would have under `turnstile`.
    remarks: Option<Box<Value>>,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl AsRef<str>) -> Self {
        let message = message.as_ref().chars().take(MAX_MESSAGE_CHARS).collect();
        Self { status, code, param: None, message, remarks: None }
    }

    pub(crate) fn invalid(param: &str, message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_value", message).at(param)
    }

    pub(crate) fn unsupported(param: &str, message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "unsupported_parameter", message).at(param)
    }

    pub(crate) fn internal(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "server_error", message)
    }

    pub(crate) fn at(self, param: &str) -> Self {
        let param: String = param.chars().take(MAX_MESSAGE_CHARS).collect();
        Self { message: format!("{param}: {}", self.message), param: Some(param), ..self }
    }

    pub(crate) fn for_openai(&self) -> Value {
        let kind = if self.status.is_server_error() { "server_error" } else { "invalid_request_error" };
        let error = json!({"message": self.message, "type": kind, "param": self.param, "code": self.code});
        json!({"error": self.with_remarks(error)})
    }

    pub(crate) fn for_ollama(&self) -> Value {
        self.with_remarks(json!({"error": self.message}))
    }

    fn with_remarks(&self, mut record: Value) -> Value {
        if let Some(remarks) = &self.remarks {
            record["turnstile"] = Value::clone(remarks);
        }
        record
    }

    /// In the words of the clients that call `uri`.
    pub(crate) fn response(&self, uri: &Uri) -> Response {
        let body = if uri.path().starts_with("/api/") { self.for_ollama() } else { self.for_openai() };
        let mut response = (self.status, Json(body)).into_response();
        response.headers_mut().extend(match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((RETRY_AFTER, HeaderValue::from_static("1")))
            }
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        });
        response
    }
}

/// Clients retry a 5xx, so only what the request did not cause is one.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Request => {
                let (code, hint) = request_code(&error);
                Self::new(StatusCode::BAD_REQUEST, code, format!("{error}{hint}"))
            }
            ErrorKind::Answer => {
                let has_withheld_call =
                    error.generation().is_some_and(|reply| reply.overruled.iter().any(|value| value.call.is_some()));
                let code = match error {
                    Error::TokenLimit(_) => "token_limit_reached",
                    _ if has_withheld_call => "tool_call_withheld",
                    _ => "answer_rejected",
                };
                let remarks = error.generation().map(|generation| Box::new(remarks(generation)));
                Self { remarks, ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, code, error.to_string()) }
            }
            _ => Self::internal(error.to_string()),
        }
    }
}

/// The code, and a hint to add to the message.
fn request_code(error: &Error) -> (&'static str, &'static str) {
    match error {
        Error::Refused(refusal) => match refusal.kind() {
            RefusalKind::Budget => ("token_limit_too_small", ""),
            RefusalKind::Invalid => ("schema_invalid", ""),
            RefusalKind::Unsatisfiable => ("schema_unsatisfiable", ""),
            RefusalKind::Limit => ("schema_limit", ""),
            _ => ("schema_unsupported", ""),
        },
        Error::InvalidSchema(_) => ("schema_invalid", ""),
        Error::PromptTooLong { .. } => (
            "context_length_exceeded",
            ", or send \"show_schema\": false if the answer's schema is what takes the room",
        ),
        Error::Model(_) => ("invalid_prompt", ""),
        _ => ("invalid_value", ""),
    }
}
