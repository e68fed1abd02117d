//! Compiles a JSON Schema to the rules that Turnstile enforces while decoding. It knows nothing of tokens.
//!
//! A schema passes through four stages, one module each:
//!
//! 1. `read` turns keywords into *terms*, following references and each draft's own rules.
//! 2. `shape` expands a term into *shapes*: alternatives of one JSON type each, closed under intersection and negation.
//! 3. `lower` makes a *node* of every term that a value can meet, and removes the nodes that no value fits.
//! 4. `rules` is the result, with the questions that a matcher asks of it.
//!
//! Whatever cannot be enforced is a [`Refusal`] here, so nothing is refused in the middle of a document.
//!
//! This crate is a part of `turnstile` and `turnstile-mask`. Only what those two export is a stable interface.

mod compare;
mod decimal;
mod limits;
mod list;
mod lower;
mod pattern;
mod read;
mod recent;
mod refusal;
#[doc(hidden)]
pub mod rules;
mod schema;
mod shape;
mod string_set;
mod survey;
mod term;

pub use limits::Limits;
pub use refusal::{Refusal, RefusalKind};
pub use schema::Schema;
pub use turnstile_input::Context;

/// For Turnstile's other crates, which are released in step. It is not part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::compare::{Difference, Verdict, compare};
    pub use crate::pattern::whole_match;
    pub use crate::schema::{admit, parse, parse_or};
    pub use crate::survey::{Report, survey};
}
