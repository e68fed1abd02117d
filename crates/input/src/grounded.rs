//! The grounded keywords in a schema: where they are, and what they name.

use std::ops::Range;

use serde_json::{Map, Value};

use crate::walk::{Reach, each_schema};

/// The keyword of a string that is a passage of a text.
pub const QUOTE_OF: &str = "x-quote-of";
/// The keyword of a string that is an entry of a list.
pub const ONE_OF: &str = "x-one-of";

/// The keyword beside `x-quote-of` that keeps a quote from starting or ending inside a word.
pub const WHOLE_WORDS: &str = "x-whole-words";

/// How many subschemas are looked at for the type of a grounded value. It also ends a cycle of references.
const MAX_PARTS: usize = 256;

/// A grounded keyword in a schema.
pub struct Use<'a> {
    /// The pointer of the keyword.
    pub pointer: String,
    /// Whether it is `x-quote-of`.
    pub is_quote: bool,
    /// The context that it names.
    pub name: &'a str,
}

/// The grounded keywords that name a context, in the order of the text.
pub fn grounded_uses(root: &Value) -> Vec<Use<'_>> {
    let mut uses = Vec::new();
    each_schema(root, Reach::Anywhere, |pointer, schema| {
        let present = [QUOTE_OF, ONE_OF].into_iter().filter(|keyword| schema.contains_key(*keyword));
        uses.extend(present.filter_map(|keyword| {
            let name = context_name(keyword, schema, root).ok()?;
            Some(Use { pointer: format!("{pointer}/{keyword}"), is_quote: keyword == QUOTE_OF, name })
        }));
    });
    uses
}

/// The name that a grounded keyword gives in `schema`, which is a part of `root`.
pub fn context_name<'a>(keyword: &str, schema: &'a Map<String, Value>, root: &Value) -> Result<&'a str, String> {
    let name = schema.get(keyword).and_then(Value::as_str);
    let name = name.ok_or_else(|| format!("{keyword} takes the name of a context, as a string"))?;
    let fault = match schema.get("type") {
        Some(types) if !has_string(types) => format!("the type here is {types}"),
        None if !may_be_string(schema, root, &mut { MAX_PARTS }) => "this value is never one".to_owned(),
        _ => return Ok(name),
    };
    Err(format!(
        "{keyword} applies to strings, and {fault}; make it a string, or for an array move the keyword into items"
    ))
}

fn has_string(types: &Value) -> bool {
    types == "string" || types.as_array().is_some_and(|all| all.contains(&"string".into()))
}

/// False only if the types behind a schema's branches and pointers plainly leave no string.
fn may_be_string(schema: &Map<String, Value>, root: &Value, budget: &mut usize) -> bool {
    let Some(left) = budget.checked_sub(1) else { return true };
    *budget = left;
    let mut allows = |part: &Value| part.as_object().is_none_or(|part| may_be_string(part, root, budget));
    schema.iter().all(|(keyword, value)| match (keyword.as_str(), value) {
        ("type", types) => has_string(types),
        ("enum", Value::Array(values)) => values.iter().any(Value::is_string),
        ("anyOf" | "oneOf", Value::Array(branches)) => branches.iter().any(&mut allows),
        ("allOf", Value::Array(parts)) => parts.iter().all(&mut allows),
        ("$ref", Value::String(to)) => to.strip_prefix('#').and_then(|to| root.pointer(to)).is_none_or(&mut allows),
        _ => true,
    })
}

/// The fewest characters in a quote, with a run of white space counted as one and none counted at its ends. It is 3,
/// unless the `minLength` beside the keyword is less.
pub fn quote_floor(min_length: Option<&Value>) -> usize {
    min_length.and_then(Value::as_f64).map_or(3, |least| least.min(3.0) as usize)
}

/// Whether the quote of this `schema` is held to whole words.
pub fn has_whole_words(schema: &Map<String, Value>) -> Result<bool, String> {
    match schema.get(WHOLE_WORDS) {
        None => Ok(false),
        Some(&Value::Bool(is_set)) if schema.contains_key(QUOTE_OF) => Ok(is_set),
        Some(_) => Err(format!("{WHOLE_WORDS} takes true or false, and stands beside {QUOTE_OF}")),
    }
}

/// Whether two neighbours are in one word. In scripts that are written without spaces, any character may start one.
pub fn is_inside_a_word(before: char, after: char) -> bool {
    let is_mark =
        |c: char| matches!(c, '\u{300}'..='\u{36F}' | '\u{94D}' | '\u{9CD}' | '\u{BCD}' | '\u{200C}' | '\u{200D}');
    let is_unspaced = |c: char| matches!(c, '\u{E00}'..='\u{109F}' | '\u{1780}'..='\u{17FF}' | '\u{3000}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..);
    [before, after].into_iter().all(|c| (c.is_alphanumeric() || is_mark(c)) && !is_unspaced(c))
}

/// The places where `text` has `passage`, in bytes, also those that overlap.
pub fn occurrences<'a>(text: &'a str, passage: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let mut from = 0;
    std::iter::from_fn(move || {
        let start = from + text.get(from..)?.find(passage)?;
        from = start + text[start..].chars().next().map_or(1, char::len_utf8);
        Some(start..start + passage.len())
    })
}

/// Whether these bytes of `text` neither start nor end inside a word.
pub fn is_of_whole_words(text: &str, bytes: &Range<usize>) -> bool {
    let neighbours = |at: usize| text[..at].chars().next_back().zip(text[at..].chars().next());
    [bytes.start, bytes.end].into_iter().filter_map(neighbours).all(|(before, after)| !is_inside_a_word(before, after))
}
