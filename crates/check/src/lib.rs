//! The door check: strict JSON Schema validation, with errors that a model could act on.
//!
//! It stands on the `jsonschema` crate and shares no judgement with Turnstile's compiler or masks, so each side is an
//! oracle for the other. Formats are asserted under every draft, nothing is coerced, and nothing is fetched.
//!
//! ```
//! use turnstile_check::DoorCheck;
//!
//! let door = DoorCheck::parse(r#"{"properties": {"quantity": {"type": "integer", "maximum": 5000}}}"#)?;
//! assert!(door.check(r#"{"quantity": 250}"#).is_ok());
//!
//! let violations = door.check(r#"{"quantity": 9999}"#).unwrap_err();
//! assert_eq!(violations[0].path, "/quantity");
//! assert_eq!(violations[0].keyword, "maximum");
//! # Ok::<(), turnstile_check::SchemaError>(())
//! ```
//!
//! This crate is a part of `turnstile` and `turnstile-mask`. Only what those two export is a stable interface.

mod depth;
mod dialect;
mod document;
mod door;
mod effort;
mod error;
mod explain;
mod extract;
mod formats;
mod grammar;
mod grounded;
mod look_around;
mod patterns;
mod traceability;
mod wording;

pub use door::DoorCheck;
pub use error::{SchemaError, Violation};
pub use traceability::Traceability;
pub use turnstile_input::Context;
pub use turnstile_notation::Notation;

/// For Turnstile's other crates, which are released in step. It is not part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::depth::check_chains;
    pub use crate::door::{parse_schema, repeated_key};
    pub use crate::grammar::TOO_AMBIGUOUS;
}
