//! Picks out the keywords that a draft gives a meaning to, and checks the form of their values.

use serde_json::{Map, Value};

use super::draft::Draft;
use crate::decimal::Decimal;
use crate::refusal::{Fault, Place, Result};

macro_rules! keywords {
    ($($field:ident: $name:literal in $drafts:pat,)*) => {
        /// The assertions and applicators of one schema. Every other keyword is an annotation.
        #[derive(Default)]
        pub(super) struct Keywords<'a> {
            $(pub $field: Option<&'a Value>,)*
        }

        impl<'a> Keywords<'a> {
            pub(super) fn of(schema: &'a Map<String, Value>, draft: Draft) -> Self {
                use Draft::*;
                let mut found = Self::default();
                for (keyword, value) in schema {
                    match (keyword.as_str(), draft) {
                        $(($name, $drafts) => found.$field = Some(value),)*
                        _ => {}
                    }
                }
                if found.reference.is_some() && draft.ignores_ref_siblings() {
                    // The grounded keywords are not the draft's, and are never ignored.
                    let Self { reference, quote_of, listed_in, .. } = found;
                    return Self { reference, quote_of, listed_in, ..Self::default() };
                }
                found
            }
        }
    };
}

keywords! {
    types: "type" in _,
    enumeration: "enum" in _,
    constant: "const" in Six | Seven | Y2019 | Y2020 | Unnamed,
    minimum: "minimum" in _,
    maximum: "maximum" in _,
    exclusive_minimum: "exclusiveMinimum" in _,
    exclusive_maximum: "exclusiveMaximum" in _,
    multiple_of: "multipleOf" in _,
    min_length: "minLength" in _,
    max_length: "maxLength" in _,
    pattern: "pattern" in _,
    format: "format" in _,
    quote_of: "x-quote-of" in _,
    listed_in: "x-one-of" in _,
    items: "items" in _,
    prefix_items: "prefixItems" in Y2020 | Unnamed,
    additional_items: "additionalItems" in _,
    min_items: "minItems" in _,
    max_items: "maxItems" in _,
    unique_items: "uniqueItems" in _,
    contains: "contains" in Six | Seven | Y2019 | Y2020 | Unnamed,
    min_contains: "minContains" in Y2019 | Y2020 | Unnamed,
    max_contains: "maxContains" in Y2019 | Y2020 | Unnamed,
    unevaluated_items: "unevaluatedItems" in Y2019 | Y2020 | Unnamed,
    properties: "properties" in _,
    pattern_properties: "patternProperties" in _,
    additional_properties: "additionalProperties" in _,
    required: "required" in _,
    min_properties: "minProperties" in _,
    max_properties: "maxProperties" in _,
    property_names: "propertyNames" in Six | Seven | Y2019 | Y2020 | Unnamed,
    dependencies: "dependencies" in _,
    dependent_required: "dependentRequired" in Y2019 | Y2020 | Unnamed,
    dependent_schemas: "dependentSchemas" in Y2019 | Y2020 | Unnamed,
    unevaluated_properties: "unevaluatedProperties" in Y2019 | Y2020 | Unnamed,
    reference: "$ref" in _,
    dynamic_reference: "$dynamicRef" in Y2020 | Unnamed,
    recursive_reference: "$recursiveRef" in Y2019 | Unnamed,
    all_of: "allOf" in _,
    any_of: "anyOf" in _,
    one_of: "oneOf" in _,
    not: "not" in _,
    condition: "if" in Seven | Y2019 | Y2020 | Unnamed,
    then: "then" in _,
    otherwise: "else" in _,
}

/// The fault of a keyword whose value has the wrong form.
pub(super) fn expected(what: &str, found: &Value) -> Fault {
    let shown = match found {
        Value::Array(items) if !items.is_empty() => "an array".to_owned(),
        Value::Object(_) => "an object".to_owned(),
        Value::String(text) if text.len() > 40 => "a string".to_owned(),
        short => short.to_string(),
    };
    Fault::invalid(format!("expected {what}, found {shown}")).at(Place::of(found))
}

pub(super) fn text(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| expected("a string", value))
}

pub(super) fn list(value: &Value) -> Result<&[Value]> {
    value.as_array().map(Vec::as_slice).ok_or_else(|| expected("an array", value))
}

/// The entries of an object-valued keyword, which may be absent.
pub(super) fn entries(value: Option<&Value>) -> Result<impl Iterator<Item = (&String, &Value)>> {
    let map = value.map(|value| value.as_object().ok_or_else(|| expected("an object", value))).transpose()?;
    Ok(map.into_iter().flatten())
}

pub(super) fn number(value: &Value) -> Result<Decimal> {
    value.as_number().map(Decimal::from_json).ok_or_else(|| expected("a number", value))
}

/// A count, or `default` if the keyword is absent. No document can reach one that saturates.
pub(super) fn count(value: Option<&Value>, default: u64) -> Result<u64> {
    let Some(value) = value else { return Ok(default) };
    let whole = value.as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0);
    let whole = whole.ok_or_else(|| expected("a non-negative integer", value))?;
    Ok(value.as_u64().unwrap_or(whole as u64).min(u64::MAX / 4))
}
