//! The schema of a Rust type: what the model is shown, and the tighter one that is enforced.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};
use turnstile_input::internal::subschemas_mut;

type Object = Map<String, Value>;

/// Every field is required, so that serde fills in no default, and a variant's tag comes before its fields.
pub(crate) fn derived<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        // A description does most beside its field.
        settings.inline_subschemas = true;
    });
    let mut root = settings.into_generator().into_root_schema_for::<T>().to_value();
    each(&mut root, "", &mut |_, schema| {
        if is_map_by_enum(schema) {
            return;
        }
        let Some(Value::Object(fields)) = schema.get_mut("properties") else { return };
        let (tags, others): (Object, Object) =
            std::mem::take(fields).into_iter().partition(|(_, field)| field.get("const").is_some());
        fields.extend(tags.into_iter().chain(others));
        let names = fields.keys().map(String::as_str).collect();
        schema.insert("required".to_owned(), names);
    });
    root
}

/// Such a map has a property for each variant, all alike, and need have none of them.
fn is_map_by_enum(schema: &Object) -> bool {
    let values =
        Vec::from_iter(schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Object::values));
    let are_alike =
        values.len() > 1 && values.iter().all(|value| *value == values[0] && value.get("default").is_none());
    are_alike
        && !schema.contains_key("required")
        && schema.get("additionalProperties").is_some_and(|rest| *rest == false)
}

/// Adds what would only distract a model: the bounds of wide numbers, and that serde may drop no key.
pub(crate) fn tightened(mut root: Value) -> Value {
    each(&mut root, "/items", &mut |below, schema| {
        if let Some((least, most)) = schema.get("format").and_then(Value::as_str).and_then(range) {
            narrow(schema, "minimum", least, f64::lt);
            narrow(schema, "maximum", most, f64::gt);
        }
        let holders = ["/properties/", "/items", "/prefixItems/", "/additionalProperties", "/patternProperties/"];
        if holders.iter().any(|holder| below.starts_with(holder)) {
            close(schema);
        }
    });
    root
}

/// Visits each subschema with its pointer from its parent.
fn each(schema: &mut Value, below: &str, visit: &mut impl FnMut(&str, &mut Object)) {
    let Value::Object(schema) = schema else { return };
    visit(below, schema);
    subschemas_mut(schema).into_iter().for_each(|(below, subschema)| each(subschema, &below, visit));
}

/// 128-bit integers get the range of 64 bits, beyond which a `Value` holds no exact integer.
fn range(format: &str) -> Option<(Value, Value)> {
    Some(match format {
        "int8" => (i8::MIN.into(), i8::MAX.into()),
        "uint8" => (0.into(), u8::MAX.into()),
        "int16" => (i16::MIN.into(), i16::MAX.into()),
        "uint16" => (0.into(), u16::MAX.into()),
        "int32" => (i32::MIN.into(), i32::MAX.into()),
        "uint32" => (0.into(), u32::MAX.into()),
        "int" => (isize::MIN.into(), isize::MAX.into()),
        "uint" => (0.into(), usize::MAX.into()),
        "int64" | "int128" => (i64::MIN.into(), i64::MAX.into()),
        "uint64" | "uint128" => (0.into(), u64::MAX.into()),
        "float" => (f64::from(f32::MIN).into(), f64::from(f32::MAX).into()),
        _ => return None,
    })
}

fn narrow(schema: &mut Object, keyword: &str, bound: Value, is_wider: fn(&f64, &f64) -> bool) {
    let own = schema.get(keyword).and_then(Value::as_f64);
    if own.zip(bound.as_f64()).is_none_or(|(own, bound)| is_wider(&own, &bound)) {
        schema.insert(keyword.to_owned(), bound);
    }
}

/// Forbids other keys in a whole value. Its parts stay open, since each names only some of the keys.
fn close(schema: &mut Object) {
    let has = |keyword: &&str| schema.contains_key(*keyword);
    let sources = ["properties", "anyOf", "oneOf"].iter().filter(|keyword| has(keyword)).count();
    if ["additionalProperties", "unevaluatedProperties"].iter().any(has) {
        return;
    }
    if sources > 1 || ["$ref", "allOf"].iter().any(has) {
        schema.insert("unevaluatedProperties".to_owned(), false.into());
    } else if has(&"properties") {
        schema.insert("additionalProperties".to_owned(), false.into());
    } else {
        let branches =
            subschemas_mut(schema).into_iter().filter(|(at, _)| at.starts_with("/anyOf/") || at.starts_with("/oneOf/"));
        branches.filter_map(|(_, branch)| branch.as_object_mut()).for_each(close);
    }
}
