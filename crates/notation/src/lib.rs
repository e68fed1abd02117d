//! Reads regular expressions, choices, Lark, GBNF and structural tags into one form of rules.
//!
//! The masks and the door check both start from those rules. Nothing here judges whether a text fits, so they stay
//! independent.
//!
//! This crate is a part of `turnstile` and `turnstile-mask`. Only what those two export is a stable interface.

mod gbnf;
mod lark;
mod parameters;
mod regex;
mod rules;
mod scanner;
mod tags;

pub use regex_syntax::hir::HirKind;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use rules::{Ending, Expr, Fault, FaultKind, JsonTerminal, Rule, Rules, Terminal, TerminalKind};

/// A set of texts, written in one of the notations that Turnstile reads.
///
/// With serde it is an object of one member, as in `{"regex": "[0-9]{5}"}`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Notation {
    /// A regular expression in Python's syntax, which the whole text matches.
    Regex(String),
    /// One of these texts.
    Choice(Vec<String>),
    /// A grammar in Lark's syntax, from its rule `start`.
    Lark(String),
    /// A grammar in llama.cpp's syntax, from its rule `root`.
    Gbnf(String),
    /// One of XGrammar's structural tags.
    StructuralTag(Value),
}

impl Notation {
    /// The name of each kind, as serde has it.
    #[doc(hidden)]
    pub const KEYS: [&str; 5] = ["regex", "choice", "lark", "gbnf", "structural_tag"];

    /// The one among the members of an object, such as a row or a case. An error is a message.
    #[doc(hidden)]
    pub fn among(members: &Map<String, Value>) -> Result<Option<Self>, String> {
        let given = Vec::from_iter(
            Self::KEYS.into_iter().filter(|key| members.get(*key).is_some_and(|value| !value.is_null())),
        );
        match given[..] {
            [] => Ok(None),
            [key] => {
                Self::deserialize(json!({key: members[key]})).map(Some).map_err(|error| format!("its {key:?}: {error}"))
            }
            [first, second, ..] => Err(format!("it has both {first:?} and {second:?}; give one")),
        }
    }

    /// A grammar that does not say which it is: GBNF if its first rule is defined with `::=`, and otherwise Lark.
    pub fn grammar(text: impl Into<String>) -> Self {
        let text = text.into();
        let mut lines = text.lines().map(|line| line.trim_start_matches(['\u{FEFF}', ' ', '\t']));
        let first = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '/'])).unwrap_or_default();
        let is_gbnf = first.find(':').is_some_and(|colon| first[colon..].starts_with("::="));
        if is_gbnf { Self::Gbnf(text) } else { Self::Lark(text) }
    }

    /// The length of its text, in bytes.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        match self {
            Self::Regex(text) | Self::Lark(text) | Self::Gbnf(text) => text.len(),
            Self::Choice(texts) => texts.iter().map(|text| text.len() + 1).sum(),
            Self::StructuralTag(tag) => tag.to_string().len(),
        }
    }

    /// Its rules.
    #[doc(hidden)]
    pub fn rules(&self) -> Result<Rules, Fault> {
        match self {
            Self::Regex(source) => Ok(Rules::of_terminal("the regular expression", regex::whole(source)?)),
            Self::Choice(texts) if texts.is_empty() => Err(Fault::invalid("there must be at least one choice")),
            Self::Choice(texts) => Ok(Rules::of_terminal("one of the choices", TerminalKind::Words(texts.clone()))),
            Self::Lark(text) => lark::read(&as_saved_cleanly(text)),
            Self::Gbnf(text) => gbnf::read(&as_saved_cleanly(text)),
            Self::StructuralTag(tag) => tags::read(tag),
        }
    }
}

fn as_saved_cleanly(text: &str) -> String {
    text.strip_prefix('\u{FEFF}').unwrap_or(text).replace("\r\n", "\n").replace('\r', "\n")
}
