//! The labels that a text is sorted into.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Error;

/// Each label costs a pass over the text.
const MAX_LABELS: usize = 256;

/// The labels for [`Engine::classify`](crate::Engine::classify). The order in which they are given changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Labels {
    /// By name. It is empty for a label that has none.
    descriptions: BTreeMap<String, String>,
    pub(super) question: Option<String>,
    /// Each a text and its label.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) examples: Vec<(String, String)>,
}

impl Labels {
    /// From 2 to 256 names. The model reads `card_arrival` and `CardArrival` as "card arrival".
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::described(names.into_iter().map(|name| (name, "")))
    }

    /// Like [`new`](Self::new), with a few words for each name that say when it applies. A description may be empty.
    pub fn described(labels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Result<Self, Error> {
        let mut descriptions = BTreeMap::new();
        for (name, description) in labels {
            let (name, description): (String, String) = (name.into(), description.into());
            Error::require(!name.trim().is_empty(), "a label", "more than white space", format!("{name:?}"))?;
            let is_new = descriptions.insert(name.clone(), description.trim().to_owned()).is_none();
            Error::require(is_new, "a label", "given once", format!("{name:?} twice"))?;
        }
        let count = descriptions.len();
        Error::require((2..=MAX_LABELS).contains(&count), "the number of labels", "from 2 to 256", count)?;
        Ok(Self { descriptions, question: None, examples: Vec::new() })
    }

    /// The question that the labels answer, for labels such as `yes` and `no` that say nothing without one.
    #[must_use]
    pub fn question(mut self, question: impl Into<String>) -> Self {
        self.question = Some(question.into().trim().to_owned()).filter(|question| !question.is_empty());
        self
    }

    /// Adds a worked example, which the model reads before each text.
    pub fn example(mut self, text: impl Into<String>, label: impl Into<String>) -> Result<Self, Error> {
        let label = label.into();
        Error::require(
            self.descriptions.contains_key(&label),
            "an example's label",
            "one of the labels",
            format_args!("{label:?}"),
        )?;
        self.examples.push((text.into().trim().to_owned(), label));
        Ok(self)
    }

    /// In alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.descriptions.keys().map(String::as_str)
    }

    /// Each label as the model reads it: alone, and with its description.
    pub(super) fn in_words(&self) -> Vec<(String, String)> {
        let all = Vec::from_iter(self.names().map(words));
        let own = |((name, description), words): ((&String, &String), &String)| {
            let is_clear = !words.is_empty() && all.iter().filter(|other| *other == words).count() == 1;
            let name = if is_clear { words } else { name };
            (name.clone(), if description.is_empty() { name.clone() } else { format!("{name} ({description})") })
        };
        self.descriptions.iter().zip(&all).map(own).collect()
    }
}

/// Splits an identifier. A name that is written as people write, such as "New York" or "PDF", stays as it is.
fn words(name: &str) -> String {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter == '_' { ' ' } else { letter });
    }
    if spaced == name || name.contains(' ') { name.to_owned() } else { spaced.trim().to_lowercase() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(names: &[&str]) -> Vec<String> {
        Labels::new(names.iter().copied()).unwrap().in_words().into_iter().map(|(words, _)| words).collect()
    }

    #[test]
    fn identifiers_are_read_as_words_unless_two_would_then_be_the_same() {
        assert_eq!(read(&["top_up", "PlayMusic", "New York", "PDF"]), ["New York", "PDF", "play music", "top up"]);
        assert_eq!(read(&["top_up", "TopUp", "_"]), ["TopUp", "_", "top_up"]);
    }

    #[test]
    fn too_few_repeated_and_blank_labels_are_refused() {
        for (names, cause) in [(&["a"][..], "from 2 to 256"), (&["a", "b", "a"], "twice"), (&["a", " "], "white space")]
        {
            assert!(Labels::new(names.iter().copied()).unwrap_err().to_string().contains(cause));
        }
    }
}
