//! Resumes the unfinished runs in `stored/`. The release wrote their results, with the arguments that are given here.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{fetch_smollm2, random_model, records, run, turnstile};

fn stored(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released/stored").join(path)
}

/// The records that `resumed` has after those of `released`, with which it has to start, byte for byte.
#[track_caller]
fn added_records(released: &Path, resumed: &Path) -> Vec<Value> {
    let [released, resumed] = [released, resumed].map(|file| fs::read_to_string(file).unwrap());
    assert!(!released.is_empty());
    records(resumed.strip_prefix(&released).expect("the released records are kept as they were"))
}

/// The release answered rows 1 and 3 of four, with `--shard 1/2`.
fn resume_batch(results: &str, args: &[&str], valid: bool) {
    let folder = tempfile::tempdir().unwrap();
    let (released, out) = (stored("batch").join(results), folder.path().join(results));
    fs::copy(&released, &out).unwrap();
    let mut command = turnstile("batch");
    command.current_dir(stored("batch")).args(args).arg("rows.jsonl").arg("--out").arg(&out);
    run(&mut command, if valid { 0 } else { 3 });

    let mut added = added_records(&released, &out);
    added.sort_by_key(|record| record["row"].as_u64());
    let rows = Value::from_iter(added.iter().map(|record| json!([record["row"], record["id"], record["valid"]])));
    assert_eq!(rows, json!([[2, null, valid], [4, {"order": 4}, valid]]));
    let settings = &records(&fs::read_to_string(released).unwrap())[0]["batch"]["settings"];
    assert!(added.iter().all(|record| record["batch"]["settings"] == *settings), "the release's settings are kept");
}

#[test]
fn batch_resumes_results_with_the_default_flags() {
    resume_batch("default.jsonl", &["--schema", "mood.json"], true);
}

#[test]
fn batch_resumes_results_with_other_flags() {
    fetch_smollm2();
    let flags = [
        ["--schema", "order.json"],
        ["--context", "items=items.txt"],
        ["--model", "smollm2-135m"],
        ["--dtype", "q8_0"],
        ["--system", "You read orders."],
        ["--repairs", "2"],
        ["--extract", "--hide-schema"],
        ["--declared-sources", "/item"],
        ["--used-sources", "/item"],
        ["--max-tokens", "40"],
        ["--max-thinking-tokens", "0"],
        ["--on-limit", "cut"],
        ["--temperature", "0.7"],
        ["--top-k", "40"],
        ["--top-p", "0.9"],
        ["--min-p", "0.05"],
        ["--repetition-penalty", "1.1"],
        ["--seed", "11"],
        ["--key-order", "any"],
        ["--whitespace", "compact"],
        ["--undeclared-keys", "allow"],
    ];
    resume_batch("flags.jsonl", flags.as_flattened(), true);
}

#[test]
fn batch_resumes_traced_results_that_were_cut_off() {
    fetch_smollm2();
    let flags = ["--schema", "mood.json", "--model", "smollm2-135m", "--mode", "door", "--max-tokens", "2", "--trace"];
    resume_batch("failed.jsonl", &flags, false);
}

/// The release ran the first of two cases, with `--limit 1`.
///
/// `compare` resumes only runs from the same model files and kernels. The testkit's model and the stock ops are the
/// same on every machine, which a hub's latest revision and the CPU's own kernels are not.
fn resume_comparison(name: &str, arms: &[&str], args: &[&str]) -> Vec<Value> {
    let (model, out) = (random_model("qwen3"), tempfile::tempdir().unwrap());
    for file in fs::read_dir(stored(name)).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), out.path().join(file.file_name())).unwrap();
    }
    let mut command = turnstile("compare");
    command.arg(stored("task")).arg("--out").arg(out.path()).arg("--model").arg(model.path());
    command.args(["--device", "cpu", "--dtype", "f32", "--stock-ops", "--arms", &arms.join(",")]).args(args);
    run(&mut command, 0);

    let added = added_records(&stored(name).join("runs.jsonl"), &out.path().join("runs.jsonl"));
    assert_eq!(added.len(), arms.len());
    let summary: Value = serde_json::from_slice(&fs::read(out.path().join("summary.json")).unwrap()).unwrap();
    for (index, &arm) in arms.iter().enumerate() {
        assert!(added.iter().any(|run| run["case"] == "nuts" && run["arm"] == arm && run["error"].is_null()), "{arm}");
        assert_eq!([&summary[index]["arm"], &summary[index]["cases"]], [&json!(arm), &json!(2)]);
    }
    let report = fs::read_to_string(out.path().join("report.html")).unwrap();
    assert!(report.contains("Send 3 bolts.") && report.contains("Two nuts, please."));
    added
}

#[test]
fn compare_resumes_traced_runs() {
    let arms = ["sign", "json", "door", "turnstile", "draft"];
    let added = resume_comparison("compare-traced", &arms, &["--max-thinking-tokens", "0"]);
    assert!(added.iter().all(|run| run["trace"].is_object()));
}

#[test]
fn compare_resumes_runs_without_traces() {
    let flags = ["--no-trace", "--temperature", "0.7", "--seed", "5", "--repairs", "2", "--max-thinking-tokens", "4"];
    let added = resume_comparison("compare-untraced", &["door", "turnstile:reversed:compact"], &flags);
    assert!(added.iter().all(|run| run["trace"].is_null()));
}
