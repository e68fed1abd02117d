//! The texts and lists that grounded fields name.

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::derived::Derived;
use crate::grounded::{ONE_OF, QUOTE_OF};
use crate::packed::Packed;

const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_ENTRIES: usize = 1_000_000;
const MAX_LIST_BYTES: usize = 256 << 20;

/// Named texts and lists, for the keywords `x-quote-of` and `x-one-of`.
///
/// Clones share their contents, and all that is compiled from them. To use one long list in many schemas, give each a
/// clone of one context, with its own texts added.
///
/// ```
/// use turnstile_input::Context;
///
/// let context = Context::new().text("email", "Please send 12 hex bolts.").list("codes", ["HB-8", "HB-10"]);
/// assert_eq!(Vec::from_iter(context.names()), ["codes", "email"]);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Context(BTreeMap<String, Arc<Held>>);

/// What clones of a context share under one name.
struct Held {
    given: Given,
    /// The entries, if `x-one-of` has named it, or what is wrong with them.
    entries: OnceLock<Result<Arc<Packed>, String>>,
    derived: Derived,
}

#[derive(PartialEq)]
enum Given {
    Text(Arc<str>),
    List(Arc<Packed>),
    /// An empty cell of a table, which is no mistake. It has no passages, so a quote of it can only be null.
    Blank(Arc<str>),
}

/// A text or a list, as a file or a request gives it.
#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged, expecting = "a context is a string, or an array of strings")]
pub enum Content {
    /// For `x-quote-of`, or as lines for `x-one-of`.
    Text(String),
    /// For `x-one-of`.
    List(Vec<String>),
}

/// `context` with each of `contents` in place of anything else of its name.
pub fn with_contents<'a>(context: Context, contents: impl IntoIterator<Item = (&'a String, &'a Content)>) -> Context {
    contents.into_iter().fold(context, |context, (name, content)| match content {
        Content::Text(text) => context.text(name, text.as_str()),
        Content::List(entries) => context.with(name.clone(), Given::List(Arc::new(entries.iter().collect()))),
    })
}

/// `context` with the text of a table's cell, which may be empty.
pub fn with_cell(context: Context, name: &str, text: &str) -> Context {
    context
        .with(name.to_owned(), if text.trim().is_empty() { Given::Blank("".into()) } else { Given::Text(text.into()) })
}

/// The part of `context` that `names` name, sharing its contents. A name that it lacks is skipped.
pub fn subset<'a>(context: &Context, names: impl IntoIterator<Item = &'a str>) -> Context {
    let present = names.into_iter().filter_map(|name| context.0.get_key_value(name));
    Context(present.map(|(name, held)| (name.clone(), Arc::clone(held))).collect())
}

/// All that is in `a` or `b`, sharing their contents. The error is a name to which they give different contents.
pub fn merged(a: &Context, b: &Context) -> Result<Context, String> {
    let mut both = a.clone();
    for (name, held) in &b.0 {
        let kept = both.0.entry(name.clone()).or_insert_with(|| Arc::clone(held));
        if !Arc::ptr_eq(kept, held) && kept.given != held.given {
            return Err(name.clone());
        }
    }
    Ok(both)
}

impl Context {
    /// No texts and no lists.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a text of up to 16 MiB for `x-quote-of`, in place of anything else of that name.
    ///
    /// `x-one-of` can name it too. Its entries are then the strings of a JSON array, if that is what it holds, and
    /// otherwise its lines, less blank ones and white space at their ends.
    pub fn text(self, name: impl Into<String>, text: impl Into<Arc<str>>) -> Self {
        self.with(name.into(), Given::Text(text.into()))
    }

    /// Adds a list of up to a million entries for `x-one-of`, in place of anything else of that name.
    pub fn list(self, name: impl Into<String>, entries: impl IntoIterator<Item: Into<String>>) -> Self {
        self.with(name.into(), Given::List(Arc::new(entries.into_iter().map(Into::<String>::into).collect())))
    }

    /// The names, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    fn with(mut self, name: String, given: Given) -> Self {
        self.0.insert(name, Arc::new(Held { given, entries: OnceLock::new(), derived: Derived::default() }));
        self
    }

    fn get(&self, keyword: &str, name: &str) -> Result<&Held, String> {
        self.0.get(name).map(Arc::as_ref).ok_or_else(|| {
            let given = Vec::from_iter(self.names().map(|name| format!("{name:?}"))).join(", ");
            let given = if given.is_empty() { "none is given".to_owned() } else { format!("there is only {given}") };
            format!(
                "{keyword} needs the context {name:?}, but {given}; add it, as with --context {name}=FILE or a \
                 request's \"context\""
            )
        })
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.0.keys()).finish()
    }
}

/// The text that `x-quote-of` names.
pub fn text<'a>(context: &'a Context, name: &str) -> Result<&'a Arc<str>, String> {
    let fault = match &context.get(QUOTE_OF, name)?.given {
        Given::List(_) => "is a list, and only a text can be quoted",
        Given::Text(text) if text.len() > MAX_TEXT_BYTES => "is larger than the limit of 16 MiB for a quoted text",
        Given::Text(text) if text.trim().is_empty() => "is empty, so there is nothing to quote",
        Given::Text(text) | Given::Blank(text) => return Ok(text),
    };
    Err(format!("{QUOTE_OF}: the context {name:?} {fault}"))
}

/// The entries that `x-one-of` names, unless there are more than `most`. Some may be equal.
pub fn entries<'a>(context: &'a Context, name: &str, most: usize) -> Result<Vec<Cow<'a, str>>, String> {
    let entries = list(context, name)?;
    if entries.len() > most {
        return Err(format!("{ONE_OF}: the context {name:?} has more than {most} entries"));
    }
    Ok(entries.iter().map(Cow::from).collect())
}

/// What `build` makes of the text that `x-quote-of` names. The clones of a context build each type once between them.
pub fn from_text<T: Any + Send + Sync>(
    context: &Context,
    name: &str,
    build: impl FnOnce(&Arc<str>) -> T,
) -> Result<Arc<T>, String> {
    let text = text(context, name)?;
    Ok(context.get(QUOTE_OF, name)?.derived.get(|| build(text)))
}

/// Like [`from_text`], for the entries that `x-one-of` names. There is at least one, and some may be equal.
pub fn from_list<T: Any + Send + Sync>(
    context: &Context,
    name: &str,
    build: impl FnOnce(&Arc<Packed>) -> T,
) -> Result<Arc<T>, String> {
    let entries = list(context, name)?;
    Ok(context.get(ONE_OF, name)?.derived.get(|| build(entries)))
}

fn list<'a>(context: &'a Context, name: &str) -> Result<&'a Arc<Packed>, String> {
    let held = context.get(ONE_OF, name)?;
    let entries = held.entries.get_or_init(|| read_entries(&held.given));
    entries.as_ref().map_err(|fault| format!("{ONE_OF}: the context {name:?} {fault}"))
}

fn read_entries(given: &Given) -> Result<Arc<Packed>, String> {
    let entries = match given {
        Given::List(entries) => Arc::clone(entries),
        Given::Text(text) if is_json_array(text) => {
            let strings: Vec<String> = serde_json::from_str(text)
                .map_err(|error| format!("starts as a JSON array, but is not one of strings: {error}"))?;
            Arc::new(strings.into_iter().collect())
        }
        Given::Text(text) if text.trim_start().starts_with('{') && serde_json::from_str::<Value>(text).is_ok() => {
            return Err("is a JSON object; give an array of strings, or an entry a line".to_owned());
        }
        Given::Text(text) | Given::Blank(text) => {
            let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
            Arc::new(lines.take(MAX_ENTRIES + 1).collect())
        }
    };
    if entries.is_empty() {
        Err("has no entries".to_owned())
    } else if entries.len() > MAX_ENTRIES || entries.bytes() > MAX_LIST_BYTES {
        Err("is past the limit of 1,000,000 entries and 256 MiB".to_owned())
    } else {
        Ok(entries)
    }
}

/// A first line such as `[A-1]` is an entry. One such as `["A-1",` is not, even if the array is broken further on.
fn is_json_array(text: &str) -> bool {
    text.trim_start().strip_prefix('[').is_some_and(|rest| {
        rest.trim_start().starts_with(['"', '\'', '{']) || serde_json::from_str::<Value>(text).is_ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_and_parts_of_a_context_build_from_a_list_once_until_it_is_replaced() {
        let context = Context::new().text("codes", "a\nb");
        let joined = merged(&subset(&context, ["codes"]), &Context::new().text("email", "Hello")).unwrap();
        let mut builds = 0;
        for context in [&context, &context.clone().text("email", "Hi"), &joined, &context.clone().text("codes", "c")] {
            from_list(context, "codes", |_| builds += 1).unwrap();
        }
        assert_eq!(builds, 2);
    }

    #[test]
    fn a_subset_skips_absent_names_and_a_union_refuses_a_name_with_two_meanings() {
        let context = Context::new().text("email", "Hello").list("codes", ["a"]);
        let codes = subset(&context, ["codes", "absent"]);
        assert_eq!(Vec::from_iter(codes.names()), ["codes"]);

        let both = merged(&codes, &Context::new().list("codes", ["a"]).text("note", "Hi")).unwrap();
        assert_eq!(Vec::from_iter(both.names()), ["codes", "note"]);
        assert_eq!(merged(&context, &Context::new().list("codes", ["b"])).unwrap_err(), "codes");
    }

    #[test]
    fn a_text_is_a_list_of_its_lines_or_of_the_strings_in_its_array() {
        for (text, expected) in [
            ("A-1\r\n\r\n  B 2\t\n", Ok(vec!["A-1", "B 2"])),
            ("[A-1]\n[A-2]", Ok(vec!["[A-1]", "[A-2]"])),
            ("\n[\n \" a\", \"b\\n\"]", Ok(vec![" a", "b\n"])),
            ("[\"a\",\n\"b\",\n]", Err("trailing comma")),
            ("[1001, 1002]", Err("not one of strings")),
            ("{\"skus\": [\"a\"]}", Err("is a JSON object")),
            ("[]", Err("has no entries")),
            (" \n", Err("has no entries")),
            (&"a\n".repeat(MAX_ENTRIES + 1), Err("1,000,000 entries")),
        ] {
            match (entries(&Context::new().text("list", text), "list", MAX_ENTRIES), expected) {
                (Ok(found), Ok(expected)) => assert_eq!(found, expected),
                (Err(found), Err(words)) => assert!(found.contains(words), "{found}"),
                (found, _) => panic!("{text:?} gave {found:?}"),
            }
        }
    }
}
