//! The models that Turnstile knows by name, and how each was checked. The list is `catalogue.json`.
//!
//! This crate is a part of `turnstile` and `turnstile-mask`. Only what those two export is a stable interface.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// A model on the hub with a short name.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CatalogueEntry {
    /// What stands for the hub id. Case does not matter.
    pub name: String,
    /// Where its files are.
    pub hub_id: String,
    /// The `model_type` of its config.
    pub architecture: String,
    /// About how many weights it has, in billions. Each takes 2 bytes to download, and a little over 1 in Q8_0. Most of
    /// gpt-oss's take half a byte for both.
    pub billions: f64,
    /// Whether the hub gives it only to those who have accepted its licence, and have a token.
    pub gated: bool,
    /// Whether it thinks before it answers.
    pub thinks: bool,
    /// How it was checked.
    pub checked: Checked,
}

/// How a model was checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Checked {
    /// It has generated documents, with its own weights, tokenizer and chat template.
    RealWeights,
    /// Its own files were never run. A small model of its architecture, with random weights, gives the logits of the
    /// transformers library.
    RandomWeights,
}

/// Every model that has a short name.
pub fn catalogue() -> &'static [CatalogueEntry] {
    static ENTRIES: LazyLock<Vec<CatalogueEntry>> =
        LazyLock::new(|| serde_json::from_str(include_str!("catalogue.json")).expect("a test reads the catalogue"));
    &ENTRIES
}

/// The model of this name.
pub fn find(name: &str) -> Option<&'static CatalogueEntry> {
    catalogue().iter().find(|entry| entry.name.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_leads_to_its_own_entry_and_looks_like_no_path() {
        assert!(catalogue().len() > 1);
        for entry in catalogue() {
            assert_eq!(find(&entry.name.to_uppercase()).unwrap().hub_id, entry.hub_id);
            assert!(!entry.name.contains('/') && entry.hub_id.split('/').count() == 2, "{entry:?}");
        }
    }
}
