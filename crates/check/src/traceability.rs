//! Compares the sources that a document declares with those that it uses.

use std::collections::HashSet;

use serde_json::Value;
use turnstile_input::internal::child_pointer;

use crate::error::Violation;
use crate::wording::shown;

const KEYWORD: &str = "sources";

/// A check that a document's list of sources holds exactly those that are really used.
///
/// Places are JSON pointers in which `*` stands for every item or member. An array at or before such a place stands for its items,
/// and null for no source.
///
/// ```
/// use serde_json::json;
/// use turnstile_check::Traceability;
///
/// let answer = json!({"sources": ["stock", "forecast"], "claims": [{"source": "stock"}, {"source": "prices"}]});
/// let violations = Traceability::new("/sources").used_at("/claims/*/source").check(&answer);
/// assert_eq!(violations[0].to_string(), r#"/sources/1: The source "forecast" is declared but never used."#);
/// assert_eq!(violations[1].to_string(), r#"/claims/1/source: The source "prices" is used but not declared."#);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Traceability {
    declared: String,
    places: Vec<String>,
    known: Vec<Value>,
}

impl Traceability {
    /// A check of the list at `declared`.
    pub fn new(declared: impl Into<String>) -> Self {
        Self { declared: declared.into(), places: Vec::new(), known: Vec::new() }
    }

    /// Counts the values at a place in the document as used.
    pub fn used_at(mut self, place: impl Into<String>) -> Self {
        self.places.push(place.into());
        self
    }

    /// Counts sources as used that you know of yourself, such as the tools that were called.
    pub fn used(mut self, sources: impl IntoIterator<Item: Into<Value>>) -> Self {
        self.known.extend(sources.into_iter().map(Into::into));
        self
    }

    /// A violation for each source that is on one side only. There is also one if the document has no declared list.
    pub fn check(&self, document: &Value) -> Vec<Violation> {
        let list = self.declared.split("/*").next().unwrap_or_default();
        if document.pointer(list).is_none() {
            return vec![Violation::new(list, KEYWORD, "The list of sources is missing; add it.")];
        }
        let declared = sources(document, &self.declared);
        let mut used = Vec::from_iter(self.places.iter().flat_map(|place| sources(document, place)));
        used.extend(self.known.iter().map(|source| (list.to_owned(), source)));

        let sides = [(&declared, &used, "declared but never used"), (&used, &declared, "used but not declared")];
        let one_sided = sides.into_iter().flat_map(|(own, other, fault)| {
            let mut seen = HashSet::<&Value>::from_iter(other.iter().map(|(_, source)| *source));
            own.iter().filter(move |(_, source)| seen.insert(source)).map(move |(path, source)| {
                Violation::new(path, KEYWORD, format!("The source {} is {fault}.", shown(source)))
            })
        });
        one_sided.collect()
    }
}

fn sources<'a>(document: &'a Value, place: &str) -> Vec<(String, &'a Value)> {
    let mut found = vec![(String::new(), document)];
    for segment in place.split('/').skip(1) {
        if segment != "*" && segment.parse::<usize>().is_err() {
            found = spread(found);
        }
        let below = |(path, value): (String, &'a Value)| match segment {
            "*" => children(&path, value),
            _ => {
                Vec::from_iter(value.pointer(&format!("/{segment}")).map(|child| (format!("{path}/{segment}"), child)))
            }
        };
        found = found.into_iter().flat_map(below).collect();
    }
    spread(found).into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// Puts each array's items in its place.
fn spread(found: Vec<(String, &Value)>) -> Vec<(String, &Value)> {
    found
        .into_iter()
        .flat_map(|(path, value)| if value.is_array() { children(&path, value) } else { vec![(path, value)] })
        .collect()
}

fn children<'a>(path: &str, value: &'a Value) -> Vec<(String, &'a Value)> {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (format!("{path}/{index}"), item)).collect()
        }
        Value::Object(members) => members.iter().map(|(key, member)| (child_pointer(path, key), member)).collect(),
        _ => Vec::new(),
    }
}
