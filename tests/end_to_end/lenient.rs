//! `--lenient`, and patterns from other dialects.

use crate::harness::{Folder, real_model, turnstile, turnstile_reading};

const LOOSE: &str = r#"{"type": "OBJECT", "properties": {"a": {"enum": [1], "nullable": true, "required": true}}}"#;

#[test]
fn a_loose_schema_is_refused_with_the_flag_that_reads_it() {
    let model = Folder::random_model();
    let generate = ["--model", model.path(), "--prompt", "?", "--hide-schema", "--max-thinking-tokens", "0"];
    for (command, more) in [
        ("validate", &["-"][..]),
        ("replay", &["-", "--tokenizer", real_model()]),
        ("sample", &["--tokenizer", real_model()]),
        ("generate", &generate),
    ] {
        let args = [&[command, "--schema", LOOSE], more].concat();
        let refused = turnstile_reading(&args, r#"{"a": null}"#).exits(2);
        assert!(refused.stderr.contains("--lenient"), "{refused:?}");
        let run = turnstile_reading(&[&args[..], &["--lenient"]].concat(), r#"{"a": null}"#).exits(0);
        assert_eq!(run.stderr.matches("is read as").count(), 3, "{run:?}");
    }
    turnstile_reading(&["validate", "--schema", LOOSE, "--lenient", "-"], "{}").exits(1);
    turnstile(&["lint", LOOSE]).exits(1);
    turnstile(&["lint", LOOSE, "--lenient"]).exits(0);
}

#[test]
fn the_masks_and_the_door_check_read_other_dialects_alike() {
    for (pattern, valid, invalid) in [
        (r"^[[:alpha:]]{2}[[:digit:]-]+$", "ab-1", "a]]1]"),
        (r"\Aab\z", "ab", "Aabz"),
        (r"^[a-z-]{1,12}(?<!-)$", "blue-door", "blue-"),
        (r"b.*(?<=\.txt|\.md)$", "ab.md", "a.md"),
    ] {
        let schema = serde_json::json!({"type": "string", "pattern": pattern}).to_string();
        for (text, code) in [(valid, 0), (invalid, 1)] {
            let document = format!("{text:?}");
            turnstile_reading(&["validate", "--schema", &schema, "-"], &document).exits(code);
            turnstile_reading(&["replay", "--schema", &schema, "-", "--tokenizer", real_model()], &document)
                .exits(code);
        }
    }
    turnstile_reading(&["validate", "--schema", r#"{"pattern": "[[:^alpha:]]"}"#, "-"], "1").cannot_run("POSIX");
}
