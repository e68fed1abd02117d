//! What comes with a schema: its text, the texts and lists that it names, and the wrapper that an API put around it.
//!
//! The compiler and the door check both start here. Nothing in this crate judges whether a document fits, so they stay
//! independent.
//!
//! This crate is a part of `turnstile` and `turnstile-mask`. Only what those two export is a stable interface.

mod context;
mod derived;
mod grounded;
mod json;
mod loose;
mod numbers;
mod packed;
mod pattern;
mod visible;
mod walk;
mod wrapper;

pub use context::Context;

/// For Turnstile's other crates, which are released in step. It is not part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::context::{Content, entries, from_list, from_text, merged, subset, text, with_cell, with_contents};
    pub use crate::derived::Derived;
    pub use crate::grounded::{
        ONE_OF, QUOTE_OF, Use, WHOLE_WORDS, context_name, grounded_uses, has_whole_words, is_inside_a_word,
        is_of_whole_words, occurrences, quote_floor,
    };
    pub use crate::json::{JsonFault, SchemaTextFault, read_json, read_schema};
    pub use crate::loose::standardise;
    pub use crate::numbers::rounded_decimals;
    pub use crate::packed::Packed;
    pub use crate::pattern::{Flags, in_ecma};
    pub use crate::visible::{escaped, is_steering, visible};
    pub use crate::walk::{
        DATA, NAMED, Reach, child_pointer, each_schema, key_of, leaves, pointer_within, subschemas_mut,
    };
    pub use crate::wrapper::unwrapped;
}
