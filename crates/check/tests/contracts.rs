//! Extraction, grounded fields and traceability, through the public API.

use serde_json::{Value, json};
use turnstile_check::{Context, DoorCheck, Traceability};

#[test]
fn extraction_finds_the_one_document_and_never_edits_it() {
    let door = DoorCheck::new(&json!({"type": "object", "required": ["a"]})).unwrap();
    for (before, document, after) in [
        ("Sure! ", r#"{"a": 1}"#, " Hope that helps."),
        ("Fill in {name} [see below]:\n", r#"{"a": "} \" ] {"}"#, "}"),
        ("Like {\"a\": 0}:\r\n```json\r\n", "{\r\n  \"a\": 1.50\r\n}", "\r\n```\r\nDone."),
        ("In the range [0, 5), so ", r#"{"a": 1}"#, ""),
        (r#"The schema is {"type": "object"}, so "#, r#"{"a": 1}"#, ""),
        ("~~~\n", r#"{"a": "```"}"#, ""),
        ("```json ", r#"{"a": 1}"#, "```"),
        ("As in [1] and {\"b\": 2}: ", r#"{"a": {"a": 2}}"#, ""),
        ("", r#"{"a": 1}"#, " or, again, {\"a\":1}"),
    ] {
        let text = format!("{before}{document}{after}");
        let (range, value) = door.extract(&text);
        assert_eq!((range.map(|range| &text[range]), value.is_ok()), (Some(document), true), "{text}");
        assert!(door.check(&text).is_err(), "{text}");
    }
    assert_eq!(door.extract(" {\"a\": 1}\n"), (None, Ok(json!({"a": 1}))));
}

#[test]
fn extraction_does_not_guess_or_mend() {
    let door = DoorCheck::new(&json!({"type": "object", "required": ["a"]})).unwrap();
    for (text, keyword) in [
        (r#"Either {"a": 1} or {"a": 2}."#, "json"),
        (r#"Here: {"a": 1,}"#, "json"),
        (r#"Here: {"list": [{"a": 1}, {"a""#, "json"),
        (r#"Here: {'b': {"a": 1}}"#, "json"),
        (r#"{"a": 1, "b": 2,} as in {"a": 0}"#, "json"),
        (r#"{"a": 1}, "b": 2}"#, "json"),
        (r#""r": {"a": 1}}"#, "json"),
        (r#"Here: [{"a": 1}]"#, "type"),
        (r#"{"b": {"a": 1}}"#, "required"),
        ("No JSON at all.", "json"),
        (&"{\"".repeat(200_000), "json"),
        (&"[ x ".repeat(200_000), "json"),
    ] {
        assert_eq!(door.extract(text).1.unwrap_err()[0].keyword, keyword, "{text:.60}");
    }
    let numbers = DoorCheck::new(&json!({"type": "array", "items": {"type": "integer"}})).unwrap();
    assert_eq!(numbers.extract(r#"See [1]. The list is [1, "x"], not []."#).1.unwrap_err()[0].path, "/1");
}

#[test]
fn a_quote_may_differ_in_case_and_white_space_and_an_entry_may_not() {
    let context =
        Context::new().text("mail", "Send  twelve\r\nBOLTS to Große Straße, ΟΔΟΣ 1.").text("codes", "HB-8\nHB-10\n");
    let (quote, entry) = (json!({"x-quote-of": "mail"}), json!({"x-one-of": "codes"}));
    for (schema, value, is_valid) in [
        (&quote, json!("send twelve bolts"), true),
        (&quote, json!(" GROSSE\tSTRASSE "), true),
        (&quote, json!("οδος 1"), true),
        (&quote, json!(null), true),
        (&quote, json!("send bolts"), false),
        (&quote, json!("sendtwelve"), false),
        (&quote, json!("to"), false),
        (&quote, json!("  to  "), false),
        (&quote, json!(""), false),
        (&json!({"x-quote-of": "mail", "minLength": 1}), json!("1"), true),
        (&entry, json!("HB-10"), true),
        (&entry, json!("hb-10"), false),
        (&entry, json!("HB-1"), false),
    ] {
        let door = DoorCheck::grounded(&json!({"items": schema}), &context).unwrap();
        let errors = door.check(&json!([value]).to_string()).err().unwrap_or_default();
        assert_eq!(errors.is_empty(), is_valid, "{value} in {schema}");
        assert!(errors.iter().all(|error| error.path == "/0" && schema.get(&error.keyword).is_some()), "{errors:?}");
    }
    assert_eq!(DoorCheck::new(&quote).unwrap_err().pointer(), "/x-quote-of");
}

#[test]
fn a_grounded_keyword_on_a_value_that_cannot_be_a_string_is_an_error() {
    let nullable = |name| json!({"anyOf": [{"type": name}, {"type": "null"}]});
    for (mut field, is_refused) in [
        (nullable("array"), true),
        (json!({"$ref": "#/$defs/count"}), true),
        (json!({"allOf": [nullable("integer")]}), true),
        (nullable("string"), false),
    ] {
        field["x-one-of"] = "codes".into();
        let schema = json!({"items": field, "$defs": {"count": {"type": "integer"}}});
        let error = DoorCheck::grounded(&schema, &Context::new().list("codes", ["a"])).err();
        assert_eq!(error.as_ref().map(|error| error.pointer()), is_refused.then_some("/items/x-one-of"), "{schema}");
    }
}

#[test]
fn sources_on_one_side_only_are_reported_once_each() {
    let check = Traceability::new("/sources/*/id").used_at("/claims/*/from").used(["tool"]);
    let faults = |document: Value| Vec::from_iter(check.check(&document).iter().map(ToString::to_string));
    let sources = json!([{"id": "tool"}, {"id": 1}, {"id": "b"}]);
    assert!(
        faults(json!({"sources": sources, "claims": [{"from": [1, "b"]}, {"from": null}, {"from": 1}]})).is_empty()
    );
    assert_eq!(
        faults(json!({"sources": sources, "claims": [{"from": ["1", "b"]}, {"from": "1"}]})),
        [
            "/sources/1/id: The source 1 is declared but never used.",
            "/claims/0/from/0: The source \"1\" is used but not declared.",
        ]
    );
    let without_star = Traceability::new("/sources").used_at("/claims/from");
    assert_eq!(without_star.check(&json!({"sources": [], "claims": [{"from": "b"}]}))[0].path, "/claims/0/from");
    assert_eq!(faults(json!({"claims": []})), ["/sources: The list of sources is missing; add it."]);
}
