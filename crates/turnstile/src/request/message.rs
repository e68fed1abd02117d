//! The turns of a conversation.

use crate::ToolCall;

/// Something that has been said. Whatever in it looks like a control token stays text.
#[derive(Clone, Debug)]
pub struct Message {
    pub(crate) speaker: Speaker,
    pub(crate) text: String,
    pub(crate) reasoning: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Speaker {
    System,
    User,
    Assistant {
        calls: Vec<ToolCall>,
    },
    /// Without an id, it answers the first open call of that name, or of any.
    Tool {
        call_id: Option<String>,
        name: Option<String>,
    },
}

impl Message {
    /// Instructions.
    pub fn system(text: impl Into<String>) -> Self {
        Self { speaker: Speaker::System, text: text.into(), reasoning: None }
    }

    /// The user's words.
    pub fn user(text: impl Into<String>) -> Self {
        Self { speaker: Speaker::User, text: text.into(), reasoning: None }
    }

    /// An earlier answer. [`Generation::message`](crate::Generation::message) makes one from a record.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::tool_calls(text, [])
    }

    /// An earlier reply that called tools, with any text before the calls.
    pub fn tool_calls(text: impl Into<String>, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self { speaker: Speaker::Assistant { calls: calls.into_iter().collect() }, text: text.into(), reasoning: None }
    }

    /// What a tool gave for `call`.
    pub fn tool_result(call: &ToolCall, text: impl Into<String>) -> Self {
        Self::tool_result_by(call.id.clone(), Some(call.name.clone()), text.into())
    }

    /// A result that may not say which call it answers. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn tool_result_by(call_id: Option<String>, name: Option<String>, text: String) -> Self {
        Self { speaker: Speaker::Tool { call_id, name }, text, reasoning: None }
    }

    /// What the model thought before an earlier reply. The chat template decides whether it is shown again.
    #[must_use]
    pub fn with_reasoning(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: Some(reasoning.into()).filter(|text| !text.is_empty()), ..self }
    }

    /// Whether it is the assistant's, and has no calls.
    pub(crate) fn is_reply(&self) -> bool {
        matches!(&self.speaker, Speaker::Assistant { calls } if calls.is_empty())
    }

    /// Its text, without any calls.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn calls(&self) -> &[ToolCall] {
        if let Speaker::Assistant { calls } = &self.speaker { calls } else { &[] }
    }

    /// Whether it is instructions. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn is_system(&self) -> bool {
        matches!(self.speaker, Speaker::System)
    }

    /// Its calls, if it is the assistant's. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn calls_mut(&mut self) -> Option<&mut Vec<ToolCall>> {
        match &mut self.speaker {
            Speaker::Assistant { calls } => Some(calls),
            _ => None,
        }
    }
}
