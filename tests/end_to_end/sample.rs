//! `turnstile sample`.

use serde_json::json;

use crate::harness::{REORDER, Run, real_model, turnstile, turnstile_reading};

fn sample(more: &[&str]) -> Run {
    turnstile(&[&["sample", "--tokenizer", real_model(), "--schema", REORDER], more].concat())
}

#[test]
fn one_schema_gives_a_valid_document_a_line_and_a_seed_repeats_them() {
    let run = sample(&["-n", "20", "--max-tokens", "50", "--seed", "3"]).exits(0);
    let verdicts = turnstile_reading(&["validate", "--schema", REORDER, "--jsonl", "-"], &run.stdout).exits(0);
    assert_eq!(verdicts.stdout.lines().count(), 20);
    assert_eq!(sample(&["-n", "20", "--max-tokens", "50", "--seed", "3"]).stdout, run.stdout);
    assert_ne!(sample(&["-n", "20", "--max-tokens", "50", "--seed", "4"]).stdout, run.stdout);
}

#[test]
fn a_budget_that_is_too_small_is_an_error() {
    sample(&["--max-tokens", "5"]).cannot_run("that was found needs");
}

#[test]
fn a_case_file_gives_samples_or_a_refusal_for_each_case() {
    let cases = [
        json!({"name": "one", "schema": {"const": "x"}}),
        json!({"name": "none", "schema": false}),
        json!({"name": "long", "schema": {"type": "array", "minItems": 100}}),
    ];
    let arguments = ["sample", "-", "--tokenizer", real_model(), "-n", "2", "--max-tokens", "20"];
    let records =
        turnstile_reading(&arguments, cases.map(|case| format!("{case}\r\n\r\n")).concat()).exits(0).records();
    assert_eq!(records[0], json!({"name": "one", "refused": null, "samples": ["\"x\"", "\"x\""]}));
    assert_eq!([&records[1]["refused"]["kind"], &records[2]["refused"]["kind"]], ["unsatisfiable", "budget"]);
}
