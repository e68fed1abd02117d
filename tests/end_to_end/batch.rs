//! `turnstile batch`.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Folder, Run, command, real_model, turnstile, turnstile_reading};

const WORD: &str = r#"{"type": "string", "pattern": "^[a-z]{3,6}$"}"#;

/// A model, with the prompts and results beside it.
struct Job {
    folder: Folder,
    prompts: String,
    results: String,
}

impl Job {
    fn of(prompts: impl AsRef<[u8]>) -> Self {
        let folder = Folder::random_model();
        Self {
            prompts: folder.write("prompts.jsonl", prompts),
            results: format!("{}/results.jsonl", folder.path()),
            folder,
        }
    }

    fn numbered(count: usize) -> Self {
        Self::of(String::from_iter(
            (0..count).map(|id| format!("{}\n", json!({"id": id, "prompt": format!("Row {id}")}))),
        ))
    }

    fn args<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        let files = ["batch", &self.prompts, "--out", &self.results, "--model", self.folder.path(), "--schema", WORD];
        [&files[..], &["--hide-schema", "--max-tokens", "40", "--max-thinking-tokens", "0"], more].concat()
    }

    fn run(&self, more: &[&str]) -> Run {
        turnstile(&self.args(more))
    }

    /// In the order of the rows.
    fn records(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.results).unwrap();
        let mut records = Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        records.sort_by_key(|record| record["row"].as_u64());
        records
    }

    fn column(&self, name: &str) -> Vec<Value> {
        self.records().iter().map(|record| record[name].clone()).collect()
    }
}

#[test]
fn with_the_real_model_each_row_is_what_generate_gives_and_the_prefix_is_read_once() {
    let system = "You answer questions about geography and biology in as few words as you can, and you never guess.";
    let rows = [
        (
            "Name the capital of France.",
            json!({"type": "object", "required": ["city"], "properties": {"city": {"type": "string", "maxLength": 12}}}),
            0.0,
        ),
        ("How many legs has a spider?", json!({"type": "integer", "minimum": 0, "maximum": 99}), 0.8),
        ("Name two rivers.", json!({"type": "array", "items": {"type": "string", "maxLength": 9}, "maxItems": 2}), 1.0),
    ];
    let lines = rows.iter().map(|(prompt, schema, temperature)| {
        format!("{}\n", json!({"prompt": prompt, "schema": schema, "temperature": temperature}))
    });
    let common = ["--model", real_model(), "--system", system];
    let run = turnstile_reading(
        &[&["batch", "-", "--out", "-", "--seed", "7"], &common[..]].concat(),
        String::from_iter(lines),
    );
    let records = run.exits(0).records();
    assert_eq!(records.len(), rows.len());
    for record in records {
        let row = record["row"].as_u64().unwrap() as usize;
        let (prompt, schema, temperature) = &rows[row - 1];
        let [schema, temperature, seed] = [schema.to_string(), temperature.to_string(), (6 + row).to_string()];
        let own = ["generate", "--prompt", prompt, "--schema", &schema, "--temperature", &temperature, "--seed", &seed];
        assert_eq!(turnstile(&[&own[..], &common].concat()).exits(0).stdout.trim_end(), record["text"]);
        assert_eq!(record["usage"]["cached_tokens"].as_u64() > Some(20), row > 1, "{record}");
    }
}

#[test]
fn the_size_of_the_batch_changes_no_result() {
    let prompt = |id: usize| {
        format!("{}\n", json!({"prompt": "common words ".repeat(id * 7 % 30) + "?", "max_thinking_tokens": id % 4}))
    };
    let job = Job::of(String::from_iter((0..20).map(prompt)));
    let results = ["1", "3", "64"].map(|size| {
        job.run(&["--batch-size", size, "--temperature", "1", "--seed", "1"]).exits(0);
        let result = (job.column("text"), job.column("reasoning"));
        job.folder.remove("results.jsonl");
        result
    });
    assert!(results[0].0.len() == 20 && results[0].0[0] != results[0].0[1]);
    assert!(results[0] == results[1] && results[0] == results[2]);
}

#[test]
fn a_bad_line_gets_an_error_record_and_the_rest_go_on() {
    let rows: [(&[u8], &str); 11] = [
        (br#"{"id": "a", "prompt": "x", "topic": 1}"#, ""),
        (br#"{"id": "b", "prompt": "x""#, "not JSON"),
        (br#"[1]"#, "neither an object nor a string"),
        (br#"{"id": "d"}"#, "no \"prompt\""),
        (br#"{"prompt": 5}"#, "not a string"),
        (br#"{"prompt": "x", "max_tokens": 2}"#, "needs 5 tokens"),
        (br#"{"prompt": "x", "temperature": -1}"#, "temperature must be"),
        (br#"{"prompt": "x", "schema": {"pattern": "(a)\\1"}}"#, "/pattern"),
        (b"{\"prompt\": \"caf\xE9\"}", "not valid UTF-8"),
        (br#"{"prompt": "\u20ac"}"#, "U+20AC"),
        (br#""a bare prompt""#, ""),
    ];
    let job = Job::of(rows.map(|(line, _)| line).join(&b"\r\n\r\n"[..]));
    let run = job.run(&[]).exits(1);
    assert!(run.stderr.contains("line 3: it is not JSON") && run.stderr.contains("\"topic\""), "{run:?}");
    assert_eq!(job.records().len(), rows.len());
    for (record, (_, words)) in job.records().iter().zip(rows) {
        assert!(
            record["valid"] == words.is_empty() && record["error"].as_str().unwrap_or_default().contains(words),
            "{record}"
        );
    }
    assert_eq!(job.column("id")[..4], [json!("a"), Value::Null, Value::Null, json!("d")]);
    assert!(job.run(&[]).exits(1).stderr.contains("2 valid, 0 at the token limit, 9 failed"));
}

#[test]
fn a_row_can_set_any_option_and_a_column_that_only_shares_its_name_is_left_alone() {
    let rows = [
        json!({"prompt": "One", "options": {"trace": true}}),
        json!({"prompt": "Two", "stop": ["Main Street"], "options": {"mode": "by train", "seats": 2}}),
        json!({"prompt": "Three", "schema": {"const": [1, 2]}, "options": {"whitespace": "compact"}}),
    ];
    let job = Job::of(String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
    let run = job.run(&[]);
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert_eq!(Vec::from_iter(job.column("trace").iter().map(Value::is_object)), [true, false, false]);
    assert_eq!(job.column("text")[2], "[1,2]");
    for warning in ["\"stop\" of the rows is not used", "\"options\" of the rows is not used"] {
        assert!(run.stderr.contains(warning), "{}", run.stderr);
    }
}

#[test]
fn ids_are_kept_as_written_and_the_token_limit_is_exit_3() {
    let job = Job::of("\u{FEFF}{\"id\": 123456789012345678901234567890, \"prompt\": \"x\", \"max_tokens\": 5}");
    job.run(&[]).exits(3);
    assert!(fs::read_to_string(&job.results).unwrap().starts_with("{\"id\":123456789012345678901234567890,"));
    job.run(&[]).exits(3);
}

#[test]
fn after_a_kill_no_row_is_lost_or_doubled() {
    let job = Job::numbered(600);
    let lines = || fs::read(&job.results).unwrap_or_default().iter().filter(|&&byte| byte == b'\n').count();
    for at_least in [1, 40] {
        let mut child = command(&job.args(&[])).spawn().unwrap();
        while lines() < at_least && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert!((40..600).contains(&lines()));
    job.run(&[]).exits(0);
    assert_eq!(job.column("id"), Vec::from_iter((0..600).map(Value::from)));
}

#[test]
fn a_record_cut_anywhere_is_written_again() {
    let job = Job::numbered(2);
    job.run(&["--batch-size", "1"]).exits(0);
    let (whole, texts) = (fs::read(&job.results).unwrap(), job.column("text"));
    let first = whole.iter().position(|&byte| byte == b'\n').unwrap() + 1;
    let fraction = whole.iter().rposition(|&byte| byte == b'.').unwrap() + 1;
    for len in [0, 3, first - 1, first, first + 1, first + 30, fraction, whole.len() - 2, whole.len() - 1] {
        fs::write(&job.results, &whole[..len]).unwrap();
        job.run(&[]).exits(0);
        assert_eq!(job.column("text"), texts, "cut at {len}");
    }
}

#[test]
fn results_of_another_run_and_other_files_are_left_alone() {
    let job = Job::numbered(2);
    job.run(&[]).exits(0);
    let whole = fs::read_to_string(&job.results).unwrap();
    job.run(&["--system", "Be brief"]).cannot_run("another schema, model or settings");
    let lock = fs::File::open(&job.results).unwrap();
    lock.lock().unwrap();
    job.run(&[]).cannot_run("another run is writing");
    lock.unlock().unwrap();

    let prompts = fs::read_to_string(&job.prompts).unwrap();
    assert_eq!(fs::read_to_string(&job.results).unwrap(), whole);
    fs::write(&job.prompts, prompts.clone() + "\"one more\"").unwrap();
    fs::write(&job.results, format!("\u{FEFF}{}", whole.replace('\n', "\r\n\r\n"))).unwrap();
    assert!(job.run(&[]).exits(0).stderr.contains("2 of the 3 rows already"));

    for (content, words) in [
        ("my notes", "not a record"),
        (&prompts, "not a record"),
        (&whole.replace("\"version\":2", "\"version\":3"), "newer"),
    ] {
        fs::write(&job.results, content).unwrap();
        job.run(&[]).cannot_run(words);
        assert_eq!(fs::read_to_string(&job.results).unwrap(), content);
    }
}

/// The hashes in a stored record must never change, or a run could not be resumed after an upgrade.
#[test]
fn a_version_1_record_is_resumed() {
    let folder = Folder::new();
    let record = r#"{"id":null,"row":1,"valid":true,"finish":"stop","batch":{"version":1,"settings":"a71f6f84781267c6","input":"fdda60cb3869b17e"}}"#;
    let args =
        ["batch", "-", "--schema", "true", "--model", real_model(), "--out", &folder.write("results.jsonl", record)];
    assert!(turnstile_reading(&args, "\"Hi\"").exits(0).stderr.contains("1 of the 1 rows already"));
}

#[test]
fn shards_counted_from_0_or_1_cover_every_row_once() {
    for shards in [["0/3", "1/3", "2/3"], ["1/3", "2/3", "3/3"]] {
        let job = Job::numbered(7);
        for shard in shards {
            assert!(!job.run(&["--shard", shard]).exits(0).stderr.contains("already"));
        }
        assert_eq!(job.column("id"), Vec::from_iter((0..7).map(Value::from)));
    }
    for shard in ["4/3", "0/0", "1"] {
        assert!(Job::numbered(1).run(&["--shard", shard]).exits(2).stderr.contains("such as 1/4"));
    }
}

#[test]
fn a_fault_of_the_whole_run_is_not_recorded_against_its_rows() {
    let job = Job::numbered(2);
    job.folder.remove("model.safetensors");
    job.run(&[]).cannot_run("has no model.safetensors");
    assert!(!fs::exists(&job.results).unwrap());
    Job::of("\n").run(&[]).cannot_run("holds no prompts");
    turnstile_reading(&["batch", "-", "--out", "-"], "\"Hi\"").cannot_run("give --schema");
}

#[test]
fn a_model_is_known_by_its_files_however_its_folder_is_spelled() {
    let job = Job::numbered(2);
    job.run(&["--shard", "1/2"]).exits(0);
    let (mut args, respelled) = (job.args(&[]), format!("{}/.", job.folder.path()));
    args[5] = &respelled;
    assert!(turnstile(&args).exits(0).stderr.contains("holds 1 of the 2 rows"));

    let template = job.folder.write("other.jinja", "{{ messages[-1].content }}<think></think>");
    job.run(&["--chat-template", &template]).cannot_run("another model");
    let settings = format!("{}/tokenizer_config.json", job.folder.path());
    job.run(&["--chat-template", &settings]).cannot_run("is not Jinja text");
    let path = format!("{}/model.safetensors", job.folder.path());
    let mut weights = fs::read(&path).unwrap();
    *weights.iter_mut().nth_back(1).unwrap() ^= 1;
    fs::write(path, weights).unwrap();
    job.run(&[]).cannot_run("another model");
}

#[test]
fn rows_with_messages_in_openais_format_or_from_joined_files_are_read() {
    let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": [{"type": "text", "text": "Hi"}]}]);
    let format = json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": {"const": "own"}}});
    let openai = |id, body| json!({"custom_id": id, "method": "POST", "url": "/v1/chat/completions", "body": body});
    let rows = [
        json!({"prompt": "Hi", "system": "Be brief."}),
        json!({"messages": messages}),
        openai("a", json!({"model": "any", "messages": messages, "max_completion_tokens": 30, "n": 1})),
        openai("b", json!({"messages": messages, "response_format": format})),
        openai("c", json!({"messages": messages, "tools": []})),
        json!({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}),
        openai("d", json!({"messages": messages, "response_format": {"type": "json_object"}, "stop": "END"})),
        openai("e", json!({"messages": messages, "response_format": {"type": "yaml"}})),
    ];
    let job = Job::of(String::from_iter(rows.iter().map(|row| format!("\u{FEFF}{row}\r\n"))));
    assert!(!job.run(&[]).exits(1).stderr.contains("is not used"));
    let (values, errors) = (job.column("value"), job.column("error"));
    assert!(values[0].is_string() && values[1..3] == [values[0].clone(), values[0].clone()] && values[3] == "own");
    assert_eq!(job.column("id")[2..4], [json!("a"), json!("b")]);
    assert!(errors[4].to_string().contains("tools") && errors[5].to_string().contains("not text"), "{errors:?}");
    assert!(values[6].is_object() && errors[7].to_string().contains("response_format"), "{errors:?}");
}

#[test]
fn a_json_array_gets_one_message() {
    let job = Job::of(format!("{:#}", json!([{"prompt": "One"}, {"prompt": "Two"}])));
    job.run(&[]).cannot_run("one JSON array");
    assert!(!fs::exists(&job.results).unwrap());
}
