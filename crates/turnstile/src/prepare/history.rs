//! Messages as the turns that a chat template takes.
//!
//! For a template with no format of its own for tools, earlier calls are told in prose. Shown as JSON, a small model
//! would make them again without end.

use std::collections::HashSet;

use serde_json::{Value, json};
use turnstile_model::{message, spaced_json};

use crate::request::Speaker;
use crate::{Message, ToolCall};

pub(super) fn turns(messages: &[Message], has_tool_format: bool, system_role: &str) -> Vec<Value> {
    let (mut turns, mut open_calls) = (Vec::new(), OpenCalls::default());
    let never_answered = OpenCalls::after(messages);
    for Message { speaker, text, reasoning } in messages {
        match speaker {
            Speaker::System => join(&mut turns, system_role, text),
            Speaker::User => join(&mut turns, "user", text),
            Speaker::Assistant { calls } if has_tool_format && !calls.is_empty() => {
                turns.push(calling_turn(text, open_calls.add(calls)));
            }
            Speaker::Assistant { calls } => {
                if calls.is_empty() || !text.is_empty() {
                    join(&mut turns, "assistant", text);
                }
                for (_, call) in open_calls.add(calls).iter().filter(|(id, _)| never_answered.contains(id)) {
                    let (name, arguments) = (&call.name, spaced_json(&call.arguments));
                    join(
                        &mut turns,
                        "user",
                        &format!("The tool {name} was called with {arguments} and gave no result."),
                    );
                }
            }
            Speaker::Tool { call_id, name } => {
                let (id, call) = open_calls.answer(call_id.as_deref(), name.as_deref());
                let name = call.map(|call| call.name.as_str()).or(name.as_deref());
                if has_tool_format {
                    let name = name.unwrap_or("tool");
                    turns.push(json!({"role": "tool", "content": text, "tool_call_id": id, "name": name}));
                } else {
                    let tool = name.map_or_else(|| "A tool".to_owned(), |name| format!("The tool {name}"));
                    let how = call.map(|call| format!(" was called with {} and", spaced_json(&call.arguments)));
                    join(&mut turns, "user", &format!("{tool}{} returned: {text}", how.unwrap_or_default()));
                }
            }
        }
        if let Some((turn, reasoning)) =
            turns.last_mut().filter(|turn| turn["role"] == "assistant").zip(reasoning.as_deref())
        {
            // Templates know it by one of these names.
            (turn["reasoning_content"], turn["thinking"]) = (reasoning.into(), reasoning.into());
        }
    }
    turns
}

/// Adds `text` to the last turn if that has the same role, since many templates insist that roles alternate.
pub(super) fn join(turns: &mut Vec<Value>, role: &str, text: &str) {
    match turns.last_mut().filter(|last| last["role"] == role && last.get("tool_calls").is_none()) {
        Some(last) => {
            if let Value::String(content) = &mut last["content"] {
                content.push_str(if content.is_empty() { "" } else { "\n\n" });
                content.push_str(text);
            }
        }
        None => turns.push(message(role, text)),
    }
}

fn calling_turn(text: &str, calls: &[(String, &ToolCall)]) -> Value {
    let calls = calls.iter().map(|(id, call)| {
        json!({"id": id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
    });
    json!({"role": "assistant", "content": text, "tool_calls": Value::from_iter(calls)})
}

/// The calls that have no result yet, the latest turn's first. It gives them new ids, since Mistral's templates insist on
/// nine characters.
#[derive(Default)]
struct OpenCalls<'a> {
    calls: Vec<(String, &'a ToolCall)>,
    count: usize,
}

impl<'a> OpenCalls<'a> {
    /// The ids of the calls that have no result in `messages`.
    fn after(messages: &'a [Message]) -> HashSet<String> {
        let mut open_calls = Self::default();
        for message in messages {
            match &message.speaker {
                Speaker::Assistant { calls } => _ = open_calls.add(calls),
                Speaker::Tool { call_id, name } => _ = open_calls.answer(call_id.as_deref(), name.as_deref()),
                Speaker::System | Speaker::User => {}
            }
        }
        open_calls.calls.into_iter().map(|(id, _)| id).collect()
    }

    fn add(&mut self, calls: &'a [ToolCall]) -> &[(String, &'a ToolCall)] {
        let latest = Vec::from_iter(calls.iter().map(|call| (self.next_id(), call)));
        self.calls.splice(..0, latest);
        &self.calls[..calls.len()]
    }

    /// The id for a result, and its call if the history has it.
    fn answer(&mut self, id: Option<&str>, name: Option<&str>) -> (String, Option<&'a ToolCall>) {
        let by_id = self.calls.iter().position(|(_, call)| id.is_some() && call.id.as_deref() == id);
        let by_name = || self.calls.iter().position(|(_, call)| name.is_none_or(|name| name == call.name));
        match by_id.or_else(by_name).map(|index| self.calls.remove(index)) {
            Some((id, call)) => (id, Some(call)),
            None => (self.next_id(), None),
        }
    }

    fn next_id(&mut self) -> String {
        self.count += 1;
        format!("call{:05}", self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_goes_with_the_reply_that_it_came_before() {
        let called = Message::tool_calls("", [ToolCall::new("look", json!({}))]).with_reasoning("First.");
        let messages = [Message::user("?"), called, Message::assistant("So.").with_reasoning("Second.")];
        let reasoning =
            Value::from_iter(turns(&messages, true, "system").iter().map(|turn| turn["reasoning_content"].clone()));
        assert_eq!(reasoning, json!([null, "First.", "Second."]));
    }
}
