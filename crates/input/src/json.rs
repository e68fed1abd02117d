//! The one reader of JSON text. Unlike `serde_json`, it rejects a repeated key, since readers disagree on which value
//! counts.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use crate::numbers::rounded_constant;
use crate::walk::child_pointer;

/// The first reason why a text is not exactly one JSON value.
#[derive(Debug)]
pub enum JsonFault {
    /// The syntax is wrong, or the nesting too deep.
    Syntax {
        /// The value that was being read.
        pointer: String,
        /// What is wrong there.
        error: serde_json::Error,
    },
    /// An object has a key twice.
    RepeatedKey {
        /// The member, so it ends with the key.
        pointer: String,
        /// The key.
        key: String,
    },
    /// More text follows a whole value.
    Trailing {
        /// Whether that value is an array or an object.
        is_container: bool,
        /// Where the rest starts.
        error: serde_json::Error,
    },
}

/// Why a text cannot be read as a schema.
#[derive(Debug)]
pub enum SchemaTextFault {
    /// It is not one JSON value.
    Json(JsonFault),
    /// Reading it would change the digits of a constant.
    Rounded {
        /// The constant.
        pointer: String,
        /// What it would become, and the way out.
        message: String,
    },
}

/// Reads exactly one JSON value.
pub fn read_json(text: &str) -> Result<Value, JsonFault> {
    let trail = Trail::default();
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = Strict(&trail).deserialize(&mut reader).map_err(|error| match trail.repeated_key.take() {
        Some(key) => JsonFault::RepeatedKey { pointer: trail.pointer.take(), key },
        None => JsonFault::Syntax { pointer: trail.pointer.take(), error },
    })?;
    match reader.end() {
        Ok(()) => Ok(value),
        Err(error) => Err(JsonFault::Trailing { is_container: value.is_object() || value.is_array(), error }),
    }
}

/// Reads a schema's text, so that no repeated key or digit of a constant is lost. It may start with a byte-order mark.
pub fn read_schema(text: &str) -> Result<Value, SchemaTextFault> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let json = read_json(text).map_err(SchemaTextFault::Json)?;
    match rounded_constant(text) {
        Some((pointer, message)) => Err(SchemaTextFault::Rounded { pointer, message }),
        None => Ok(json),
    }
}

/// Where reading failed. The pointer grows from its end as the error leaves each container.
#[derive(Default)]
struct Trail {
    pointer: Cell<String>,
    repeated_key: Cell<Option<String>>,
}

impl Trail {
    fn within(&self, key: &str) {
        self.pointer.set(child_pointer("", key) + &self.pointer.take());
    }
}

#[derive(Clone, Copy)]
struct Strict<'a>(&'a Trail);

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
            match members.entry(key) {
                Entry::Vacant(member) => {
                    let value = access.next_value_seed(self).inspect_err(|_| self.0.within(member.key()))?;
                    member.insert(value);
                }
                Entry::Occupied(member) => {
                    self.0.within(member.key());
                    self.0.repeated_key.set(Some(member.key().clone()));
                    return Err(de::Error::custom("repeated key"));
                }
            }
        }
        Ok(Value::Object(members))
    }
}
