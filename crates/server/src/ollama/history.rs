//! The `context` of `/api/generate`: numbers that a client sends back, to go on with a conversation.
//!
//! Ollama's are tokens, which would let a client write control tokens. Ours are a version, and then the bytes of the texts.

use serde_json::{Value, json};
use turnstile::Message;

use crate::failure::{Failure, Result};

/// Version 1. No vocabulary has an id as large.
const VERSION: u32 = 1_000_000_001;

/// Prompts and responses in turn.
#[derive(Default)]
pub(super) struct History(pub Vec<String>);

impl History {
    pub(super) fn read(numbers: &[u32]) -> Result<Self> {
        let texts = match numbers {
            [] => Some(Vec::new()),
            [VERSION, rest @ ..] => {
                let bytes: Option<Vec<u8>> = rest.iter().map(|&number| number.try_into().ok()).collect();
                bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok())
            }
            _ => None,
        };
        texts.map(Self).ok_or_else(|| Failure::invalid("context", "it is not one that this server returned"))
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = Message> {
        let texts = self.0.iter().cloned().enumerate();
        texts.map(|(index, text)| if index % 2 == 0 { Message::user(text) } else { Message::assistant(text) })
    }

    pub(super) fn with_response(&self, response: &str) -> Value {
        let texts = json!(Vec::from_iter(self.0.iter().map(String::as_str).chain([response]))).to_string();
        [VERSION].into_iter().chain(texts.bytes().map(u32::from)).collect()
    }
}
