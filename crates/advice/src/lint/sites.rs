//! The subschemas that describe something which the model writes, unlike those under `not` or `if`.

use std::collections::{HashSet, VecDeque};

use serde_json::Value;
use turnstile_input::internal::child_pointer;

use super::{Finding, Level};
use crate::view::{Object, View, has_type};

const IN_PLACE: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const INNER: [&str; 6] =
    ["properties", "patternProperties", "additionalProperties", "prefixItems", "items", "additionalItems"];
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
const MAX_DEPTH: usize = 5;

pub(super) struct Site<'a> {
    pub view: View<'a>,
    pub pointer: String,
    pub schema: &'a Object,
    /// The schemas that it is a branch or a part of, with their other parts.
    pub around: Vec<&'a Object>,
}

impl<'a> Site<'a> {
    /// All that has a say about the value.
    pub(super) fn parts(&self) -> Vec<&'a Object> {
        [self.view.parts(self.schema), self.around.clone()].concat()
    }
}

pub(super) fn all(view: View<'_>) -> Vec<Site<'_>> {
    let root = view.0.as_object().map(|schema| Site { view, pointer: String::new(), schema, around: Vec::new() });
    let (mut waiting, mut sites) = (Vec::from_iter(root), Vec::new());
    while let Some(site) = waiting.pop() {
        let shared = crate::view::list(site.schema, "allOf").iter().filter_map(Value::as_object);
        let shared = shared.flat_map(|part| view.parts(part)).take(64);
        let around = Vec::from_iter(site.around.iter().copied().chain([site.schema]).chain(shared));
        for (keywords, around) in [(&DEFINITIONS[..], &[][..]), (&IN_PLACE, &around), (&INNER, &[])] {
            let inner = under(site.schema, &site.pointer, keywords).into_iter().rev();
            waiting.extend(inner.map(|(pointer, schema)| Site { view, pointer, schema, around: around.to_vec() }));
        }
        sites.push(site);
    }
    sites
}

/// The arrays and objects that lie one level too deep. Recursion is not held against a schema.
pub(super) fn too_deep(view: View<'_>) -> Vec<Finding> {
    let mut waiting = VecDeque::from_iter(view.0.as_object().map(|root| (String::new(), root, 1)));
    let (mut seen, mut findings) = (HashSet::new(), Vec::new());
    while let Some((pointer, schema, depth)) = waiting.pop_front() {
        if !seen.insert(std::ptr::from_ref(schema)) {
            continue;
        }
        if depth > MAX_DEPTH && (has_type(schema, &["object", "array"]) || schema.contains_key("properties")) {
            let reason = format!("arrays and objects nest {depth} levels deep here, and models lose their place");
            let fix = format!("flatten the schema to {MAX_DEPTH} levels or fewer, or ask in several requests");
            findings.push(Finding::new(Level::Advice, "deep-nesting", pointer, reason, fix));
            continue;
        }
        let target = view.target(schema).and_then(|(pointer, target)| Some((pointer, target.as_object()?)));
        for (pointer, part) in under(schema, &pointer, &IN_PLACE).into_iter().chain(target) {
            waiting.push_front((pointer, part, depth));
        }
        waiting.extend(under(schema, &pointer, &INNER).into_iter().map(|(at, inner)| (at, inner, depth + 1)));
    }
    findings
}

fn under<'a>(schema: &'a Object, pointer: &str, keywords: &[&str]) -> Vec<(String, &'a Object)> {
    let mut found = Vec::new();
    for (keyword, child) in keywords.iter().filter_map(|&keyword| Some((keyword, schema.get(keyword)?))) {
        let at = child_pointer(pointer, keyword);
        match child {
            Value::Array(items) => found.extend((0..).zip(items).map(|(index, item)| (format!("{at}/{index}"), item))),
            Value::Object(named) if turnstile_input::internal::NAMED.contains(&keyword) => {
                found.extend(named.iter().map(|(name, subschema)| (child_pointer(&at, name), subschema)));
            }
            _ => found.push((at, child)),
        }
    }
    found.into_iter().filter_map(|(at, subschema)| Some((at, subschema.as_object()?))).collect()
}
