//! The door check through its public API.

use serde_json::{Value, json};
use turnstile_check::{DoorCheck, Violation};

const DRAFTS: [&str; 5] = [
    "http://json-schema.org/draft-04/schema#",
    "https://json-schema.org/draft-06/schema",
    "http://json-schema.org/draft-07/schema",
    "https://json-schema.org/draft/2019-09/schema#",
    "https://json-schema.org/draft/2020-12/schema",
];

fn violations(schema: &Value, text: &str) -> Vec<Violation> {
    DoorCheck::new(schema).unwrap_or_else(|error| panic!("{schema}: {error}")).check(text).err().unwrap_or_default()
}

#[test]
fn a_violation_names_the_field_the_keyword_and_what_is_wanted() {
    let tagged = |tag| json!({"properties": {"kind": {"const": tag}, "size": {"maximum": 3}}});
    #[rustfmt::skip]
    let cases = [
        (json!({"items": {"maximum": 5}}), "[1, 6]", "/1", "maximum", "at most 5, but it is 6"),
        (json!({"type": "integer"}), r#""250""#, "", "type", r#"an integer, but it is the string "250""#),
        (json!({"required": ["a/b"]}), "{}", "/a~1b", "required", "missing"),
        (json!({"additionalProperties": false}), r#"{"x": 1}"#, "/x", "additionalProperties", "remove it"),
        (json!({"unevaluatedProperties": false}), r#"{"x": 1}"#, "/x", "unevaluatedProperties", "remove it"),
        (json!({"propertyNames": {"maxLength": 1}}), r#"{"xy": 1}"#, "/xy", "propertyNames", "at most 1 character,"),
        (json!({"maxLength": 1}), r#""é😀""#, "", "maxLength", "but it has 2"),
        (json!({"format": "date"}), r#""2023-02-29""#, "", "format", "2024-01-31"),
        (json!({"anyOf": [{"type": "string"}, {"type": "null"}]}), "1", "", "anyOf", "a string or null"),
        (json!({"anyOf": [{"type": "null"}, {"maximum": 0}]}), "1", "", "anyOf", "alternative 2: The value must be at most 0"),
        (json!({"oneOf": [tagged("a"), tagged("b")]}), r#"{"kind": "b", "size": 4}"#, "", "oneOf", "alternatives. For alternative 2, at /size"),
        (json!({"oneOf": [{}, {"type": "null"}, {}]}), "1", "", "oneOf", "fits alternatives 1, 3"),
    ];
    for (schema, text, path, keyword, words) in cases {
        let found = violations(&schema, text);
        assert_eq!(found.len(), 1, "{schema}: {found:?}");
        assert_eq!((found[0].path.as_str(), found[0].keyword.as_str()), (path, keyword), "{schema}");
        assert!(found[0].message.contains(words), "{schema}: {}", found[0].message);
    }
}

#[test]
fn each_missing_and_extra_key_is_its_own_violation() {
    let schema = json!({"properties": {"a": {}, "b": {}}, "required": ["a", "b"], "additionalProperties": false});
    let mut paths: Vec<_> = violations(&schema, r#"{"x": 1, "y": 2}"#).into_iter().map(|v| v.path).collect();
    paths.sort();
    assert_eq!(paths, ["/a", "/b", "/x", "/y"]);
}

#[test]
fn long_values_and_lists_are_shortened() {
    let schema = json!({"enum": (0..5000).collect::<Vec<_>>()});
    let message = &violations(&schema, &json!("é".repeat(5000)).to_string())[0].message;
    assert!(message.contains("4988 more") && message.chars().count() < 200, "{message}");
}

#[test]
fn text_that_is_not_one_document_is_rejected_with_the_cause() {
    let deep = "[".repeat(100_000);
    for (text, path, cause) in [
        (" \n", "", "empty"),
        ("Sure! {\"a\": 1}", "", "before the JSON"),
        ("2 items: [1, 2]", "", "before the JSON"),
        ("{\"a\": 1} Done.", "", "after the JSON"),
        ("{} {}", "", "after the JSON"),
        ("```json\n{}\n```", "", "Markdown"),
        (r#"{"a": [{"b": 1, "\u0062": 1}]}"#, "/a/0/b", "repeated"),
        (r#"{"a": "\ud800"}"#, "/a", "lone surrogate"),
        (r#"["\udc00"]"#, "/0", "lone surrogate"),
        (r#"{"a": "unfinish"#, "/a", "ends before"),
        ("1e999", "", "too large"),
        ("{'a': 1}", "", "line 1 column 2"),
        (&deep, "", "127 levels"),
    ] {
        let found = violations(&json!(true), text);
        assert_eq!((found[0].path.as_str(), found[0].keyword.as_str()), (path, "json"), "{text}");
        assert!(found[0].message.contains(cause), "{text}: {}", found[0].message);
    }
}

#[test]
fn formats_are_asserted_under_every_draft() {
    for draft in DRAFTS {
        for (format, good, bad) in [
            ("uuid", "123e4567-e89b-42d3-a456-426614174000", "123"),
            ("duration", "P1D", "1 day"),
            ("json-pointer", "/a", "a"),
            ("email", "a@example.com", "a"),
        ] {
            let schema = json!({"$schema": draft, "format": format});
            assert_eq!(violations(&schema, &json!(good).to_string()), [], "{schema}");
            assert_eq!(violations(&schema, &json!(bad).to_string()).len(), 1, "{schema}");
        }
        let annotated = json!({"$schema": draft, "format": "colour", "contentEncoding": "base64"});
        assert_eq!(violations(&annotated, r#""?""#), [], "{draft}");
    }
}

#[test]
fn a_schema_is_read_by_its_draft_or_else_with_older_spellings() {
    let small = json!({"maximum": 1});
    #[rustfmt::skip]
    let cases = [
        (json!({"items": [small], "additionalItems": false}), "[1]", "[1, 1]"),
        (json!({"items": [small, {"$ref": "#/items/0"}]}), "[1, 1, 2]", "[1, 2]"),
        (json!({"minimum": 1, "exclusiveMinimum": true}), "2", "1"),
        (json!({"maximum": 1, "exclusiveMaximum": false}), "1", "2"),
        (json!({"dependencies": {"a": ["b"]}}), r#"{"b": 1}"#, r#"{"a": 1}"#),
        (json!({"$ref": "#n", "definitions": {"n": {"$id": "#n", "maximum": 1}}}), "1", "2"),
        (json!({"$ref": "#n", "definitions": {"n": {"id": "#n", "maximum": 1}}}), "1", "2"),
        (json!({"id": "http://example.com/s", "$ref": "http://example.com/s#/$defs/n", "$defs": {"n": small}}), "1", "2"),
        (json!({"items": {"id": "item", "$ref": "#/$defs/n"}, "$defs": {"n": small}}), "[1]", "[2]"),
        (json!({"items": {"$schema": DRAFTS[0], "id": "item", "not": {"$ref": "#/$defs/n"}}, "$defs": {"n": small}}), "[2]", "[1]"),
        (json!({"$schema": "http://example.com/mine", "prefixItems": [small]}), "[1, 2]", "[2]"),
        (json!({"const": {"items": [1], "id": "#a"}}), r##"{"items": [1], "id": "#a"}"##, "{}"),
        (json!({"$ref": "#/$defs/n", "minimum": 1, "$defs": {"n": small}}), "1", "0"),
        (json!({"$schema": DRAFTS[2], "$ref": "#/definitions/n", "minimum": 1, "definitions": {"n": small}}), "0", "2"),
    ];
    for (schema, good, bad) in cases {
        assert_eq!(violations(&schema, good), [], "{schema}");
        assert_ne!(violations(&schema, bad), [], "{schema}");
    }
}

#[test]
fn a_faulty_schema_is_an_error_that_names_the_place() {
    for (schema, words) in [
        (r#"{"properties": {"a": {"minimum": "1"}}}"#, "/properties/a/minimum: "),
        (r#"{"$schema": "http://json-schema.org/draft-07/schema", "items": {"minimum": "1"}}"#, "/items/minimum: this"),
        (r#"{"type": "text"}"#, "/type: "),
        (r#"{"pattern": "("}"#, "regular expression"),
        (r#"{"$ref": "https://example.com/s.json"}"#, "never fetched"),
        (r##"{"$ref": "#/$defs/gone"}"##, "/$defs/gone"),
        (r#"{"type": "string", "type": "null"}"#, "repeated"),
        (r#"{"type": "#, "ends before"),
    ] {
        let error = DoorCheck::parse(schema).expect_err(schema).to_string();
        assert!(error.contains(words), "{schema}: {error}");
    }
}

#[test]
fn depth_never_overflows_the_stack() {
    let nested = |levels| (0..levels).fold(json!({"type": "null"}), |inner, _| json!({"items": inner}));
    assert!(DoorCheck::new(&nested(200)).unwrap_err().message().contains("127 levels"));
    let deepest = format!("{}1{}", "[".repeat(126), "]".repeat(126));
    assert_eq!(violations(&nested(126), &deepest)[0].path, "/0".repeat(126));

    let links = 3000;
    let mut chain: serde_json::Map<_, _> =
        (0..links).map(|n| (n.to_string(), json!({"$ref": format!("#/$defs/{}", n + 1), "minItems": 0}))).collect();
    chain.insert(links.to_string(), json!({"type": "array", "items": {"$ref": "#/$defs/0"}}));
    let door = DoorCheck::new(&json!({"$ref": "#/$defs/0", "$defs": chain})).unwrap();
    assert!(door.check("[[[[[[[[]]]]]]]]").is_ok());
    assert_eq!(door.check("[[[[[[[[1]]]]]]]]").unwrap_err()[0].keyword, "type");
    assert!(door.check(&deepest).unwrap_err()[0].message.contains("too deeply"));
}

#[test]
fn a_fault_deep_inside_a_recursive_union_is_reported_without_explaining_every_branch() {
    let branch =
        |tag| json!({"type": "object", "properties": {"c": {"$ref": "#"}, "t": {"const": tag}}, "required": ["t"]});
    let door = DoorCheck::new(&json!({"anyOf": [branch("a"), branch("b"), branch("c")]})).unwrap();
    let nested = |depth, tag| format!(r#"{}{{"t":"{tag}"}}{}"#, r#"{"c":"#.repeat(depth), r#","t":"c"}"#.repeat(depth));
    assert!(door.check(&nested(60, "a")).is_ok());
    assert!(door.check(&nested(60, "x")).unwrap_err()[0].message.contains("too many combinations"));
    assert!(!door.check(&nested(2, "x")).unwrap_err()[0].message.contains("too many combinations"));
}

#[test]
fn a_long_text_is_checked_under_word_boundaries_and_look_arounds() {
    let filler = "no refunds here ".repeat(4000);
    for pattern in [r".*\brefund\b.*", r"^(?=.*refund$)(?!.*\d)(.*)*.{3}(?<!s)$", r"(\w+ ?)*(?=refund(?!s))"] {
        let door = DoorCheck::new(&json!({"pattern": pattern})).unwrap();
        assert!(door.check(&json!(format!("{filler}refund")).to_string()).is_ok(), "{pattern}");
        let violation = door.check(&json!(filler).to_string()).unwrap_err().remove(0);
        assert!(violation.keyword == "pattern" && violation.message.contains(pattern), "{violation}");
    }
}

#[test]
fn a_chain_of_30_000_references_is_refused_and_as_many_side_by_side_are_not() {
    let reference = |index: usize| json!({"$ref": format!("#/$defs/d{index}")});
    let definitions =
        |each: &dyn Fn(usize) -> Value| Value::from_iter((0..=30_000).map(|index| (format!("d{index}"), each(index))));
    let chain = json!({"$ref": "#/$defs/d0", "$defs": definitions(&|index| json!({"items": reference(30_000.min(index + 1))}))});
    assert!(DoorCheck::new(&chain).unwrap_err().to_string().contains("a chain of more than 8192 references"));
    let wide =
        json!({"prefixItems": Value::from_iter((0..30_000).map(reference)), "$defs": definitions(&|_| json!(true))});
    assert!(DoorCheck::new(&wide).is_ok());
}
