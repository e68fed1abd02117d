//! What the model meant by a value that it wrote without the mask, and the valid value that means the same.
//!
//! A value means its parts: its numbers and its words, in order. How they are spelled and what separates them may
//! change, and the schema's own matcher says which spellings are valid, so nothing here knows any format. Under
//! `format: date`, the parts of `28/11/2024` can be written only as `2024-11-28`, so that is the mended value. Those of
//! `03/04/2024` can be written in two ways and those of `31/02/2024` in none, so neither is mended.
//!
//! No part is ever dropped or made up. The model is not asked either: a restatement by a small model can be wrong in
//! its turn, and this cannot invent a digit.

mod amount;
mod parts;
mod search;
#[cfg(test)]
mod tests;
mod text;
mod wanted;

use serde_json::Value;

pub(crate) use amount::numbers_spelled_by;
pub(crate) use parts::month_named;
pub(crate) use search::Trial;
pub(crate) use text::FreeAnswer;
pub(crate) use wanted::{Wanted, value_end};

use amount::Amount;

const NOTHING: [&str; 13] = [
    "not known",
    "",
    "null",
    "none",
    "nil",
    "n/a",
    "na",
    "unknown",
    "not available",
    "not applicable",
    "not specified",
    "not provided",
    "not mentioned",
];
const TRUTHS: [[&str; 2]; 2] = [["true", "yes"], ["false", "no"]];

/// A valid value that means what was wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fit {
    pub json: String,
    /// Whether it leaves out a word that may be a unit, as 2 does for `2 hours`. Where minutes are asked for, the model
    /// may know better.
    pub drops_a_unit: bool,
}

impl Wanted {
    /// The one valid value that means this, if there is just one.
    pub(crate) fn fit(&self, trial: &mut Trial) -> Option<Fit> {
        let exactly = |json: String| Fit { json, drops_a_unit: false };
        if self.is_cut {
            return None;
        } else if let Some(json) = self.json().filter(|json| trial.takes_value(json)) {
            return Some(exactly(json));
        }
        let text = self.only_scalar()?;
        if let Some(json) = other_types(&text).into_iter().find(|json| trial.takes_value(json)) {
            return Some(exactly(json));
        }
        let amount = Amount::read(&text);
        if let Some(amount) = &amount
            && let Some(json) = amount.spellings().find(|json| trial.takes_value(json))
        {
            return Some(Fit { json, drops_a_unit: amount.has_unit });
        }
        trial.only_arrangement(&parts::readings(&text, amount.as_ref())).map(exactly)
    }

    /// Whether this was to be a quote, and its source says nothing of the kind.
    pub(crate) fn is_made_up(&self, trial: &mut Trial) -> bool {
        trial.lacks_every_word(&self.scalars().join(" "))
    }

    /// Whether `written` differs from this only in spelling: white space, quotes, case, or zeros after the point.
    pub(crate) fn is_spelled_by(&self, written: &Value) -> bool {
        if let (Some(Value::Array(own)), Value::Array(other)) = (self.value(), written)
            && own.len() != other.len()
        {
            return false;
        }
        let (wanted, written) = (self.scalars(), scalars(written));
        let is_nothing = |texts: &[String]| texts.iter().all(|text| NOTHING.contains(&&*text.trim().to_lowercase()));
        let is_same_number = match (&wanted[..], &written[..]) {
            ([wanted], [written]) => Amount::plain(wanted).is_some_and(|amount| Some(amount) == Amount::plain(written)),
            _ => false,
        };
        let (folded_wanted, folded_written) = (folded(&wanted), folded(&written));
        if self.is_cut {
            return folded_written.starts_with(&folded_wanted);
        }
        folded_wanted == folded_written || is_same_number || (is_nothing(&wanted) && is_nothing(&written))
    }
}

/// The same text as a value of each type that can hold it.
fn other_types(text: &str) -> Vec<String> {
    let (trimmed, mut values) = (text.trim(), Vec::new());
    let word = trimmed.to_lowercase();
    if serde_json::from_str::<serde_json::Number>(trimmed).is_ok() {
        values.push(trimmed.to_owned());
    }
    values.push(Value::from(trimmed).to_string());
    if NOTHING.contains(&&*word) {
        values.push("null".to_owned());
    }
    // As in "No, it is not."
    let first_clause = word.trim_end_matches('.').split(", ").next().unwrap_or_default();
    if let Some(words) = TRUTHS.iter().find(|words| words.contains(&first_clause)) {
        values.push(words[0].to_owned());
        values.extend(words.iter().map(|word| format!("\"{word}\"")));
    }
    values
}

/// The texts of the strings, numbers and words in a value.
fn scalars(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(scalars).collect(),
        Value::Object(members) => members.values().flat_map(scalars).collect(),
        other => vec![other.to_string()],
    }
}

/// Several texts are joined as a list in prose would be. An underscore is how a label writes a space.
fn folded(texts: &[String]) -> String {
    texts.join(",").to_lowercase().replace(|c: char| c.is_whitespace() || c == '_', "")
}
