//! A turn in a conversation, whose reply is free text, a document that fits a schema, or calls that fit their tools.

mod prompt;
#[cfg(test)]
mod tests;
mod tools;
mod turn;

use serde_json::Value;

use crate::{Finish, Request, Sampling, Schema, Timing, Usage};
pub(crate) use tools::Form;
pub use tools::Tool;
pub use turn::Turn;

/// A conversation, and what its next reply may be.
#[derive(Clone, Debug)]
pub struct Chat {
    /// What has been said, oldest first.
    pub messages: Vec<Message>,
    /// What an answer must fit. Without one it is free text.
    pub schema: Option<Schema>,
    /// Whether that schema, and the contexts in use, are added to the prompt.
    pub show_schema: bool,
    /// The tools that may be called. Their schemas share one context.
    pub tools: Vec<Tool>,
    /// Whether the reply has to be a call, if there are tools.
    pub must_call: bool,
    /// Whether the reply may have more than one call.
    pub parallel_calls: bool,
    /// Free text ends before the first of these.
    pub stop: Vec<String>,
    /// The most tokens in the reply, its reasoning aside. `usize::MAX` is all that the context has room for.
    pub max_tokens: usize,
    /// As [`Request::max_thinking_tokens`].
    pub max_thinking_tokens: Option<usize>,
    /// How each token is chosen.
    pub sampling: Sampling,
}

impl Chat {
    /// Asks for free text, decoded greedily.
    pub fn new(messages: Vec<Message>) -> Self {
        Self {
            messages,
            schema: None,
            show_schema: true,
            tools: Vec::new(),
            must_call: false,
            parallel_calls: true,
            stop: Vec::new(),
            max_tokens: Request::DEFAULT_MAX_TOKENS,
            max_thinking_tokens: None,
            sampling: Sampling::new(),
        }
    }
}

/// Something that has been said. Whatever in it looks like a control token stays text.
#[derive(Clone, Debug)]
pub enum Message {
    /// Instructions.
    System(String),
    /// The user's words.
    User(String),
    /// An earlier reply: its text and its calls.
    Assistant(String, Vec<PastCall>),
    /// What a tool gave.
    Result {
        /// The id of the call. Without one, it answers the first unanswered call of that `name`, or of any.
        id: Option<String>,
        /// The tool's name.
        name: Option<String>,
        /// The result.
        text: String,
    },
}

impl Message {
    /// Its text, without any calls.
    pub fn text(&self) -> &str {
        match self {
            Self::System(text) | Self::User(text) | Self::Assistant(text, _) | Self::Result { text, .. } => text,
        }
    }
}

/// A call in an earlier reply.
#[derive(Clone, Debug)]
pub struct PastCall {
    /// What its result refers to it by.
    pub id: Option<String>,
    /// The tool's name.
    pub name: String,
    /// The arguments.
    pub arguments: Value,
}

/// A call that has passed the door check of its tool.
#[derive(Clone, Debug)]
pub struct Call {
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them.
    pub arguments: String,
}

/// A finished turn. The fields that a [`Generation`](crate::Generation) has too mean the same.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The answer, or the free text before the calls.
    pub text: String,
    /// The calls, in order.
    pub calls: Vec<Call>,
    /// What a thinking model wrote first.
    pub reasoning: String,
    /// Why decoding ended.
    pub finish: Finish,
    /// JSON pointers into the answer. A call is never closed early.
    pub steered: Vec<String>,
    /// The seed that repeats this reply.
    pub seed: Option<u64>,
    /// Settings that could not be followed as given.
    pub warnings: Vec<String>,
    /// The work done.
    pub usage: Usage,
    /// The same in time.
    pub timing: Timing,
}
