//! An arm: a way of getting the document, with any change of key order or white space.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;
use turnstile::{KeyOrder, Mode, Style, Whitespace};
use turnstile_input::internal::subschemas_mut;

/// One of the things that are compared, such as `door` or `turnstile:compact`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arm {
    name: String,
    pub(crate) mode: Mode,
    /// Whether the model first answers freely, without the schema.
    pub(crate) drafts: bool,
    pub(crate) style: Style,
    /// Whether the schema declares each object's keys back to front.
    pub(crate) is_reversed: bool,
}

impl Arm {
    /// The arms of a comparison that names none.
    pub const DEFAULT: &str = "sign,json,door,turnstile,draft";

    /// Whether two arms are the same, in whatever order their changes are written.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        *self == Self { name: self.name.clone(), ..*other }
    }
}

impl FromStr for Arm {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.trim();
        let mut parts = name.split(':');
        let (mode, drafts) = match parts.next() {
            Some("sign") => (Mode::Sign, false),
            Some("json") => (Mode::Json, false),
            Some("door") => (Mode::Door, false),
            Some("turnstile") => (Mode::Turnstile, false),
            Some("draft") => (Mode::Turnstile, true),
            _ => return Err("an arm is sign, json, door, turnstile or draft".to_owned()),
        };
        let (mut style, mut is_reversed, mut whitespace) = (mode.default_style(), false, None);
        for change in parts {
            let takes_whitespace = whitespace.is_none() && matches!(mode, Mode::Turnstile | Mode::Json);
            match change {
                "reversed" => is_reversed = true,
                "any-order" if mode == Mode::Turnstile => style.key_order = KeyOrder::Any,
                "compact" if takes_whitespace => whitespace = Some(Whitespace::Compact),
                "spaced" if takes_whitespace => whitespace = Some(Whitespace::Spaced),
                "flexible" if takes_whitespace => whitespace = Some(Whitespace::Flexible),
                _ => {
                    return Err(format!(
                        ":{change} does not apply here. Any arm takes :reversed; json, turnstile and draft take one of \
                         :compact, :spaced and :flexible; turnstile and draft take :any-order"
                    ));
                }
            }
        }
        style.whitespace = whitespace.unwrap_or(style.whitespace);
        Ok(Self { name: name.to_owned(), mode, drafts, style, is_reversed })
    }
}

impl fmt::Display for Arm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Turns around the keys that each object declares and requires.
pub(crate) fn reverse_keys(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        *properties = std::mem::take(properties).into_iter().rev().collect();
    }
    schema.get_mut("required").and_then(Value::as_array_mut).into_iter().for_each(|names| names.reverse());
    subschemas_mut(schema).into_iter().for_each(|(_, subschema)| reverse_keys(subschema));
}
