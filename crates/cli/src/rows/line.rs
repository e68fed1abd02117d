//! A row of JSON Lines.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;
use turnstile::internal::Cells;

use crate::input::{BYTE_ORDER_MARK, WHITESPACE};

pub type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// A line that is not blank.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub text: &'a str,
    /// The encoding in which it is not valid.
    malformed: Option<&'static str>,
}

impl<'a> Line<'a> {
    /// `malformed` is about the whole file.
    pub(super) fn new(text: &'a str, malformed: Option<&'static str>) -> Self {
        let malformed = malformed.filter(|_| text.contains(char::REPLACEMENT_CHARACTER));
        Self { text: Self::trimmed(text), malformed }
    }

    /// Files that were joined have a byte-order mark where each began.
    pub(super) fn trimmed(text: &str) -> &str {
        text.trim_start_matches(BYTE_ORDER_MARK).trim_matches(WHITESPACE)
    }

    /// Adds those of its keys that are new, in their order.
    pub(super) fn add_keys(&self, known: &mut Vec<String>) {
        let own = serde_json::from_str::<BTreeMap<&str, IgnoredAny>>(self.text);
        if !own.is_ok_and(|own| own.keys().all(|key| known.iter().any(|other| other == key))) {
            let new =
                self.cells().unwrap_or_default().into_iter().map(|(key, _)| key).filter(|key| !known.contains(key));
            known.extend(Vec::from_iter(new));
        }
    }

    pub(super) fn id(&self) -> Option<&'a RawValue> {
        let fields = self.fields().ok()?;
        fields.get(if Self::is_openais(&fields) { "custom_id" } else { "id" }).copied()
    }

    /// Whether it is in the format of OpenAI's batch interface.
    pub fn is_openais(fields: &Fields<'_>) -> bool {
        fields.contains_key("custom_id") && fields.contains_key("body") && !fields.contains_key("prompt")
    }

    pub(super) fn is_a_request(&self) -> bool {
        let may_be =
            self.text.starts_with('"') || ["prompt", "messages", "custom_id"].iter().any(|key| self.text.contains(key));
        let has_one = |fields: Fields<'_>| {
            fields.contains_key("prompt") || fields.contains_key("messages") || Self::is_openais(&fields)
        };
        may_be && self.fields().is_ok_and(has_one)
    }

    /// A sentence for each field that is not used.
    pub fn unused(&self, is_used: impl Fn(&str) -> bool) -> Vec<String> {
        let unused = self.fields().unwrap_or_default().into_keys().filter(|name| !is_used(name));
        unused.map(|name| format!("the field {name:?} of the rows is not used")).collect()
    }

    pub fn prompt(&self) -> Result<String> {
        self.check_encoding()?;
        field(&self.fields()?, "prompt", "a string")?.context("it has no \"prompt\", and no --template is given")
    }

    pub fn check_encoding(&self) -> Result<()> {
        match self.malformed {
            Some(encoding) => bail!("it is not valid {encoding}; save the text as UTF-8"),
            None => Ok(()),
        }
    }

    /// A string stands for a prompt, and a field that is null for one that is absent.
    pub fn fields(&self) -> Result<Fields<'a>> {
        let Ok(mut fields) = serde_json::from_str::<Fields<'a>>(self.text) else {
            let value: &RawValue = self.parse()?;
            ensure!(value.get().starts_with('"'), NO_ROW);
            return Ok([("prompt".to_owned(), value)].into());
        };
        fields.retain(|_, value| value.get() != "null");
        Ok(fields)
    }

    pub(super) fn cells(&self) -> Result<Cells> {
        self.check_encoding()?;
        match self.parse()? {
            Value::Object(cells) => Ok(cells),
            prompt @ Value::String(_) => Ok(Cells::from_iter([("prompt".to_owned(), prompt)])),
            _ => bail!(NO_ROW),
        }
    }

    /// What is not a string stays as it was written.
    pub(super) fn texts(&self, columns: &[String]) -> Vec<String> {
        let fields = self.fields().unwrap_or_default();
        let text = |value: &&RawValue| serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
        columns.iter().map(|column| fields.get(column).map(text).unwrap_or_default()).collect()
    }

    /// The prompt or the last message, and the contexts that are texts.
    pub(super) fn texts_of_request(&self) -> Cells {
        let row = Value::Object(self.cells().unwrap_or_default());
        let last = |messages: &Value| Some(messages.as_array()?.last()?.get("content")?.clone());
        let prompt =
            row.get("prompt").cloned().or_else(|| last(&row["messages"])).or_else(|| last(&row["body"]["messages"]));
        let contexts =
            row["context"].as_object().into_iter().flatten().map(|(name, text)| (name.clone(), text.clone()));
        prompt
            .map(|text| ("prompt".to_owned(), text))
            .into_iter()
            .chain(contexts)
            .filter(|(_, text)| text.is_string())
            .collect()
    }

    fn parse<T: serde::Deserialize<'a>>(&self) -> Result<T> {
        serde_json::from_str(self.text).map_err(|error| {
            let cause = error.to_string();
            anyhow!(
                "it is not JSON: {} at column {}",
                cause.split(" at line ").next().unwrap_or_default(),
                error.column()
            )
        })
    }
}

const NO_ROW: &str = "it is neither an object nor a string";

pub fn field<T: DeserializeOwned>(fields: &Fields<'_>, name: &str, kind: &str) -> Result<Option<T>> {
    let read = |value: &&RawValue| {
        serde_json::from_str(value.get()).ok().with_context(|| format!("its {name:?} is not {kind}"))
    };
    fields.get(name).map(read).transpose()
}
