//! Unions in the strict form: adding null, and telling when a `oneOf` is an `anyOf`.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::view::{Object, View, list, listed_values, properties};

/// Lets a schema that is in strict form also allow null. One with no type allows it already.
pub(super) fn allow_null(schema: &mut Value) {
    let Value::Object(members) = schema else { return };
    let has = |keyword| members.contains_key(keyword);
    if has("$ref") || has("const") || (has("anyOf") && (has("type") || has("enum"))) {
        let description = members.shift_remove("description");
        *schema = json!({"anyOf": [members, {"type": "null"}]});
        if let Some(text) = description {
            schema["description"] = text;
        }
        return;
    }
    for (keyword, added) in [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({"type": "null"}))] {
        match members.get_mut(keyword) {
            Some(Value::Array(all)) if all.contains(&added) => {}
            Some(Value::Array(all)) => all.push(added),
            Some(one) => *one = json!([one, added]),
            None => {}
        }
    }
}

/// Whether the branches plainly differ: in type, in their listed values, or in those of one required field.
pub(super) fn are_exclusive(view: View<'_>, branches: &[Value]) -> bool {
    let Some(branches) = Option::<Vec<_>>::from_iter(branches.iter().map(|branch| resolved(view, branch))) else {
        return false;
    };
    let differ_in = |tag: Option<&str>| {
        let mut seen = HashSet::new();
        branches
            .iter()
            .all(|branch| marks(view, branch, tag).is_some_and(|all| all.into_iter().all(|mark| seen.insert(mark))))
            && seen.iter().all(|(kind, value)| value.is_none() || !seen.contains(&(*kind, None)))
    };
    let first_object = branches.iter().find(|branch| branch.contains_key("properties"));
    differ_in(None)
        || first_object.into_iter().flat_map(|first| properties(first)).any(|(name, _)| differ_in(Some(name)))
}

fn resolved<'a>(view: View<'a>, schema: &'a Value) -> Option<&'a Object> {
    let schema = schema.as_object()?;
    view.target(schema).map_or(Some(schema), |(_, target)| target.as_object())
}

/// The types that a branch has, each with the one string that it is or that its `tag` holds, if there is one.
fn marks<'a>(view: View<'a>, branch: &'a Object, tag: Option<&str>) -> Option<Vec<(&'a str, Option<&'a str>)>> {
    let strings = |schema: &'a Object, kind| {
        let marks = Option::<Vec<_>>::from_iter(listed_values(schema).map(|value| Some((kind, Some(value.as_str()?)))));
        marks.filter(|marks| !marks.is_empty())
    };
    let kind = branch.get("type").and_then(Value::as_str);
    // With a default it becomes required too, and not nullable.
    let is_sure = |tag: &str| {
        let has_default = branch.get("properties").is_some_and(|all| !all[tag]["default"].is_null());
        has_default || list(branch, "required").iter().any(|name| name == tag)
    };
    let tag = tag.filter(|tag| kind == Some("object") && is_sure(tag));
    let tagged = tag.and_then(|tag| strings(resolved(view, branch.get("properties")?.get(tag)?)?, "object"));
    let whole = || Some(vec![(kind.map(|kind| if kind == "integer" { "number" } else { kind })?, None)]);
    tagged.or_else(|| strings(branch, "string")).or_else(whole)
}
