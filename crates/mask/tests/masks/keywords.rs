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
    let rows: [(&str, &[&str], &[&str]); 11] = [
        (r"^[\w-.]+[+-\d]$", &[r#""a-b.c-""#], &[r#""a,b1""#, r#""a,""#]),
        (r"^{\w{2}}{1,2}x{,2}$", &[r#""{ab}}x{,2}""#], &[r#""{ab}x""#]),
        (r"^[^]\p{Lu}\u{41}$", &[r#""\nÉA""#], &[r#""ÉA""#]),
        (r"^a[]?$", &[r#""a""#], &[r#""ab""#]),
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
fn sets_take_every_new_value_and_can_be_filled() {
    let tagged = |tag: &str| json!({"type": "object", "properties": {"kind": {"const": tag}}, "required": ["kind"]});
    let nested = (0..6).fold(
        json!({"type": "string"}),
        |inner, _| json!({"type": "object", "properties": {"k": inner}, "required": ["k"]}),
    );
    let pair = json!({"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"], "dependentRequired": {"a": ["b"]}});
    let rows: [(Value, &[&str], &[&str]); 9] = [
        (
            json!({"type": "number"}),
            &["[1,1.5]", "[0.3,0.30000000000000004]"],
            &["[1,1.0]", "[10,1e1]", "[1,1.00000000000000000001]"],
        ),
        (json!({"type": "number", "minimum": 1, "maximum": 9}), &["[1,2]", "[4,4.5,4.25]"], &["[4,4.0]"]),
        (json!({"type": "number", "minimum": 10000, "maximum": 99999}), &["[10000,10001]"], &["[10000]"]),
        (json!({"enum": [{"a": 1}, {"a": 2}]}), &[r#"[{"a":2},{"a":1}]"#], &[r#"[{"a":2},{"a":2.0}]"#]),
        (json!({"enum": [[1], [2], []]}), &["[[2],[]]"], &["[[],[]]"]),
        (json!({"oneOf": [tagged("a"), tagged("b")]}), &[r#"[{"kind":"b"},{"kind":"a"}]"#], &[]),
        (json!({"type": "array", "items": {"type": "null"}}), &["[[null],[]]"], &[]),
        (nested, &[], &["[]"]),
        (pair, &[r#"[{"id":""},{"id":"x"}]"#], &[]),
    ];
    for (items, admitted, stopped) in rows {
        let schema = json!({"type": "array", "uniqueItems": true, "minItems": 2, "items": items});
        let samples =
            (0..10).map(|seed| grammar(&schema, &BYTES, Style::default()).sample(95 + seed as usize, seed).unwrap());
        let samples: Vec<_> = samples.collect();
        check(
            schema,
            Style::PERMISSIVE,
            &[admitted, &samples.iter().map(String::as_str).collect::<Vec<_>>()].concat(),
            stopped,
        );
    }
    let both = json!({"uniqueItems": true, "allOf": [{"contains": {"const": "a"}}, {"contains": {"const": "b"}}]});
    assert!(after(&grammar(&both, &BYTES, Style::PERMISSIVE), r#"["\u0061""#).is_none());
    check(both, Style::PERMISSIVE, &[r#"["b",1,"a"]"#], &[r#"["a","a"]"#]);
}

#[test]
fn many_independent_conditionals_are_all_enforced() {
    let rule = |i| {
        let (flag, detail) = (format!("f{i}"), format!("d{i}"));
        json!({"if": {"properties": {&flag: {"const": true}}, "required": [flag]},
            "then": {"required": [detail], "properties": {&detail: {"type": "string"}}}, "else": {"properties": {&detail: {"type": "null"}}}})
    };
    let schema = json!({"type": "object", "allOf": (0..25).map(rule).collect::<Value>()});
    let admitted = ["{}", r#"{"f0":true,"d0":"","d24":"x","f24":true,"f9":false,"d9":null}"#];
    let stopped = [r#"{"f24":true}"#, r#"{"f24":true,"d24":null}"#, r#"{"d24":"x"}"#, r#"{"d24":"x","f24":1}"#];
    check(schema.clone(), Style::PERMISSIVE, &admitted, &stopped);
    let (grammar, door) = (grammar(&schema, &BYTES, Style::default()), DoorCheck::new(&schema).unwrap());
    assert!((0..10).all(|seed| door.check(&grammar.sample(200, seed).unwrap()).is_ok()));
}

#[test]
fn the_older_dependencies_keyword_evaluates_nothing() {
    for (keyword, admitted, stopped) in
        [("dependencies", &[][..], &[r#"{"a":1,"b":1}"#][..]), ("dependentSchemas", &[r#"{"a":1,"b":1}"#], &[])]
    {
        let schema =
            json!({"properties": {"a": {}}, keyword: {"a": {"properties": {"b": {}}}}, "unevaluatedProperties": false});
        check(schema, Style::PERMISSIVE, admitted, stopped);
    }
}

#[test]
fn harmless_slips_are_read_alike_by_both_sides() {
    for name in ["Page[Item]", "Foo<Bar, Baz>", "用户"] {
        check(
            json!({"$ref": format!("#/$defs/{name}"), "$defs": {name: {"type": "null"}}}),
            Style::PERMISSIVE,
            &["null"],
            &["1"],
        );
    }
    check(
        json!({"$schema": DRAFT_4, "required": [], "enum": [1, 1], "description": 7}),
        Style::PERMISSIVE,
        &["1"],
        &["2"],
    );
    check(json!({"required": ["a", "a"], "examples": "x"}), Style::PERMISSIVE, &[r#"{"a":1}"#], &["{}"]);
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
    check(schema, Style::default().with_key_order(KeyOrder::Any), &[in_order, swapped], &[]);
}

#[test]
fn each_white_space_style_has_its_own_spellings() {
    let (compact, spaced, indented) = (r#"{"a":[1,2]}"#, r#"{"a": [1, 2]}"#, " {\r\n\t\"a\" : [ 1 , 2 ]\n}\n");
    let style = |whitespace| Style::PERMISSIVE.with_whitespace(whitespace);
    check(json!({}), style(Whitespace::Compact), &[compact], &[spaced, indented, " 1"]);
    check(json!({}), style(Whitespace::Spaced), &[spaced], &[compact, indented, "[1,  2]", "[ ]", "-0"]);
    check(json!({"enum": [2, -4]}), style(Whitespace::Spaced), &["2", "-4"], &["2.0"]);
    check(json!({"multipleOf": 5}), style(Whitespace::Compact), &["10"], &["10.0"]);
    let run = |length| format!("[{}]", " ".repeat(length));
    check(json!({}), style(Whitespace::Flexible), &[compact, spaced, indented, &run(128)], &[&run(129)]);
}

#[test]
fn undeclared_keys_are_omitted_only_where_the_schema_is_silent_and_can_do_without() {
    let (declared, extra) = (r#"{"a": 1}"#, r#"{"a": 1, "x": 1}"#);
    let omitting = Style::default();
    check(json!({"properties": {"a": {}}}), omitting, &[declared], &[extra]);
    check(json!({"properties": {"a": {}}}), omitting.with_undeclared_keys(UndeclaredKeys::Allow), &[extra], &[]);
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
            let canonical = |text: String| text.replace(' ', "");
            let reached: BTreeSet<_> = (0..200).map(|seed| canonical(grammar.sample(50, seed).unwrap())).collect();
            assert_eq!(reached, expected.iter().map(|&text| text.to_owned()).collect(), "{schema}");
        }
    }
}
