//! Reads a schema as a person would, for advice that needs no proof. It follows only references by JSON pointer.

use std::collections::HashSet;

use serde_json::{Map, Value};

pub(crate) type Object = Map<String, Value>;

pub(crate) const UNIONS: [&str; 2] = ["anyOf", "oneOf"];

/// No advice looks further than this from a value, which keeps all of it linear in the schema.
const MAX_PARTS: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct View<'a>(pub &'a Value);

impl<'a> View<'a> {
    /// What a schema's `$ref` leads to, and its pointer.
    pub(crate) fn target(self, schema: &Object) -> Option<(String, &'a Value)> {
        let fragment = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
        let pointer = percent_encoding::percent_decode_str(fragment).decode_utf8().ok()?.into_owned();
        self.0.pointer(&pointer).map(|target| (pointer, target))
    }

    /// A schema with those that speak of the same value: the target of its `$ref`, its `allOf`, and its branches.
    pub(crate) fn parts<'s>(self, schema: &'s Object) -> Vec<&'s Object>
    where
        'a: 's,
    {
        let (mut parts, mut seen, mut next) = (vec![schema], HashSet::from([std::ptr::from_ref(schema)]), 0);
        while let Some(&part) = parts.get(next) {
            let listed = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| list(part, keyword));
            let inner = self.target(part).map(|(_, target)| target).into_iter().chain(listed);
            let room = MAX_PARTS - parts.len();
            parts.extend(inner.filter_map(Value::as_object).filter(|part| seen.insert(*part)).take(room));
            next += 1;
        }
        parts
    }
}

/// The items of a keyword whose value is an array.
pub(crate) fn list<'a>(schema: &'a Object, keyword: &str) -> &'a [Value] {
    schema.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Whether `type` names one of `types`.
pub(crate) fn has_type(schema: &Object, types: &[&str]) -> bool {
    let named = schema.get("type").into_iter().chain(list(schema, "type"));
    named.filter_map(Value::as_str).any(|name| types.contains(&name))
}

/// The values of `enum` and `const`.
pub(crate) fn listed_values(schema: &Object) -> impl Iterator<Item = &Value> {
    list(schema, "enum").iter().chain(schema.get("const"))
}

pub(crate) fn properties(schema: &Object) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

/// Whether one of a value's parts names null.
pub(crate) fn names_null(parts: &[&Object]) -> bool {
    parts.iter().any(|part| match listed_values(part).next() {
        Some(_) => listed_values(part).any(Value::is_null),
        None => has_type(part, &["null"]),
    })
}
