//! `compare`, and the traces that it is built on.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Folder, Run, real_model, turnstile};

const TASKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/tasks");

/// A task, and the folder for its results.
struct Lab {
    task: Folder,
    out: Folder,
}

impl Lab {
    fn new(schema: &Value, prompt: &str, cases: &[Value]) -> Self {
        let task = Folder::new();
        task.write("task.json", r#"{"version": 1, "name": "test"}"#);
        task.write("schema.json", schema.to_string());
        task.write("prompt.txt", prompt);
        task.write("cases.jsonl", String::from_iter(cases.iter().map(|case| format!("{case}\n"))));
        Self { task, out: Folder::new() }
    }

    /// Three cases that any model gets right under the mask.
    fn forced() -> Self {
        let schema = json!({"type": "object", "properties": {"a": {"const": "x"}, "b": {"const": null}}, "required": ["a", "b"]});
        Self::new(
            &schema,
            "Case {{ n }}",
            &[1, 2, 3].map(|n| json!({"id": n, "input": {"n": n}, "expected": {"a": "x", "b": null}})),
        )
    }

    fn compare(&self, model: &str, arguments: &[&str]) -> Run {
        turnstile(
            &[
                &["compare", self.task.path(), "--out", self.out.path(), "--model", model, "--max-tokens", "40"],
                arguments,
            ]
            .concat(),
        )
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(format!("{}/{file}", self.out.path())).unwrap()
    }

    fn runs(&self) -> Vec<Value> {
        self.read("runs.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn run(&self, case: &str, arm: &str) -> Value {
        self.runs().into_iter().find(|run| run["case"] == case && run["arm"] == arm).unwrap()
    }
}

fn steps(run: &Value) -> &[Value] {
    run["trace"]["steps"].as_array().unwrap()
}

#[test]
fn free_and_masked_arms_are_identical_up_to_the_first_overruled_token() {
    let schema = json!({"type": "object", "required": ["name", "about", "age"], "properties": {
        "name": {"type": "string"}, "about": {"type": "string", "maxLength": 12}, "age": {"type": "integer"}}});
    let prompt = r#"Describe a person.

Person: Ann Lee, 31
Answer: {"name": "Ann Lee", "about": "She is a baker who lives by the sea.", "age": 31}

Person: Bob Day, 45
Answer: {"name": "Bob Day", "about": "He is a pilot who likes old films.", "age": 45}

Person: {{ who }}"#;
    let people = ["Cleo, 28", "Dan, 60", "Eve, 19", "Finn, 52"];
    let lab = Lab::new(
        &schema,
        prompt,
        &people.map(|who| json!({"id": who, "input": {"who": who}, "expected": {"name": who, "about": "", "age": 0}})),
    );
    // The smaller model seldom starts with JSON by itself.
    lab.compare(
        turnstile::DEFAULT_MODEL,
        &["--arms", "sign,json,door,turnstile", "--temperature", "0.5", "--seed", "5"],
    )
    .exits(0);

    let mut long_prefixes = 0;
    for who in people {
        let (free, door) = (lab.run(who, "sign"), lab.run(who, "door"));
        assert_eq!(door["earlier_texts"].get(0).unwrap_or(&door["text"]), &free["text"]);
        assert!(steps(&free).iter().all(|step| step["overruled"] == false));
        for masked in ["json", "turnstile"].map(|arm| lab.run(who, arm)) {
            assert_eq!(masked["trace"]["prompt"], free["trace"]["prompt"]);
            let shared = steps(&masked).iter().zip(steps(&free)).take_while(|(a, b)| a["token"] == b["token"]).count();
            let changed = steps(&masked).iter().position(|step| step["overruled"] == true || step["steered"] == true);
            assert_eq!(shared, changed.unwrap_or(steps(&masked).len()), "{free}\n{masked}");
            if let Some(step) = steps(&masked).get(shared).filter(|step| step["overruled"] == true) {
                assert_eq!(step["wanted"], steps(&free)[shared]["text"]);
                long_prefixes += usize::from(shared >= 10);
            }
        }
    }
    assert!(long_prefixes >= 2, "{long_prefixes}");
}

#[test]
fn the_summary_pairs_the_arms_and_counts_their_costs() {
    let (lab, model) = (Lab::forced(), Folder::random_model());
    let arms = "sign,door,turnstile,draft,turnstile:reversed:compact";
    let run = lab.compare(model.path(), &["--arms", arms, "--max-thinking-tokens", "2"]).exits(0);
    assert!(run.stdout.contains("+0 -3, p = 0.250"), "{run:?}");
    assert_eq!(lab.run("2", "turnstile:reversed:compact")["text"], r#"{"b":null,"a":"x"}"#);
    assert_eq!(lab.run("2", "draft")["earlier_texts"].as_array().unwrap().len(), 1);

    let summary: Vec<Value> = serde_json::from_str(&lab.read("summary.json")).unwrap();
    let column = |name: &str| Value::from_iter(summary.iter().map(|arm| arm[name].clone()));
    assert_eq!((column("exact_match"), column("retries")), (json!([0.0, 0.0, 1.0, 1.0, 1.0]), json!([0, 3, 0, 0, 0])));
    let (sign, masked) = (&summary[0], &summary[2]);
    assert_eq!(
        (&masked["versus"][0]["gained"], &sign["versus"][1]["lost"]),
        (&json!(["1", "2", "3"]), &json!(["1", "2", "3"]))
    );
    assert!(lab.run("1", "sign")["trace"]["prompt"].as_str().unwrap().contains("fits this JSON Schema"));
    assert!(sign["seconds_per_correct"].is_null() && masked["seconds_per_correct"].as_f64() > Some(0.0));
    assert!(masked["version"] == 1 && masked["mask"]["overruled"].as_u64() > Some(0), "{masked}");
}

#[test]
fn an_arm_can_set_any_option_and_only_skipping_forced_text_saves_steps() {
    let (lab, model) = (Lab::forced(), Folder::random_model());
    let run =
        lab.compare(model.path(), &["--max-thinking-tokens", "0", "--arms", "turnstile,turnstile:skip_forced=true"]);
    assert_eq!(run.code, 0, "{}", run.stderr);
    let passes = |arm| lab.run("1", arm)["forward_passes"].as_u64().unwrap();
    assert!(passes("turnstile") > 5 && passes("turnstile:skip_forced=true") == 0);
    assert!(lab.compare(model.path(), &["--arms", "turnstile:top_k=many"]).stderr.contains("a whole number"));
}

#[test]
fn a_killed_comparison_resumes_and_a_changed_one_is_refused() {
    let (lab, model) = (Lab::forced(), Folder::uniform_model(0.5));
    lab.task.write("schema.json", r#"{"const": {"a": "x", "b": null}}"#);
    let compare = |arguments: &[&str]| lab.compare(model.path(), &[&["--arms", "sign,turnstile"], arguments].concat());
    let refused = |run: Run, words: &str| assert!(run.code == 2 && run.stderr.contains(words), "{run:?}");
    let random = Folder::random_model();
    let resume = |arguments: &[&str]| {
        lab.compare(random.path(), &[&["--arms", "sign,turnstile", "--max-thinking-tokens", "0"], arguments].concat())
    };
    resume(&["--limit", "2"]).exits(0);
    let first = lab.read("runs.jsonl");
    lab.out.write("runs.jsonl", &first.as_bytes()[..first.len() - 200]);

    assert!(resume(&[]).exits(0).stderr.contains("3 of the 6 runs already"));
    let mut pairs = Vec::from_iter(lab.runs().iter().map(|run| format!("{}{}", run["case"], run["arm"])));
    pairs.sort();
    pairs.dedup();
    assert_eq!((pairs.len(), lab.runs().len()), (6, 6));

    let whole = lab.read("runs.jsonl");
    refused(compare(&[]), "another model");
    refused(resume(&["--temperature", "1"]), "temperature 0.0, and not 1.0");
    refused(resume(&["--dtype", "f32"]), "another weight format");
    lab.task.write("prompt.txt", "Case {{ n }}!");
    refused(resume(&[]), "before it was changed");
    lab.task.write("prompt.txt", "\u{FEFF}Case {{ n }}\r\n");
    assert!(resume(&[]).exits(0).stderr.contains("6 of the 6 runs already"));
    random.write("generation_config.json", "{}");
    refused(resume(&[]), "another model");
    assert_eq!(lab.read("runs.jsonl"), whole);
}

#[test]
fn a_comparison_that_cannot_run_says_so_before_any_model_is_loaded() {
    let lab = Lab::forced();
    lab.compare("no/model", &["--arms", "sign,sign"]).cannot_run("named twice");
    lab.compare("no/model", &["--temperature", "-1"]).cannot_run("temperature");
    assert!(lab.compare("no/model", &["--arms", "sign:compact"]).exits(2).stderr.contains("does not apply"));
    let of_arrays = Lab::new(&json!({"type": "array"}), "?", &[json!({"id": 1, "expected": []})]);
    of_arrays.compare("no/model", &[]).cannot_run("the arm json");
    lab.out.write("report.html", "mine");
    lab.compare("no/model", &[]).cannot_run("holds a report.html");
    lab.task.write("schema.json", r#"{"pattern": "(a)\\1"}"#);
    lab.compare("no/model", &[]).cannot_run("the schema: /pattern");
    lab.task.write("schema.json", r#"{"required": ["why"]}"#);
    lab.compare("no/model", &[]).cannot_run("line 1: the schema requires \"why\"");
}

#[test]
fn the_shipped_tasks_have_thirty_cases_and_run() {
    for name in ["reorder", "triage", "orders"] {
        let (task, out) = (format!("{TASKS}/{name}"), Folder::new());
        assert!(fs::read_to_string(format!("{task}/cases.jsonl")).unwrap().lines().count() >= 30);
        turnstile(&[
            "compare",
            &task,
            "--out",
            out.path(),
            "--model",
            real_model(),
            "--arms",
            "turnstile",
            "--limit",
            "1",
        ])
        .exits(0);
        let run: Value =
            serde_json::from_str(&fs::read_to_string(format!("{}/runs.jsonl", out.path())).unwrap()).unwrap();
        assert!(run["conforms"] == true && run["model_revision"].as_str().unwrap().len() == 40, "{run}");
    }
}

#[test]
fn a_trace_spells_the_document_and_marks_what_was_forced_and_steered() {
    let schema = r#"{"type": "object", "required": ["città", "n"], "properties": {"città": {"type": "string", "minLength": 60}, "n": {"const": "🐲"}}}"#;
    let arguments =
        ["generate", "--model", real_model(), "--schema", schema, "--prompt", "Describe Rome at length.", "--trace"];
    let record = turnstile(&[&arguments[..], &["--json", "--max-tokens", "40"]].concat()).record();
    let (steps, total) = (steps(&record), &record["trace"]["document"]);
    assert_eq!(record["text"], String::from_iter(steps.iter().map(|step| step["text"].as_str().unwrap())));
    assert_eq!((total["steered"] != 0, &steps[1]["forced"]), (record["finish"] == "length", &json!(true)), "{record}");
    let nats = steps.iter().filter_map(|step| step["mass"].as_f64()).map(|mass| -mass.ln()).sum::<f64>();
    let by_field = record["trace"]["fields"].as_object().unwrap().values().map(|field| field["nats"].as_f64().unwrap());
    assert!(
        [by_field.sum(), total["nats"].as_f64().unwrap()].iter().all(|sum| (sum - nats).abs() < 1e-3) && nats > 0.0
    );

    let run = turnstile(&[&arguments[..], &["--max-tokens", "40"]].concat());
    assert!(
        run.record() == record["value"] && run.stderr.contains("/città") && run.stderr.contains("nats removed"),
        "{run:?}"
    );
}

#[test]
fn a_model_that_prefers_no_token_puts_the_allowed_share_on_the_mask() {
    let model = Folder::uniform_model(0.5);
    let arguments =
        ["generate", "--model", model.path(), "--prompt", "?", "--hide-schema", "--trace", "--json", "--schema"];
    let record = turnstile(&[&arguments[..], &[r#"{"enum": ["ab", "ac", "ad"]}"#, "--max-tokens", "9"]].concat())
        .exits(0)
        .record();
    let found = steps(&record)
        .iter()
        .map(|step| json!([step["allowed"], (step["mass"].as_f64().unwrap() * 100.0).round(), step["forced"]]));
    let sure = json!([1, 1.0, true]);
    assert_eq!(Value::from_iter(found), json!([sure, sure, [3, 3.0, false], sure, sure]));

    let record = turnstile(
        &[&arguments[..], &[r#"{"type": "array", "items": {"type": "string"}, "minItems": 1}"#, "--max-tokens", "6"]]
            .concat(),
    )
    .exits(3)
    .record();
    let found = Value::from_iter(steps(&record).iter().map(|step| json!([step["text"], step["steered"]])));
    assert_eq!(found, json!([["[", false], ["\"", false], ["!", false], ["!", false], ["\"", true], ["]", true]]));
}

impl Lab {
    fn summary(&self) -> Vec<Value> {
        serde_json::from_str(&self.read("summary.json")).unwrap()
    }
}

#[test]
fn failures_are_sorted_by_cause_and_one_that_explains_a_gap_is_named() {
    let texts = [
        (r#"{"n": 7}"#, "", true),
        (r#"{"type": "object", "properties": {"n": 7}}"#, "copied the schema", false),
        ("Sure:\n```json\n{\"n\": 7}\n```", "prose", true),
        (r#"{"n": " 7"}"#, "wrong type", true),
        (r#"{"n": "8"}"#, "wrong type", false),
        (r#"{"m": 7}"#, "wrong keys", false),
        (r#"{"n": 70}"#, "out of range", false),
        (r#"{"n": 8}"#, "valid but wrong", false),
        (r#"{"n": "#, "cut", false),
    ];
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "maximum": 9}}, "required": ["n"]});
    let lab = Lab::new(&schema, "?", &[0, 1, 2].map(|id| json!({"id": id, "expected": {"n": 7}})));
    let flags = Vec::from_iter(texts.iter().enumerate().map(|(number, (text, cause, _))| {
        let line = |id| {
            format!("{}\n", json!({"id": id, "text": text, "finish": if *cause == "cut" { "length" } else { "stop" }}))
        };
        format!(
            "--answers=arm{number}={}",
            lab.task.write(&format!("{number}.jsonl"), String::from_iter([0, 1, 2].map(line)))
        )
    }));
    let args = ["compare", lab.task.path(), "--out", lab.out.path(), "--only-answers"];
    let run = turnstile(&Vec::from_iter(args.into_iter().chain(flags.iter().map(String::as_str)))).exits(0);
    for (arm, (text, cause, is_forgiven)) in lab.summary().iter().zip(texts) {
        let causes = Vec::from_iter(
            arm["causes"]
                .as_object()
                .unwrap()
                .iter()
                .filter(|(_, count)| **count != 0)
                .map(|(cause, _)| cause.as_str()),
        );
        assert_eq!((&*causes.concat(), arm["types_forgiven"]["value"] == 1.0), (cause, is_forgiven), "{text}");
        assert_eq!(arm["warnings"][0].is_string(), !["", "valid but wrong"].contains(&cause), "{text}");
    }
    assert!(run.stderr.contains("arm1 did not, 3 have one cause, \"copied the schema\""), "{run:?}");
    let short = format!("--answers=a={}", lab.task.write("short.jsonl", r#"{"id": 0, "text": null}"#));
    turnstile(&[&args[..], &[&short]].concat()).cannot_run("0 answers to case \"1\"");
}

#[test]
fn models_and_seeds_are_added_to_one_folder_and_the_mask_accounts_for_each_rejected_answer() {
    let fields = json!({"a": {"const": "x"}, "b": {"enum": ["p", "q"]}});
    let schema = json!({"type": "object", "properties": fields, "required": ["a", "b"]});
    let lab = Lab::new(
        &schema,
        "Case {{ n }}",
        &[1, 2].map(|n| json!({"id": n, "input": {"n": n}, "expected": {"a": "x", "b": "p"}})),
    );
    let [first, second] = [(); 2].map(|()| Folder::random_model());
    second.write("generation_config.json", "{}");
    let arms = "sign,turnstile,unbiased:particles=2:compact,rejection:samples=2,vote:samples=3";
    let flags = ["--arms", arms, "--temperature", "1", "--max-thinking-tokens", "0", "--confidence"];
    lab.compare(first.path(), &flags).exits(0);
    assert!(lab.compare(second.path(), &flags).exits(2).stderr.contains("name both in --models"));
    let models = format!("{},{}", first.path(), second.path());
    let args = [
        "compare",
        lab.task.path(),
        "--out",
        lab.out.path(),
        "--max-tokens",
        "40",
        "--models",
        &models,
        "--seeds",
        "3",
    ];
    assert!(turnstile(&[&args[..], &flags].concat()).exits(0).stderr.contains("10 of the 60 runs already"));

    let (runs, summary, path) = (lab.runs(), lab.summary(), first.path());
    let of = |arm: &'static str| {
        runs.iter().filter(move |run| run["arm"].as_str().unwrap().starts_with(arm) && run["model"] == path)
    };
    assert_eq!(std::collections::HashSet::<String>::from_iter(of("sign").map(|run| run["text"].to_string())).len(), 6);
    assert!(of("rejection").all(|run| run["other_samples"].as_array().unwrap().len() == 1 && run["conforms"] == false));
    assert!(of("vote").all(|run| run["other_samples"].as_array().unwrap().contains(&run["text"])));
    assert!(of("unbiased").all(|run| run["unbiased"]["probability_valid"].as_f64() < Some(1e-6)));

    let masked = &summary[1];
    let count = |has: &dyn Fn(&Value) -> bool| of("turnstile").filter(|run| has(run)).count();
    let silent = count(&|run| run["exact"] == false && run["overruled"] == json!([]));
    let right = count(&|run| run["exact"] == true);
    assert_eq!(
        masked["of_rejected"],
        json!({"rejected": 6, "right": right, "wrong_and_reported": 6 - right - silent, "wrong_in_silence": silent})
    );
    assert!(summary.len() == 10 && masked["repeats"] == 3 && masked["versus"].as_array().unwrap().len() == 5);
    assert!(
        masked["real_prompt"].as_str().unwrap().contains("Case 1")
            && lab.read("figures/reliability.svg").contains("calibration error")
    );
}

#[test]
fn an_expected_value_that_the_schema_does_not_allow_is_an_error_that_names_the_case() {
    let cases = [json!({"id": "good", "expected": {"n": 1}}), json!({"id": "bad", "expected": {"n": "4417"}})];
    let lab = Lab::new(&json!({"type": "object", "properties": {"n": {"type": "number"}}}), "?", &cases);
    lab.compare("no/model", &[]).cannot_run("case \"bad\": its schema does not allow its expected value");
    let model = Folder::random_model();
    assert!(
        lab.compare(model.path(), &["--arms", "sign", "--allow-unreachable"])
            .exits(0)
            .stderr
            .contains("warning: case \"bad\"")
    );
}
