//! Runs the binary, and provides the models.

use std::process::{Command, Output, Stdio};
use std::sync::Once;

use serde_json::Value;
use tempfile::TempDir;

pub const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// Parallel downloads would wait on each other's locks.
pub fn fetch_smollm2() {
    static FETCH: Once = Once::new();
    FETCH.call_once(|| turnstile::fetch(SMOLLM2, &turnstile::LoadOptions::new()).expect("the test model downloads"));
}

/// A model of the testkit, with random weights and a token for each printable ASCII character.
pub fn random_model(name: &str) -> TempDir {
    let architectures = turnstile_testkit::architectures().unwrap();
    architectures.iter().find(|architecture| architecture.name == name).unwrap().write().unwrap()
}

/// It gets one thread, since the tests run side by side. The number of threads changes no result.
pub fn turnstile(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_turnstile"));
    command.arg(subcommand).env("RAYON_NUM_THREADS", "1").env_remove("TURNSTILE_API_KEY").stdin(Stdio::null());
    command
}

/// The standard output of a command that has to exit with `code`.
#[track_caller]
pub fn run(command: &mut Command, code: i32) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert_eq!(status.code(), Some(code), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

pub fn records(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
