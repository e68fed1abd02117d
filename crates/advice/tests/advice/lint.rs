use serde_json::{Value, json};
use turnstile_advice::{Level, lint};
use turnstile_schema::Context;

const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";

fn fields(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!({"type": "null"}), |inner, _| json!({"type": "array", "items": inner}))
}

#[test]
fn each_rule_fires_at_its_place_and_is_quiet_once_that_is_fixed() {
    let (text, choice) = (json!({"type": "string"}), json!({"enum": ["approve", "reject"]}));
    let required = |properties| json!({"type": "object", "properties": properties, "required": ["a"]});
    #[rustfmt::skip]
    let cases = [
        ("reasoning-last", "/properties/reasoning", fields(json!({"verdict": choice, "reasoning": text})), fields(json!({"reasoning": text, "verdict": choice}))),
        ("reasoning-last", "/properties/whyNot", fields(json!({"ok": {"type": "boolean"}, "whyNot": text})), fields(json!({"ok": {"type": "boolean"}, "name": text}))),
        ("no-unknown", "/properties/a", fields(json!({"a": choice})), fields(json!({"a": {"enum": ["yes", "no", "don't know"]}}))),
        ("no-unknown", "/properties/a", json!({"properties": {"a": {"$ref": "#/$defs/c"}}, "$defs": {"c": choice}}), fields(json!({"a": {"anyOf": [choice, {"type": "null"}]}}))),
        ("all-optional", "", fields(json!({"a": text})), required(json!({"a": text}))),
        ("all-optional", "", required(json!({"a": {"type": ["string", "null"]}, "b": text})), required(json!({"a": text, "b": text}))),
        ("no-description", "/properties/a~1b", fields(json!({"a/b": text})), fields(json!({"a/b": {"description": "A name."}}))),
        ("deep-nesting", "/items/items/items/items/items", nested(6), nested(5)),
        ("unbounded-string", "", text.clone(), json!({"type": "string", "maxLength": 9})),
        ("unbounded-string", "", json!({"type": "string", "pattern": "^a+$"}), json!({"type": "string", "pattern": "^a{1,3}$"})),
        ("unbounded-array", "", json!({"type": "array"}), json!({"type": "array", "maxItems": 9})),
        ("number-or-string", "", json!({"type": ["number", "string"]}), json!({"type": ["number", "null"]})),
        ("number-or-string", "", json!({"anyOf": [{"type": "integer"}, text]}), json!({"anyOf": [{"type": "integer"}, {"const": "unknown"}]})),
        ("tight-bounds", "", json!({"type": "integer", "minimum": 1000, "maximum": 9999}), json!({"type": ["integer", "null"], "minimum": 1000, "maximum": 9999})),
        ("tight-bounds", "", json!({"type": "integer", "maximum": 500}), json!({"type": "integer", "minimum": 1, "maximum": 5})),
        ("tight-bounds", "", json!({"type": "string", "maxLength": 8}), json!({"anyOf": [{"type": "string", "maxLength": 8}, {"type": "null"}]})),
        ("unanchored-pattern", "/pattern", json!({"pattern": "[0-9]{5}"}), json!({"pattern": "^[0-9]{5}$"})),
        ("misspelt-keyword", "/maxlength", json!({"maxlength": 3}), fields(json!({"maxlength": text}))),
        ("misspelt-keyword", "/items/requried", json!({"items": {"requried": ["a"]}}), json!({"default": {"requried": 1}, "note": "", "x-type": 1})),
        ("misspelt-keyword", "/x_quote_of", json!({"x_quote_of": "a"}), json!({"title": "", "examples": [], "readOnly": true, "$id": "urn:a"})),
        ("nullable", "/nullable", json!({"type": "string", "nullable": true}), json!({"type": ["string", "null"], "nullable": true})),
        ("no-effect", "/maxLength", json!({"type": "array", "maxLength": 3}), json!({"type": ["array", "string"], "maxLength": 3})),
        ("no-effect", "/enum", json!({"type": "string", "enum": ["a", null]}), json!({"enum": ["a", null]})),
        ("no-effect", "", json!({"age": "integer"}), json!({"title": "Anything", "$comment": ""})),
        ("no-effect", "/age", json!({"type": "object", "age": text}), fields(json!({"age": text}))),
        ("no-effect", "/const", json!({"$schema": "http://json-schema.org/draft-04/schema#", "const": 1}), json!({"$schema": DRAFT_7, "const": 1})),
        ("no-effect", "/items/maxItems", json!({"$schema": DRAFT_7, "items": {"$ref": "#", "maxItems": 1}}), json!({"items": {"$ref": "#", "maxItems": 1}})),
        ("misspelt-keyword", "/format", json!({"format": "datetime"}), json!({"format": "int32"})),
        ("rounded-bound", "/maximum", json!({"maximum": 1e20}), json!({"maximum": u64::MAX, "minimum": f64::MIN})),
        ("rounded-bound", "/minimum", json!({"type": "integer", "minimum": -1e38}), json!({"type": "integer", "minimum": i64::MIN})),
        ("undeclared-field", "/required", required(json!({"A": text})), required(json!({"a": text}))),
        ("dead-branch", "/anyOf/1", json!({"type": "string", "anyOf": [{"minLength": 1}, {"type": "integer"}]}), json!({"anyOf": [text, {"type": "integer"}]})),
        ("dead-branch", "/oneOf/0", json!({"oneOf": [{"type": "integer"}, {"type": "number"}]}), json!({"oneOf": [{"minimum": 0}, {"maximum": 5}]})),
        ("refused", "/properties/a/pattern", fields(json!({"a": {"pattern": r"(a)\1"}})), fields(json!({"a": {"pattern": "(a)a"}}))),
        ("refused", "/type", json!({"type": "text"}), text.clone()),
        ("needs-context", "/x-one-of", json!({"x-one-of": "codes"}), json!({"x-one-of": "given"})),
    ];
    let context = Context::new().list("given", ["a"]);
    for (rule, pointer, faulty, fixed) in cases {
        let of_rule =
            |schema| Vec::from_iter(lint(schema, &context).into_iter().filter(|finding| finding.rule == rule));
        let found = of_rule(&faulty);
        assert_eq!(Vec::from_iter(found.iter().map(|finding| &finding.pointer)), [pointer], "{rule} in {faulty}");
        assert!(!found[0].reason.is_empty() && !found[0].fix.is_empty());
        assert_eq!(of_rule(&fixed), [], "{fixed}");
    }
}

#[test]
fn every_refusal_is_listed_and_they_come_first() {
    let schema =
        fields(json!({"a": {"pattern": "(?<=a)b"}, "b": {"$ref": "https://example.com/b"}, "c": {"minimun": 1}}));
    let findings = lint(&json!({"name": "wrapped", "schema": schema}), &Context::new());
    let first = Vec::from_iter(findings.iter().take(3).map(|finding| (finding.level, finding.pointer.as_str())));
    assert_eq!(
        first,
        [
            (Level::Error, "/properties/a/pattern"),
            (Level::Error, "/properties/b/$ref"),
            (Level::Warning, "/properties/c/minimun")
        ]
    );
}

#[test]
fn a_careful_recursive_schema_has_no_findings() {
    let schema = json!({"type": "object", "required": ["reason", "outcome"], "properties": {
        "reason": {"type": "string", "maxLength": 80, "description": "Why."},
        "outcome": {"enum": ["keep", "drop", "unknown"], "description": "What to do."},
        "parts": {"type": "array", "maxItems": 3, "items": {"$ref": "#"}, "description": "The same for each part."},
    }});
    assert_eq!(lint(&schema, &Context::new()), []);
}

/// Without their tags, telling them apart would take more steps than the limit allows.
#[test]
fn two_thousand_tagged_branches_are_examined_to_the_last() {
    let branch = |tag: usize| json!({"type": "object", "properties": {"kind": {"const": tag.to_string()}}, "required": ["kind"]});
    let schema = json!({"oneOf": serde_json::Value::from_iter((0..2000).chain([7]).map(branch))});
    let findings = turnstile_advice::lint(&schema, &Default::default());
    let places =
        Vec::from_iter(findings.iter().map(|finding| &finding.pointer).filter(|at| at.matches('/').count() <= 2));
    assert_eq!(places, ["/oneOf/7", "/oneOf/2000"]);
}
