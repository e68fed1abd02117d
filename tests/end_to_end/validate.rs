//! `turnstile validate`.

use serde_json::json;

use crate::harness::{Folder, REORDER, Run, turnstile, turnstile_reading};

const DECISION: &str =
    r#"{"sku": "B-12", "outcome": "reorder", "quantity": 250, "reason": "Café stock is low", "data_used": ["stock"]}"#;

#[test]
fn a_valid_document_passes() {
    assert_eq!(turnstile_reading(&["validate", "--schema", REORDER, "-"], DECISION).exits(0).stdout, "valid\n");
    let run = turnstile_reading(&["validate", "--schema", REORDER, "--json", "-"], DECISION).exits(0);
    assert_eq!(run.record(), json!({"valid": true, "errors": []}));
}

#[test]
fn each_usual_fault_is_rejected_with_its_field() {
    for (document, path, keyword, words) in [
        (DECISION.replace("250", "9999"), "/quantity", "maximum", "5000"),
        (DECISION.replace("reorder", "maybe"), "/outcome", "enum", "\"hold\""),
        (DECISION.replace(r#""sku": "B-12", "#, ""), "/sku", "required", "missing"),
        (DECISION.replace("250", "\"250\""), "/quantity", "type", "integer"),
        (DECISION.replace('}', r#", "notes": ""}"#), "/notes", "additionalProperties", "remove"),
        (format!("Here you are: {DECISION}"), "", "json", "before the JSON"),
        (format!("```json\n{DECISION}\n```"), "", "json", "Markdown"),
    ] {
        let record = turnstile_reading(&["validate", "--schema", REORDER, "--json", "-"], &document).exits(1).record();
        let message = record["errors"][0]["message"].as_str().unwrap();
        assert_eq!(record, json!({"valid": false, "errors": [{"path": path, "keyword": keyword, "message": message}]}));
        assert!(message.contains(words), "{message}");

        let plain = turnstile_reading(&["validate", "--schema", REORDER, "-"], &document).exits(1).stdout;
        assert!(plain.starts_with(path) && plain.contains(message), "{plain}");
    }
}

#[test]
fn json_lines_get_a_verdict_each() {
    let run =
        turnstile_reading(&["validate", "--schema", r#"{"maximum": 1}"#, "--jsonl", "--json", "-"], "1\r\n\r\n2\n{\n0");
    let verdicts: Vec<_> =
        run.exits(1).records().iter().map(|record| json!([record["line"], record["valid"]])).collect();
    assert_eq!(json!(verdicts), json!([[1, true], [3, false], [4, false], [5, true]]));
}

#[test]
fn files_with_a_byte_order_mark_read_like_clean_ones() {
    let encoders: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let folder = Folder::new();
    for encode in encoders {
        let schema = folder.write("schema.json", encode("\u{FEFF}{\r\n\"const\": \"é😀\"}\r\n"));
        let document = folder.write("document.json", encode("\u{FEFF}\r\n\"\\u00e9😀\"\r\n"));
        turnstile(&["validate", "--schema", &schema, &document]).exits(0);
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_verdict() {
    let run = Run::into_closed_pipe(&["validate", "--schema", r#"{"maximum": 1}"#, "--jsonl", "-"], "0\n1\n2\n");
    assert_eq!(run.exits(1).stderr, "");
}
