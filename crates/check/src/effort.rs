//! Bounds the work of explaining an invalid document.
//!
//! The validator explains every branch of every combinator, so under a recursive union its errors grow exponentially with
//! the document's depth. It cannot be interrupted, except from inside: each combinator gets a keyword of ours beside it,
//! which counts the visits and unwinds when there have been too many.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use jsonschema::{Keyword, ValidationError};
use serde_json::Value;

pub(crate) const KEYWORD: &str = "x-turnstile-effort";

/// The visits allowed to any document, and for each of its bytes.
const VISITS: usize = 5000;
const VISITS_PER_BYTE: usize = 4;

thread_local! {
    static VISITS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Spent;

pub(crate) struct Meter;

impl<'i> Keyword<'i> for Meter {
    fn is_valid(&self, _: &'i Value) -> bool {
        true
    }

    fn validate(&self, _: &'i Value) -> Result<(), ValidationError<'i>> {
        // Unlike a panic, this prints nothing.
        VISITS_LEFT.set(VISITS_LEFT.get().checked_sub(1).unwrap_or_else(|| panic::resume_unwind(Box::new(Spent))));
        Ok(())
    }
}

/// The result of `explain`, unless it takes too much for a document of this size.
pub(crate) fn within<T>(document_bytes: usize, explain: impl FnOnce() -> T) -> Option<T> {
    VISITS_LEFT.set(VISITS + VISITS_PER_BYTE * document_bytes);
    let result = panic::catch_unwind(AssertUnwindSafe(explain));
    VISITS_LEFT.set(usize::MAX);
    result.map_err(|payload| payload.downcast::<Spent>().unwrap_or_else(|other| panic::resume_unwind(other))).ok()
}

/// A schema's text as its author wrote it.
pub(crate) fn without_keyword(schema: &str) -> String {
    schema.replace(&format!(",\"{KEYWORD}\":true"), "")
}
