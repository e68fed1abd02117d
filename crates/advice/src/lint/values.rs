//! The rules on a single value: its bounds and its types.

use regex_syntax::hir::Look;
use serde_json::Value;
use turnstile_input::internal::{ONE_OF, QUOTE_OF, child_pointer};

use super::sites::Site;
use super::{Finding, Level};
use crate::view::{Object, UNIONS, has_type, list, listed_values, names_null};

const SHORT_FORMATS: [&str; 6] = ["date", "date-time", "ipv4", "ipv6", "time", "uuid"];

/// Many an ordinary name has this many characters.
const TIGHT_LENGTH: f64 = 16.0;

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
    findings.extend(invitations_to_bend(site));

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

/// Where a mask would turn a value that does not fit into another, or lead the model on and on.
fn invitations_to_bend(site: &Site<'_>) -> Vec<Finding> {
    let (schema, mut findings) = (site.schema, Vec::new());
    let number = |keyword: &str| schema.get(keyword).and_then(Value::as_f64);
    let (least, most) =
        (number("minimum").or(number("exclusiveMinimum")), number("maximum").or(number("exclusiveMaximum")));
    // A small scale, such as a rating, is the model's to pick from and is not copied from a text.
    let is_scale = least.zip(most).is_some_and(|(least, most)| (-100.0..=1.0).contains(&least) && most <= 100.0);
    let tight = if !is_scale && (most.is_some_and(|most| most < 1e6) || least >= Some(10.0)) {
        Some("a number outside the bounds")
    } else {
        number("maxLength").filter(|&length| length < TIGHT_LENGTH).map(|_| "a longer text")
    };
    let (parts, unions) =
        (site.parts(), site.around.iter().flat_map(|outer| UNIONS.iter().flat_map(|union| list(outer, union))));
    let is_nullable = names_null(&parts) || names_null(&Vec::from_iter(unions.filter_map(Value::as_object)));
    if let Some(value) = tight.filter(|_| !is_nullable && parts.iter().all(|part| listed_values(part).next().is_none()))
    {
        let reason =
            format!("the mask would turn {value} into a valid, wrong value, and there is no null to give instead");
        let fix = "widen the bounds and check them in a rule, or allow null and use --on-overrule null";
        findings.push(Finding::new(Level::Warning, "tight-bounds", &site.pointer, reason, fix));
    }
    let pattern = schema.get("pattern").and_then(Value::as_str).and_then(|pattern| regex_syntax::parse(pattern).ok());
    if pattern.is_some_and(|pattern| {
        let pattern = pattern.properties();
        !pattern.look_set_prefix_any().contains(Look::Start) && !pattern.look_set_suffix_any().contains(Look::End)
    }) {
        let reason =
            "the pattern may match anywhere, so any text can come around it, and a string that lacks it cannot end";
        let (pointer, fix) = (child_pointer(&site.pointer, "pattern"), "put ^ before it and $ after it");
        findings.push(Finding::new(Level::Warning, "unanchored-pattern", pointer, reason, fix));
    }
    findings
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
