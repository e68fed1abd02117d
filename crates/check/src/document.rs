//! Reads text as exactly one JSON document, and names the cause when it is something else.

use serde_json::Value;
use turnstile_input::internal::{JsonFault, read_json};

use crate::depth::MAX_NESTING;
use crate::error::Violation;
use crate::wording::quoted;

const WHITESPACE: [char; 4] = [' ', '\t', '\n', '\r'];

pub(crate) fn parse(text: &str) -> Result<Value, Violation> {
    read_json(text).map_err(|fault| explain(text, fault))
}

/// Why `text` is not one document.
pub(crate) fn explain(text: &str, fault: JsonFault) -> Violation {
    match fault {
        JsonFault::Syntax { pointer, error } => explain_syntax(text, pointer, &error),
        JsonFault::RepeatedKey { pointer, key } => Violation::unreadable(pointer, repetition_of(&key)),
        // Prose such as "5 units" starts with a document by accident.
        JsonFault::Trailing { is_container: false, .. } if text.contains(['{', '[']) => leading_text(text),
        JsonFault::Trailing { error, .. } => Violation::unreadable(
            "",
            format!(
                "There is more text after the JSON document, at line {} column {}; write one document and nothing else.",
                error.line(),
                error.column()
            ),
        ),
    }
}

pub(crate) fn repetition_of(key: &str) -> String {
    format!("The key {} is repeated; write it once.", quoted(key))
}

fn leading_text(text: &str) -> Violation {
    let (prose, _) = text.split_once(['{', '[']).unwrap_or((text, ""));
    let prose = quoted(prose.trim_matches(WHITESPACE));
    Violation::unreadable("", format!("There is text before the JSON document ({prose}); write the document alone."))
}

fn explain_syntax(text: &str, mut path: String, error: &serde_json::Error) -> Violation {
    let body = text.trim_matches(WHITESPACE);
    let place = format!("line {} column {}", error.line(), error.column());
    // `serde_json` tells its syntax errors apart by their messages alone.
    let cause = error.to_string();
    let is_lone_surrogate = cause.contains("surrogate") || cause.starts_with("unexpected end of hex escape");

    let message = if body.is_empty() {
        "The text is empty; write one JSON document.".to_owned()
    } else if body.starts_with("```") || body.starts_with("~~~") {
        "The text is inside a Markdown code fence; write the JSON document alone, with no fence.".to_owned()
    } else if !body.starts_with(['{', '[', '"']) && body.contains(['{', '[']) {
        return leading_text(text);
    } else if error.is_eof() {
        "The text ends before the JSON document is complete; finish every string, array and object.".to_owned()
    } else if cause.starts_with("recursion limit") {
        path.clear();
        format!("Arrays and objects nest more than {MAX_NESTING} levels deep at {place}; nest them less.")
    } else if is_lone_surrogate {
        format!("A string holds a lone surrogate escape at {place}; write the whole character.")
    } else if cause.starts_with("number out of range") {
        format!("The number at {place} is too large for a 64-bit float; write a smaller one.")
    } else {
        format!("The text is not valid JSON: {cause}.")
    };
    Violation::unreadable(path, message)
}
