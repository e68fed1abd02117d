//! Rewrites a schema into the form that OpenAI's strict mode takes.

mod branches;

use std::collections::HashSet;

use serde_json::{Value, json};
use turnstile_input::internal::{child_pointer, subschemas_mut};
use turnstile_schema::internal::admit;
use turnstile_schema::{Context, Limits, Refusal, RefusalKind};

use crate::examine::Examined;
use crate::view::{Object, UNIONS, View, has_type, list, names_null, properties};

/// With every key present these would mean something else, or the form has no place for them.
const NO_EQUIVALENT: [&str; 11] = [
    "$dynamicRef",
    "$recursiveRef",
    "allOf",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "if",
    "maxProperties",
    "minProperties",
    "not",
    "propertyNames",
];
/// Where two schemas are merged, the outer one's value of these wins.
const ANNOTATIONS: [&str; 6] = ["$comment", "default", "deprecated", "description", "examples", "title"];
/// Writing out references can make a schema exponentially larger.
const MAX_SUBSCHEMAS: usize = 100_000;

/// The strict form of a schema: every key is required, those that were optional are nullable, and there are no others.
///
/// An optional key with a `default` other than null is not made nullable, as in the `openai` package.
///
/// ```
/// use serde_json::json;
///
/// let schema = json!({"type": "object", "properties": {"note": {"type": "string"}}});
/// assert_eq!(
///     turnstile_advice::strict(&schema)?,
///     json!({"type": "object", "properties": {"note": {"type": ["string", "null"]}},
///            "required": ["note"], "additionalProperties": false}),
/// );
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// If the schema has a map, is not of an object, or has a keyword that the form would change the meaning of.
pub fn strict(schema: &Value) -> Result<Value, Refusal> {
    let original = admit(schema.clone(), &Limits::default())?;
    Examined::of(&original, &Context::new()).sound()?;
    let mut schema = original.clone();
    Rewriter { view: View(&original), inlining: Vec::new(), subschemas: 0 }.rewrite(&mut schema, "")?;
    if schema["type"] != "object" || UNIONS.iter().any(|keyword| schema.get(keyword).is_some()) {
        return Err(refusal(
            "",
            "the strict form needs one object at the top level; make this the one field of an object",
        ));
    }
    Examined::of(&schema, &Context::new()).sound().map_err(|cause| {
        refusal(
            cause.pointer(),
            &format!("with every key required and no others, the schema fails: {}", cause.message()),
        )
    })?;
    Ok(schema)
}

struct Rewriter<'a> {
    view: View<'a>,
    /// The pointers of the targets that are being written out.
    inlining: Vec<String>,
    subschemas: usize,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, schema: &mut Value, pointer: &str) -> Result<(), Refusal> {
        let Value::Object(schema) = schema else { return Ok(()) };
        self.subschemas += 1;
        if self.subschemas > MAX_SUBSCHEMAS || pointer.matches('/').count() > Limits::default().nesting {
            let message = "with its references written out, the schema is too large; put no keywords beside a $ref";
            return Err(Refusal::at(RefusalKind::Limit, String::new(), message.to_owned()));
        }
        let outer = self.inlining.len();
        while self.inline(schema, pointer)? {}
        if let Some(keyword) = NO_EQUIVALENT.into_iter().find(|keyword| schema.contains_key(*keyword)) {
            let message = format!("{keyword} has no equivalent in the strict form; say it with properties and anyOf");
            return Err(refusal(&child_pointer(pointer, keyword), &message));
        }
        if schema.get("default").is_some_and(Value::is_null) {
            schema.shift_remove("default");
        }
        let optional = self.close(schema, pointer)?;
        let is_exclusive = branches::are_exclusive(self.view, list(schema, "oneOf"));
        for (below, subschema) in subschemas_mut(schema) {
            // Definitions are no part of what is being written out.
            let is_defined = below.starts_with("/$defs/") || below.starts_with("/definitions/");
            let inlining = if is_defined { std::mem::take(&mut self.inlining) } else { self.inlining.clone() };
            self.rewrite(subschema, &format!("{pointer}{below}"))?;
            self.inlining = inlining;
        }
        for name in optional.iter() {
            branches::allow_null(&mut schema["properties"][name]);
        }
        if let Some(union) = schema.shift_remove("oneOf")
            && (!is_exclusive || schema.insert("anyOf".to_owned(), union).is_some())
        {
            let message = "the strict form has only anyOf, which may mean something else here; write anyOf, or give each \
                           branch a required field with a const of its own";
            return Err(refusal(&child_pointer(pointer, "oneOf"), message));
        }
        self.inlining.truncate(outer);
        Ok(())
    }

    /// Merges in a lone `allOf`, or the target of a `$ref` that the form cannot keep. False if there is neither.
    fn inline(&mut self, schema: &mut Object, pointer: &str) -> Result<bool, Refusal> {
        if let [Value::Object(only)] = list(schema, "allOf") {
            let only = only.clone();
            schema.shift_remove("allOf");
            return merge(schema, only, pointer).map(|()| true);
        }
        if !schema.contains_key("$ref") {
            return Ok(false);
        }
        let fault = |message| refusal(&child_pointer(pointer, "$ref"), message);
        let Some((place, Value::Object(target))) = self.view.target(schema) else {
            return Err(fault("the strict form refers only to its own definitions; write \"#/$defs/NAME\""));
        };
        // Any other target may move, or become nullable.
        let is_stable = matches!(Vec::from_iter(place.split('/'))[..], [""] | ["", "$defs" | "definitions", _]);
        let is_recursive = self.inlining.contains(&place);
        match (is_stable, is_recursive) {
            (true, _) if schema.len() == 1 => return Ok(false),
            (true, true) if !schema.contains_key("anyOf") => {
                let reference = schema.shift_remove("$ref");
                schema.insert("anyOf".to_owned(), json!([{"$ref": reference}]));
                return Ok(false);
            }
            (_, true) => return Err(fault("this recursion has no strict form; move its target to $defs")),
            (_, false) => self.inlining.push(place),
        }
        let mut target = target.clone();
        target.retain(|keyword, _| !["$anchor", "$defs", "$id", "$schema", "definitions"].contains(&keyword.as_str()));
        schema.shift_remove("$ref");
        merge(schema, target, pointer).map(|()| true)
    }

    /// Requires an object's keys and forbids others. It gives the keys that have to become nullable.
    fn close(&self, schema: &mut Object, pointer: &str) -> Result<Vec<String>, Refusal> {
        let has_union = UNIONS.iter().any(|keyword| schema.contains_key(*keyword));
        let has_properties = schema.contains_key("properties");
        let rest =
            ["additionalProperties", "unevaluatedProperties"].into_iter().find_map(|keyword| schema.get(keyword));
        let is_map = schema.contains_key("patternProperties")
            || rest.is_some_and(|rest| rest.as_object().is_some_and(|values| !values.is_empty()))
            || (has_type(schema, &["object"])
                && !has_properties
                && !has_union
                && rest.is_none_or(|rest| *rest != false));
        if is_map {
            let message = "this object is a map, whose keys are not known in advance, and the strict form allows only \
                           named keys; name them under properties, or use an array of objects with a key and a value";
            return Err(refusal(pointer, message));
        }
        let required = HashSet::<&str>::from_iter(list(schema, "required").iter().filter_map(Value::as_str));
        let is_declared = |name: &&str| schema.get("properties").is_some_and(|all| all.get(name).is_some());
        if (has_properties && has_union) || !required.iter().all(is_declared) {
            let message = "this object's keys are spread over branches, or required and not declared; give each \
                           alternative all of its properties";
            return Err(refusal(pointer, message));
        }
        if !has_properties {
            return Ok(Vec::new());
        }
        let optional = properties(schema).filter(|(name, field)| {
            let has_default = field.get("default").is_some_and(|default| !default.is_null());
            let lacks_null = field.as_object().is_some_and(|field| !names_null(&self.view.parts(field)));
            !required.contains(name.as_str()) && !has_default && lacks_null
        });
        let optional = optional.map(|(name, _)| name.clone()).collect();
        if let Some(all) = schema["properties"].as_object_mut() {
            all.retain(|_, field| *field != false);
        }
        let names = properties(schema).map(|(name, _)| name.as_str()).collect();
        schema.entry("type").or_insert_with(|| "object".into());
        schema.shift_remove("unevaluatedProperties");
        schema.extend([("required".to_owned(), names), ("additionalProperties".to_owned(), false.into())]);
        Ok(optional)
    }
}

fn merge(schema: &mut Object, other: Object, pointer: &str) -> Result<(), Refusal> {
    for (keyword, value) in other {
        if *schema.entry(&keyword).or_insert_with(|| value.clone()) != value && !ANNOTATIONS.contains(&keyword.as_str())
        {
            let message = format!("{keyword} stands both here and behind the $ref or allOf; write them as one schema");
            return Err(refusal(&child_pointer(pointer, &keyword), &message));
        }
    }
    Ok(())
}

fn refusal(pointer: &str, message: &str) -> Refusal {
    Refusal::at(RefusalKind::Unsupported, pointer.to_owned(), message.to_owned())
}
