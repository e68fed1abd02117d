//! Runs the binary, and makes the files that it is given.

use std::fs;
use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::sync::Once;

use serde_json::{Value, json};
use tempfile::TempDir;

pub const REORDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/schemas/reorder.json");
pub const REORDER_BOUNDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/schemas/reorder-bounded.json");

/// The hub id of the test model, once it is in the cache. Parallel downloads would wait on each other's locks.
pub fn real_model() -> &'static str {
    const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
    static FETCH: Once = Once::new();
    FETCH.call_once(|| drop(turnstile::Engine::load(MODEL).expect("the test model downloads")));
    MODEL
}

pub fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_turnstile"));
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn turnstile(args: &[&str]) -> Run {
    Run::of(&mut command(args), "")
}

pub fn turnstile_reading(args: &[&str], stdin: impl AsRef<[u8]>) -> Run {
    Run::of(&mut command(args), stdin)
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command, stdin: impl AsRef<[u8]>) -> Self {
        let mut child = command.spawn().unwrap();
        // A command that fails early does not read its input.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        Self { code: status.code().unwrap_or_else(|| panic!("{status}: {stderr}")), stdout, stderr }
    }

    /// Runs a command whose standard output has no reader.
    pub fn into_closed_pipe(args: &[&str], stdin: &str) -> Self {
        let (_, writer) = std::io::pipe().unwrap();
        Self::of(command(args).stdout(writer), stdin)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    /// Exit 2, nothing on standard output, and one line that holds `words`.
    #[track_caller]
    pub fn cannot_run(self, words: &str) {
        let is_one_message = self.stdout.is_empty() && self.stderr.lines().count() == 1;
        assert!(self.code == 2 && is_one_message && self.stderr.contains(words), "expected {words:?}: {self:#?}");
    }

    pub fn records(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn record(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A model that lacks only its weights: one token for each printable ASCII character, and a context of 64.
    pub fn model_without_weights() -> Self {
        let folder = Self::new();
        let characters = ('!'..='~').chain(['Ġ', 'Ċ']).zip(0..).map(|(c, id)| (c.to_string(), json!(id)));
        let tokenizer = json!({
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
            "model": {"type": "BPE", "vocab": Value::Object(characters.collect()), "merges": []},
        });
        let config = json!({
            "model_type": "llama", "vocab_size": 100, "eos_token_id": 99, "max_position_embeddings": 64,
            "hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1,
            "tie_word_embeddings": true,
        });
        folder.write("tokenizer.json", tokenizer.to_string());
        folder.write("config.json", config.to_string());
        let template = "{% for message in messages %}{{ message.content }}{% endfor %}";
        folder.write("tokenizer_config.json", json!({"chat_template": template}).to_string());
        folder
    }

    /// That model with every weight equal to `weight`, so that it prefers no token.
    pub fn uniform_model(weight: f32) -> Self {
        let square = ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"];
        let square = square.map(|name| (format!("layers.0.{name}_proj"), vec![2, 2]));
        let norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"];
        let norms = norms.map(|name| (name.to_owned(), vec![2]));
        let (mut header, mut data) = (json!({}), Vec::new());
        for (name, shape) in square.into_iter().chain(norms).chain([("embed_tokens".to_owned(), vec![100, 2])]) {
            let start = data.len();
            data.extend(weight.to_le_bytes().repeat(shape.iter().product()));
            header[format!("model.{name}.weight")] =
                json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
        }
        let header = header.to_string();
        let folder = Self::model_without_weights();
        folder.write("model.safetensors", [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat());
        folder
    }

    /// A small Qwen 3 with random weights and the same tokens. It thinks, and has a context of 512.
    pub fn random_model() -> Self {
        let architectures = turnstile_testkit::architectures().unwrap();
        Self(architectures.iter().find(|architecture| architecture.name == "qwen3").unwrap().write().unwrap())
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    /// Writes a file, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.0.path().join(name);
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.0.path().join(name)).unwrap();
    }
}
