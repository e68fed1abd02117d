//! `score` and `import`.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Folder, REORDER, turnstile, turnstile_reading};

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\r\n\r\n")).collect()
}

#[test]
fn an_exact_a_wrong_and_a_broken_answer_score_two_thirds_a_third_and_two_fifths() {
    let expected =
        json!({"sku": "B-12", "outcome": "reorder", "quantity": 40, "reason": "Low.", "data_used": ["stock"]});
    let wrong = json!({"sku": "B-12", "outcome": "hold", "quantity": 0, "reason": "Fine.", "data_used": []});
    let texts = [expected.to_string(), wrong.to_string(), format!("Sure! {expected}")];
    let answers = format!("\u{FEFF}{}", lines(&texts.map(|text| json!({"text": text, "expected": expected}))));
    let score = |arguments: &[&str]| {
        turnstile_reading(&[&["score", "--schema", REORDER, "-"], arguments].concat(), &answers).exits(0)
    };
    let rates =
        |record: &Value| ["conformity", "exact_match", "per_field_accuracy"].map(|name| record[name].as_f64().unwrap());

    let record = score(&["--json"]).record();
    assert_eq!(
        (rates(&record), rates(&record["tolerant"])),
        ([2.0 / 3.0, 1.0 / 3.0, 0.4], [1.0, 2.0 / 3.0, 11.0 / 15.0])
    );
    assert_eq!(
        (&record["by_field"][0]["field"], &record["by_field"][0]["accuracy"]),
        (&json!("/sku"), &json!(2.0 / 3.0))
    );
    assert_eq!(rates(&score(&["--json", "--scored", "/sku"]).record()), [2.0 / 3.0; 3]);
    let table = score(&[]).stdout;
    assert!(["0.667", "0.333", "0.400", "/data_used"].iter().all(|part| table.contains(part)), "{table}");
}

#[test]
fn a_record_that_was_closed_early_is_counted_as_such() {
    let line =
        json!({"text": "{\"n\": 0}", "expected": {"n": 0}, "schema": true, "finish": "length", "steered": ["/n"]});
    let record = turnstile_reading(&["score", "-", "--json"], line.to_string()).exits(0).record();
    assert_eq!(
        ["conformity", "closed_early", "exact_match"].map(|name| record[name].as_f64()),
        [Some(1.0), Some(1.0), Some(0.0)]
    );
}

#[test]
fn no_answer_is_wrong_and_an_expected_value_that_cannot_be_met_gets_a_warning() {
    let run = turnstile_reading(
        &["score", "--schema", REORDER, "-", "--json"],
        r#"{"text": null, "expected": {"sku": "A"}}"#,
    );
    assert!(run.record()["conformity"] == 0.0 && run.stderr.contains("requires \"outcome\""), "{run:?}");
}

#[test]
fn a_line_that_cannot_be_scored_is_an_error_and_not_a_wrong_answer() {
    for (answers, words) in [
        ("", "holds no answers"),
        ("\n{\"text\": \"1\"}", "line 2: missing field `expected`"),
        (r#"{"text": {"a": 1}, "expected": {"a": 1}}"#, "line 1: invalid type: map, expected a string"),
        (r#"{"output": "1", "expected": 1}"#, "missing field `text`"),
        ("{\"text\": ", "line 1"),
    ] {
        turnstile_reading(&["score", "--schema", "true", "-"], answers).cannot_run(words);
    }
}

#[test]
fn importers_write_tasks_and_never_overwrite_one() {
    let (sources, [sums, calls]) = (Folder::new(), [Folder::new(), Folder::new()]);
    let case = |folder: &Folder| -> Value {
        serde_json::from_str(&fs::read_to_string(format!("{}/cases.jsonl", folder.path())).unwrap()).unwrap()
    };
    let gsm8k = sources.write("sums.jsonl", lines(&[json!({"question": "Debt?", "answer": "It is so.\n#### -1,250"})]));
    turnstile(&["import", "gsm8k", &gsm8k, "--out", sums.path()]).exits(0);
    assert_eq!(case(&sums)["expected"], json!({"answer": -1250}));
    turnstile(&["import", "gsm8k", &gsm8k, "--out", sums.path()]).cannot_run("already");

    let properties =
        json!({"type": {"type": "any"}, "at": {"type": "tuple", "items": {"type": "float"}}, "by": {"type": "dict"}});
    let function =
        json!({"name": "go", "description": "Goes.", "parameters": {"type": "dict", "properties": properties}});
    let question = json!({"id": "q", "question": [[{"role": "user", "content": "Go."}]], "function": [function]});
    let truth = json!({"id": "q", "ground_truth": [{"go": {"type": ["", 1], "at": [[1.5, 2]], "by": [{"mode": ["bus", "coach"]}]}}]});
    let (questions, answers) =
        (sources.write("q.json", question.to_string()), sources.write("a.json", truth.to_string()));
    turnstile(&["import", "bfcl", &answers, &questions, "--out", calls.path()]).cannot_run("q.json: line 1");
    turnstile(&["import", "bfcl", &questions, &answers, "--out", calls.path()]).exits(0);
    let mut line = case(&calls);
    let answers =
        [json!({"at": [1.5, 2.0], "by": {"mode": "Coach"}}), json!({"at": [1.5, "2"], "by": {"mode": "bus"}})].map(
            |answer| {
                line["text"] = answer.to_string().into();
                line.clone()
            },
        );
    let record = turnstile_reading(&["score", "-", "--json", "--loose-strings"], lines(&answers)).exits(0).record();
    assert_eq!((&record["conformity"], &record["exact_match"]), (&json!(0.5), &json!(0.5)));
}

#[test]
fn snips_and_a_labelled_table_become_tasks() {
    let (sources, [slots, labels]) = (Folder::new(), [Folder::new(), Folder::new()]);
    let expected = |folder: &Folder| {
        let cases = fs::read_to_string(format!("{}/cases.jsonl", folder.path())).unwrap();
        let mut all = Vec::from_iter(
            cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["expected"].to_string()),
        );
        all.sort();
        all
    };
    let own = json!({"Play": [{"data": [{"text": "Play "}, {"text": "U2 ", "entity": "artist"}, {"text": "now"}]}]});
    let flat = [
        json!({"intent": "Play", "text": "Play jazz", "slots": {"genre": "jazz"}}),
        json!({"intent": "Play", "text": "Go", "slots": {"genre": "rock"}}),
    ];
    let files = [sources.write("own.json", format!("{own:#}")), sources.write("flat.jsonl", lines(&flat))];
    assert!(
        turnstile(&["import", "snips", &files[0], &files[1], "--out", slots.path()])
            .exits(0)
            .stderr
            .contains("\"Play-3\" is left out")
    );
    assert_eq!(expected(&slots), [r#"{"artist":"U2","genre":null}"#, r#"{"artist":null,"genre":"jazz"}"#]);

    let table =
        sources.write("rows.csv", "\u{FEFF}text;kind\r\n\"Where is it; now?\";delivery \r\nRefund me;billing\r\n");
    turnstile(&["import", "csv", &table, "--out", labels.path()]).cannot_run("no column \"label\"");
    turnstile(&["import", "csv", &table, "--label", "kind", "--out", labels.path()]).exits(0);
    assert_eq!(expected(&labels), [r#"{"label":"billing"}"#, r#"{"label":"delivery"}"#]);
}
