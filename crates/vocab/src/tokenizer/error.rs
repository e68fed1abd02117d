//! Why a tokenizer cannot be read, or a text cannot be encoded.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// A tokenizer that cannot be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TokenizerError {
    /// A file cannot be read.
    #[error("{}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        cause: io::Error,
    },
    /// A file does not hold what its format requires.
    #[error("{} is damaged: {reason}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The tokenizer is of a kind whose tokens do not stand for exact bytes.
    #[error(
        "{}: {kind} is not supported; use a byte-level BPE tokenizer, or a SentencePiece one with byte fallback",
        path.display()
    )]
    Unsupported {
        /// The `tokenizer.json`.
        path: PathBuf,
        /// The kind that it holds.
        kind: String,
    },
    /// The split pattern given for a `.tiktoken` file is not a regular expression.
    #[error("the split pattern is not a valid regular expression: {0}")]
    SplitPattern(String),
}

impl TokenizerError {
    pub(super) fn damaged(path: &Path, reason: impl Display) -> Self {
        Self::Damaged { path: path.to_owned(), reason: reason.to_string() }
    }
}

/// A text holds a character that no tokens of the vocabulary spell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the tokenizer has no tokens for the character U+{:04X}", u32::from(*character))]
#[non_exhaustive]
pub struct Unspellable {
    /// The first such character.
    pub character: char,
    /// Its byte offset in the text given to [`Tokenizer::encode`](super::Tokenizer::encode).
    pub offset: usize,
}
