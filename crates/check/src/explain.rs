//! Turns the validator's errors into violations: one for each field, in a sentence that says what is wanted.

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError};
use serde_json::Value;
use turnstile_input::internal::child_pointer;

use crate::effort;
use crate::error::Violation;
use crate::formats;
use crate::look_around;
use crate::wording::{counted, described, listed, quoted, shortened, shown};

const MAX_BRANCHES: usize = 4;
const MAX_BRANCH_CHARACTERS: usize = 240;

/// The violations that one error of the validator stands for.
pub(crate) fn violations(error: &ValidationError<'_>) -> Vec<Violation> {
    let path = error.instance_path().as_str();
    let keyword = Some(error.kind().keyword()).filter(|keyword| *keyword != look_around::KEYWORD).unwrap_or("pattern");
    let at_key = |key: &str, message: String| Violation::new(child_pointer(path, key), keyword, message);
    match error.kind() {
        Kind::Required { property } => {
            let key = property.as_str().unwrap_or_default();
            vec![at_key(key, format!("The required key {} is missing; add it.", quoted(key)))]
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => unexpected
            .iter()
            .map(|key| at_key(key, format!("The key {} is not allowed; remove it.", quoted(key))))
            .collect(),
        Kind::PropertyNames { error } => {
            let key = error.instance().as_str().unwrap_or_default();
            vec![at_key(key, format!("The key {} is not an allowed name. {}", quoted(key), sentence(error)))]
        }
        _ => vec![Violation::new(path, keyword, sentence(error))],
    }
}

fn sentence(error: &ValidationError<'_>) -> String {
    let value: &Value = error.instance();
    let must = |wanted: String| format!("The value must {wanted}, but it is {}.", shown(value));
    let size = |bound: &str, limit: u64, noun: &str| {
        let (subject, size) = match value {
            Value::String(text) => ("string", text.chars().count()),
            Value::Array(items) => ("array", items.len()),
            other => ("object", other.as_object().map_or(0, |members| members.len())),
        };
        format!("The {subject} must have {bound} {}, but it has {size}.", counted(limit, noun))
    };
    let contains = |bound: &str, limit: u64| {
        format!("The array must have {bound} {} fitting its `contains` schema.", counted(limit, "item"))
    };
    match error.kind() {
        Kind::Type { kind } => wrong_type(&types(kind), value),
        Kind::Constant { expected_value } => must(format!("be {}", shown(expected_value))),
        Kind::Enum { options } => match options.as_array().map(Vec::as_slice) {
            Some([]) | None => "No value is allowed here, because the `enum` is empty.".to_owned(),
            Some(options) => must(format!("be one of {}", listed(options))),
        },
        Kind::Minimum { limit } => must(format!("be at least {limit}")),
        Kind::Maximum { limit } => must(format!("be at most {limit}")),
        Kind::ExclusiveMinimum { limit } => must(format!("be greater than {limit}")),
        Kind::ExclusiveMaximum { limit } => must(format!("be less than {limit}")),
        Kind::MultipleOf { multiple_of } => must(format!("be a multiple of {multiple_of}")),
        Kind::MinLength { limit } => size("at least", *limit, "character"),
        Kind::MaxLength { limit } => size("at most", *limit, "character"),
        Kind::MinItems { limit } => size("at least", *limit, "item"),
        Kind::MaxItems { limit } => size("at most", *limit, "item"),
        Kind::AdditionalItems { limit } => size("at most", *limit as u64, "item"),
        Kind::MinProperties { limit } => size("at least", *limit, "key"),
        Kind::MaxProperties { limit } => size("at most", *limit, "key"),
        Kind::Contains => contains("at least", 1),
        Kind::MinContains { limit } => contains("at least", *limit),
        Kind::MaxContains { limit } => contains("at most", *limit),
        Kind::UniqueItems => "The array's items must all differ; remove the repeated ones.".to_owned(),
        Kind::UnevaluatedItems { unexpected } => {
            format!("The array has {} that the schema does not allow.", counted(unexpected.len() as u64, "item"))
        }
        Kind::Pattern { pattern } => must(format!("match the pattern {}", shortened(pattern, 200))),
        Kind::BacktrackLimitExceeded { .. } => {
            "Matching the string against its pattern takes too many steps; write a shorter string.".to_owned()
        }
        Kind::Format { format } => must(match formats::example(format) {
            Some(example) => format!("be in the {format} format, like \"{example}\""),
            None => format!("be in the {format} format"),
        }),
        Kind::Not { schema } => {
            let schema = effort::without_keyword(&schema.to_string()).replace(look_around::KEYWORD, "pattern");
            must(format!("not fit the schema {}", shortened(&schema, 200)))
        }
        Kind::Custom { message, .. } => message.clone(),
        Kind::FalseSchema => "The schema allows no value here; remove it.".to_owned(),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => no_branch_fits(error, context),
        Kind::OneOfMultipleValid { context } => {
            let fitting = context.iter().zip(1..).filter(|(errors, _)| errors.is_empty());
            let numbers: Vec<Value> = fitting.map(|(_, number)| Value::from(number)).collect();
            format!("The value must fit exactly one alternative, but it fits alternatives {}.", listed(&numbers))
        }
        _ => format!("{}.", shortened(&error.to_string(), 200)),
    }
}

fn types(kind: &TypeKind) -> Vec<JsonType> {
    match kind {
        TypeKind::Single(single) => vec![*single],
        TypeKind::Multiple(set) => set.iter().collect(),
    }
}

fn wrong_type(wanted: &[JsonType], value: &Value) -> String {
    let mut names = Vec::new();
    for kind in wanted {
        let name = match kind {
            JsonType::Array => "an array",
            JsonType::Boolean => "a boolean",
            JsonType::Integer => "an integer",
            JsonType::Null => "null",
            JsonType::Number => "a number",
            JsonType::Object => "an object",
            JsonType::String => "a string",
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    format!("The value must be {}, but it is {}.", names.join(" or "), described(value))
}

/// Says what stands between the value and the alternatives that it comes closest to.
fn no_branch_fits(error: &ValidationError<'_>, branches: &[Vec<ValidationError<'static>>]) -> String {
    let path = error.instance_path().as_str();
    let mut other_types = Vec::new();
    let mut close = Vec::new();
    for (errors, number) in branches.iter().zip(1..) {
        let own_type = errors.iter().find_map(|error| match error.kind() {
            Kind::Type { kind } if error.instance_path().as_str() == path => Some(types(kind)),
            _ => None,
        });
        match own_type {
            Some(wanted) => other_types.extend(wanted),
            None => close.push((errors, number)),
        }
    }
    if close.is_empty() {
        return wrong_type(&other_types, error.instance());
    }

    // A wrong constant is usually the tag of a different variant, so such branches come last.
    close.sort_by_key(|(errors, _)| (errors.iter().any(|e| matches!(e.kind(), Kind::Constant { .. })), errors.len()));
    let mut message = format!("The value fits none of its {}.", counted(branches.len() as u64, "alternative"));
    for (errors, number) in close.into_iter().take(MAX_BRANCHES) {
        let Some(first) = errors.first().and_then(|error| violations(error).into_iter().next()) else { continue };
        let place = if first.path == path { String::new() } else { format!(", at {}", first.path) };
        message += &format!(" For alternative {number}{place}: {}", shortened(&first.message, MAX_BRANCH_CHARACTERS));
    }
    message
}
