//! Compiles a regular expression or a grammar to a lexer and a parser. It knows nothing of tokens.
//!
//! `compile` makes an automaton of each terminal and of each rule, and removes whatever cannot be finished. `recognize`
//! runs them, and numbers each of its states as it first meets it, so that masks can be remembered by state.
//!
//! This crate is a part of `turnstile` and `turnstile-mask`. Only what those two export is a stable interface.

mod bits;
mod compile;
mod recognize;
mod syntax;

pub use syntax::Syntax;
pub use turnstile_notation::Notation;

/// For Turnstile's other crates, which are released in step. It is not part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::bits::BitSet;
    pub use crate::compile::{Alphabet, Class, Compiled, JSON_STARTS, Kind, State, TerminalId};
    pub use crate::recognize::{End, GuardId, LexId, ParseId, Recognizer, Stretch};
    pub use crate::syntax::refusal;
}
