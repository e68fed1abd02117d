//! A schema that both the masks and the door check have accepted.

use std::fmt;

use serde_json::Value;

use crate::{DoorCheck, Error};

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
        Ok(Self { compiled: turnstile_mask::Schema::parse(text)?, door: DoorCheck::parse(text)? })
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
