use serde_json::{Value, json};
use turnstile_advice::Verdict::{Breaking, Compatible, Risk, Unknown};
use turnstile_advice::{Change, DiffError, diff};
use turnstile_check::DoorCheck;
use turnstile_schema::Context;

fn changes(old: &Value, new: &Value) -> Vec<Change> {
    diff(old, new, &Context::new()).unwrap()
}

/// A closed object that requires all of its fields.
fn record(properties: Value) -> Value {
    let required = Value::from_iter(properties.as_object().unwrap().keys().cloned());
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

#[test]
fn each_change_gets_its_verdict_and_a_grave_one_an_example_that_only_the_new_schema_allows() {
    let (text, whole) = (json!({"type": "string"}), json!({"type": "integer"}));
    let (one, two) = (record(json!({"a": text})), record(json!({"a": text, "b": whole})));
    let list = |items: Value| record(json!({"rows": {"type": "array", "items": record(json!({"a": items}))}}));
    let variant = |tag: &str| record(json!({"kind": {"const": tag}, tag: text}));
    let tree = |leaf: &Value| json!({"type": "object", "properties": {"v": leaf, "next": {"$ref": "#"}}});
    // As Pydantic writes a discriminated union whose tags have defaults.
    let pet = |tag: &str, keys: &[&str]| {
        let mut pet =
            json!({"type": "object", "properties": {"kind": {"const": tag, "default": tag}}, "required": keys});
        keys.iter().for_each(|&key| pet["properties"][key] = whole.clone());
        pet
    };
    let (cat, dog) = (pet("cat", &["lives"]), pet("dog", &["bark"]));
    let tuple =
        |count| json!({"type": "array", "prefixItems": vec![&whole; count], "minItems": count, "maxItems": count});
    let loose = json!({"type": "object", "properties": {"k": text, "x": text}});
    let with = |more: Value| json!({"allOf": [loose, more]});
    #[rustfmt::skip]
    let cases = [
        (one.clone(), two.clone(), Compatible, "/b", "added"),
        (two.clone(), one.clone(), Breaking, "/b", "removed"),
        (one.clone(), record(json!({"z": text})), Breaking, "/a", "renamed to \"z\""),
        (one.clone(), json!({"type": "object", "properties": {"a": text}, "additionalProperties": false}), Breaking, "/a", "may now be missing"),
        (list(json!({"enum": ["x", "y"]})), list(json!({"enum": ["x", "y", "z"]})), Risk, "/rows/*/a", "widened by \"z\""),
        (list(json!({"enum": ["x", "y"]})), list(json!({"enum": ["x"]})), Compatible, "/rows/*/a", "no longer be \"y\""),
        (list(text.clone()), list(whole.clone()), Breaking, "/rows/*/a", "is now a number"),
        (text.clone(), json!({"type": ["string", "null"]}), Breaking, "", "may now be null"),
        (whole.clone(), json!({"type": "number"}), Breaking, "", "fraction"),
        (json!({"maximum": 5}), json!({"maximum": 6}), Risk, "", "values that it did not"),
        (json!({"maximum": 5}), json!({"maximum": 4}), Compatible, "", "no new values"),
        (json!({"pattern": "^[a-z]+$"}), json!({"pattern": "^[a-z0-9]+$"}), Risk, "", "values that it did not"),
        (json!({"maxItems": 1}), json!({"maxItems": 2}), Risk, "", "more items"),
        (json!({"type": "array", "uniqueItems": true}), json!({"type": "array"}), Risk, "", "repeat"),
        (json!({"oneOf": [variant("a"), variant("b")]}), json!({"oneOf": [variant("c"), variant("b"), variant("a")]}), Risk, "", "\"kind\" is \"c\""),
        (json!({"additionalProperties": text}), json!({"additionalProperties": whole}), Breaking, "/*", "is now a number"),
        (json!({"oneOf": [cat, dog]}), json!({"oneOf": [cat, dog, pet("fish", &["fins"])]}), Risk, "", "\"fish\""),
        (json!({"oneOf": [cat, dog]}), json!({"oneOf": [cat, pet("dog", &["bark", "age"])]}), Compatible, "/age", "added"),
        (json!({"oneOf": [cat, dog]}), cat.clone(), Compatible, "", "lost an alternative"),
        (json!({"anyOf": [one, record(json!({"phone": text}))]}), json!({"anyOf": [one, record(json!({"tel": text}))]}), Breaking, "/phone", "renamed"),
        (with(json!({"if": {"properties": {"k": {"const": "a"}}}, "then": {"required": ["x"]}})), loose.clone(), Breaking, "/x", "may now be missing"),
        (with(json!({"dependentRequired": {"k": ["x"]}})), loose.clone(), Breaking, "/x", "may now be missing"),
        (tuple(3), tuple(2), Breaking, "", "fewer items"),
        (tree(&text), tree(&whole), Breaking, "/v", "is now a number"),
        (record(json!({"a": {"pattern": r"^(a+)\1$"}})), record(json!({"a": {"pattern": r"^(a*)\1$"}})), Unknown, "/a", "could not be"),
    ];
    for (old, new, verdict, path, words) in cases {
        let changes = changes(&old, &new);
        let first = changes.first().unwrap_or_else(|| panic!("no change from {old} to {new}"));
        assert!(
            (first.verdict, &*first.path) == (verdict, path) && first.message.contains(words),
            "{old} to {new}: {changes:?}"
        );
        if matches!(verdict, Risk | Breaking) {
            let example = first.example.as_ref().unwrap_or_else(|| panic!("{old} to {new}: {changes:?}"));
            let fits = [&old, &new].map(|schema| DoorCheck::new(schema).unwrap().check(example).is_ok());
            assert_eq!(fits, [false, true], "{example}, from {old} to {new}");
        }
    }
}

#[test]
fn another_spelling_of_the_same_contract_is_no_change() {
    let (text, undecidable) = (json!({"type": "string"}), json!({"pattern": r"(a)\1"}));
    for (old, new) in [
        (
            record(json!({"a": text, "b": text})),
            record(json!({"b": {"type": "string", "description": "B."}, "a": text})),
        ),
        (json!({"items": text}), json!({"items": {"$ref": "#/$defs/a"}, "$defs": {"a": text}})),
        (json!({"type": ["string", "null"]}), json!({"anyOf": [{"type": "null"}, text]})),
        (json!({"type": "integer", "maximum": 5}), json!({"type": "integer", "exclusiveMaximum": 6})),
        (json!({"enum": ["a", "b"]}), json!({"type": "string", "pattern": "^[ab]$"})),
        (json!({"items": undecidable}), json!({"items": undecidable, "title": "The same"})),
        (text.clone(), json!({"name": "wrapped", "schema": text})),
    ] {
        assert_eq!(changes(&old, &new), [], "{old} to {new}");
    }
}

#[test]
fn a_side_that_is_no_schema_is_named() {
    let (good, bad) = (json!({}), json!({"type": "text"}));
    assert!(matches!(diff(&bad, &good, &Context::new()), Err(DiffError::Old(_))));
    assert!(matches!(diff(&good, &bad, &Context::new()), Err(DiffError::New(_))));
}
