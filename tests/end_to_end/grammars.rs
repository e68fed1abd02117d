//! `--regex`, `--choice` and `--grammar`, in each command that takes them.

use serde_json::json;

use crate::harness::{Folder, real_model, turnstile, turnstile_reading};

const SUMS: &str = "start: sum\nsum: sum \"+\" NUMBER | NUMBER\nNUMBER: /[0-9]+/\n";
const LINES: &str = "root ::= (\"- \" [a-z]+ \"\\n\")+\n";

#[test]
fn generate_prints_the_text_itself() {
    let ask = |shape: &[&str], prompt| {
        turnstile(&[&["generate", "--model", real_model(), "--prompt", prompt], shape].concat()).exits(0).stdout
    };
    assert_eq!(
        ask(&["--regex", "[0-9]{5}"], "What is the order number in: I was charged twice for order 58213."),
        "58213\n"
    );
    assert_eq!(ask(&["--choice", "Rome", "--choice", "Paris"], "What is the capital of France?"), "Paris\n");
}

#[test]
fn a_text_at_the_token_limit_is_withheld_unless_closing_is_asked_for() {
    let ask = |more: &[&str]| {
        let prompt = "Tell a long story.";
        turnstile(
            &[
                &[
                    "generate",
                    "--model",
                    real_model(),
                    "--regex",
                    "[A-Za-z ,]+!",
                    "--max-tokens",
                    "4",
                    "--prompt",
                    prompt,
                ],
                more,
            ]
            .concat(),
        )
        .exits(3)
    };
    let (cut, closed) = (ask(&[]), ask(&["--on-limit", "close"]));
    assert!(cut.stdout.is_empty() && cut.stderr.contains("--on-limit close"), "{cut:?}");
    assert!(closed.stdout.ends_with("!\n") && closed.stderr.contains("closed early"), "{closed:?}");
}

#[test]
fn a_faulty_grammar_gives_one_message_with_its_line_before_any_model_is_read() {
    let folder = Folder::new();
    for (name, text, words) in [
        ("syntax.lark", "start: a\n\na: (\"x\"\n", "line 3"),
        ("undefined.lark", "start: a\na: b\n", "line 2"),
        ("empty.lark", "start: a\na: \"x\" a\n", "line "),
        ("indented.lark", "start: _INDENT\n%declare _INDENT\n", "line 2"),
        ("syntax.gbnf", "root ::= a\na ::= [a-\n", "line 2"),
        ("undefined.gbnf", "# none\nroot ::= b\n", "line 2"),
        ("empty.gbnf", "root ::= \"x\" root\n", "line 1"),
    ] {
        let grammar = folder.write(name, text);
        turnstile(&["generate", "--grammar", &grammar, "--prompt", "?", "--model", "/no/such/model"]).cannot_run(words);
        turnstile_reading(&["validate", "--grammar", &grammar, "-"], "x").cannot_run(words);
    }
    turnstile(&["generate", "--regex", "(a", "--prompt", "?", "--model", "/no/such/model"]).cannot_run("--regex");
    turnstile(&["validate", "--schema", &folder.write("sums.lark", SUMS), "-"]).cannot_run("--grammar");
    turnstile(&["generate", "--regex", "a", "--choice", "a", "--prompt", "?"]).exits(2);
}

#[test]
fn validate_and_replay_agree_on_files_however_they_were_saved() {
    let (folder, model) = (Folder::new(), Folder::model_without_weights());
    let saved = |text: &str| format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    for (name, grammar, text, code) in [
        ("a.lark", SUMS, "1+22\n", 0),
        ("a.lark", SUMS, "1+22\n\n", 0),
        ("a.lark", SUMS, "1+\n", 1),
        ("a.gbnf", LINES, "- a\n- b\n", 0),
        ("a.txt", LINES, "- a\n- b\n\n", 0),
        ("a.gbnf", LINES, "- a\n-b\n", 1),
    ] {
        for (grammar, text) in [(grammar.to_owned(), text.to_owned()), (saved(grammar), saved(text))] {
            let (grammar, text) = (folder.write(name, grammar), folder.write("text", text));
            turnstile(&["validate", "--grammar", &grammar, &text]).exits(code);
            turnstile(&["replay", "--grammar", &grammar, &text, "--tokenizer", model.path()]).exits(code);
        }
    }
    let verdict = turnstile_reading(&["validate", "--grammar", &folder.write("a.lark", SUMS), "-"], "1+x").exits(1);
    assert!(verdict.stdout.contains("line 1, column 3") && verdict.stdout.contains("NUMBER"), "{verdict:?}");
}

#[test]
fn case_files_take_each_notation() {
    let model = Folder::model_without_weights();
    let cases = [
        json!({"regex": "[0-9]{5}", "valid": ["75011"], "invalid": ["750"]}),
        json!({"choice": ["a b", "a"], "valid": ["a b", "a"], "invalid": ["a ", "\"a\""]}),
        json!({"lark": SUMS, "valid": ["1+2"], "invalid": ["+"]}),
        json!({"gbnf": LINES, "valid": ["- a\n"], "invalid": ["- a"]}),
    ];
    let lines = |cases: &[serde_json::Value]| cases.iter().map(|case| format!("{case}\n")).collect::<String>();
    turnstile_reading(&["replay", "-", "--tokenizer", model.path()], lines(&cases)).exits(0);
    let sampled =
        turnstile_reading(&["sample", "-", "--tokenizer", model.path(), "--max-tokens", "20"], lines(&cases)).exits(0);
    let mut again = cases.clone();
    again.iter_mut().zip(sampled.records()).for_each(|(case, record)| case["valid"] = record["samples"].clone());
    assert!(again.iter().all(|case| case["valid"].as_array().unwrap().len() == 5));
    turnstile_reading(&["replay", "-", "--tokenizer", model.path()], lines(&again)).exits(0);
    turnstile_reading(&["replay", "-", "--tokenizer", model.path()], r#"{"regex": "a", "schema": true}"#).exits(2);
}

#[test]
fn a_batch_resumes_only_under_the_same_grammar_and_rows_may_bring_their_own() {
    let (folder, model) = (Folder::new(), Folder::random_model());
    let rows = folder.write("rows.jsonl", "{\"prompt\": \"a\", \"choice\": [\"own\"]}\n");
    let out = format!("{}/out.jsonl", folder.path());
    let run = |out: &str, shape: &[&str]| {
        turnstile(
            &[&["batch", &rows, "--out", out, "--model", model.path(), "--max-thinking-tokens", "0"], shape].concat(),
        )
    };
    assert_eq!(run("-", &[]).exits(0).record()["text"], "own");
    assert!(run(&out, &["--choice", "x"]).exits(0).stderr.contains("\"choice\" of the rows is not used"));
    assert!(run(&out, &["--choice", "x"]).exits(0).stderr.contains("1 of the 1 rows already"));
    run(&out, &["--choice", "y"]).exits(2);
    run(&out, &["--choice", "x", "--on-limit", "close"]).exits(2);
}

#[test]
fn compare_and_score_take_a_grammar() {
    let task = Folder::new();
    task.write("task.json", r#"{"version": 1, "name": "capitals", "max_tokens": 12}"#);
    task.write("grammar.gbnf", "root ::= \"Paris\" | \"Rome\"\n");
    task.write("prompt.txt", "What is the capital of {{ land }}?");
    task.write("cases.jsonl", r#"{"id": 1, "input": {"land": "France"}, "expected": "Paris"}"#);
    let out = format!("{}/out", task.path());
    turnstile(&["compare", task.path(), "--out", &out, "--model", real_model()]).exits(0);
    let runs = std::fs::read_to_string(format!("{out}/runs.jsonl")).unwrap();
    let runs = Vec::from_iter(runs.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()));
    assert!(runs.len() == 4 && runs.iter().any(|run| run["arm"] == "turnstile" && run["exact"] == true), "{runs:?}");
    task.write("grammar.gbnf", "root ::= \"Paris\"\n");
    turnstile(&["compare", task.path(), "--out", &out, "--model", real_model()]).cannot_run("another task");
    turnstile(&["compare", task.path(), "--out", &out, "--arms", "json"]).cannot_run("the arm json");

    let answers =
        "{\"text\": \"12\", \"expected\": \"12\"}\n{\"text\": \"12\", \"expected\": \"12\", \"finish\": \"length\"}";
    let scores = turnstile_reading(&["score", "-", "--regex", "[0-9]+", "--json"], answers).exits(0).record();
    assert_eq!((&scores["conformity"], &scores["exact_match"]), (&json!(0.5), &json!(0.5)));
}
