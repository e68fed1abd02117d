//! The compiled schema.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use turnstile_input::internal::{JsonFault, SchemaTextFault, read_schema, unwrapped};

use crate::read::Known;
use crate::rules::Rules;
use crate::term::Terms;
use crate::{Context, Limits, Refusal, RefusalKind, lower, read};

/// A JSON Schema that can be enforced while decoding, and that at least one document fits. Clones share their storage.
///
/// A schema that is still wrapped as a `response_format` or a tool definition is unwrapped first.
///
/// ```
/// use turnstile_schema::{RefusalKind, Schema};
///
/// assert!(Schema::parse(r#"{"type": "integer", "maximum": 5}"#).is_ok());
///
/// let refusal = Schema::parse(r#"{"properties": {"code": {"pattern": "(a)\\1"}}}"#).unwrap_err();
/// assert_eq!(refusal.kind(), RefusalKind::Unsupported);
/// assert_eq!(refusal.pointer(), "/properties/code/pattern");
/// ```
#[derive(Clone)]
pub struct Schema(Arc<Compiled>);

struct Compiled {
    json: Value,
    rules: Rules,
    limits: Limits,
}

impl Schema {
    /// Compiles a schema's JSON text within the default [`Limits`]. A repeated key is refused.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        Self::parse_within(text, &Limits::default())
    }

    /// Compiles a schema within the default [`Limits`].
    pub fn new(json: Value) -> Result<Self, Refusal> {
        Self::new_within(json, &Limits::default())
    }

    /// Compiles a schema's JSON text.
    pub fn parse_within(text: &str, limits: &Limits) -> Result<Self, Refusal> {
        Self::new_within(parse(text, limits)?, limits)
    }

    /// Compiles a schema.
    pub fn new_within(json: Value, limits: &Limits) -> Result<Self, Refusal> {
        Self::grounded(json, &Context::new(), limits)
    }

    /// Compiles a schema whose `x-quote-of` and `x-one-of` keywords name texts and lists in `context`.
    pub fn grounded(json: Value, context: &Context, limits: &Limits) -> Result<Self, Refusal> {
        let json = admit(json, limits)?;
        let mut terms = Terms::new();
        let rules = read::read(&json, &mut terms, &mut Known::new(context, None), limits)
            .and_then(|root| lower::lower(terms, root, limits))
            .map_err(|fault| fault.into_refusal(&json))?;
        Ok(Self::of_rules(json, rules, limits))
    }

    pub(crate) fn of_rules(json: Value, rules: Rules, limits: &Limits) -> Self {
        Self(Arc::new(Compiled { json, rules, limits: limits.clone() }))
    }

    /// The schema as it was given, less any wrapper.
    pub fn json(&self) -> &Value {
        &self.0.json
    }

    /// The limits that it was compiled within.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The objects that declare exactly `keys` keep them in that order in every style. It must not have been cloned.
    #[doc(hidden)]
    #[must_use]
    pub fn keeping_order_of(mut self, keys: &[&str]) -> Self {
        let compiled = Arc::get_mut(&mut self.0).expect("it has not been cloned");
        for rule in &mut compiled.rules.objects {
            let declared = rule.properties.iter().take(rule.declared as usize).map(|property| &*property.name);
            rule.is_always_ordered = declared.eq(keys.iter().copied());
        }
        self
    }

    /// An estimate of the memory that it holds, in bytes.
    #[doc(hidden)]
    pub fn heap_size(&self) -> usize {
        size_of::<Compiled>() + json_size(self.json()) + self.rules().heap_size()
    }

    /// The rules that a matcher follows.
    #[doc(hidden)]
    #[inline]
    pub fn rules(&self) -> &Rules {
        &self.0.rules
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(self.json()).finish()
    }
}

/// Reads a schema's text, within the limit on its size.
pub fn parse(text: &str, limits: &Limits) -> Result<Value, Refusal> {
    parse_or(text, limits, |pointer, key| {
        Refusal::at(RefusalKind::Invalid, pointer, format!("the key {key:?} is repeated; write it once"))
    })
}

/// As [`parse`], with the caller's own error for a repeated key. `repeated` is given its pointer and the key.
pub fn parse_or<E: From<Refusal>>(
    text: &str,
    limits: &Limits,
    repeated: impl FnOnce(String, &str) -> E,
) -> Result<Value, E> {
    if text.len() > limits.schema_bytes {
        return Err(too_large(limits).into());
    }
    read_schema(text).map_err(|fault| match fault {
        SchemaTextFault::Json(JsonFault::RepeatedKey { pointer, key }) => repeated(pointer, &key),
        SchemaTextFault::Json(JsonFault::Syntax { error, .. } | JsonFault::Trailing { error, .. }) => {
            not_json(&error, limits).into()
        }
        SchemaTextFault::Rounded { pointer, message } => Refusal::at(RefusalKind::Unsupported, pointer, message).into(),
    })
}

fn not_json(error: &serde_json::Error, limits: &Limits) -> Refusal {
    match error.to_string() {
        message if message.starts_with("recursion limit") => too_deep(limits),
        message => Refusal::whole(RefusalKind::Invalid, format!("the schema is not JSON: {message}")),
    }
}

/// A schema without its wrapper, if it is within the limits on size and nesting.
pub fn admit(json: Value, limits: &Limits) -> Result<Value, Refusal> {
    if least_size(&json, limits.nesting).ok_or_else(|| too_deep(limits))? > limits.schema_bytes {
        return Err(too_large(limits));
    }
    match unwrapped(&json).map_err(|(pointer, message)| Refusal::at(RefusalKind::Invalid, pointer, message))? {
        Cow::Owned(inner) => Ok(inner),
        Cow::Borrowed(_) => Ok(json),
    }
}

/// A lower bound on the length of a value's text, or `None` if it nests more than `levels` deep.
fn least_size(value: &Value, levels: usize) -> Option<usize> {
    let below = |child| least_size(child, levels.checked_sub(1)?);
    match value {
        Value::String(text) => Some(text.len() + 2),
        Value::Array(items) => items.iter().map(|item| Some(below(item)? + 1)).sum(),
        Value::Object(members) => members.iter().map(|(key, member)| Some(key.len() + below(member)? + 4)).sum(),
        _ => Some(1),
    }
}

fn json_size(value: &Value) -> usize {
    // A member also has its key, its hash and a place in the index.
    const MEMBER: usize = size_of::<(String, u64, usize)>();
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(json_size).sum(),
            Value::Object(members) => members.iter().map(|(key, member)| MEMBER + key.len() + json_size(member)).sum(),
            _ => 0,
        }
}

fn too_large(limits: &Limits) -> Refusal {
    Refusal::whole(RefusalKind::Limit, format!("the schema is larger than the limit of {} bytes", limits.schema_bytes))
}

fn too_deep(limits: &Limits) -> Refusal {
    let levels = limits.nesting.min(Limits::default().nesting);
    let message = format!("the schema nests more than {levels} levels deep; move inner parts to $defs and use $ref");
    Refusal::whole(RefusalKind::Limit, message)
}
