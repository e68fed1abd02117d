//! Schemas that are refused, and very large ones that are not.

use serde_json::{Map, Value, json};
use turnstile_check::DoorCheck;
use turnstile_mask::RefusalKind::{self, Invalid, Limit, Unsatisfiable, Unsupported};
use turnstile_mask::{Schema, Style};

use crate::support::{BYTES, admits, grammar};

fn chain(levels: usize, link: impl Fn(Value) -> Value) -> Value {
    let next = |level: usize| json!({"$ref": format!("#/$defs/{}", level + 1)});
    let mut definitions: Map<_, _> = (0..levels).map(|level| (level.to_string(), link(next(level)))).collect();
    definitions.insert(levels.to_string(), json!({"type": "integer"}));
    json!({"$ref": "#/$defs/0", "$defs": definitions})
}

#[test]
fn a_refusal_gives_its_kind_and_place() {
    let rows: [(Value, RefusalKind, &str); 21] = [
        (json!({"$schema": "http://json-schema.org/draft-03/schema#", "divisibleBy": 2}), Unsupported, "/$schema"),
        (json!({"items": {"$recursiveRef": "#"}}), Unsupported, "/items/$recursiveRef"),
        (json!(7), Invalid, ""),
        (json!({"properties": {"a/b": {"type": "text"}}}), Invalid, "/properties/a~1b/type"),
        (json!({"properties": {"a": {"required": true}}}), Invalid, "/properties/a/required"),
        (json!({"items": {"maxLength": -1}}), Invalid, "/items/maxLength"),
        (json!({"multipleOf": 0}), Invalid, "/multipleOf"),
        (json!({"anyOf": []}), Invalid, "/anyOf"),
        (json!({"pattern": "("}), Invalid, "/pattern"),
        (json!({"items": {"$ref": "#/$defs/missing"}}), Invalid, "/items/$ref"),
        (json!({"$ref": "#"}), Invalid, "/$ref"),
        (json!({"$ref": "https://example.com/schema.json"}), Unsupported, "/$ref"),
        (json!({"patternProperties": {"(?<=a)b": {}}}), Unsupported, "/patternProperties/(?<=a)b"),
        (json!({"items": {"not": {"uniqueItems": true}}}), Unsupported, "/items/not"),
        (json!({"type": "string", "format": "hostname", "pattern": "^xn--"}), Unsupported, ""),
        (json!(false), Unsatisfiable, ""),
        (
            json!({"type": "object", "required": ["a"], "properties": {"a": {"type": "integer", "minimum": 0.2, "maximum": 0.8}}}),
            Unsatisfiable,
            "/properties/a",
        ),
        (json!({"type": "object", "required": ["self"], "properties": {"self": {"$ref": "#"}}}), Unsatisfiable, ""),
        (json!({"type": "array", "items": {"type": "boolean"}, "uniqueItems": true, "minItems": 3}), Unsatisfiable, ""),
        (json!({"pattern": "(a|b)*a(a|b){40}"}), Limit, "/pattern"),
        (chain(5000, |next| json!({"anyOf": [next, {"type": "null"}]})), Limit, "/$defs/381/anyOf"),
    ];
    for (schema, kind, pointer) in rows {
        let refusal = Schema::new(schema.clone()).expect_err(&schema.to_string());
        assert_eq!((refusal.kind(), refusal.pointer()), (kind, pointer), "{:.200}: {refusal}", schema.to_string());
    }
}

#[test]
fn exponentially_many_alternatives_are_refused_where_they_become_too_many() {
    let either = |i| json!({"oneOf": [{"required": [format!("a{i}")]}, {"required": [format!("b{i}")]}]});
    let refusal = Schema::new(json!({"allOf": (0..30).map(either).collect::<Value>()})).unwrap_err();
    assert!(refusal.kind() == Limit && refusal.pointer().starts_with("/allOf/1"), "{refusal}");
}

#[test]
fn an_integer_constant_is_exact_or_refused() {
    for (schema, pointer) in [
        (r#"{"const": 18446744073709551617}"#, "/const"),
        (r#"{"const": {"default": [-9223372036854775809]}}"#, "/const/default/0"),
        (r#"{"properties": {"default": {"enum": [1, 100000000000000000001]}}}"#, "/properties/default/enum/1"),
    ] {
        let refusal = Schema::parse(schema).unwrap_err();
        assert_eq!((refusal.kind(), refusal.pointer()), (Unsupported, pointer));
        assert_eq!(DoorCheck::parse(schema).unwrap_err().pointer(), pointer);
    }
    for number in ["18446744073709551615", "18446744073709551616", "-9223372036854775808", "100000000000000000000"] {
        let others =
            r#""default": {"const": 100000000000000000001}, "$defs": {"const": {"maximum": 100000000000000000001}}"#;
        let schema = Schema::parse(&format!(r#"{{"enum": [{number}, "100000000000000000001"], {others}}}"#)).unwrap();
        assert!(admits(&grammar(schema.json(), &BYTES, Style::default()), number), "{number}");
    }
}

#[test]
fn text_past_a_limit_is_refused() {
    let nested = format!("{}{{}}{}", r#"{"items":"#.repeat(10_000), "}".repeat(10_000));
    for text in [nested, format!(r#"{{"description": "{}"}}"#, "x".repeat(17 << 20))] {
        assert_eq!(Schema::parse(&text).unwrap_err().kind(), Limit);
    }
}

#[test]
fn large_counts_lists_and_chains_compile() {
    let properties: Map<_, _> = (0..5000).map(|i| (format!("p{i}"), json!({"maximum": i}))).collect();
    for (schema, admitted, stopped) in [
        (json!({"maxLength": 1_000_000_000, "maxItems": 1_000_000_000, "minLength": 1}), r#""a""#, r#""""#),
        (json!({"enum": (0..100_000).map(|i| format!("v{i}")).collect::<Value>()}), r#""v99999""#, r#""v100000""#),
        (json!({"oneOf": (0..2000).map(|i| json!({"const": i})).collect::<Value>()}), "1999", "2000"),
        (json!({"properties": properties}), r#"{"p4999":1,"p7":7}"#, r#"{"p7":1,"p7":1}"#),
        (chain(40, |next| json!({"allOf": [next, next]})), "1", "null"),
        (chain(40, |next| json!({"anyOf": [next, next]})), "1", "null"),
        (chain(40, |next| json!({"properties": {"a": next, "b": next}, "required": ["a", "b"]})), "1", "{}"),
        (chain(10_000, |next| next), "1", "null"),
        (chain(10_000, |next| json!({"type": "array", "items": next})), "[[]]", "[1]"),
    ] {
        let grammar = grammar(&schema, &BYTES, Style::PERMISSIVE);
        assert!(admits(&grammar, admitted) && !admits(&grammar, stopped), "{admitted} and {stopped}");
    }
}

#[test]
fn a_repeated_key_is_refused_with_its_pointer() {
    let text = r#"{"properties": {"a/b": {"type": "string", "\u0074ype": "null"}}}"#;
    let cached = turnstile_mask::GrammarCache::new(1 << 20).get(text, &BYTES, Style::default());
    for refusal in [Schema::parse(text).unwrap_err(), cached.unwrap_err()] {
        assert_eq!((refusal.kind(), refusal.pointer()), (RefusalKind::Invalid, "/properties/a~1b/type"));
        assert!(refusal.message().contains("repeated"), "{refusal}");
    }
}
