//! Shows values inside sentences, short enough to go back into a prompt.

use serde_json::Value;

const MAX_CHARACTERS: usize = 60;
const MAX_LISTED: usize = 12;

/// `text`, cut to at most `limit` characters and an ellipsis.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `text` as a short JSON string.
pub(crate) fn quoted(text: &str) -> String {
    Value::from(shortened(text, MAX_CHARACTERS)).to_string()
}

/// `value` as short JSON.
pub(crate) fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        other => shortened(&other.to_string(), MAX_CHARACTERS),
    }
}

/// `value` with its type, for when the type is the fault.
pub(crate) fn described(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(_) => value.to_string(),
        Value::Number(_) => format!("the number {value}"),
        Value::String(text) => format!("the string {}", quoted(text)),
        Value::Array(_) => "an array".to_owned(),
        Value::Object(_) => "an object".to_owned(),
    }
}

/// The first few of `values`, and how many are left out.
pub(crate) fn listed(values: &[Value]) -> String {
    let list = values.iter().take(MAX_LISTED).map(shown).collect::<Vec<_>>().join(", ");
    match values.len().saturating_sub(MAX_LISTED) {
        0 => list,
        more => format!("{list} or {more} more"),
    }
}

/// "1 item", "2 items".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
