//! Reads a request's JSON field by field, so that each fault names its place and no field goes unnoticed.

use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use turnstile_check::internal::parse_schema;

use crate::failure::{Failure, Result};

/// The members of an object that have not been read yet. One that is null counts as absent.
pub(crate) struct Fields {
    members: Map<String, Value>,
    pub path: String,
}

impl Fields {
    /// A repeated key is refused, because it could hide a keyword of a schema.
    pub(crate) fn parse(body: &[u8]) -> Result<Self> {
        let fault =
            |cause| Failure::new(StatusCode::BAD_REQUEST, "invalid_json", format!("the request's body: {cause}"));
        let text = str::from_utf8(body).map_err(|error| fault(format!("it is not UTF-8: {error}")))?;
        match parse_schema(text).map_err(|error| fault(error.to_string()))? {
            object @ Value::Object(_) => Self::of(object, String::new()),
            _ => Err(fault("it must be a JSON object".to_owned())),
        }
    }

    pub(crate) fn of(value: Value, path: String) -> Result<Self> {
        let Value::Object(mut members) = value else { return Err(Failure::invalid(&path, "it must be an object")) };
        members.retain(|_, member| !member.is_null());
        Ok(Self { members, path })
    }

    /// The objects in `value`, which has to be an array.
    pub(crate) fn each(value: Value, path: &str) -> Result<Vec<Self>> {
        let Value::Array(items) = value else { return Err(Failure::invalid(path, "it must be an array")) };
        items.into_iter().zip(0..).map(|(item, index)| Self::of(item, format!("{path}[{index}]"))).collect()
    }

    pub(crate) fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) }
    }

    pub(crate) fn invalid(&self, name: &str, message: impl AsRef<str>) -> Failure {
        Failure::invalid(&self.path_of(name), message)
    }

    pub(crate) fn unsupported(&self, name: &str, message: impl AsRef<str>) -> Failure {
        Failure::unsupported(&self.path_of(name), message)
    }

    /// A copy of a member, which stays unread.
    pub(crate) fn peek(&self, name: &str) -> Option<Value> {
        self.members.get(name).cloned()
    }

    pub(crate) fn take(&mut self, name: &str) -> Option<Value> {
        self.members.shift_remove(name)
    }

    pub(crate) fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        // Some languages write every number with a fraction.
        let whole = |value: Value| match value.as_f64() {
            Some(number) if value.is_f64() && number == f64::from(number as i32) => (number as i32).into(),
            _ => value,
        };
        self.take(name)
            .map(whole)
            .map(serde_json::from_value)
            .transpose()
            .map_err(|error| self.invalid(name, error.to_string()))
    }

    pub(crate) fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| self.invalid(name, "it is missing"))
    }

    /// An absent object reads as an empty one.
    pub(crate) fn object(&mut self, name: &str) -> Result<Self> {
        Self::of(self.take(name).unwrap_or_else(|| Map::new().into()), self.path_of(name))
    }

    /// An absent array reads as an empty one.
    pub(crate) fn objects(&mut self, name: &str) -> Result<Vec<Self>> {
        self.take(name).map_or(Ok(Vec::new()), |items| Self::each(items, &self.path_of(name)))
    }

    /// For fields that cannot change a reply.
    pub(crate) fn ignore(&mut self, names: &[&str]) {
        self.members.retain(|name, _| !names.contains(&name.as_str()));
    }

    /// For a feature that is not supported, and that `neutral` does not ask for.
    pub(crate) fn only(&mut self, name: &str, neutral: impl Into<Value>) -> Result<()> {
        let neutral = neutral.into();
        match self.take(name) {
            Some(value) if value != neutral && value.as_f64().is_none_or(|number| neutral.as_f64() != Some(number)) => {
                Err(self.unsupported(name, format!("only {neutral} is supported")))
            }
            _ => Ok(()),
        }
    }

    /// Whether a field is there, and is not false, 0 or an empty value.
    pub(crate) fn switch(&mut self, name: &str) -> Result<bool> {
        match self.take(name) {
            Some(Value::Bool(true)) => Ok(true),
            Some(value) if !is_empty(&value) => Err(self.invalid(name, "it must be true or false")),
            _ => Ok(false),
        }
    }

    /// For features that are not supported, and that false, 0 or an empty value does not ask for.
    pub(crate) fn off(&mut self, names: &[&str]) -> Result<()> {
        names.iter().try_for_each(|name| match self.take(name) {
            Some(value) if !is_empty(&value) => Err(self.unsupported(name, "this is not supported; leave it out")),
            _ => Ok(()),
        })
    }

    pub(crate) fn unread(&self) -> Vec<String> {
        self.members.keys().cloned().collect()
    }

    /// Refuses whatever has not been read, since it might have been meant to change the reply.
    pub(crate) fn finish(self) -> Result<()> {
        let unread = self.members.keys().next();
        unread.map_or(Ok(()), |name| Err(self.unsupported(name, "this parameter is not supported; leave it out")))
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        other => other == false || other == "" || other.as_f64() == Some(0.0),
    }
}
