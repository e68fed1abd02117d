//! The rules on a single value: its bounds and its types.

use regex_syntax::hir::Look;
use serde_json::Value;
use turnstile_input::internal::{ONE_OF, QUOTE_OF, child_pointer};

use super::sites::Site;
use super::{Finding, Level};
use crate::view::{Object, UNIONS, has_type, list, listed_values};

const SHORT_FORMATS: [&str; 6] = ["date", "date-time", "ipv4", "ipv6", "time", "uuid"];

/// Keywords, and the types that they apply to.
const TYPED: [(&[&str], &[&str]); 4] = [
    (&["minLength", "maxLength", "pattern"], &["string"]),
    (&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"], &["number", "integer"]),
    (&["items", "prefixItems", "minItems", "maxItems", "uniqueItems"], &["array"]),
    (&["properties", "required", "minProperties", "maxProperties"], &["object"]),
];

pub(super) fn check(site: &Site<'_>, findings: &mut Vec<Finding>) {
    let (schema, parts) = (site.schema, site.parts());
    let mut advise = |rule, reason, fix| findings.push(Finding::new(Level::Advice, rule, &site.pointer, reason, fix));
    if has_type(schema, &["string"]) && !parts.iter().any(|part| bounds_strings(part)) {
        advise(
            "unbounded-string",
            "the string has no bound, so a model can run on to the token limit",
            "add maxLength",
        );
    }
    if has_type(schema, &["array"]) && !parts.iter().any(|part| bounds_arrays(site, part)) {
        advise(
            "unbounded-array",
            "the array has no bound, so a model can repeat items to the token limit",
            "add maxItems",
        );
    }
    if site.around.is_empty() && is_number_or_string(site) {
        let reason = "the value can be a number or a string, so 12 and \"12\" are both answers and readers need both";
        advise("number-or-string", reason, "use a nullable number, and a field of its own for the original wording");
    }

    for (keywords, types) in
        TYPED.into_iter().filter(|(_, types)| schema.contains_key("type") && !has_type(schema, types))
    {
        for keyword in keywords.iter().filter(|keyword| schema.contains_key(**keyword)) {
            let reason =
                format!("{keyword} applies only to the type {}, so it has no effect on {}", types[0], schema["type"]);
            let fix = "move it to the value that it is meant for, or use this type's own keyword";
            findings.push(Finding::new(
                Level::Warning,
                "no-effect",
                child_pointer(&site.pointer, keyword),
                reason,
                fix,
            ));
        }
    }
    if schema.contains_key("type") && !has_type(schema, &["null"]) && list(schema, "enum").contains(&Value::Null) {
        let (pointer, reason) =
            (child_pointer(&site.pointer, "enum"), "the enum lists null, but the type rules it out");
        findings.push(Finding::new(Level::Warning, "no-effect", pointer, reason, "add \"null\" to type"));
    }
    if let Some(keyword) = [QUOTE_OF, ONE_OF].into_iter().find(|keyword| schema.contains_key(*keyword))
        && !parts.iter().any(|part| part.contains_key("type"))
    {
        let reason = format!("{keyword} applies only to strings, and a value of any other type gets past it here");
        let pointer = child_pointer(&site.pointer, keyword);
        findings.push(Finding::new(Level::Warning, "no-effect", pointer, reason, "add \"type\": \"string\""));
    }
}

fn bounds_strings(schema: &Object) -> bool {
    let text = |keyword| schema.get(keyword).and_then(Value::as_str);
    ["maxLength", "enum", "const", ONE_OF, QUOTE_OF].into_iter().any(|keyword| schema.contains_key(keyword))
        || text("format").is_some_and(|format| SHORT_FORMATS.contains(&format))
        || text("pattern").and_then(|pattern| regex_syntax::parse(pattern).ok()).is_some_and(|pattern| {
            let pattern = pattern.properties();
            pattern.maximum_len().is_some()
                && pattern.look_set_prefix().contains(Look::Start)
                && pattern.look_set_suffix().contains(Look::End)
        })
}

fn bounds_arrays(site: &Site<'_>, schema: &Object) -> bool {
    let is = |keyword, value: bool| schema.get(keyword).is_some_and(|found| *found == value);
    let items = schema.get("items").and_then(Value::as_object).map(|items| site.view.parts(items));
    ["maxItems", "enum", "const"].into_iter().any(|keyword| schema.contains_key(keyword))
        || ["items", "additionalItems", "unevaluatedItems"].into_iter().any(|keyword| is(keyword, false))
        || (is("uniqueItems", true) && items.iter().flatten().any(|part| part.contains_key("enum")))
}

/// A few fixed words beside a number, such as `"unknown"`, are no fault.
fn is_number_or_string(site: &Site<'_>) -> bool {
    let parts = site.view.parts(site.schema);
    ["type"].iter().chain(&UNIONS).any(|keyword| site.schema.contains_key(*keyword))
        && parts.iter().any(|part| has_type(part, &["number", "integer"]))
        && parts.iter().any(|part| has_type(part, &["string"]) && listed_values(part).next().is_none())
}
