//! What particular schemas and styles admit, at the edges that random schemas seldom reach.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use turnstile_check::DoorCheck;
use turnstile_mask::{KeyOrder, Style, UndeclaredKeys, Whitespace};

use crate::support::{BYTES, O200K, admits, after, grammar};

const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";

/// Whatever is admitted also has to pass the door check.
#[track_caller]
fn check(schema: Value, style: Style, admitted: &[&str], stopped: &[&str]) {
    let (grammar, door) = (grammar(&schema, &BYTES, style), DoorCheck::new(&schema).unwrap());
    for text in admitted {
        assert!(admits(&grammar, text), "{text} should be admitted by {schema}");
        assert!(door.check(text).is_ok(), "{text} should pass the door check of {schema}");
    }
    for text in stopped {
        assert!(!admits(&grammar, text), "{text} should be stopped by {schema}");
    }
}

#[test]
fn numbers_fit_both_exactly_and_as_doubles() {
    let rows: [(Value, &[&str], &[&str]); 12] = [
        (json!({"exclusiveMaximum": 1}), &["0.9999999999999999", "-5"], &["0.99999999999999999999", "1", "1.0"]),
        (json!({"maximum": 0.3}), &["0.3", "0.300"], &["0.300000000000000001"]),
        (json!({"minimum": 9007199254740993u64}), &["9007199254740993"], &["9007199254740992", "9007199254740993.0"]),
        (json!({"exclusiveMinimum": 18446744073709551614u64}), &["18446744073709551615"], &["18446744073709551614"]),
        (json!({"exclusiveMinimum": 0}), &["0.000000000000000000001"], &["0", "-0", "0.0", "1e-999"]),
        (json!({"minimum": 0}), &["-0", "-0.0", "1e-7", "2E+3"], &["-1e-7"]),
        (
            json!({"type": "number"}),
            &["1.7976931348623157e308", "0e999"],
            &["1.8e308", "1e309", "01", "1.", ".5", "+1", "1e"],
        ),
        (json!({"multipleOf": 0.01, "maximum": 20}), &["19.99", "0.070", "-3"], &["0.005", "20.01"]),
        (json!({"not": {"type": "integer"}}), &["0.5", "123456.789"], &["2", "2.0", "0.99999999999999999999"]),
        (json!({"enum": [1, 2.5]}), &["1", "1.00", "2.50"], &["2", "2.51", "10"]),
        (json!({"$schema": DRAFT_4, "not": {"type": "integer"}}), &["1.0", "1.5"], &["1"]),
        (json!({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": true, "type": "integer"}), &["2"], &["1", "2.0"]),
    ];
    rows.into_iter().for_each(|(schema, admitted, stopped)| check(schema, Style::PERMISSIVE, admitted, stopped));
}

#[test]
fn patterns_are_read_as_ecma_262() {
    let rows: [(&str, &[&str], &[&str]); 7] = [
        (r"\bok\b", &[r#""éoké""#, r#""ok""#], &[r#""token""#]),
        (r"^\<\w+\>$", &[r#""<a>""#], &[r#""a""#]),
        (r"^a]b}$", &[r#""a]b}""#], &[r#""ab""#]),
        (r"^(?=.*\d)(?=.*[A-Z])(?!.*\s).{4,}$", &[r#""aB3d""#], &[r#""ab3d""#, r#""aB 3""#, r#""aB3""#]),
        (r"^((?!no).)*$", &[r#""on""#], &[r#""snow""#]),
        (r"^.$", &[r#""\ud83d\udc32""#, r#""\/""#], &[r#""\u2028""#, r#""\ud83d""#, r#""\r""#]),
        (r"^\d$", &[r#""\u0037""#], &[r#""٤""#, r#""7\n""#]),
    ];
    for (pattern, admitted, stopped) in rows {
        check(json!({"pattern": pattern}), Style::PERMISSIVE, admitted, stopped);
    }
}

#[test]
fn a_byte_that_leads_nowhere_is_stopped_at_once() {
    for (schema, open, dead) in [
        (json!({"pattern": "^(ab)+$", "maxLength": 5}), r#""abab"#, r#""ababa"#),
        (json!({"pattern": "^(a|bbb)$", "minLength": 2}), r#""b"#, r#""a"#),
        (json!({"pattern": "^[à-ÿ]$"}), r#""\u00e"#, r#""\u00a"#),
        (json!({"type": "integer", "minimum": 100, "maximum": 250}), "2", "3"),
        (json!({"items": {"enum": ["red", "rose"]}, "uniqueItems": true}), r#"["red","r"#, r#"["red","re"#),
        (json!({"items": {"type": "boolean"}, "uniqueItems": true}), "[true,false", "[true,false,"),
        (json!({"items": {"const": {"a": 1, "b": 2}}, "uniqueItems": true}), r#"[{"b":2,"a":1}"#, r#"[{"b":2,"a":1},"#),
        (json!({"propertyNames": {"pattern": "^[a-z]{2}$"}}), r#"{"ab":1,"a"#, r#"{"ab":1,"ab"#),
        (json!({"required": ["a"], "maxProperties": 1}), r#"{"a"#, r#"{"b"#),
        (json!({"contains": {"const": 1}, "maxItems": 2}), "[2,1", "[2,2"),
        (json!({"properties": {"a": {"minimum": 2, "maximum": 1, "type": "number"}}}), r#"{"a"#, r#"{"a""#),
    ] {
        let grammar = grammar(&schema, &BYTES, Style::PERMISSIVE);
        assert!(after(&grammar, open).is_some() && after(&grammar, dead).is_none(), "{open} and {dead} for {schema}");
    }
}

#[test]
fn keys_come_in_the_order_of_properties_then_references_then_branches() {
    let schema = json!({
        "required": ["last", "answer", "why", "own", "branch"], "allOf": [{"properties": {"branch": {}}}],
        "$ref": "#/$defs/base", "properties": {"own": {}}, "$defs": {"base": {"properties": {"why": {}, "answer": {}}}},
    });
    let in_order = r#"{"own": 0, "why": 0, "answer": 0, "branch": 0, "last": 0}"#;
    let swapped = r#"{"own": 0, "answer": 0, "why": 0, "branch": 0, "last": 0}"#;
    check(schema.clone(), Style::default(), &[in_order], &[swapped]);
    check(schema, Style { key_order: KeyOrder::Any, ..Style::default() }, &[in_order, swapped], &[]);
}

#[test]
fn each_white_space_style_has_its_own_spellings() {
    let (compact, spaced, indented) = (r#"{"a":[1,2]}"#, r#"{"a": [1, 2]}"#, " {\r\n\t\"a\" : [ 1 , 2 ]\n}\n");
    let style = |whitespace| Style { whitespace, ..Style::PERMISSIVE };
    check(json!({}), style(Whitespace::Compact), &[compact], &[spaced, indented, " 1"]);
    check(json!({}), style(Whitespace::Spaced), &[spaced], &[compact, indented, "[1,  2]", "[ ]", "-0"]);
    let run = |length| format!("[{}]", " ".repeat(length));
    check(json!({}), style(Whitespace::Flexible), &[compact, spaced, indented, &run(128)], &[&run(129)]);
}

#[test]
fn undeclared_keys_are_omitted_only_where_the_schema_is_silent_and_can_do_without() {
    let (declared, extra) = (r#"{"a": 1}"#, r#"{"a": 1, "x": 1}"#);
    let omitting = Style::default();
    check(json!({"properties": {"a": {}}}), omitting, &[declared], &[extra]);
    check(
        json!({"properties": {"a": {}}}),
        Style { undeclared_keys: UndeclaredKeys::Allow, ..omitting },
        &[extra],
        &[],
    );
    check(json!({"properties": {"a": {}}, "additionalProperties": true}), omitting, &[extra], &[]);
    check(json!({"properties": {"a": {}}, "patternProperties": {"^x": {}}}), omitting, &[extra], &[r#"{"y": 1}"#]);
    check(json!({"type": "object"}), omitting, &[extra], &[]);
    check(json!({"properties": {"a": {}}, "minProperties": 1}), omitting, &[declared], &[extra]);
    check(json!({"properties": {"a": {}}, "minProperties": 2}), omitting, &[extra], &[declared]);
}

#[test]
fn walks_reach_every_branch() {
    let tagged = |tag: &str| json!({"type": "object", "properties": {"kind": {"const": tag}}, "required": ["kind"], "additionalProperties": false});
    for (schema, expected) in [
        (
            json!({"enum": [null, true, 7, "red", "rose", [], {}]}),
            &["null", "true", "7", "\"red\"", "\"rose\"", "[]", "{}"][..],
        ),
        (json!({"oneOf": [tagged("a"), tagged("b")]}), &[r#"{"kind":"a"}"#, r#"{"kind":"b"}"#]),
        (
            json!({"type": "integer", "minimum": 0, "maximum": 4, "oneOf": [{"maximum": 2}, {"minimum": 2}]}),
            &["0", "1", "3", "4"],
        ),
        (
            json!({"type": "array", "items": {"type": "boolean"}, "uniqueItems": true}),
            &["[]", "[true]", "[false]", "[true,false]", "[false,true]"],
        ),
    ] {
        for vocab in [&BYTES, &O200K] {
            let grammar = grammar(&schema, vocab, Style::default());
            let canonical = |text: String| text.replace(' ', "").split('.').next().unwrap().to_owned();
            let reached: BTreeSet<_> = (0..200).map(|seed| canonical(grammar.sample(50, seed).unwrap())).collect();
            assert_eq!(reached, expected.iter().map(|&text| text.to_owned()).collect(), "{schema}");
        }
    }
}
