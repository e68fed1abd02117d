//! Modes, extraction, contexts, and schemas as people have them.

use serde_json::{Value, json};

use crate::harness::{Folder, Run, real_model, turnstile, turnstile_reading};

/// No model writes this unless masks hold it to it.
const UNGUESSABLE: &str = r#"{"type": "object", "required": ["zq"], "properties": {"zq": {"const": 7193}}}"#;

fn generate(schema: &str, arguments: &[&str]) -> Run {
    let common = ["generate", "--model", real_model(), "--schema", schema, "--prompt", "What is 2 + 2? Be brief."];
    turnstile(&[&common, arguments].concat())
}

#[test]
fn every_mode_gives_a_valid_document_or_each_attempt_with_its_reasons() {
    for (mode, attempts) in [("sign", 1), ("json", 1), ("door", 2), ("turnstile", 0)] {
        let arguments = ["--mode", mode, "--hide-schema", "--max-tokens", "24"];
        let run = generate(UNGUESSABLE, &[&arguments[..], &["--json"]].concat());
        let (record, is_valid) = (run.record(), attempts == 0);
        let failed = record["failed_attempts"].as_array().unwrap();
        assert_eq!((run.code == 0, &record["valid"], failed.len()), (is_valid, &json!(is_valid), attempts), "{run:?}");
        assert_eq!(record["value"].is_null(), !is_valid);
        assert!(failed.iter().all(|attempt| attempt["text"] != "" && attempt["errors"][0]["message"].is_string()));
        assert!(mode != "json" || failed[0]["errors"][0]["keyword"] == "required", "{record}");

        let plain = generate(UNGUESSABLE, &arguments).exits(run.code);
        assert_eq!(
            (plain.stdout.is_empty(), plain.stderr.matches("failed: ").count()),
            (!is_valid, attempts),
            "{plain:?}"
        );
    }
}

#[test]
fn a_schema_that_masks_refuse_can_be_checked_at_the_door() {
    let schema = r#"{"type": "string", "pattern": "^(zq)\\1$"}"#;
    generate(schema, &[]).cannot_run("--mode door");
    assert_eq!(
        generate(schema, &["--mode", "door", "--repairs", "2", "--max-tokens", "4", "--json"]).record()["attempts"],
        3
    );
}

#[test]
fn generate_warns_of_keywords_that_have_no_effect() {
    let run = generate(r#"{"type": "boolean", "nullable": true, "maxlength": 3}"#, &[]).exits(0);
    assert!(
        run.stderr.lines().count() == 2 && run.stderr.contains("/nullable") && run.stderr.contains("\"maxLength\""),
        "{run:?}"
    );
}

#[test]
fn contexts_reach_every_command_and_a_missing_one_is_an_error() {
    let folder = Folder::new();
    let mail = format!("mail={}", folder.write("mail.txt", "\u{FEFF}Send four\r\nbolts"));
    let codes = format!("codes={}", folder.write("codes.txt", "\u{FEFF}HB-8\r\n\r\nHB-10\r\n"));
    let [quote, entry] = [
        json!({"type": "string", "x-quote-of": "mail", "minLength": 15}),
        json!({"type": "string", "x-one-of": "codes"}),
    ];
    let schema = json!({"type": "array", "prefixItems": [quote, entry], "items": false, "minItems": 2}).to_string();
    let contexts = ["--context", &mail, "--context", &codes];
    let is_grounded = |value: &Value| ["HB-8", "HB-10"].iter().any(|code| *value == json!(["Send four\nbolts", code]));

    assert!(is_grounded(&generate(&schema, &contexts).exits(0).record()));
    let tokenized = |command| [&[command, "--schema", &schema, "--tokenizer", real_model()], &contexts[..]].concat();
    assert!(turnstile(&tokenized("sample")).exits(0).records().iter().all(is_grounded));
    for (document, code) in [(r#"["Send four\nbolts", "HB-8"]"#, 0), (r#"["Send four\nbolts", "HB-9"]"#, 1)] {
        turnstile_reading(&[&tokenized("replay")[..], &["-"]].concat(), document).exits(code);
        turnstile_reading(&[&["validate", "--schema", &schema, "-"], &contexts[..]].concat(), document).exits(code);
    }

    for mode in ["turnstile", "door"] {
        generate(&schema, &["--context", &mail, "--mode", mode]).cannot_run("/prefixItems/1/x-one-of: x-one-of needs");
    }
    turnstile_reading(&["validate", "--schema", &schema, "-"], "[]").cannot_run("--context mail=FILE");
}

#[test]
fn a_batch_row_brings_its_own_context() {
    let rows = [
        json!({"prompt": "?", "context": {"codes": ["A-1"]}}),
        json!({"prompt": "?", "context": {"codes": "B-2"}}),
        json!("?"),
    ];
    let schema = r#"{"type": "string", "x-one-of": "codes"}"#;
    let arguments = ["batch", "--model", real_model(), "--schema", schema, "-", "--out", "-"];
    let mut records = turnstile_reading(&arguments, rows.map(|row| row.to_string()).join("\n")).exits(1).records();
    records.sort_by_key(|record| record["row"].as_u64());
    assert_eq!((&records[0]["value"], &records[1]["value"]), (&json!("A-1"), &json!("B-2")));
    assert!(records[2]["error"].as_str().unwrap().contains("needs the context"), "{records:?}");
}

#[test]
fn validate_extracts_on_request_and_checks_sources() {
    let answer = "Here:\n```json\n{\"sources\": [\"a\"], \"from\": \"b\"}\n```";
    let validate =
        |arguments: &[&str]| turnstile_reading(&[&["validate", "--schema", "{}", "-"], arguments].concat(), answer);
    validate(&[]).exits(1);
    let record = validate(&["--extract", "--json"]).exits(0).record();
    assert_eq!((&record["extracted"], &record["text"]), (&json!(true), &json!(r#"{"sources": ["a"], "from": "b"}"#)));
    let run = validate(&["--extract", "--declared-sources", "/sources", "--used-sources", "/from"]).exits(1);
    assert!(run.stdout.contains("declared but never used") && run.stdout.contains("used but not declared"), "{run:?}");
}

#[test]
fn yaml_and_wrapped_schemas_mean_what_the_bare_one_does() {
    let (folder, bare) = (Folder::new(), json!({"enum": ["no", "1.10"]}));
    folder.write("part.yml", "enum: [no, '1.10']");
    for schema in [
        folder.write("a.yaml", "\u{FEFF}# An answer\r\n\r\nenum:\r\n  - no\r\n  - \"1.10\"\r\n"),
        folder.write("b.json", r#"{"name": "b", "schema": {"$ref": "part.yml"}}"#),
        json!({"type": "json_schema", "json_schema": {"name": "c", "schema": bare}}).to_string(),
        json!({"type": "function", "function": {"name": "d", "parameters": bare}}).to_string(),
    ] {
        let run = turnstile_reading(
            &["validate", "--schema", &schema, "--jsonl", "--json", "-"],
            "\"no\"\n\"1.10\"\nfalse\n{}",
        );
        assert_eq!(
            Vec::from_iter(run.records().iter().map(|record| record["valid"] == true)),
            [true, true, false, false],
            "{run:?}"
        );
        let samples = turnstile(&["sample", "--schema", &schema, "--tokenizer", real_model()]).exits(0).records();
        assert!(samples.iter().all(|sample| sample == "no" || sample == "1.10"), "{samples:?}");
    }
    let twice = folder.write("twice.yaml", "type: string\ntype: integer\n");
    turnstile_reading(&["validate", "--schema", &twice, "-"], "1").cannot_run("twice.yaml");
}
