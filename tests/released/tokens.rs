//! Replays the cases of `tokens.json`, and compares texts and counts with those that the release gave. Each case runs
//! again with a trace, which has to give the same, and shows the ids of the tokens.
//!
//! Each case has a process of its own, so a prompt is reused only within a case. The weights are Q8_0 on the CPU's own
//! kernels, which give the same bits with AVX2 and with AVX-512. The portable kernels round differently on x86, so
//! a processor without AVX2 may fail here.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{SMOLLM2, fetch_smollm2, random_model, records, run, turnstile};

const SETTINGS: [&str; 3] = ["config.json", "tokenizer.json", "tokenizer_config.json"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pins {
    version: u32,
    release: String,
    models: BTreeMap<String, Model>,
    cases: Vec<Case>,
}

/// A copy of a model, with other names for some control tokens or another chat template.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Model {
    /// `smollm2-135m`, or an architecture of the testkit.
    base: String,
    /// Each pair is applied in turn to the text of the configuration and the tokenizer.
    replace: Vec<(String, String)>,
    template: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    model: String,
    command: String,
    #[serde(default)]
    args: Vec<String>,
    /// Written to the command's working directory.
    #[serde(default)]
    files: BTreeMap<String, String>,
    /// Whether `args` has `--trace`, which in the release also meant `--no-skip-forced`.
    #[serde(default)]
    traced: bool,
    /// The exit code of `generate` or `batch`.
    #[serde(default)]
    exit: i32,
    /// One for `generate`, one for each row of `batch`, and one for each request to `serve`, in order.
    replies: Vec<Reply>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    /// A row of `batch`, or a body for `/v1/chat/completions`.
    #[serde(default)]
    request: Value,
    expected: Value,
    /// The ids of the last attempt's answer and calls, without the reasoning or the end. A document that was closed
    /// early has none.
    tokens: Option<Vec<u64>>,
}

#[test]
fn generate_gives_the_released_tokens() {
    replay("generate", |case, mut command, is_traced| {
        command.arg("--json").args(case.more_args(is_traced));
        records(&run(&mut command, case.exit)).iter().map(from_record).collect()
    });
}

#[test]
fn batch_gives_the_released_tokens() {
    replay("batch", |case, mut command, is_traced| {
        let rows = String::from_iter(case.replies.iter().map(|reply| format!("{}\n", reply.request)));
        fs::write(command.get_current_dir().unwrap().join("rows.jsonl"), rows).unwrap();
        command.args(["rows.jsonl", "--out", "-"]).args(case.more_args(is_traced));
        let mut records = records(&run(&mut command, case.exit));
        records.sort_by_key(|record| record["row"].as_u64());
        records.iter().map(from_record).collect()
    });
}

#[test]
fn serve_gives_the_released_tokens() {
    replay("serve", |case, command, is_traced| {
        let server = Server::start(command);
        case.replies.iter().map(|reply| server.complete(reply.request.clone(), is_traced)).collect()
    });
}

/// What is pinned of a reply, and its trace or null.
type Found = (Value, Value);

/// Runs every case of a subcommand without a trace and with one, and reports all the replies that differ.
fn replay(subcommand: &str, answer: impl Fn(&Case, Command, bool) -> Vec<Found>) {
    let pins: Pins = serde_json::from_str(include_str!("tokens.json")).unwrap();
    assert_eq!(pins.version, 1);
    let cases = Vec::from_iter(pins.cases.iter().filter(|case| case.command == subcommand));
    assert!(!cases.is_empty(), "no case runs {subcommand}");

    let mut models = BTreeMap::new();
    let mut differences = Vec::new();
    for (case, is_traced) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        assert_eq!(case.traced, case.args.iter().any(|arg| arg == "--trace"), "{}", case.name);
        if case.traced && !is_traced {
            continue;
        }
        let model = models.entry(&case.model).or_insert_with(|| pins.models[&case.model].write());
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in &case.files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let mut command = turnstile(subcommand);
        command.current_dir(folder.path()).args(&case.args);
        command.args(["--device", "cpu", "--dtype", "q8_0", "--model"]).arg(model.path());

        let answers = answer(case, command, is_traced);
        assert_eq!(answers.len(), case.replies.len(), "{}", case.name);
        for (index, ((found, trace), Reply { expected, tokens, .. })) in answers.iter().zip(&case.replies).enumerate() {
            let place = format!("{}, reply {index}, traced: {is_traced}", case.name);
            // A trace scores the first token even if it is forced, so it reads the end of the prompt again.
            let mut found = found.clone();
            // And since forced values are read to see whether they were bent, a repair can find more in the cache.
            let cached = |record: &Value| record["usage"]["cached_tokens"].as_u64();
            if (is_traced && !case.traced) || cached(&found) > cached(expected) {
                found["usage"]["cached_tokens"] = expected["usage"]["cached_tokens"].clone();
            }
            // Drafts from the input save passes.
            let passes = |record: &Value| record["usage"]["forward_passes"].as_u64();
            if passes(&found) < passes(expected) {
                found["usage"]["forward_passes"] = expected["usage"]["forward_passes"].clone();
            }
            if found != *expected {
                differences.push(format!("{place}\n  then {expected}\n  now  {found}"));
            }
            if let Some(tokens) = tokens.as_ref().filter(|&tokens| is_traced && *tokens != token_ids(trace)) {
                differences.push(format!("{place}\n  then {tokens:?}\n  now  {:?}", token_ids(trace)));
            }
        }
    }
    assert!(differences.is_empty(), "these differ from release {}:\n{}", pins.release, differences.join("\n"));
}

fn token_ids(trace: &Value) -> Vec<u64> {
    let steps = trace["steps"].as_array().into_iter().flatten().filter(|step| step["end"] == false);
    steps.filter_map(|step| step["token"].as_u64()).collect()
}

impl Case {
    /// The flags that make `generate` and `batch` decode as the release did.
    fn more_args(&self, is_traced: bool) -> Vec<&'static str> {
        let mut args =
            vec!["--schema-prompt=raw", "--escapes=any", "--no-mend", "--no-stop-loops", "--no-withhold-calls"];
        args.extend(if self.traced { Some("--no-skip-forced") } else { is_traced.then_some("--trace") });
        args
    }
}

impl Model {
    fn write(&self) -> TempDir {
        let folder = if self.base == "smollm2-135m" { copy_of_smollm2() } else { random_model(&self.base) };
        for name in SETTINGS {
            let mut text = fs::read_to_string(folder.path().join(name)).unwrap();
            for (old, new) in &self.replace {
                text = text.replace(old, new);
            }
            fs::write(folder.path().join(name), text).unwrap();
        }
        if let Some(template) = &self.template {
            fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
        }
        folder
    }
}

fn copy_of_smollm2() -> TempDir {
    fetch_smollm2();
    let (original, copy) = (turnstile_testkit::cached_folder(SMOLLM2).unwrap(), tempfile::tempdir().unwrap());
    for name in SETTINGS {
        fs::write(copy.path().join(name), fs::read(original.join(name)).unwrap()).unwrap();
    }
    let weights = fs::canonicalize(original.join("model.safetensors")).unwrap();
    let link = copy.path().join("model.safetensors");
    // A link cannot cross file systems.
    if fs::hard_link(&weights, &link).is_err() {
        fs::copy(&weights, &link).unwrap();
    }
    copy
}

/// What is pinned of a record of `generate` or `batch`.
fn from_record(record: &Value) -> Found {
    let pick = |object: &Value, keys: &[&str]| Value::from_iter(keys.iter().map(|&key| (key, object[key].clone())));
    let mut pinned = pick(record, &["text", "reasoning", "valid", "finish", "steered", "attempts", "extracted"]);
    let failed = record["failed_attempts"].as_array().into_iter().flatten();
    pinned["failed_texts"] = failed.map(|attempt| attempt["text"].clone()).collect();
    let counts = [
        "prompt_tokens",
        "cached_tokens",
        "reasoning_tokens",
        "completion_tokens",
        "forced_tokens",
        "discarded_tokens",
        "forward_passes",
    ];
    pinned["usage"] = pick(&record["usage"], &counts);
    (pinned, record["trace"].clone())
}

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(mut command: Command) -> Self {
        let process = command.args(["--host", "127.0.0.1", "--port", "0"]).stderr(Stdio::piped()).spawn().unwrap();
        let mut server = Self { process, address: String::new() };
        let mut log = BufReader::new(server.process.stderr.as_mut().unwrap());
        let mut said = String::new();
        while !said.contains("http://") {
            assert!(log.read_line(&mut said).unwrap() > 0, "the server did not start: {said}");
        }
        server.address = said.split_once("http://").unwrap().1.trim().to_owned();
        server
    }

    /// What is pinned of a chat completion. As in a record, `completion_tokens` leaves out the reasoning.
    fn complete(&self, mut body: Value, is_traced: bool) -> Found {
        body["trace"] = is_traced.into();
        (body["schema_prompt"], body["escapes"]) = ("raw".into(), "any".into());
        if body.get("key_order").is_none() {
            body["key_order"] = "declared".into();
        }
        for later_default in ["mend", "stop_loops", "withhold_calls"] {
            body[later_default] = false.into();
        }
        let forced_before = self.forced_tokens();
        let reply: Value = serde_json::from_str(&self.send("POST /v1/chat/completions", &body.to_string())).unwrap();
        let (choice, usage) = (&reply["choices"][0], &reply["usage"]);
        let calls = choice["message"]["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]);
        let reasoning_tokens = usage["completion_tokens_details"]["reasoning_tokens"].as_u64().unwrap();
        let pinned = json!({
            "text": choice["message"]["content"],
            "reasoning": choice["message"]["reasoning_content"],
            "calls": Value::from_iter(calls.map(|call| json!({"name": call["name"], "arguments": call["arguments"]}))),
            "finish": choice["finish_reason"],
            "steered": reply["turnstile"]["steered"],
            "usage": {
                "prompt_tokens": usage["prompt_tokens"],
                "cached_tokens": usage["prompt_tokens_details"]["cached_tokens"],
                "reasoning_tokens": reasoning_tokens,
                "completion_tokens": usage["completion_tokens"].as_u64().unwrap() - reasoning_tokens,
                "forced_tokens": self.forced_tokens() - forced_before,
            },
        });
        (pinned, reply["turnstile"]["trace"].clone())
    }

    fn forced_tokens(&self) -> u64 {
        let metrics = self.send("GET /metrics", "");
        let count = metrics.lines().find_map(|line| line.strip_prefix("turnstile_forced_tokens_total "));
        count.unwrap().parse().unwrap()
    }

    /// The body of the response, whose status has to be 200. HTTP/1.0 keeps it from being cut into chunks.
    fn send(&self, method_and_path: &str, body: &str) -> String {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        write!(socket, "{method_and_path} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        assert_eq!(response.split(' ').nth(1), Some("200"), "{body}\n{response}");
        response.split_once("\r\n\r\n").unwrap().1.to_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
