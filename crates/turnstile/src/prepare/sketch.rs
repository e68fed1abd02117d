//! A schema as a sketch of its type, which small models follow. Shown JSON Schema, they tend to copy it out.
//!
//! ```text
//! {"order": nullable integer (1000 to 9999), "mood"?: "happy" | "angry", "items": [{"name": string}, ...]}
//! items.name: As the customer wrote it.
//! ```
//!
//! A sketch says all that its schema does. A schema with a keyword that a sketch has no words for has none.

use std::collections::HashMap;

use serde_json::{Map, Value};
use turnstile_input::internal::{ONE_OF, QUOTE_OF, Reach, each_schema};
use turnstile_model::spaced_json;

use crate::constraint::WRAPPER_KEY;

type Keywords = Map<String, Value>;

const UNSKETCHED: [&str; 15] = [
    "$dynamicRef",
    "$recursiveRef",
    "additionalItems",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "if",
    "maxProperties",
    "minProperties",
    "not",
    "patternProperties",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Each of these says what a value is, and only one of them can be sketched.
const FORMS: [&str; 6] = ["$ref", "allOf", "anyOf", "oneOf", "const", "enum"];
/// Beside a form, these would need both to be sketched at once.
const NARROWING: [&str; 16] = [
    "properties",
    "required",
    "items",
    "prefixItems",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    QUOTE_OF,
    ONE_OF,
];
/// References are followed on the stack, and a chain of them can be as long as the schema.
const MAX_DEPTH: usize = 64;

/// `is_wrapped` puts it inside an object.
pub(super) fn of(schema: &Value, is_wrapped: bool) -> Option<String> {
    let (mut uses, mut has_other_base) = (HashMap::new(), false);
    each_schema(schema, Reach::Anywhere, |pointer, keywords| {
        has_other_base |= !pointer.is_empty() && keywords.get("$id").is_some_and(Value::is_string);
        if let Some(Value::String(reference)) = keywords.get("$ref") {
            *uses.entry(reference.as_str()).or_default() += 1;
        }
    });
    if has_other_base && !uses.is_empty() {
        return None;
    }
    let mut sketch = Sketch { root: schema, uses, named: Vec::new(), notes: Vec::new(), depth: 0 };
    let own = sketch.value(schema, if is_wrapped { WRAPPER_KEY } else { "" })?;
    // A bare boolean answers a question. Without these words a small model says true to nearly all.
    let own = if is_wrapped && own == "boolean" { own + " (yes or no)" } else { own };
    let mut lines = vec![if is_wrapped { format!("{{\"{WRAPPER_KEY}\": {own}}}") } else { own }];
    while let Some((name, target)) = sketch.named.get(lines.len() - 1).cloned() {
        lines.push(format!("{name} is {}", sketch.value(target, &name)?));
    }
    Some([lines, sketch.notes].concat().join("\n"))
}

/// The whole instruction for an object of nullable quotes from one text, which names only their keys. Shown their types, a
/// small model fills every one. Any other schema has none.
pub(super) fn of_slots(schema: &Value) -> Option<String> {
    let mut source = None;
    each_schema(schema, Reach::Anywhere, |_, keywords| {
        source = source.or(keywords.get(QUOTE_OF).and_then(Value::as_str));
    });
    let slot = format!("nullable string (copied from the text {:?})", source?);
    let mut sketch = Sketch { root: schema, uses: HashMap::new(), named: Vec::new(), notes: Vec::new(), depth: 0 };
    let (whole, properties) = (sketch.value(schema, "")?, schema.get("properties")?.as_object()?);
    if properties.is_empty()
        || whole.matches(&format!(": {slot}")).count() != properties.len()
        || whole[1..].contains('{')
    {
        return None;
    }
    let keys = Vec::from_iter(properties.keys().map(String::as_str)).join(", ");
    let own = format!("Answer with JSON with these keys: {keys}. Each value is a short phrase from the text, or null.");
    Some([vec![own], sketch.notes].concat().join("\n"))
}

struct Sketch<'a> {
    root: &'a Value,
    /// How often each reference is written.
    uses: HashMap<&'a str, usize>,
    /// The subschemas that several places refer to. Each gets a line of its own.
    named: Vec<(String, &'a Value)>,
    /// A line for each description.
    notes: Vec<String>,
    depth: usize,
}

impl<'a> Sketch<'a> {
    /// `place` names the value in the notes.
    fn value(&mut self, schema: &'a Value, place: &str) -> Option<String> {
        let Value::Object(keywords) = schema else { return (*schema == true).then(|| "any".to_owned()) };
        if self.depth == MAX_DEPTH || UNSKETCHED.iter().any(|keyword| keywords.contains_key(*keyword)) {
            return None;
        }
        self.describe(keywords, place);
        self.depth += 1;
        let mut forms = FORMS.into_iter().filter_map(|keyword| Some((keyword, keywords.get(keyword)?)));
        let alternatives = match (forms.next(), forms.next()) {
            (None, _) => types(keywords).into_iter().map(|name| self.of_type(name, keywords, place)).collect(),
            (Some(form), None) if !NARROWING.iter().any(|keyword| keywords.contains_key(*keyword)) => {
                self.of_form(form, place)
            }
            _ => None,
        };
        self.depth -= 1;
        Some(match &alternatives?[..] {
            // Shown `integer | null`, a small model writes null where the text has a number.
            [name, null] | [null, name]
                if null == "null" && name.starts_with(char::is_alphabetic) && !name.contains(" | ") =>
            {
                format!("nullable {name}")
            }
            alternatives => alternatives.join(" | "),
        })
    }

    fn of_form(&mut self, form: (&str, &'a Value), place: &str) -> Option<Vec<String>> {
        match form {
            ("const", value) => Some(vec![spaced_json(value)]),
            ("enum", Value::Array(values)) if self.has_one_field() => Some(choices(values)),
            ("enum", Value::Array(values)) => Some(values.iter().map(spaced_json).collect()),
            ("$ref", Value::String(reference)) => Some(vec![self.referred(reference, place)?]),
            ("allOf", Value::Array(parts)) if parts.len() > 1 => None,
            (_, Value::Array(branches)) => branches.iter().map(|branch| self.value(branch, place)).collect(),
            _ => None,
        }
    }

    fn has_one_field(&self) -> bool {
        self.root.get("properties").and_then(Value::as_object).is_none_or(|properties| properties.len() == 1)
    }

    fn referred(&mut self, reference: &str, place: &str) -> Option<String> {
        let pointer = reference.strip_prefix('#')?;
        let target = self.root.pointer(pointer)?;
        if !pointer.is_empty() && self.uses.get(reference) == Some(&1) {
            return self.value(target, place);
        } else if let Some((name, _)) = self.named.iter().find(|(_, known)| std::ptr::eq(*known, target)) {
            return Some(name.clone());
        }
        let mut name = pointer.rsplit_once('/').map_or("Answer", |(_, last)| last).to_owned();
        if self.named.iter().any(|(known, _)| *known == name) {
            name += &self.named.len().to_string();
        }
        self.named.push((name.clone(), target));
        Some(name)
    }

    fn of_type(&mut self, name: &str, keywords: &'a Keywords, place: &str) -> Option<String> {
        let (text, rules) = match name {
            "object" => (self.object(keywords, place)?, Vec::new()),
            "array" => (self.array(keywords, place)?, array_rules(keywords)),
            "string" => (name.to_owned(), string_rules(keywords)),
            "integer" | "number" => (name.to_owned(), number_rules(keywords)),
            _ => (name.to_owned(), Vec::new()),
        };
        Some(if rules.is_empty() { text } else { format!("{text} ({})", rules.join(", ")) })
    }

    fn object(&mut self, keywords: &'a Keywords, place: &str) -> Option<String> {
        let required = keywords.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let (properties, mut members) = (keywords.get("properties").and_then(Value::as_object), Vec::new());
        for (key, schema) in properties.into_iter().flatten().filter(|(_, schema)| **schema != false) {
            let mark = if required.iter().any(|name| name == key) { "" } else { "?" };
            let place = if place.is_empty() { key.clone() } else { format!("{place}.{key}") };
            members.push(format!("{}{mark}: {}", Value::from(key.as_str()), self.value(schema, &place)?));
        }
        let is_declared = |name: &&Value| properties.zip(name.as_str()).is_some_and(|(all, key)| all.contains_key(key));
        members.extend(required.iter().filter(|name| !is_declared(name)).map(|name| format!("{name}: any")));
        match keywords.get("additionalProperties") {
            Some(Value::Bool(false)) => {}
            Some(schema @ Value::Object(_)) => members.push(format!("string: {}, ...", self.value(schema, place)?)),
            _ => members.extend(members.is_empty().then(|| "...".to_owned())),
        }
        Some(format!("{{{}}}", members.join(", ")))
    }

    fn array(&mut self, keywords: &'a Keywords, place: &str) -> Option<String> {
        let first = ["prefixItems", "items"].iter().find_map(|keyword| keywords.get(*keyword)?.as_array());
        let mut items =
            first.into_iter().flatten().map(|item| self.value(item, place)).collect::<Option<Vec<String>>>()?;
        match keywords.get("items") {
            Some(Value::Bool(false)) => {}
            Some(schema @ Value::Object(_)) => {
                let item = self.value(schema, place)?;
                // Shown `[string, ...]`, a small model writes its items without quotes. Shown bounds there, it counts up
                // from the lower one.
                let (nullable, own) = item.strip_prefix("nullable ").map_or(("", &*item), |own| ("nullable ", own));
                if items.is_empty() && ["string", "integer (", "number ("].iter().any(|name| own.starts_with(name)) {
                    let (name, rest) = own.split_at(own.find(' ').unwrap_or(own.len()));
                    return Some(format!("array of {nullable}{name}s{rest}"));
                }
                items.push(format!("{item}, ..."));
            }
            _ => items.extend(items.is_empty().then(|| "...".to_owned())),
        }
        Some(format!("[{}]", items.join(", ")))
    }

    fn describe(&mut self, keywords: &Keywords, place: &str) {
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let text = |keyword| keywords.get(keyword).and_then(Value::as_str);
        // Pydantic makes a title of each key, and of the name of each class.
        let title = text("title").filter(|title| title.contains(' ') && !letters(place).ends_with(&letters(title)));
        let mut sentences = Vec::from_iter(text("description").or(title).map(|text| text.trim().to_owned()));
        let default = keywords.get("default").filter(|value| !value.is_null());
        sentences.extend(default.map(|value| format!("The default is {}.", spaced_json(value))));
        sentences.extend(keywords.get("examples").map(|values| format!("Examples: {}", spaced_json(values))));
        let note = if place.is_empty() { sentences.join(" ") } else { format!("{place}: {}", sentences.join(" ")) };
        if !sentences.is_empty() && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// An enum that is all of the answer. Shown `"a" | "b"` alone, a small model copies the first, so plain words are listed as a
/// rule on a string.
fn choices(values: &[Value]) -> Vec<String> {
    let is_plain = |c: char| c.is_alphanumeric() || " _-./?".contains(c);
    let is_word = |text: &&str| !text.is_empty() && text.trim() == *text && text.chars().all(is_plain);
    let words = Vec::from_iter(values.iter().filter_map(Value::as_str).filter(is_word));
    let others = values.iter().filter(|value| !value.is_string());
    if words.len() < 2 || words.len() + others.clone().count() < values.len() {
        return values.iter().map(spaced_json).collect();
    }
    [format!("string (one of {})", words.join(", "))].into_iter().chain(others.map(spaced_json)).collect()
}

/// Those that it names, or else the one that its other keywords are about.
fn types(keywords: &Keywords) -> Vec<&str> {
    let has = |names: &[&str]| names.iter().any(|name| keywords.contains_key(*name));
    match keywords.get("type") {
        Some(Value::String(name)) => vec![name],
        Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
        _ if has(&["properties", "required", "additionalProperties"]) => vec!["object"],
        _ if has(&["items", "prefixItems"]) || !array_rules(keywords).is_empty() => vec!["array"],
        _ if !string_rules(keywords).is_empty() => vec!["string"],
        _ if !number_rules(keywords).is_empty() => vec!["number"],
        _ => vec!["any"],
    }
}

fn range(keywords: &Keywords, least: &str, most: &str) -> Option<String> {
    Some(match (keywords.get(least), keywords.get(most)) {
        (Some(least), Some(most)) if least == most => format!("exactly {least}"),
        (Some(least), Some(most)) => format!("{least} to {most}"),
        (Some(least), None) => format!("at least {least}"),
        (None, most) => format!("at most {}", most?),
    })
}

fn array_rules(keywords: &Keywords) -> Vec<String> {
    let count = range(keywords, "minItems", "maxItems").map(|range| range + " items");
    let is_unique = keywords.get("uniqueItems").is_some_and(|value| *value == true);
    count.into_iter().chain(is_unique.then(|| "all different".to_owned())).collect()
}

fn string_rules(keywords: &Keywords) -> Vec<String> {
    let text = |keyword| keywords.get(keyword).and_then(Value::as_str);
    let format = text("format").map(|name| match name {
        "date" => "YYYY-MM-DD",
        "time" => "hh:mm:ssZ",
        "date-time" => "YYYY-MM-DDThh:mm:ssZ",
        other => other,
    });
    let rules = [
        text(QUOTE_OF).map(|name| format!("copied from the text {name:?}")),
        text(ONE_OF).map(|name| format!("from the list {name:?}")),
        format.map(str::to_owned),
        text("pattern").map(|pattern| format!("matching {pattern}")),
        range(keywords, "minLength", "maxLength").map(|range| range + " characters"),
    ];
    rules.into_iter().flatten().collect()
}

fn number_rules(keywords: &Keywords) -> Vec<String> {
    let mut rules = Vec::from_iter(range(keywords, "minimum", "maximum"));
    for (keyword, words, bound) in [("exclusiveMinimum", "above", "minimum"), ("exclusiveMaximum", "below", "maximum")]
    {
        // In draft 4 it is a flag on the other bound.
        let value =
            keywords.get(keyword).and_then(|value| if *value == true { keywords.get(bound) } else { Some(value) });
        rules.extend(value.filter(|value| value.is_number()).map(|value| format!("{words} {value}")));
    }
    rules.extend(keywords.get("multipleOf").map(|value| format!("a multiple of {value}")));
    rules
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_sketch_has_the_types_the_rules_and_the_descriptions() {
        let name = json!({"type": "string", "maxLength": 9, "description": "As the customer wrote it."});
        let order = json!({"type": "object", "required": ["order", "items"], "properties": {
            "order": {"type": ["integer", "null"], "minimum": 1000, "maximum": 9999},
            "mood": {"enum": ["happy", "angry"]},
            "items": {"type": "array", "maxItems": 3, "items": {"properties": {"name": name}, "required": ["name"]}},
        }});
        let expected = "{\"order\": nullable integer (1000 to 9999), \"mood\"?: \"happy\" | \"angry\", \"items\": [{\"name\": \
                        string (at most 9 characters)}, ...] (at most 3 items)}\nitems.name: As the customer wrote it.";
        assert_eq!(of(&order, false).unwrap(), expected);
        assert_eq!(
            of(&json!({"type": "string", "format": "date"}), true).unwrap(),
            r#"{"answer": string (YYYY-MM-DD)}"#
        );
    }

    #[test]
    fn choices_are_quoted_unless_they_are_plain_words() {
        for (schema, expected) in [
            (json!({"enum": ["a", "b c", null]}), "nullable string (one of a, b c)"),
            (json!({"enum": ["a", "b, c", "d"]}), r#""a" | "b, c" | "d""#),
            (json!({"items": {"enum": ["a", "b"]}}), "array of strings (one of a, b)"),
            (json!({"items": {"type": "integer"}}), "[integer, ...]"),
            (json!({"items": {"type": ["integer", "null"], "maximum": 9}}), "array of nullable integers (at most 9)"),
        ] {
            assert_eq!(of(&schema, false).unwrap(), expected);
        }
    }

    #[test]
    fn only_nullable_quotes_are_slots() {
        let quote = json!({"type": ["string", "null"], "x-quote-of": "text"});
        let from_pydantic =
            json!({"anyOf": [{"type": "string", "x-quote-of": "text"}, {"type": "null"}], "description": "Its title."});
        let slots =
            |other| json!({"type": "object", "properties": {"artist": quote, "album": other}, "required": ["artist"]});
        let instruction = of_slots(&slots(from_pydantic)).unwrap();
        assert!(instruction.contains("keys: artist, album. ") && instruction.ends_with("\nalbum: Its title."));
        assert_eq!(of_slots(&slots(json!({"type": "string", "x-quote-of": "text"}))), None);
        assert_eq!(of_slots(&slots(json!({"type": ["string", "null"], "x-quote-of": "other"}))), None);
    }

    #[test]
    fn a_recursive_schema_is_named() {
        let tree = json!({"properties": {"kids": {"items": {"$ref": "#"}}}, "required": ["kids"]});
        assert_eq!(of(&tree, false).unwrap(), "{\"kids\": [Answer, ...]}\nAnswer is {\"kids\": [Answer, ...]}");
    }

    #[test]
    fn a_schema_that_says_more_than_a_sketch_can_has_none() {
        for schema in [json!({"not": {"const": 1}}), json!({"anyOf": [{"type": "integer"}], "maximum": 3})] {
            assert_eq!(of(&json!({"properties": {"a": schema}}), false), None);
        }
    }
}
