//! What the model is told in a turn. A template with no place for tools gets them, their calls and their results as text.
//!
//! Small models copy whatever JSON is nearest. So in that text a call is spelled out last of all while one may be due, and
//! nowhere once a result has come: earlier calls are told in prose, or the model would make them again without end.

use std::collections::HashSet;

use serde_json::{Value, json};
use turnstile_model::{message, spaced_json};

use super::{Chat, Message, PastCall};
use crate::conversation::instruction;

const PLAIN_CALL: &str = r#"reply with this JSON alone: {"tool": ..., "arguments": {...}}"#;
const AFTER_RESULTS: &str =
    "Call one only if the results so far are not enough. A call is JSON with the keys tool and arguments.";

/// How much of a conversation is put in the few shapes that every template takes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Folding {
    None,
    /// Instructions become the user's words, and the user speaks first.
    Instructions,
    /// Earlier calls and their results do too.
    Everything,
}

/// The messages and the tools for a template, which may have a format of its `own` for tools. `contexts` go before the
/// user's last words.
pub(super) fn for_template(chat: &Chat, own: bool, contexts: &str, folding: Folding) -> (Vec<Value>, Vec<Value>) {
    let system = if folding == Folding::None { "system" } else { "user" };
    let is_plain = !own && !chat.tools.is_empty();
    let has_results = !chat.must_call && matches!(chat.messages.last(), Some(Message::Result { .. }));
    let mut turns = history(&chat.messages, own && folding < Folding::Everything, system);
    if folding > Folding::None && turns.first().is_some_and(|turn| turn["role"] != "user") {
        turns.insert(0, message("user", ""));
    }

    let schema = chat.schema.as_ref().filter(|_| chat.show_schema && (chat.tools.is_empty() || !chat.must_call));
    let preface = schema.map_or_else(String::new, |schema| {
        if chat.tools.is_empty() || has_results {
            return instruction(schema);
        }
        format!("When you have what you need, your final answer fits this JSON Schema:\n{}\n\n", schema.0.shown)
    }) + contexts;
    match turns.iter_mut().rfind(|turn| turn["role"] == "user") {
        Some(last) => last["content"] = (preface + last["content"].as_str().unwrap_or_default()).into(),
        None if preface.is_empty() => {}
        None => turns.push(message("user", preface.trim_end())),
    }
    if !is_plain {
        return (turns, own_tools(chat));
    }

    let tools = chat
        .tools
        .iter()
        .map(|tool| format!("- {}: {}\n  Arguments: {}\n", tool.name, tool.description, tool.schema.0.shown));
    let how = if has_results { AFTER_RESULTS.to_owned() } else { format!("To call a tool, {PLAIN_CALL}") };
    let rest = turns.split_off(usize::from(turns.first().is_some_and(|turn| turn["role"] == system)));
    join(&mut turns, system, &format!("You can call these tools:\n{}\n{how}", String::from_iter(tools)));
    turns.extend(rest);
    // A small model that may write free text would echo this.
    if !has_results && (chat.must_call || chat.schema.is_some()) {
        let when = if chat.must_call { "Call a tool, and" } else { "If a tool would help," };
        join(&mut turns, "user", &format!("{when} {PLAIN_CALL}"));
    }
    (turns, Vec::new())
}

fn history(messages: &[Message], own: bool, system: &str) -> Vec<Value> {
    let (mut turns, mut unanswered, never_answered) = (Vec::new(), Unanswered::default(), Unanswered::after(messages));
    for said in messages {
        match said {
            Message::System(text) => join(&mut turns, system, text),
            Message::User(text) => join(&mut turns, "user", text),
            Message::Assistant(text, calls) => match unanswered.add(calls) {
                ids @ [_, ..] if own => turns.push(own_calls(text, ids)),
                ids => {
                    if ids.is_empty() || !text.is_empty() {
                        join(&mut turns, "assistant", text);
                    }
                    for (_, call) in ids.iter().filter(|(id, _)| never_answered.contains(id)) {
                        let (name, arguments) = (&call.name, spaced_json(&call.arguments));
                        join(
                            &mut turns,
                            "user",
                            &format!("The tool {name} was called with {arguments} and gave no result."),
                        );
                    }
                }
            },
            Message::Result { id, name, text } => {
                let (id, call) = unanswered.answer(id.as_deref(), name.as_deref());
                let name = call.map(|call| call.name.as_str()).or(name.as_deref());
                if own {
                    turns.push(
                        json!({"role": "tool", "content": text, "tool_call_id": id, "name": name.unwrap_or("tool")}),
                    );
                } else {
                    let tool = name.map_or_else(|| "A tool".to_owned(), |name| format!("The tool {name}"));
                    let how = call.map(|call| format!(" was called with {} and", spaced_json(&call.arguments)));
                    join(&mut turns, "user", &format!("{tool}{} returned: {text}", how.unwrap_or_default()));
                }
            }
        }
    }
    turns
}

/// Adds `text` to the last turn if that has the same role, since many templates insist that roles alternate.
fn join(turns: &mut Vec<Value>, role: &str, text: &str) {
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

fn own_tools(chat: &Chat) -> Vec<Value> {
    let functions = chat
        .tools
        .iter()
        .map(|tool| json!({"name": tool.name, "description": tool.description, "parameters": tool.schema.json()}));
    functions.map(|function| json!({"type": "function", "function": function})).collect()
}

fn own_calls(text: &str, calls: &[(String, &PastCall)]) -> Value {
    let calls = calls.iter().map(|(id, call)| {
        json!({"id": id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
    });
    json!({"role": "assistant", "content": text, "tool_calls": Value::from_iter(calls)})
}

/// Matches results to calls, the latest turn's first, and numbers the calls: Mistral's templates insist on ids of nine
/// characters.
#[derive(Default)]
struct Unanswered<'a> {
    calls: Vec<(String, &'a PastCall)>,
    count: usize,
}

impl<'a> Unanswered<'a> {
    fn add(&mut self, calls: &'a [PastCall]) -> &[(String, &'a PastCall)] {
        let latest = Vec::from_iter(calls.iter().map(|call| (self.next_id(), call)));
        self.calls.splice(..0, latest);
        &self.calls[..calls.len()]
    }

    /// The ids of the calls that have no result in `messages`.
    fn after(messages: &'a [Message]) -> HashSet<String> {
        let mut unanswered = Self::default();
        for said in messages {
            match said {
                Message::Assistant(_, calls) => _ = unanswered.add(calls),
                Message::Result { id, name, .. } => _ = unanswered.answer(id.as_deref(), name.as_deref()),
                _ => {}
            }
        }
        unanswered.calls.into_iter().map(|(id, _)| id).collect()
    }

    /// The id for a result, and its call if the history has it.
    fn answer(&mut self, id: Option<&str>, name: Option<&str>) -> (String, Option<&'a PastCall>) {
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
