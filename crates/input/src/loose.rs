//! Reads what is not JSON Schema, but has one obvious meaning. What could mean two things is left, to be refused.
//!
//! Apart from OpenAPI's `nullable`, a valid schema is never changed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::walk::{NAMED, Reach, child_pointer, each_schema, subschemas_mut};

type Keywords = Map<String, Value>;

/// Each type, with its names in other languages.
const TYPES: [(&str, &[&str]); 7] = [
    ("string", &["str"]),
    ("integer", &["int", "long", "short", "int8", "int16", "int32", "int64", "bigint"]),
    ("number", &["float", "double", "float32", "float64", "decimal"]),
    ("boolean", &["bool"]),
    ("object", &["dict", "dictionary", "map", "hashmap"]),
    ("array", &["list", "tuple", "arraylist"]),
    ("null", &["none", "nonetype", "nil"]),
];
/// The keywords that cannot be null, beside the `NAMED` ones. `type` is not one, since YAML reads the type's name as null.
const NEVER_NULL: &str = "$anchor $comment $id $ref $schema additionalItems additionalProperties allOf anyOf contains \
    contentEncoding contentMediaType deprecated description else enum examples exclusiveMaximum exclusiveMinimum format if items \
    maxContains maxItems maxLength maxProperties maximum minContains minItems minLength minProperties minimum multipleOf not \
    oneOf pattern prefixItems propertyNames readOnly required then title unevaluatedItems unevaluatedProperties uniqueItems \
    writeOnly";
const NEVER_EMPTY: [&str; 6] = ["additionalProperties", "allOf", "anyOf", "items", "oneOf", "prefixItems"];
/// Beside `type` and `enum`, the keywords that can rule out null.
const AGAINST_NULL: [&str; 9] = ["$ref", "allOf", "anyOf", "const", "else", "if", "not", "oneOf", "then"];
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

/// Rewrites `schema`, and gives a sentence for each rewrite, which starts with its pointer.
pub fn standardise(schema: &mut Value) -> Vec<String> {
    let mut rewrites = Rewrites(Vec::new());
    rewrites.visit(schema, "");
    rewrites.find_definitions(schema);
    rewrites.0
}

struct Rewrites(Vec<String>);

impl Rewrites {
    fn note(&mut self, at: &str, keyword: &str, what: impl AsRef<str>) {
        self.0.push(format!("{}: {}", child_pointer(at, keyword).escape_debug(), what.as_ref()));
    }

    fn visit(&mut self, schema: &mut Value, at: &str) {
        let Value::Object(keywords) = schema else { return };
        self.drop_blanks(keywords, at);
        self.read_type(keywords, at);
        self.gather_required(keywords, at);
        for (pointer, subschema) in subschemas_mut(keywords) {
            self.visit(subschema, &format!("{at}{pointer}"));
        }
        self.read_nullable(keywords, at);
    }

    /// Go and Java write an absent field as null, and PHP an empty object as `[]`.
    fn drop_blanks(&mut self, keywords: &mut Keywords, at: &str) {
        let is_tuple = keywords.get("additionalItems").is_some_and(|rest| !rest.is_null());
        keywords.retain(|keyword, value| {
            let (keyword, is_named) = (keyword.as_str(), NAMED.contains(&keyword.as_str()));
            if *value == json!([]) && is_named {
                self.note(at, keyword, "[] is read as {}");
                *value = json!({});
            }
            let is_blank = match value {
                Value::Null => is_named || NEVER_NULL.split_whitespace().any(|name| name == keyword),
                Value::Array(items) => {
                    items.is_empty() && NEVER_EMPTY.contains(&keyword) && !(keyword == "items" && is_tuple)
                }
                _ => false,
            };
            if is_blank {
                self.note(at, keyword, format!("{value} is read as absent"));
            }
            !is_blank
        });
        for (name, property) in properties(keywords).filter(|(_, property)| **property == json!([])) {
            self.note(&format!("{at}/properties"), name, "[] is read as {}");
            *property = json!({});
        }
    }

    fn read_type(&mut self, keywords: &mut Keywords, at: &str) {
        let Some(given) = keywords.get("type") else { return };
        let names: Option<Vec<&str>> = match given {
            Value::String(text) => Some(text.split([',', '|']).collect()),
            Value::Array(items) => {
                items.iter().map(|item| if item.is_null() { Some("null") } else { item.as_str() }).collect()
            }
            _ => None,
        };
        let Some(names) = names.and_then(|names| names.into_iter().map(standard_type).collect::<Option<Vec<_>>>())
        else {
            return;
        };
        if names.contains(&"any") {
            self.note(at, "type", format!("{given} is read as no limit on the type"));
            keywords.shift_remove("type");
            return;
        }
        let mut seen = BTreeSet::new();
        let read = match &Vec::from_iter(names.into_iter().filter(|name| seen.insert(*name)))[..] {
            [only] if given.is_string() => json!(only),
            all => json!(all),
        };
        if read != *given {
            self.note(at, "type", format!("{given} is read as {read}"));
            keywords["type"] = read;
        }
    }

    /// Draft 3 had `required` as a boolean on each property.
    fn gather_required(&mut self, keywords: &mut Keywords, at: &str) {
        let mut required = match keywords.get("required") {
            None => Vec::new(),
            Some(Value::Array(names)) => names.clone(),
            Some(_) => return,
        };
        let before = required.len();
        for (name, property) in properties(keywords) {
            let is_listed = required.iter().any(|listed| listed == name);
            let Some(flag) = property["required"].as_bool().filter(|&flag| flag || !is_listed) else { continue };
            property.as_object_mut().map(|own| own.shift_remove("required"));
            let meaning =
                if flag { "true is read as an entry in its object's required" } else { "false is read as absent" };
            self.note(&child_pointer(&format!("{at}/properties"), name), "required", meaning);
            required.extend((flag && !is_listed).then(|| name.as_str().into()));
        }
        if required.len() > before {
            keywords.insert("required".to_owned(), required.into());
        }
    }

    fn read_nullable(&mut self, keywords: &mut Keywords, at: &str) {
        for flag in ["nullable", "x-nullable"] {
            if keywords.get(flag).is_none_or(|value| *value != true) {
                continue;
            }
            keywords.shift_remove(flag);
            self.note(at, flag, "true is read as in OpenAPI, and allows null");
            if AGAINST_NULL.iter().any(|keyword| keywords.contains_key(*keyword)) {
                let own =
                    ["type", "enum"].iter().chain(&AGAINST_NULL).filter_map(|key| keywords.shift_remove_entry(*key));
                let branches = json!([Keywords::from_iter(own), {"type": "null"}]);
                keywords.insert("anyOf".to_owned(), branches);
                continue;
            }
            if let Some(name @ Value::String(_)) = keywords.get_mut("type") {
                *name = json!([name]);
            }
            for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
                if let Some(Value::Array(listed)) = keywords.get_mut(keyword) {
                    listed.extend((!listed.contains(&null)).then_some(null));
                }
            }
        }
    }

    /// A schema that was pasted into another brings its `$defs` along, and its references still look at the top.
    fn find_definitions(&mut self, root: &mut Value) {
        let (mut missing, mut defined, mut has_other_base) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new(), false);
        each_schema(root, Reach::Keywords, |pointer, keywords| {
            has_other_base |=
                !pointer.is_empty() && ["$id", "id"].iter().any(|id| keywords.get(*id).is_some_and(Value::is_string));
            let path = keywords.get("$ref").and_then(Value::as_str).and_then(|to| to.strip_prefix("#/"));
            if let [keyword, name, ..] = Vec::from_iter(path.unwrap_or_default().split('/'))[..]
                && DEFINITIONS.contains(&keyword)
                && root[keyword].get(name).is_none()
            {
                missing.insert((keyword.to_owned(), name.to_owned()));
            }
            for keyword in DEFINITIONS {
                for (name, schema) in keywords.get(keyword).and_then(Value::as_object).into_iter().flatten() {
                    defined.entry(name.as_str()).or_default().push((child_pointer(pointer, keyword), schema));
                }
            }
        });
        let mut found = Vec::new();
        for (keyword, name) in missing.into_iter().filter(|_| !has_other_base) {
            if let Some([(at, schema), others @ ..]) = defined.get(name.as_str()).map(Vec::as_slice)
                && others.iter().all(|(_, other)| other == schema)
            {
                self.note(
                    at,
                    &name,
                    format!("it is read as an entry in the top-level {keyword}, where a $ref looks for it"),
                );
                found.push((keyword, name, (*schema).clone()));
            }
        }
        for (keyword, name, schema) in found {
            if let table @ (Value::Null | Value::Object(_)) = &mut root[keyword] {
                table[name] = schema;
            }
        }
    }
}

fn properties(keywords: &mut Keywords) -> impl Iterator<Item = (&String, &mut Value)> {
    keywords.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten()
}

fn standard_type(name: &str) -> Option<&'static str> {
    let name = name.trim().to_lowercase();
    let known = TYPES.iter().find(|(own, others)| *own == name || others.contains(&name.as_str()));
    known.map(|(own, _)| *own).or((name == "any").then_some("any"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_one_meaning_is_rewritten_with_a_sentence_each() {
        let text = json!({"type": "string"});
        for (mut loose, standard, sentences) in [
            (json!({"type": ["STR", "string", null]}), json!({"type": ["string", "null"]}), 1),
            (
                json!({"type": "dict", "properties": {"a": {"type": "Any"}, "b": []}}),
                json!({"type": "object", "properties": {"a": {}, "b": {}}}),
                3,
            ),
            (
                json!({"properties": [], "items": null, "anyOf": [], "default": null}),
                json!({"properties": {}, "default": null}),
                3,
            ),
            (
                json!({"properties": {"a": {"required": true, "properties": {"required": {"required": true}}}, "b": {"required": false}}}),
                json!({"properties": {"a": {"properties": {"required": {}}, "required": ["required"]}, "b": {}}, "required": ["a"]}),
                3,
            ),
            (
                json!({"type": "string", "enum": ["a"], "nullable": true}),
                json!({"type": ["string", "null"], "enum": ["a", null]}),
                1,
            ),
            (
                json!({"allOf": [text], "nullable": true, "title": "T"}),
                json!({"anyOf": [{"allOf": [text]}, {"type": "null"}], "title": "T"}),
                1,
            ),
            (
                json!({"items": {"$ref": "#/$defs/A", "$defs": {"A": text}}}),
                json!({"items": {"$ref": "#/$defs/A", "$defs": {"A": text}}, "$defs": {"A": text}}),
                1,
            ),
        ] {
            assert_eq!(standardise(&mut loose).len(), sentences, "{standard}");
            assert_eq!(loose, standard);
        }
    }

    #[test]
    fn what_is_valid_or_ambiguous_is_left_alone() {
        let twice = json!([{"$ref": "#/$defs/A", "$defs": {"A": true}}, {"$defs": {"A": false}}]);
        for schema in [
            json!({"const": null, "enum": [], "required": [], "note": null, "default": {"type": "STR"}, "nullable": false}),
            json!({"properties": {"type": {"const": "STR"}, "nullable": true, "items": {}}, "type": ["string"]}),
            json!({"type": null}),
            json!({"type": "date"}),
            json!({"required": true, "properties": {"a": {}}}),
            json!({"required": ["a"], "properties": {"a": {"required": false}}}),
            json!({"anyOf": twice}),
        ] {
            let mut read = schema.clone();
            assert!(standardise(&mut read).is_empty() && read == schema, "{schema}");
        }
    }
}
