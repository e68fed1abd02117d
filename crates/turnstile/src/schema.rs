//! A schema that both the masks and the door check have accepted.

use std::fmt;
use std::path::Path;

use serde_json::Value;

use crate::{DoorCheck, Error, Limits, bundle};

/// A JSON Schema, compiled once for any number of requests and models. Cloning is cheap.
///
/// A keyword is enforced or refused by name, never ignored:
///
/// ```
/// use turnstile::{Error, RefusalKind, Schema};
///
/// let result = Schema::parse(r#"{"type": "integer", "minimum": 2, "maximum": 1}"#);
/// assert!(matches!(result, Err(Error::Refused(refusal)) if refusal.kind() == RefusalKind::Unsatisfiable));
/// ```
#[derive(Clone)]
pub struct Schema {
    pub(crate) compiled: turnstile_mask::Schema,
    pub(crate) door: DoorCheck,
}

impl Schema {
    /// Compiles a schema from JSON text.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_within(text, &Limits::default())
    }

    /// Like [`parse`](Self::parse), with other limits.
    pub fn parse_within(text: &str, limits: &Limits) -> Result<Self, Error> {
        Ok(Self { compiled: turnstile_mask::Schema::parse_within(text, limits)?, door: DoorCheck::parse(text)? })
    }

    /// Compiles the schema in a file, with the files that it refers to by relative paths.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::parse(&bundle::bundle(bundle::read(path.as_ref())?, path.as_ref())?)
    }

    /// Compiles a schema from a JSON value.
    pub fn new(json: Value) -> Result<Self, Error> {
        let compiled = turnstile_mask::Schema::new(json)?;
        Ok(Self { door: DoorCheck::new(compiled.json())?, compiled })
    }

    /// The schema as it was given.
    pub fn json(&self) -> &Value {
        self.compiled.json()
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(&format_args!("{}", self.json())).finish()
    }
}
