//! Values as Python writes them, which is how models saw them in training.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, Value};

use super::jinja::failure;

/// How the values inside a list or a dict are written.
struct Notation {
    /// Between items, and after a key.
    separators: [String; 2],
    indent: Option<String>,
    sorts_keys: bool,
    is_json: bool,
    is_ascii: bool,
}

/// `str(value)`.
pub(super) fn to_text(value: &Value) -> String {
    match value.kind() {
        ValueKind::Undefined | ValueKind::String => value.to_string(),
        _ => Notation { is_json: false, ..Notation::json() }.write(value, 0),
    }
}

/// `json.dumps`, with `ensure_ascii` off by default. Jinja's own filter escapes for HTML.
pub(super) fn to_json(value: &Value, ensure_ascii: Option<Value>, options: Kwargs) -> Result<String, Error> {
    let option = |name| Ok::<_, Error>(options.get::<Option<Value>>(name)?.unwrap_or_default());
    let mut notation = Notation::json();
    notation.is_ascii = ensure_ascii.unwrap_or(option("ensure_ascii")?).is_true();
    notation.sorts_keys = option("sort_keys")?.is_true();
    let indent = option("indent")?;
    notation.indent = indent.as_str().map(str::to_owned).or(indent.as_usize().map(|width| " ".repeat(width.min(64))));
    if let Some(separators) = options.get::<Option<Vec<String>>>("separators")? {
        notation.separators = separators.try_into().map_err(|_| failure("tojson takes two separators"))?;
    } else if notation.indent.is_some() {
        notation.separators[0] = ",".to_owned();
    }
    options.assert_all_used()?;
    if value.is_undefined() {
        return Err(failure("tojson was given an undefined value"));
    }
    Ok(notation.write(value, 0))
}

/// `value` on one line, with a space after each `,` and `:`, as the masks have a model write it.
pub fn spaced_json(value: &serde_json::Value) -> String {
    Notation::json().write(&Value::from_serialize(value), 0)
}

impl Notation {
    fn json() -> Self {
        Self {
            separators: [", ", ": "].map(str::to_owned),
            indent: None,
            sorts_keys: false,
            is_json: true,
            is_ascii: false,
        }
    }

    fn write(&self, value: &Value, depth: usize) -> String {
        let mut items = Vec::from_iter(value.try_iter().into_iter().flatten().filter(|_| value.as_str().is_none()));
        match value.kind() {
            ValueKind::Undefined | ValueKind::None => (if self.is_json { "null" } else { "None" }).to_owned(),
            ValueKind::Bool if self.is_json => value.is_true().to_string(),
            ValueKind::Bool => (if value.is_true() { "True" } else { "False" }).to_owned(),
            ValueKind::Number if !value.is_integer() => float(f64::try_from(value.clone()).unwrap_or(f64::NAN)),
            ValueKind::String => self.quoted(value.as_str().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable => {
                self.joined("[]", items.iter().map(|item| self.write(item, depth + 1)), depth)
            }
            ValueKind::Map => {
                if self.sorts_keys {
                    items.sort();
                }
                let member = |key: &Value| {
                    let name = if self.is_json { self.quoted(&to_text(key)) } else { self.write(key, depth) };
                    name + &self.separators[1] + &self.write(&value.get_item(key).unwrap_or_default(), depth + 1)
                };
                self.joined("{}", items.iter().map(member), depth)
            }
            _ => value.to_string(),
        }
    }

    fn joined(&self, brackets: &str, items: impl Iterator<Item = String>, depth: usize) -> String {
        let line =
            |depth| self.indent.as_ref().map_or_else(String::new, |indent| format!("\n{}", indent.repeat(depth)));
        let items = Vec::from_iter(items.map(|item| line(depth + 1) + &item));
        let (open, close) = brackets.split_at(1);
        if items.is_empty() {
            brackets.to_owned()
        } else {
            format!("{open}{}{}{close}", items.join(&self.separators[0]), line(depth))
        }
    }

    fn quoted(&self, text: &str) -> String {
        if self.is_json {
            let escaped = |character: char| match character {
                // These two mark a placeholder of the prompt's writer.
                '\u{FDD0}' | '\u{FDD1}' => character.to_string(),
                '\u{7F}'.. if self.is_ascii => {
                    character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
                }
                _ => character.to_string(),
            };
            return serde_json::Value::from(text).to_string().chars().map(escaped).collect();
        }
        let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
        let escaped = |character: char| match character {
            '\\' | '\n' | '\r' | '\t' => character.escape_default().to_string(),
            _ if character == quote => format!("\\{quote}"),
            _ if character.is_control() => format!("\\x{:02x}", u32::from(character)),
            _ => character.to_string(),
        };
        format!("{quote}{}{quote}", String::from_iter(text.chars().map(escaped)))
    }
}

/// Rust's debug form turns to an exponent at the same sizes, but gives it no sign and no second digit.
fn float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}
