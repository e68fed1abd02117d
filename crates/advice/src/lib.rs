//! Advice for the author of a schema: [`lint`] it, [`diff`] it against an older one, or put it in [`strict`] form.
//!
//! Each takes a schema as JSON, also one that is still wrapped as a `response_format` or a tool definition. None needs a
//! model.
//!
//! This crate is a part of `turnstile` and `turnstile-mask`. Only what those two export is a stable interface.

mod diff;
mod examine;
mod lint;
mod strict;
mod view;

pub use diff::{Change, DiffError, diff};
pub use lint::{Finding, Level, ignored_keywords, lint};
pub use strict::strict;
pub use turnstile_schema::internal::Verdict;
