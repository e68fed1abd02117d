//! The exact bytes of every token of a model, and the containers that token masks are built from.
//!
//! A [`Vocab`] is all that the masks need to know about a tokenizer. An inference engine that has its token bytes
//! calls [`Vocab::new`]; the `tokenizer` feature reads them from `tokenizer.json` and `.tiktoken` files.
//!
//! This crate is a part of `turnstile` and `turnstile-mask`. Only what those two export is a stable interface.

mod byte_set;
mod token_set;
#[cfg(feature = "tokenizer")]
pub mod tokenizer;
mod trie;
mod vocab;

pub use vocab::{LeadingSpace, TokenId, Vocab, VocabError};

/// Shared with `turnstile-mask`, which is released in step. Not part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::byte_set::ByteSet;
    pub use crate::token_set::{TokenSet, allow, forbid, is_allowed, tokens_in};
    pub use crate::trie::{NodeIndex, Trie};
}
