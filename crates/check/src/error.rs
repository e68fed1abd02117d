//! What the door check reports: faults of a document, and faults of a schema.

use std::fmt;

use turnstile_input::internal::visible;

use serde::Serialize;

/// One way in which a document breaks its schema, or fails to be a JSON document.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// The JSON pointer of the field, which for a missing or extra key ends with that key. Empty for the whole document.
    pub path: String,
    /// The schema keyword that is broken, or `json` when the text cannot be read as one JSON document. A text has
    /// `regex`, `choice` or `grammar`, a business rule has `rule`, a Rust type `rust`, and the traceability check `sources`.
    pub keyword: String,
    /// A sentence that says what is wrong and what is wanted.
    pub message: String,
}

impl Violation {
    /// A violation of a rule of your own.
    pub fn new(path: impl Into<String>, keyword: &str, message: impl Into<String>) -> Self {
        Self { path: path.into(), keyword: keyword.to_owned(), message: message.into() }
    }

    pub(crate) fn unreadable(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(path, "json", message)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_located(f, &self.path, &self.message)
    }
}

/// A schema that documents cannot be checked against.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SchemaError {
    pub(crate) pointer: String,
    pub(crate) message: String,
}

impl SchemaError {
    /// The JSON pointer of the fault within the schema. Empty when it concerns the whole schema.
    pub fn pointer(&self) -> &str {
        &self.pointer
    }

    /// What is wrong there.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_located(f, &self.pointer, &self.message)
    }
}

fn write_located(f: &mut fmt::Formatter<'_>, pointer: &str, message: &str) -> fmt::Result {
    if pointer.is_empty() { f.write_str(message) } else { write!(f, "{}: {message}", visible(pointer)) }
}
