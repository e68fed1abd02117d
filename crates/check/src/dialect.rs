//! Decides which draft a schema is written in, and respells older keywords when it names none.

use std::collections::HashSet;

use jsonschema::Draft;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Map, Value};
use turnstile_input::internal::{DATA, NAMED};

use crate::{effort, look_around, patterns};

/// What draft 4's `id` does in a schema that names no draft.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LegacyId {
    /// It can name a subschema (`#name`), but leaves the meaning of other references as 2020-12 has it.
    Anchor,
    /// It also sets the base URI, as `$id` does.
    Base,
}

/// The draft to validate under, and the schema as that draft spells it.
pub(crate) fn read(schema: &Value, legacy_id: LegacyId) -> (Draft, Value) {
    let declared = schema.as_object().and_then(declared_draft);
    let mut respelled = schema.clone();
    Respeller { original: schema, legacy_id }.visit(&mut respelled, declared.is_none());
    (declared.unwrap_or(Draft::Draft202012), respelled)
}

pub(crate) fn is_before_draft_4(schema: &Value) -> bool {
    schema["$schema"]
        .as_str()
        .is_some_and(|uri| (0..4).any(|draft| uri.contains(&format!("json-schema.org/draft-0{draft}/"))))
}

pub(crate) fn declared_draft(schema: &Map<String, Value>) -> Option<Draft> {
    let uri = schema.get("$schema")?.as_str()?;
    let name = uri.strip_prefix("https://").or_else(|| uri.strip_prefix("http://"))?;
    match name.strip_suffix('#').unwrap_or(name).strip_prefix("json-schema.org/")? {
        "draft-04/schema" => Some(Draft::Draft4),
        "draft-06/schema" => Some(Draft::Draft6),
        "draft-07/schema" => Some(Draft::Draft7),
        "draft/2019-09/schema" => Some(Draft::Draft201909),
        "draft/2020-12/schema" => Some(Draft::Draft202012),
        _ => None,
    }
}

struct Respeller<'a> {
    original: &'a Value,
    legacy_id: LegacyId,
}

impl Respeller<'_> {
    /// Unknown keywords are visited too, because a `$ref` can make a schema of anything under them.
    fn visit(&self, value: &mut Value, undeclared: bool) {
        let schema = match value {
            Value::Array(items) => {
                for item in items {
                    self.visit(item, undeclared);
                }
                return;
            }
            Value::Object(schema) => schema,
            _ => return,
        };
        // Below the root, `$schema` counts only where an identifier starts a resource of its own.
        let is_resource = |draft: &Draft| {
            let keyword = if self.legacy_id == LegacyId::Base { draft.id_keyword() } else { "$id" };
            schema.get(keyword).and_then(Value::as_str).is_some_and(|id| !id.starts_with('#'))
        };
        let own_draft = declared_draft(schema).filter(is_resource);
        if own_draft.is_none() && schema.get("$schema").is_some_and(Value::is_string) {
            schema.shift_remove("$schema");
        }
        let undeclared = undeclared && own_draft.is_none();
        if undeclared {
            respell_tuple(schema);
            respell_bound(schema, "exclusiveMinimum", "minimum");
            respell_bound(schema, "exclusiveMaximum", "maximum");
            self.respell_id(schema);
            if let Some(Value::String(reference)) = schema.get_mut("$ref") {
                self.follow_tuples(reference);
            }
        }
        respell_patterns(schema);
        forgive_slips(schema);
        if ["allOf", "anyOf", "oneOf"].iter().any(|keyword| schema.get(*keyword).is_some_and(Value::is_array)) {
            schema.insert(effort::KEYWORD.into(), true.into());
        }
        for (keyword, child) in schema {
            match child {
                _ if DATA.contains(&keyword.as_str()) => {}
                Value::Object(named) if NAMED.contains(&keyword.as_str()) => {
                    for subschema in named.values_mut() {
                        self.visit(subschema, undeclared);
                    }
                }
                _ => self.visit(child, undeclared),
            }
        }
    }

    /// Splits an identifier into 2020-12's `$id` and `$anchor`.
    fn respell_id(&self, schema: &mut Map<String, Value>) {
        let (id, sets_base) = match (schema.get("$id"), schema.get("id")) {
            (Some(Value::String(id)), _) => (id.clone(), true),
            (None, Some(Value::String(id))) => (id.clone(), self.legacy_id == LegacyId::Base),
            _ => return,
        };
        let (base, fragment) = id.split_once('#').unwrap_or((&id, ""));
        schema.shift_remove("$id");
        if sets_base && !base.is_empty() {
            schema.insert("$id".into(), base.into());
        }
        let is_name = fragment.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && fragment.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if is_name {
            schema.entry("$anchor").or_insert_with(|| fragment.into());
        }
    }

    /// Keeps a pointer into a tuple aimed at the subschema that [`respell_tuple`] moves.
    fn follow_tuples(&self, reference: &mut String) {
        let Some(pointer) = reference.strip_prefix("#/") else { return };
        let mut place = Some(self.original);
        let mut followed = String::from("#");
        for segment in pointer.split('/') {
            let in_tuple = place.and_then(Value::as_object).is_some_and(is_legacy_tuple);
            followed.push('/');
            followed.push_str(match segment {
                "items" if in_tuple => "prefixItems",
                "additionalItems" if in_tuple => "items",
                other => other,
            });
            place = place.and_then(|value| value.pointer(&format!("/{segment}")));
        }
        *reference = followed;
    }
}

fn is_legacy_tuple(schema: &Map<String, Value>) -> bool {
    schema.get("items").is_some_and(Value::is_array) && !schema.contains_key("prefixItems")
}

fn respell_tuple(schema: &mut Map<String, Value>) {
    if !is_legacy_tuple(schema) {
        return;
    }
    // `prefixItems` may not be empty, and says nothing when it would be.
    if let Some(prefix) = schema.shift_remove("items").filter(|prefix| prefix.get(0).is_some()) {
        schema.insert("prefixItems".into(), prefix);
    }
    if let Some(rest) = schema.shift_remove("additionalItems") {
        schema.insert("items".into(), rest);
    }
}

/// A `true` with no bound beside it stays, for the metaschema to reject.
fn respell_bound(schema: &mut Map<String, Value>, exclusive: &str, inclusive: &str) {
    match schema.get(exclusive) {
        Some(Value::Bool(false)) => {
            schema.shift_remove(exclusive);
        }
        Some(Value::Bool(true)) => {
            if let Some(bound) = schema.shift_remove(inclusive) {
                schema.insert(exclusive.into(), bound);
            }
        }
        _ => {}
    }
}

fn respell_patterns(schema: &mut Map<String, Value>) {
    if let Some(Value::String(pattern)) = schema.get_mut("pattern") {
        if look_around::Pattern::new(pattern).is_none() {
            *pattern = patterns::respell(pattern);
        } else if let Some(pattern) = schema.shift_remove("pattern") {
            schema.insert(look_around::KEYWORD.into(), pattern);
        }
    }
    if let Some(Value::Object(by_pattern)) = schema.get_mut("patternProperties") {
        for (pattern, subschema) in std::mem::take(by_pattern) {
            // Two spellings of one pattern both apply, so the second gets an empty group to keep it apart.
            let mut pattern = patterns::respell(&pattern);
            while by_pattern.contains_key(&pattern) {
                pattern += "(?:)";
            }
            by_pattern.insert(pattern, subschema);
        }
    }
}

/// Removes what a metaschema or a URI forbids although it changes nothing, and real schemas do it.
fn forgive_slips(schema: &mut Map<String, Value>) {
    const NOT_IN_A_FRAGMENT: &AsciiSet = &CONTROLS
        .add(b' ')
        .add(b'"')
        .add(b'<')
        .add(b'>')
        .add(b'[')
        .add(b']')
        .add(b'\\')
        .add(b'^')
        .add(b'`')
        .add(b'{')
        .add(b'|')
        .add(b'}');
    schema.retain(|keyword, value| match (keyword.as_str(), value) {
        (keyword @ ("enum" | "required"), Value::Array(values)) => {
            let mut seen = HashSet::new();
            values.retain(|value| seen.insert(value.clone()));
            keyword == "enum" || !values.is_empty()
        }
        ("$ref", Value::String(reference)) => {
            *reference = utf8_percent_encode(reference, NOT_IN_A_FRAGMENT).to_string();
            true
        }
        // Under an unknown keyword, an object by one of these names may be a subschema.
        ("title" | "description" | "$comment" | "examples" | "deprecated" | "readOnly" | "writeOnly", value) => {
            value.is_object()
        }
        _ => true,
    });
}
