//! Words that look like constraints, and that every validator passes over.

use serde_json::Value;
use turnstile_input::internal::{Reach, child_pointer, each_schema};

use super::{Finding, Level};
use crate::view::{View, names_null};

/// Those whose loss changes what is valid, or what the model is told.
const KEYWORDS: &str = "$defs $ref additionalItems additionalProperties allOf anyOf const contains definitions \
    dependencies dependentRequired dependentSchemas description else enum exclusiveMaximum exclusiveMinimum format if \
    items maxContains maxItems maxLength maxProperties maximum minContains minItems minLength minProperties minimum \
    multipleOf not oneOf pattern patternProperties prefixItems properties propertyNames required then type \
    unevaluatedItems unevaluatedProperties uniqueItems x-one-of x-quote-of";

/// What other schema languages call a keyword, in the form that [`bare`] gives.
const ALIASES: [(&str, &str); 13] = [
    ("choices", "enum"),
    ("constant", "const"),
    ("max", "maximum"),
    ("maxlen", "maxLength"),
    ("maxvalue", "maximum"),
    ("min", "minimum"),
    ("minlen", "minLength"),
    ("minvalue", "minimum"),
    ("property", "properties"),
    ("quoteof", "x-quote-of"),
    ("regex", "pattern"),
    ("regexp", "pattern"),
    ("unique", "uniqueItems"),
];

/// The findings on misspelt keywords and on OpenAPI's `nullable`, in a schema that has no wrapper. Unlike
/// [`lint`](crate::lint), it compiles nothing.
pub fn ignored_keywords(schema: &Value) -> Vec<Finding> {
    let (view, mut findings) = (View(schema), Vec::new());
    each_schema(schema, Reach::Keywords, |pointer, schema| {
        for (word, value) in schema.iter().filter(|(word, _)| !KEYWORDS.split(' ').any(|keyword| keyword == *word)) {
            let mut warn = |rule, reason: String, fix: String| {
                findings.push(Finding::new(Level::Warning, rule, child_pointer(pointer, word), reason, fix));
            };
            if matches!(word.as_str(), "nullable" | "x-nullable") {
                if *value == true && !names_null(&view.parts(schema)) {
                    let reason = format!("{word} is OpenAPI's, and JSON Schema ignores it, so it does not allow null");
                    warn(
                        "nullable",
                        reason,
                        "add \"null\" to type and null to any enum, or a branch for it".to_owned(),
                    );
                }
            } else if let Some(meant) = meant(word).filter(|meant| !schema.contains_key(*meant)) {
                let reason = format!("{word:?} is no keyword of JSON Schema, so it has no effect");
                warn("misspelt-keyword", reason, format!("write {meant:?} if that is meant"));
            }
        }
    });
    findings
}

fn meant(word: &str) -> Option<&'static str> {
    // Every keyword is shorter.
    let (is_extension, word) = (word.starts_with("x-"), Some(bare(word)).filter(|word| word.len() < 30)?);
    if let Some((_, keyword)) = ALIASES.into_iter().find(|(alias, _)| *alias == word) {
        return Some(keyword);
    }
    let candidates = KEYWORDS.split(' ').filter(|keyword| !is_extension || keyword.starts_with("x-"));
    let (distance, keyword) = candidates.map(|keyword| (strsim::osa_distance(&word, &bare(keyword)), keyword)).min()?;
    let allowed = match keyword.len() {
        // Among short words, one other letter makes another word: "note", "tyre", "them".
        ..=3 => 0,
        4 if word.len() == 4 && !word.chars().all(|c| keyword.contains(c)) => 0,
        4..=8 => 1,
        _ => 2,
    };
    (distance <= allowed).then_some(keyword)
}

fn bare(word: &str) -> String {
    word.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
