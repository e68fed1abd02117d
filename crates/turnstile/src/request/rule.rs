//! A caller's own check of an answer.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Violation;

type Check = dyn Fn(&str, &Value) -> Vec<Violation> + Send + Sync;

/// A check of an answer that fits the schema, as text and parsed.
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
            let result = read_as(value).and_then(|typed| rule(&typed).map_err(|text| Violation::new("", "rule", text)));
            Vec::from_iter(result.err())
        })
    }

    pub(crate) fn check(&self, text: &str, value: &Value) -> Vec<Violation> {
        self.0(text, value)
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
