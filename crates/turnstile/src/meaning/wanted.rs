//! Reads a value that the model wrote without the mask. It need not be JSON: `$12,480.75` has no quotes.

use serde_json::Value;

use crate::outline::string_length;
use crate::utf8::complete_text;

/// What a copy of a schema, or of a sketch, starts with.
const KEYWORDS: &str = "$ref additionalProperties allOf anyOf default description enum exclusiveMaximum exclusiveMinimum format \
    items maxItems maxLength maximum minItems minLength minimum multipleOf oneOf pattern properties required title type";
const TYPES: [&str; 5] = ["string", "integer", "number", "boolean", "array"];

/// What the model would have written.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    /// As it was written, with any quotes.
    raw: String,
    /// Whether the model had more to write.
    pub is_cut: bool,
}

/// The end of the value that `text` starts with, after any white space, once that is sure.
pub(crate) fn value_end(text: &[u8]) -> Option<usize> {
    let start = text.iter().position(|byte| !byte.is_ascii_whitespace())?;
    if text[start] == b'"' {
        return Some(start + string_length(&text[start..])?);
    }
    let (is_container, mut depth, mut at) = (b"[{".contains(&text[start]), 0, start);
    loop {
        match (text.get(at)?, is_container) {
            (b'"', true) => at += string_length(&text[at..])? - 1,
            (b'[' | b'{', true) => depth += 1,
            (b']' | b'}', true) if depth == 1 => return Some(at + 1),
            (b']' | b'}', true) => depth -= 1,
            (b']' | b'}' | b'\n' | b'"', false) => return Some(at),
            // A comma between digits is part of the number.
            (b',', false) if !text[at.saturating_sub(1)].is_ascii_digit() || !text.get(at + 1)?.is_ascii_digit() => {
                return Some(at);
            }
            _ => {}
        }
        at += 1;
    }
}

impl Wanted {
    /// `has_ended` says that the model wrote nothing more, so that a value that it left open is whole even so.
    pub(crate) fn read(text: &[u8], has_ended: bool) -> Self {
        let end = value_end(text);
        let mut raw = complete_text(&text[..end.unwrap_or(text.len())]).trim_start().to_owned();
        if end.is_none() && raw.starts_with('"') {
            // Such a string runs on into what should have followed it.
            if has_ended {
                raw.truncate(raw.trim_end_matches(|c: char| c.is_whitespace() || "}]`".contains(c)).len());
            }
            raw.truncate(raw.rfind('\\').filter(|at| at + 6 > raw.len()).unwrap_or(raw.len()));
            raw.push('"');
        }
        Self { raw: raw.trim_end().to_owned(), is_cut: end.is_none() && !has_ended }
    }

    /// Whether it is nothing, or only a copy of the schema in the prompt, and so tells nothing of what the model meant.
    pub(crate) fn says_nothing(&self) -> bool {
        let first_key = self.raw.strip_prefix('{').and_then(|rest| rest.split('"').nth(1));
        let first_word = self.raw.trim_start_matches('[').split(|c: char| !c.is_alphabetic()).next();
        self.raw.is_empty()
            || first_key.is_some_and(|key| KEYWORDS.split_whitespace().any(|keyword| keyword == key))
            || first_word.is_some_and(|word| TYPES.contains(&word))
    }

    pub(crate) fn is_list(&self) -> bool {
        self.raw.starts_with('[')
    }

    /// Models write line breaks in a string as they are.
    pub(super) fn value(&self) -> Option<Value> {
        let escaped = || self.raw.replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t");
        serde_json::from_str(&self.raw).or_else(|_| serde_json::from_str(&escaped())).ok()
    }

    /// Its JSON, if it is JSON. That of a string has no needless escape.
    pub(crate) fn json(&self) -> Option<String> {
        Some(match self.value()? {
            text @ Value::String(_) => text.to_string(),
            _ => self.raw.clone(),
        })
    }

    /// Of a string that was cut, its JSON without the closing quote.
    pub(crate) fn start_of_string(&self) -> Option<String> {
        Some(self.json().filter(|json| self.is_cut && json.starts_with('"'))?.strip_suffix('"')?.to_owned())
    }

    /// A number keeps its digits, which a `Value` would round.
    pub(super) fn scalars(&self) -> Vec<String> {
        match self.value() {
            Some(Value::Number(_)) => vec![self.raw.clone()],
            Some(value) => super::scalars(&value),
            None => vec![self.raw.trim_matches(['"', '\'']).to_owned()],
        }
    }

    /// Its text, or that of the one scalar in it, as in `["red"]`. An empty array says nothing.
    pub(super) fn only_scalar(&self) -> Option<String> {
        let mut scalars = self.scalars();
        (scalars.len() <= 1).then(|| scalars.pop().unwrap_or_default())
    }

    /// For people: a string without its quotes, and an ellipsis if there was more.
    pub(crate) fn shown(&self) -> String {
        let text = if self.raw.starts_with('"') { self.only_scalar() } else { None };
        text.unwrap_or_else(|| self.raw.clone()) + if self.is_cut { "…" } else { "" }
    }
}
