//! Reads text as exactly one JSON document, and names the cause when it is something else.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use turnstile_input::internal::child_pointer;

use crate::depth::MAX_NESTING;
use crate::error::Violation;
use crate::wording::quoted;

const WHITESPACE: [char; 4] = [' ', '\t', '\n', '\r'];

/// Parses `text`. Unlike `serde_json`, it rejects a repeated key, since readers disagree on which value counts.
pub(crate) fn parse(text: &str) -> Result<Value, Violation> {
    let fault = Fault::default();
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = Strict(&fault).deserialize(&mut reader).map_err(|error| explain(text, &error, &fault))?;
    match reader.end() {
        Ok(()) => Ok(value),
        // Prose such as "5 units" starts with a document by accident.
        Err(_) if !value.is_object() && !value.is_array() && text.contains(['{', '[']) => Err(leading_text(text)),
        Err(error) => Err(Violation::unreadable(
            "",
            format!(
                "There is more text after the JSON document, at line {} column {}; write one document and nothing else.",
                error.line(),
                error.column()
            ),
        )),
    }
}

fn leading_text(text: &str) -> Violation {
    let (prose, _) = text.split_once(['{', '[']).unwrap_or((text, ""));
    let prose = quoted(prose.trim_matches(WHITESPACE));
    Violation::unreadable("", format!("There is text before the JSON document ({prose}); write the document alone."))
}

fn explain(text: &str, error: &serde_json::Error, fault: &Fault) -> Violation {
    let body = text.trim_matches(WHITESPACE);
    let place = format!("line {} column {}", error.line(), error.column());
    // `serde_json` tells its syntax errors apart by their messages alone.
    let cause = error.to_string();
    let is_lone_surrogate = cause.contains("surrogate") || cause.starts_with("unexpected end of hex escape");
    let mut path = fault.path.take();

    let message = if let Some(key) = fault.repeated_key.take() {
        format!("The key {} is repeated; write it once.", quoted(&key))
    } else if body.is_empty() {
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

/// Where parsing failed. The path grows from its end as the error leaves each container.
#[derive(Default)]
struct Fault {
    path: Cell<String>,
    repeated_key: Cell<Option<String>>,
}

impl Fault {
    fn within(&self, key: &str) {
        self.path.set(child_pointer("", key) + &self.path.take());
    }
}

#[derive(Clone, Copy)]
struct Strict<'a>(&'a Fault);

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) =
            access.next_element_seed(self).inspect_err(|_| self.0.within(&items.len().to_string()))?
        {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            if members.contains_key(&key) {
                self.0.within(&key);
                self.0.repeated_key.set(Some(key));
                return Err(de::Error::custom("repeated key"));
            }
            let value = access.next_value_seed(self).inspect_err(|_| self.0.within(&key))?;
            members.insert(key, value);
        }
        Ok(Value::Object(members))
    }
}
