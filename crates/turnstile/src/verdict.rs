//! Judges an answer: extraction if it was asked for, then the door check, then the caller's rules.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Request, Violation};

type Check = dyn Fn(&str, &Value) -> Vec<Violation> + Send + Sync;

/// A check of a document that fits the schema, as text and parsed.
#[derive(Clone)]
pub(crate) struct Rule(Arc<Check>);

impl Rule {
    pub(crate) fn new(check: impl Fn(&str, &Value) -> Vec<Violation> + Send + Sync + 'static) -> Self {
        Self(Arc::new(check))
    }

    /// A document that is no `T` breaks the rule.
    pub(crate) fn on_type<T: DeserializeOwned>(
        rule: impl Fn(&T) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self::new(move |_, value| {
            let verdict =
                read_as(value).and_then(|typed| rule(&typed).map_err(|text| Violation::new("", "rule", text)));
            Vec::from_iter(verdict.err())
        })
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rule")
    }
}

pub(crate) fn read_as<T: DeserializeOwned>(value: &Value) -> Result<T, Violation> {
    T::deserialize(value)
        .map_err(|error| Violation::new("", "rust", format!("The program cannot read the document: {error}.")))
}

pub(crate) struct Verdict {
    /// Where in the answer the document is, if it is not the whole.
    pub extracted: Option<Range<usize>>,
    pub value: Result<Value, Vec<Violation>>,
}

impl Verdict {
    /// `is_damaged` says that U+FFFD in `answer` may stand for bytes that were not UTF-8.
    pub(crate) fn on(answer: &str, is_damaged: bool, request: &Request) -> Self {
        let door = &request.schema.0.door;
        let (extracted, value) = if request.extract { door.extract(answer) } else { (None, door.check(answer)) };
        let document = &answer[extracted.clone().unwrap_or(0..answer.len())];
        let value = value.and_then(|value| {
            if is_damaged && document.contains(char::REPLACEMENT_CHARACTER) {
                return Err(vec![Violation::new("", "json", "The text is not valid UTF-8; write whole characters.")]);
            }
            let mut broken = Vec::from_iter(request.rules.iter().flat_map(|rule| rule.0(document, &value)));
            broken.dedup();
            if broken.is_empty() { Ok(value) } else { Err(broken) }
        });
        Self { extracted, value }
    }
}
