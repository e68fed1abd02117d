//! The rules on an object's fields: their order, their ways out, and their descriptions.
//!
//! What a field is for is guessed from English words in its name and its values.

use std::collections::HashSet;

use serde_json::Value;
use turnstile_input::internal::child_pointer;

use super::sites::Site;
use super::{Finding, Level};
use crate::view::{Object, has_type, list, listed_values, names_null, properties};

const REASONING: &str = "analysis evidence explain explanation justification rationale reason reasoning reasons \
                         scratchpad steps thinking thought thoughts why";
const DECISION: &str = "action answer category choice classification conclusion decision grade label outcome rating \
                        result score verdict";
/// An enum with such a name states a fact or a setting, and decides nothing.
const NO_DECISION: &str = "confidence country currency encoding format lang language locale month timezone unit units \
                           version weekday";
const WAY_OUT: &str = "abstain ambiguous cannot escalate inconclusive indeterminate insufficient know maybe na none \
                       other others review sure uncertain unclear undecided undetermined unknown unspecified unsure \
                       applicable";

struct Field<'a> {
    name: &'a str,
    pointer: String,
    parts: Vec<&'a Object>,
}

pub(super) fn check(site: &Site<'_>, findings: &mut Vec<Finding>) {
    let inside = child_pointer(&site.pointer, "properties");
    let fields = Vec::from_iter(properties(site.schema).filter_map(|(name, schema)| {
        Some(Field { name, pointer: child_pointer(&inside, name), parts: site.view.parts(schema.as_object()?) })
    }));
    let whole = site.pointer.is_empty().then(|| Field { name: "", pointer: String::new(), parts: site.parts() });
    findings.extend(reasoning_last(&fields));
    findings.extend(fields.iter().chain(&whole).filter_map(no_unknown));
    findings.extend(all_optional(site, &fields));
    findings.extend(undeclared(site, &fields));
    // A branch may only narrow a field that is described further out.
    let is_elsewhere =
        |name| site.around.iter().any(|outer| is_declared_by(outer, name) && !std::ptr::eq(*outer, site.schema));
    findings.extend(fields.iter().filter(|field| !is_elsewhere(field.name)).filter_map(no_description));
}

fn is_declared_by(schema: &Object, name: &str) -> bool {
    schema.get("properties").is_some_and(|properties| properties.get(name).is_some())
}

fn reasoning_last(fields: &[Field<'_>]) -> Option<Finding> {
    let position = fields.iter().position(|field| {
        let is_prose =
            field.parts.iter().any(|part| has_type(part, &["string", "array"])) && field.choices().is_empty();
        is_prose && has_word(field.name, REASONING)
    })?;
    let decision = fields[..position].iter().find(|field| {
        let is_choice = field.choices().len() > 1 || field.parts.iter().any(|part| has_type(part, &["boolean"]));
        (is_choice && !has_word(field.name, NO_DECISION)) || has_word(field.name, DECISION)
    })?;
    let (reasoning, decision) = (&fields[position], decision.name);
    let reason = format!(
        "the reasoning field {:?} is written after the decision {decision:?}, so it can only excuse it",
        reasoning.name
    );
    Some(Finding::new(
        Level::Advice,
        "reasoning-last",
        &reasoning.pointer,
        reason,
        format!("move it before {decision:?}"),
    ))
}

fn no_unknown(field: &Field<'_>) -> Option<Finding> {
    let choices = field.choices();
    let is_way_out = |choice: &&str| has_word(&choice.replace('/', ""), WAY_OUT);
    let is_open = field.parts.iter().any(|part| {
        has_type(part, &["string"]) && listed_values(part).next().is_none() && !std::ptr::eq(*part, field.parts[0])
    });
    let has_way_out = is_open || names_null(&field.parts) || choices.iter().any(is_way_out);
    (choices.len() > 1 && !has_way_out && !has_word(field.name, NO_DECISION)).then(|| {
        let reason = "the enum has no \"don't know\" value, so the model has to guess when none applies";
        Finding::new(Level::Advice, "no-unknown", &field.pointer, reason, "add one such as \"unknown\", or allow null")
    })
}

fn all_optional(site: &Site<'_>, fields: &[Field<'_>]) -> Option<Finding> {
    let parts = site.parts();
    let required = parts.iter().flat_map(|part| list(part, "required")).filter_map(Value::as_str);
    let mut required = HashSet::<&str>::from_iter(required);
    for field in fields.iter().filter(|field| names_null(&field.parts)) {
        required.remove(field.name);
    }
    let has_least = parts.iter().any(|part| part.get("minProperties").is_some_and(|least| least != 0));
    (!fields.is_empty() && required.is_empty() && !has_least).then(|| {
        let reason = "every field is nullable or optional, so an answer that says nothing is valid";
        let fix = "list the fields that every answer has under required, and keep null out of their types";
        Finding::new(Level::Advice, "all-optional", &site.pointer, reason, fix)
    })
}

fn undeclared(site: &Site<'_>, fields: &[Field<'_>]) -> Option<Finding> {
    let (parts, mut names) = (site.parts(), list(site.schema, "required").iter().filter_map(Value::as_str));
    let name = names.find(|name| !fields.is_empty() && !parts.iter().any(|part| is_declared_by(part, name)))?;
    let reason =
        format!("{name:?} is required but is not among the properties, so it is written with any value at all");
    Some(Finding::new(
        Level::Warning,
        "undeclared-field",
        child_pointer(&site.pointer, "required"),
        reason,
        "declare it, or correct its spelling",
    ))
}

fn no_description(field: &Field<'_>) -> Option<Finding> {
    let is_described =
        |part: &&Object| part.get("description").and_then(Value::as_str).is_some_and(|text| !text.trim().is_empty());
    (!field.parts.iter().any(is_described) && listed_values(field.parts[0]).count() != 1).then(|| {
        let reason = "the field has no description, so the model has only its name to go by";
        Finding::new(Level::Advice, "no-description", &field.pointer, reason, "add one that says what belongs there")
    })
}

impl Field<'_> {
    fn choices(&self) -> Vec<&str> {
        self.parts.iter().flat_map(|part| listed_values(part)).filter_map(Value::as_str).collect()
    }
}

/// Whether a name in snake, kebab or camel case has one of `words`.
fn has_word(name: &str, words: &str) -> bool {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in name.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
        previous = c;
    }
    spaced.split(|c: char| !c.is_alphabetic()).any(|word| words.split(' ').any(|known| known == word))
}
