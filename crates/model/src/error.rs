//! Why a model cannot be loaded or run.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use turnstile_vocab::tokenizer::{TokenizerError, Unspellable};

use crate::Device;

/// A model that cannot be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The name leads to no model.
    #[error(
        "{0} is neither a model folder nor a hub id of the form owner/name, a .gguf file, ollama:NAME, or a name that \
         `turnstile models` lists"
    )]
    NotFound(String),
    /// The model lacks a file that it needs.
    #[error("{model} has no {file}")]
    MissingFile {
        /// The folder or hub id.
        model: String,
        /// The file's name.
        file: String,
    },
    /// A file could not be fetched from the hub.
    #[error("cannot get {file} of {model}: {cause}")]
    Hub {
        /// The hub id.
        model: String,
        /// The file's name.
        file: String,
        /// What went wrong, and the way out.
        cause: String,
    },
    /// A file cannot be read.
    #[error("{}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        cause: io::Error,
    },
    /// A file does not hold what its format requires.
    #[error("{} is damaged: {cause}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The model asks for something that is not implemented.
    #[error("{model} cannot be run: {reason}")]
    Unsupported {
        /// The folder or hub id.
        model: String,
        /// The architecture, field or tensor.
        reason: String,
    },
    /// The device that was asked for is absent, or this build has no support for it.
    #[error("the device {device} cannot be used: {cause}")]
    Device {
        /// The device.
        device: Device,
        /// What went wrong, and the way out.
        cause: String,
    },
    /// The tokenizer cannot be loaded.
    #[error(transparent)]
    Tokenizer(#[from] TokenizerError),
    /// The chat template rejects the messages, or fails on them.
    #[error("the model's chat template fails: {0}")]
    Template(String),
    /// The prompt holds a character that the model cannot be shown.
    #[error("the prompt cannot be encoded: {0}; remove it")]
    Prompt(Unspellable),
    /// A forward pass failed, or was given something that the model cannot take.
    #[error("the model failed to run: {0}")]
    Compute(String),
}

impl ModelError {
    pub(crate) fn damaged(path: &Path, cause: impl Display) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn compute(error: candle_core::Error) -> Self {
        Self::Compute(without_backtrace(error))
    }
}

/// candle puts a backtrace in its messages when `RUST_BACKTRACE` is set.
pub(crate) fn without_backtrace(error: candle_core::Error) -> String {
    match error {
        candle_core::Error::WithBacktrace { inner, .. } => inner.to_string(),
        other => other.to_string(),
    }
}
