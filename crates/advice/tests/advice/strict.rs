use serde_json::{Value, json};
use turnstile_advice::strict;
use turnstile_check::DoorCheck;

fn fields(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// `scripts/record-openai-strict.py` writes the file, and CI checks that the package still sends the same.
#[test]
fn it_gives_what_the_openai_package_sends_for_pydantic_models() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("openai-strict.json")).unwrap();
    assert!(cases.len() >= 5);
    for case in cases {
        assert_eq!(strict(&case["pydantic"]).unwrap(), case["sent"], "{}", case["name"]);
        assert_eq!(strict(&case["sent"]).unwrap(), case["sent"], "{}", case["name"]);
    }
}

#[test]
fn an_optional_field_becomes_required_and_nullable() {
    for (field, value) in [
        (json!({"type": "integer", "minimum": 1}), json!(1)),
        (json!({"type": "string", "enum": ["a"]}), json!("a")),
        (json!({"const": "a"}), json!("a")),
        (json!({"$ref": "#/$defs/word"}), json!("a")),
        (json!({"oneOf": [{"type": "string"}, {"type": "integer"}]}), json!(1)),
        (fields(json!({"inner": {"type": "boolean"}})), json!({"inner": null})),
    ] {
        let form = strict(&json!({"properties": {"a": field}, "$defs": {"word": {"type": "string"}}})).unwrap();
        let fits = |document: Value| DoorCheck::new(&form).unwrap().check(&document.to_string()).is_ok();
        assert!(fits(json!({"a": value})) && fits(json!({"a": null})), "{form}");
        assert!(!fits(json!({})) && !fits(json!({"a": []})) && !fits(json!({"a": value, "b": 1})), "{form}");
    }
}

#[test]
fn what_has_no_strict_form_is_refused_at_its_place() {
    for (schema, pointer, words) in [
        (
            fields(json!({"a": {"type": "object", "additionalProperties": {"type": "integer"}}})),
            "/properties/a",
            "is a map",
        ),
        (fields(json!({"a": {"type": "object"}})), "/properties/a", "is a map"),
        (json!({"patternProperties": {"^a": {}}}), "", "is a map"),
        (json!({"type": "array"}), "", "one object at the top level"),
        (fields(json!({"a": {"oneOf": [{"minimum": 1}, {"maximum": 5}]}})), "/properties/a/oneOf", "only anyOf"),
        (
            json!({"properties": {"a": {}, "b": {}}, "dependentRequired": {"a": ["b"]}}),
            "/dependentRequired",
            "no equivalent",
        ),
    ] {
        let refusal = strict(&schema).unwrap_err();
        assert!(refusal.pointer() == pointer && refusal.message().contains(words), "{schema}: {refusal}");
    }
}
