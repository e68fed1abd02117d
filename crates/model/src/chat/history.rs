//! Puts earlier calls in the shape that a template expects, where it would show the usual one wrongly.

use serde_json::{Value, json};

use super::calls::calling;
use super::{ChatTemplate, Dialect, message, spaced_json};

impl ChatTemplate {
    pub(super) fn adapted(&self, mut messages: Vec<Value>) -> Vec<Value> {
        let Some(one_call) = messages.iter().any(has_calls).then(|| self.probe(&[calling(1)])).flatten() else {
            return messages;
        };
        if one_call.contains("<tool_call>\n{\"name\": ") && !one_call.contains("\"probe\": 7") {
            messages.iter_mut().for_each(write_out);
        } else if one_call.contains(Dialect::Gemma.sample()) {
            // Its template puts such text after the results, and ends the model's turn there.
            messages.iter_mut().filter(|message| has_calls(message)).for_each(make_text_reasoning);
        } else if one_call.contains(Dialect::Harmony.sample()) {
            // Its template takes text or reasoning beside a call, and not both.
            messages.iter_mut().filter(|message| has_calls(message)).for_each(make_text_reasoning);
            return one_call_a_turn(messages);
        }
        messages
    }
}

fn has_calls(message: &Value) -> bool {
    message["tool_calls"].is_array()
}

fn calls_of(message: &Value) -> &[Value] {
    message["tool_calls"].as_array().map_or(&[], Vec::as_slice)
}

fn text<'a>(message: &'a Value, key: &str) -> Option<&'a str> {
    message[key].as_str().filter(|text| !text.is_empty())
}

/// SmolLM3's template tells the model to write calls in `<tool_call>`, and expects earlier ones to be in a message's text.
fn write_out(message: &mut Value) {
    let said = text(message, "content").map(str::to_owned);
    if has_calls(message) {
        let calls = calls_of(message)
            .iter()
            .map(|call| format!("<tool_call>\n{}\n</tool_call>", spaced_json(&call["function"])));
        message["content"] = Vec::from_iter(said.into_iter().chain(calls)).join("\n").into();
    } else if message["role"] == "tool" {
        // With a bare result, which looks like the user's words, the model tends to repeat its call.
        message["content"] = format!("<tool_response>\n{}\n</tool_response>", said.unwrap_or_default()).into();
    }
}

fn make_text_reasoning(message: &mut Value) {
    if let Some(said) = text(message, "content") {
        let both = Vec::from_iter(text(message, "reasoning_content").into_iter().chain([said])).join("\n\n");
        (message["reasoning_content"], message["content"]) = (both.into(), "".into());
    }
}

/// Each call is followed by its own result, which the template takes to be that of the last call.
fn one_call_a_turn(mut messages: Vec<Value>) -> Vec<Value> {
    let mut turns = Vec::new();
    while !messages.is_empty() {
        let whole = messages.remove(0);
        for (index, call) in calls_of(&whole).iter().enumerate() {
            let mut turn = if index == 0 { whole.clone() } else { message("assistant", "") };
            turn["tool_calls"] = json!([call]);
            turns.push(turn);
            let mut results = messages.iter().take_while(|later| later["role"] == "tool");
            turns.extend(results.position(|result| result["tool_call_id"] == call["id"]).map(|at| messages.remove(at)));
        }
        turns.extend(calls_of(&whole).is_empty().then_some(whole));
    }
    turns
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn calls_keep_their_own_results_and_the_text_beside_them_stays_before_them() {
        let call = |id: &str| json!({"id": id, "function": {"name": id, "arguments": {}}});
        let result = |id: &str| json!({"role": "tool", "tool_call_id": id, "name": id, "content": id.to_uppercase()});
        let calling = json!({"role": "assistant", "content": "Wait.", "reasoning_content": "So.", "tool_calls": [call("f"), call("g")]});
        let render = |template: &str| {
            let template = ChatTemplate::compile(&json!({}), Path::new(""), template.to_owned()).unwrap();
            let messages = template.adapted(vec![message("user", "?"), calling.clone(), result("g"), result("f")]);
            template.render(&messages, &[], Some(false)).unwrap()
        };
        let gemma = render(include_str!("templates/gemma4.jinja"));
        assert!(
            gemma.contains("thought\nSo.\n\nWait.\n<channel|><|tool_call>") && gemma.ends_with("<tool_response|>"),
            "{gemma}"
        );
        let harmony = render(include_str!("templates/gpt-oss.jinja"));
        let places =
            ["So.\n\nWait.", "to=functions.f", ">F<", "to=functions.g", ">G<"].map(|part| harmony.find(part).unwrap());
        assert!(places.is_sorted(), "{harmony}");
    }
}
