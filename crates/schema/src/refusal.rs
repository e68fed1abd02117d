//! Why a schema is not compiled, and where.

use std::fmt;

use serde_json::Value;
use turnstile_input::internal::child_pointer;

/// The class of a [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RefusalKind {
    /// The text is not a JSON Schema.
    Invalid,
    /// The schema is sound, but asks for something that cannot be enforced while decoding.
    Unsupported,
    /// No document fits the schema.
    Unsatisfiable,
    /// The schema is past one of the [`Limits`](crate::Limits).
    Limit,
    /// The token budget is too small for the shortest document.
    Budget,
}

impl RefusalKind {
    /// The name used in case files.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Unsupported => "unsupported",
            Self::Unsatisfiable => "unsatisfiable",
            Self::Limit => "limit",
            Self::Budget => "budget",
        }
    }
}

/// A schema that will not be enforced, with the place and the way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    kind: RefusalKind,
    pointer: String,
    message: String,
}

impl Refusal {
    /// A refusal of the schema as a whole.
    #[doc(hidden)]
    pub fn whole(kind: RefusalKind, message: String) -> Self {
        Self { kind, pointer: String::new(), message }
    }

    /// A refusal at a JSON pointer.
    #[doc(hidden)]
    pub fn at(kind: RefusalKind, pointer: String, message: String) -> Self {
        Self { kind, pointer, message }
    }

    /// The class of the refusal.
    pub fn kind(&self) -> RefusalKind {
        self.kind
    }

    /// The JSON pointer of the keyword or subschema at fault. It is empty for the schema as a whole.
    pub fn pointer(&self) -> &str {
        &self.pointer
    }

    /// What is wrong, without the pointer.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.pointer.is_empty() {
            write!(f, "{}: ", turnstile_input::internal::visible(&self.pointer))?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// A value in the schema's JSON, known by its address. Its pointer is worked out only for a refusal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Place(usize);

impl Place {
    pub(crate) fn of(value: &Value) -> Self {
        Self(std::ptr::from_ref(value).addr())
    }

    pub(crate) fn pointer_in(self, value: &Value) -> Option<String> {
        if self == Self::of(value) {
            return Some(String::new());
        }
        match value {
            Value::Array(items) => {
                items.iter().enumerate().find_map(|(i, item)| Some(format!("/{i}{}", self.pointer_in(item)?)))
            }
            Value::Object(members) => members.iter().find_map(|(key, member)| {
                let rest = self.pointer_in(member)?;
                Some(child_pointer("", key) + &rest)
            }),
            _ => None,
        }
    }
}

/// A refusal on its way up. The innermost caller that knows a place gives it one.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    kind: RefusalKind,
    place: Place,
    message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub(crate) fn new(kind: RefusalKind, message: impl Into<String>) -> Self {
        Self { kind, place: Place::default(), message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Invalid, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Unsupported, message)
    }

    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Limit, message)
    }

    pub(crate) fn kind(&self) -> RefusalKind {
        self.kind
    }

    pub(crate) fn at(mut self, place: Place) -> Self {
        if self.place == Place::default() {
            self.place = place;
        }
        self
    }

    pub(crate) fn into_refusal(self, schema: &Value) -> Refusal {
        Refusal { kind: self.kind, pointer: self.place.pointer_in(schema).unwrap_or_default(), message: self.message }
    }
}
