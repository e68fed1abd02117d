//! Holds the real binary to the figures in `docs/keywords.md`, on case files that are not part of the project.
//!
//! It runs only when named: `TURNSTILE_CORPORA=FOLDER cargo test --workspace --test corpora -- --nocapture`.
//! `TURNSTILE_WALKS` is how often each schema is walked in each of four settings, 5 by default.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use turnstile::DoorCheck;

const SMALL_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// Each file, and how many of its cases have to pass.
const CORPORA: [(&str, usize); 4] = [
    ("field-reports.jsonl", 40),
    ("formats-and-regex.jsonl.gz", 39),
    ("test-suite.jsonl.gz", 703),
    ("maskbench.jsonl.gz", 8960),
];

fn path_of(name: &str) -> PathBuf {
    Path::new(&env::var_os("TURNSTILE_CORPORA").expect("TURNSTILE_CORPORA names the folder of case files")).join(name)
}

fn records(text: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(text).into_iter().map(Result::unwrap).collect()
}

fn cases(name: &str) -> Vec<Value> {
    let mut bytes = fs::read(path_of(name)).unwrap();
    if name.ends_with(".gz") {
        flate2::read::GzDecoder::new(&std::mem::take(&mut bytes)[..]).read_to_end(&mut bytes).unwrap();
    }
    records(&bytes)
}

/// One record for each case.
fn run(command: &str, name: &str, arguments: &[&str], cases: &[Value]) -> Vec<Value> {
    let output =
        Command::new(env!("CARGO_BIN_EXE_turnstile")).arg(command).arg(path_of(name)).args(arguments).output().unwrap();
    let (records, summary) = (records(&output.stdout), String::from_utf8_lossy(&output.stderr));
    println!("{command} {name} {}: {}", arguments.get(2..).unwrap_or_default().join(" "), summary.trim());
    assert!(
        matches!(output.status.code(), Some(0 | 1)) && records.len() == cases.len(),
        "{}: {summary}",
        output.status
    );
    records
}

/// Writes the o200k vocabulary as a `.tiktoken` file.
fn o200k_in(folder: &Path) -> String {
    let (bpe, path) = (tiktoken_rs::o200k_base().unwrap(), folder.join("o200k.tiktoken"));
    let lines = (0..).map_while(|id| Some(format!("{} {id}\n", BASE64_STANDARD.encode(bpe.decode_bytes(&[id]).ok()?))));
    fs::write(&path, lines.collect::<String>()).unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn replay_admits_no_invalid_document_and_nearly_all_valid_ones() {
    let folder = tempfile::tempdir().unwrap();
    let o200k = o200k_in(folder.path());
    for (name, floor) in CORPORA {
        let cases = cases(name);
        for tokenizer in [SMALL_MODEL, &o200k] {
            let mut passed = 0;
            for (case, record) in cases.iter().zip(run("replay", name, &["--tokenizer", tokenizer], &cases)) {
                let verdicts = |list: &str| record[list].as_array().cloned().unwrap_or_default();
                assert!(!verdicts("invalid").contains(&true.into()), "{record}");
                passed += usize::from(match record["refused"]["kind"].as_str() {
                    None => !verdicts("valid").contains(&false.into()),
                    Some(kind) => kind == "unsatisfiable" && case["valid"].as_array().is_none_or(Vec::is_empty),
                });
            }
            assert!(passed >= floor, "{passed} cases of {name} pass, and {floor} have to");
        }
    }
}

#[test]
fn every_random_walk_ends_in_a_document_that_the_door_check_accepts() {
    let folder = tempfile::tempdir().unwrap();
    let o200k = o200k_in(folder.path());
    let (mut faults, walks) = (Vec::new(), env::var("TURNSTILE_WALKS").unwrap_or_else(|_| "5".to_owned()));
    for (name, _) in CORPORA {
        let cases = cases(name);
        let doors: Vec<_> = cases.iter().map(|case| DoorCheck::new(&case["schema"])).collect();
        let runs = [(SMALL_MODEL, "48"), (SMALL_MODEL, "512"), (&o200k, "48"), (&o200k, "512")];
        let sample = |(seed, (tokenizer, budget)): (usize, (&str, &str))| {
            run(
                "sample",
                name,
                &["--tokenizer", tokenizer, "-n", &walks, "--max-tokens", budget, "--seed", &seed.to_string()],
                &cases,
            )
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = runs.into_iter().enumerate().map(|run| scope.spawn(move || sample(run))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        for records in results {
            for (door, record) in doors.iter().zip(records) {
                // A walk that meets a dead end, or cannot close within its budget, says that it is a bug.
                if record["refused"]["message"].as_str().is_some_and(|message| message.contains("a bug")) {
                    faults.push(record.to_string());
                }
                for text in record["samples"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                    let fault = door.as_ref().map_or_else(
                        |error| Some(error.to_string()),
                        |door| Some(door.check(text).err()?[0].to_string()),
                    );
                    faults.extend(fault.map(|fault| format!("{}: {fault} in {text:.300}", record["name"])));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults[..faults.len().min(200)].join("\n"));
}

#[test]
fn lint_gets_through_every_schema() {
    for (name, _) in CORPORA {
        for record in run("lint", name, &[], &cases(name)) {
            let findings = record["findings"].as_array().unwrap_or_else(|| panic!("{record}"));
            let is_whole = |finding: &Value| ["reason", "fix"].iter().all(|part| finding[part].as_str() > Some(""));
            assert!(findings.iter().all(is_whole), "{record}");
        }
    }
}
