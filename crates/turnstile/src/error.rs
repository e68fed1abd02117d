//! Every way in which a caller can fail to get a valid document.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Generation, MatchError, ModelError, Refusal, SchemaError, Violation};

/// Whose fault an [`Error`] is, which says what to do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request's: its schema, its prompt or a setting. It fails again until that is changed.
    Request,
    /// The model's answer was rejected, or cut by the token limit. [`Error::generation`] has the record.
    Answer,
    /// The model cannot be loaded or run: its files, the device or the machine. Other requests are likely to fail too.
    Model,
    /// Nobody's: the caller asked to stop.
    Cancelled,
    /// Turnstile's. It is a bug, which is worth reporting.
    Internal,
}

/// Why there is no valid document. [`kind`](Self::kind) says whose fault that is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The schema cannot be enforced while decoding, or the token limit is too small for any valid document.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The door check cannot use the schema.
    #[error(transparent)]
    InvalidSchema(#[from] SchemaError),
    /// A schema file, or one that it refers to, cannot be read.
    #[error("{}: {reason}", path.display())]
    SchemaFile {
        /// The file.
        path: std::path::PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The model or its tokenizer cannot be loaded or run.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// A setting of the request is out of range.
    #[error("{name} must be {expected}, but it is {value}")]
    Parameter {
        /// The setting.
        name: &'static str,
        /// The values that it takes.
        expected: &'static str,
        /// The value that it was given.
        value: String,
    },
    /// A table, its template or an example does not suit the rest.
    #[error("{0}")]
    Table(String),
    /// One chunk of a long text has no answer, and so the text has none.
    #[error("chunk {number} of {of}: {cause}")]
    Chunk {
        /// From 1.
        number: usize,
        /// How many there are.
        of: usize,
        /// What went wrong with it.
        cause: Box<Error>,
    },
    /// The prompt leaves no room for an answer.
    #[error(
        "the prompt takes {tokens} tokens{} with its template and any schema shown in it, which leaves no room for a \
         valid document in the model's context of {context}; shorten it",
        if tokens > context { " or more" } else { "" }
    )]
    PromptTooLong {
        /// The length of the whole prompt, or a lower bound if it is far too long to be worth counting.
        tokens: usize,
        /// The most tokens that the model can hold.
        context: usize,
    },
    /// The token limit ended the last attempt, and there is no valid document, or a typed one may not be whole, or no
    /// tool call was completed. The record holds each attempt's text, as far as it got, and its violations.
    #[error("the token limit was reached before the {} was complete{}", what_was_cut(.0), if .0.attempts > 1 { reasons(.0) } else { String::new() })]
    TokenLimit(Box<Generation>),
    /// The door check or a rule rejected every attempt. The record holds the text and the violations of each.
    #[error("{}{}", what_was_rejected(.0), reasons(.0))]
    Rejected(Box<Generation>),
    /// Turnstile went wrong in itself, as when the door check rejects what the masks allowed.
    #[error("this is a bug in Turnstile: {0}")]
    Internal(String),
    /// The model's output holds no usable probabilities.
    #[error("the model produced logits that are NaN or infinite; its weights may be damaged, or may overflow f16")]
    BadLogits,
    /// The matcher could not go on.
    #[error(transparent)]
    Matcher(#[from] MatchError),
    /// No token of the model can continue the document.
    #[error("no token of this model can continue the document at {pointer:?}")]
    DeadEnd {
        /// The JSON pointer of the value being written.
        pointer: String,
    },
    /// The streaming callback asked to stop.
    #[error("the generation was cancelled")]
    Cancelled,
}

fn what_was_cut(generation: &Generation) -> &'static str {
    match generation.errors.last().map(|error| error.keyword.as_str()) {
        Some(crate::finish::CUT_CALL) => "tool call",
        Some(crate::finish::CUT_TEXT) => "text",
        _ => "document",
    }
}

fn what_was_rejected(generation: &Generation) -> &'static str {
    if generation.overruled.iter().any(|value| value.call.is_some()) {
        "the tool calls were withheld, because the schema would change what the model meant"
    } else {
        "the model's answer was rejected"
    }
}

fn sentences(violations: &[Violation]) -> String {
    Vec::from_iter(violations.iter().map(ToString::to_string)).join(" ")
}

fn reasons(generation: &Generation) -> String {
    let each = (1..).zip(&generation.failed_attempts).map(|(number, attempt)| {
        let errors = sentences(&attempt.errors);
        if generation.attempts > 1 { format!(" Attempt {number}: {errors}") } else { format!(" {errors}") }
    });
    format!(":{}", String::from_iter(each))
}

/// Turns a panic into an error, so that a bug costs one request and not those beside it.
pub(crate) fn catch_bugs<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Internal(message.unwrap_or("it panicked").to_owned()))
    })
}

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Refused(_)
            | Self::InvalidSchema(_)
            | Self::SchemaFile { .. }
            | Self::Parameter { .. }
            | Self::Table(_)
            | Self::PromptTooLong { .. }
            | Self::Model(ModelError::Prompt(_) | ModelError::Template(_)) => ErrorKind::Request,
            Self::TokenLimit(_) | Self::Rejected(_) => ErrorKind::Answer,
            Self::Model(_) | Self::BadLogits => ErrorKind::Model,
            Self::Cancelled => ErrorKind::Cancelled,
            Self::Chunk { cause, .. } => cause.kind(),
            // The masks promise that every allowed token can be taken, and that a document can always go on.
            Self::Internal(_) | Self::Matcher(_) | Self::DeadEnd { .. } => ErrorKind::Internal,
        }
    }

    /// The record of a document that was written, but is not valid.
    pub fn generation(&self) -> Option<&Generation> {
        match self {
            Self::TokenLimit(generation) | Self::Rejected(generation) => Some(generation),
            _ => None,
        }
    }

    /// Fails with [`Error::Parameter`] unless `is_allowed`.
    pub(crate) fn require(
        is_allowed: bool,
        name: &'static str,
        expected: &'static str,
        value: impl ToString,
    ) -> Result<(), Self> {
        if is_allowed { Ok(()) } else { Err(Self::Parameter { name, expected, value: value.to_string() }) }
    }
}
