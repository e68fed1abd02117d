//! `turnstile classify`.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Folder, Run, real_model, turnstile, turnstile_reading};

const TEXTS: [&str; 4] = [
    "The striker scored twice.",
    "Simmer the onions in butter.",
    "She won the tennis final.",
    "Bake the bread for an hour.",
];

fn lines(texts: &[&str]) -> String {
    texts.iter().map(|text| format!("{}\n", json!({"id": text.len(), "prompt": text}))).collect()
}

/// Runs on the rows in the folder, with its model, and gives the records too.
fn classify(folder: &Folder, out: &str, more: &[&str]) -> (Run, Vec<Value>) {
    let (rows, out) = (format!("{}/rows.jsonl", folder.path()), format!("{}/{out}", folder.path()));
    let run = turnstile(&[&["classify", &rows, "--out", &out, "--model", folder.path()], more].concat());
    let text = fs::read_to_string(out).unwrap_or_default();
    (run, text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

fn folder_with(rows: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::random_model();
    folder.write("rows.jsonl", rows);
    folder
}

fn column<'r>(records: &'r [Value], name: &str) -> Vec<&'r Value> {
    records.iter().map(|record| &record[name]).collect()
}

#[test]
fn a_result_is_right_and_depends_neither_on_the_order_of_the_labels_nor_on_other_rows() {
    let run = |labels, texts: &[&str]| {
        let args = ["classify", "-", "--out", "-", "--model", real_model(), "--labels", labels];
        turnstile_reading(&args, lines(texts)).exits(0).records()
    };
    let all = run("sports,cooking", &TEXTS);
    assert_eq!(column(&all, "label"), ["sports", "cooking", "sports", "cooking"]);
    assert_eq!((&all[2]["row"], &all[2]["id"]), (&json!(3), &json!(TEXTS[2].len())));
    let total = all[0]["probabilities"].as_object().unwrap().values().map(|p| p.as_f64().unwrap()).sum::<f64>();
    assert!((total - 1.0).abs() < 1e-9);
    assert_eq!(run("cooking, sports", &TEXTS[2..3])[0]["probabilities"], all[2]["probabilities"]);
}

#[test]
fn results_are_balanced_later_and_the_offsets_serve_another_file() {
    let folder = folder_with(lines(&TEXTS));
    let (_, plain) = classify(&folder, "a.jsonl", &["--labels", "x,y"]);
    let (run, balanced) = classify(&folder, "a.jsonl", &["--labels", "y,x", "--shares", "1,3"]);
    assert!(run.exits(0).stderr.contains("holds 4 of the 4 rows already"));
    let share = balanced.iter().map(|record| record["probabilities"]["x"].as_f64().unwrap()).sum::<f64>() / 4.0;
    assert!((share - 0.75).abs() < 0.01, "{share}");
    assert_eq!(balanced[1]["unbalanced"]["probabilities"], plain[1]["probabilities"]);

    let stored = format!("{}/a.jsonl", folder.path());
    assert_eq!(classify(&folder, "b.jsonl", &["--labels", "x,y", "--offsets", &stored]).1, balanced);
    classify(&folder, "c.jsonl", &["--labels", "x,z", "--offsets", &stored]).0.cannot_run("for other labels");
    assert_eq!(classify(&folder, "b.jsonl", &["--labels", "x,y"]).1, plain);
}

#[test]
fn a_bad_row_fails_alone_in_a_file_as_people_save_it() {
    let folder = folder_with("\u{FEFF}\"one\"\r\n\r\n{\"text\": \"two\"}\r\nnot JSON\r\n\" \"\r\n\"five\"");
    let (run, records) = classify(&folder, "a.jsonl", &["--label", "x=the first, really", "--label", "y"]);
    assert!(run.exits(1).stderr.contains("line 3: it has no \"prompt\""));
    let is_labelled = Vec::from_iter(records.iter().map(|record| record["label"].is_string()));
    assert_eq!(is_labelled, [true, false, false, false, true]);
    assert!(records[3]["error"].as_str().unwrap().contains("white space"));
}

#[test]
fn a_cut_run_is_resumed_and_another_run_leaves_its_results_alone() {
    let folder = folder_with(lines(&TEXTS));
    let (_, whole) = classify(&folder, "a.jsonl", &["--labels", "x,y"]);
    let text = fs::read_to_string(format!("{}/a.jsonl", folder.path())).unwrap();
    folder.write("a.jsonl", &text[..text.len() * 5 / 8]);
    assert_eq!(classify(&folder, "a.jsonl", &["--labels", "x,y"]).1, whole);
    let (run, after) = classify(&folder, "a.jsonl", &["--labels", "x,y", "--question", "Why?"]);
    run.cannot_run("other labels");
    assert_eq!(after, whole);
}

#[test]
fn labels_and_shares_that_cannot_work_are_refused() {
    let folder = folder_with(lines(&TEXTS));
    for (args, cause) in [
        (&["--labels", "x"][..], "from 2 to 256"),
        (&["--labels", "x,y,x"], "twice"),
        (&["--labels", "x,y", "--shares", "1"], "1 numbers for 2 labels"),
        (&["--labels", "x,y", "--shares", "1,0"], "above 0"),
        (&["--labels", "a,b,c,d,e", "--balance"], "fewer rows"),
    ] {
        classify(&folder, "a.jsonl", args).0.cannot_run(cause);
    }
}
