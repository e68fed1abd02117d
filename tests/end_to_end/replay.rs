//! `turnstile replay`.

use std::io::Write;

use base64::Engine;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::harness::{Folder, REORDER, Run, real_model, turnstile, turnstile_reading};

const RANGE: &str =
    r#"{"name": "range", "schema": {"type": "integer", "maximum": 5}, "valid": ["5"], "invalid": ["6", ""]}"#;

fn replay(cases: &str, more: &[&str]) -> Run {
    let model = Folder::model_without_weights();
    turnstile_reading(&[&["replay", "-", "--tokenizer", model.path()], more].concat(), cases)
}

#[test]
fn each_case_gets_a_line_in_order() {
    let empty = json!({"name": "empty", "schema": false, "invalid": ["1"], "source": "ignored"});
    let run = replay(&format!("\u{FEFF}{RANGE}\r\n\r\n{empty}\r\n"), &[]).exits(0);
    let records = run.records();
    assert_eq!(records[0], json!({"name": "range", "refused": null, "valid": [true], "invalid": [false, false]}));
    assert_eq!((records.len(), &records[1]["refused"]["kind"]), (2, &json!("unsatisfiable")));
    assert!(run.stderr.starts_with("2 of 2 cases pass"), "{run:?}");
}

#[test]
fn a_failing_case_gives_exit_1() {
    for (case, count) in [
        (json!({"schema": {"type": "null"}, "valid": ["1"]}), "1 stop a valid"),
        (json!({"schema": {"type": "null"}, "invalid": ["null"]}), "1 admit an invalid"),
        (json!({"schema": {"pattern": r"(a)\1"}}), "1 refused"),
        (json!({"schema": false, "valid": ["1"]}), "1 refused"),
    ] {
        let run = replay(&format!("{RANGE}\n{case}"), &[]).exits(1);
        assert!(run.stderr.starts_with("1 of 2") && run.stderr.contains(count), "{run:?}");
    }
}

#[test]
fn a_bad_line_costs_only_its_own_result() {
    let deep = format!(r#"{{"schema": {}{{}}{}}}"#, r#"{"items":"#.repeat(5000), "}".repeat(5000));
    let run = replay(&format!("{{\"name\": \n{deep}\n{RANGE}"), &[]).exits(2);
    let records = run.records();
    assert!(records[0]["error"].is_string() && records[1]["refused"].is_object(), "{run:?}");
    assert_eq!(records[2]["valid"], json!([true]));
    assert!(run.stderr.contains("line 1: "), "{run:?}");
}

#[test]
fn each_style_flag_narrows_what_is_admitted() {
    let documents = [r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#, r#"{"a": 1}"#, "{\n\"a\":1}", r#"{"a":1,"c":3}"#];
    let case = json!({"schema": {"properties": {"a": {}, "b": {}}}, "valid": documents}).to_string();
    for (flags, admitted) in [
        (&[][..], [true, true, true, true, true]),
        (&["--key-order", "declared"], [true, false, true, true, true]),
        (&["--whitespace", "compact"], [true, true, false, false, true]),
        (&["--whitespace", "spaced"], [false, false, true, false, false]),
        (&["--undeclared-keys", "omit"], [true, true, true, true, false]),
    ] {
        assert_eq!(replay(&case, flags).record()["valid"], json!(admitted), "{flags:?}");
    }
}

#[test]
fn every_kind_of_tokenizer_argument_reads_a_gzipped_file() {
    let folder = Folder::model_without_weights();
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(RANGE.as_bytes()).unwrap();
    let cases = folder.write("cases.jsonl.gz", gzip.finish().unwrap());
    let line = |byte: u8| format!("{} {byte}\n", base64::engine::general_purpose::STANDARD.encode([byte]));
    let tiktoken = folder.write("bytes.tiktoken", (0..=255).map(line).collect::<String>());
    for tokenizer in [folder.path(), &format!("{}/tokenizer.json", folder.path()), &tiktoken, real_model()] {
        assert_eq!(turnstile(&["replay", &cases, "--tokenizer", tokenizer]).exits(0).record()["valid"], json!([true]));
    }
}

#[test]
fn a_real_vocabulary_replays_exactly_the_text() {
    // SmolLM2 splits these characters across tokens, and has no token for the first byte of U+40000.
    let documents = ["🦀 龘", "<|im_end|>", "a\u{40000}"].map(|text| Value::from(text).to_string());
    let case = json!({"schema": {"type": "string"}, "valid": documents});
    let run = turnstile_reading(&["replay", "-", "--tokenizer", real_model()], case.to_string());
    assert_eq!(run.exits(1).record()["valid"], json!([true, true, false]));
}

#[test]
fn one_document_is_admitted_or_its_stop_is_shown() {
    let decision = r#"{"sku": "B", "outcome": "hold", "quantity": 999, "reason": "", "data_used": []}"#;
    let run = |document: &str| {
        turnstile_reading(&["replay", "--schema", REORDER, "-", "--tokenizer", real_model()], document)
    };
    assert_eq!(run(&format!("{decision}\r\n")).exits(0).stdout, "admitted\n");
    for (document, words) in [
        (decision.replace("999", "9999"), "byte 47, in /quantity"),
        (format!("\n{}", decision.replace("hold", "holiday")), "byte 29, in /outcome"),
        (decision.replace('}', ""), "ends before"),
    ] {
        let stdout = run(&document).exits(1).stdout;
        assert!(stdout.contains(words), "{stdout}");
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let model = Folder::model_without_weights();
    assert_eq!(Run::into_closed_pipe(&["replay", "-", "--tokenizer", model.path()], RANGE).exits(0).stderr, "");
}
