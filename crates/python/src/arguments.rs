//! Arguments that several classes take.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use turnstile::{Context, KeyOrder, Style, UndeclaredKeys, Whitespace};
use turnstile_input::internal::{Content, with_contents};

use crate::errors::value_error;

/// The meaning of the word given for the argument `name`.
pub(crate) fn choice<T: Copy>(name: &str, given: &str, meanings: &[(&str, T)]) -> PyResult<T> {
    meanings.iter().find(|(word, _)| *word == given).map(|(_, meaning)| *meaning).ok_or_else(|| {
        let words = Vec::from_iter(meanings.iter().map(|(word, _)| *word)).join(", ");
        value_error(format!("{name} must be one of {words}, but it is {given:?}"))
    })
}

pub(crate) fn style(
    mut style: Style,
    key_order: Option<&str>,
    whitespace: Option<&str>,
    undeclared_keys: Option<&str>,
) -> PyResult<Style> {
    if let Some(word) = key_order {
        style.key_order = choice("key_order", word, &[("declared", KeyOrder::Declared), ("any", KeyOrder::Any)])?;
    }
    if let Some(word) = whitespace {
        let meanings =
            [("compact", Whitespace::Compact), ("spaced", Whitespace::Spaced), ("flexible", Whitespace::Flexible)];
        style.whitespace = choice("whitespace", word, &meanings)?;
    }
    if let Some(word) = undeclared_keys {
        let meanings = [("omit", UndeclaredKeys::Omit), ("allow", UndeclaredKeys::Allow)];
        style.undeclared_keys = choice("undeclared_keys", word, &meanings)?;
    }
    Ok(style)
}

/// `json` is an object of texts and lists.
pub(crate) fn context(json: &str) -> PyResult<Context> {
    let contents: BTreeMap<String, Content> = serde_json::from_str(json).map_err(value_error)?;
    Ok(with_contents(Context::new(), &contents))
}
