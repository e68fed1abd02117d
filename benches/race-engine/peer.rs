//! llama.cpp, in a process of its own that `peer.cpp` is built into.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

pub struct Peer(Child);

impl Peer {
    pub fn start(program: &Path, model: &Path, threads: usize, schema: &str) -> Result<Self> {
        let mut command = Command::new(program);
        command.arg(model).args([&threads.to_string(), schema]).stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(Self(command.spawn().with_context(|| program.display().to_string())?))
    }

    /// Tokens a second in prefill, and in decoding.
    pub fn free(&mut self, prompt: &[u32], steps: usize) -> Result<(f64, f64)> {
        let (prefill, decode) = self.ask("free", steps, prompt)?;
        Ok((prompt.len() as f64 / prefill, steps as f64 / decode))
    }

    /// Output tokens a second.
    pub fn constrained(&mut self, prompt: &[u32], limit: usize) -> Result<f64> {
        self.ask("constrained", limit, prompt).map(|(tokens, seconds)| tokens / seconds)
    }

    fn ask(&mut self, job: &str, count: usize, prompt: &[u32]) -> Result<(f64, f64)> {
        let (input, output) = self.0.stdin.as_mut().zip(self.0.stdout.as_mut()).context("llama.cpp has no pipes")?;
        writeln!(input, "{job} {count} {}", Vec::from_iter(prompt.iter().map(u32::to_string)).join(" "))?;
        let answer = BufReader::new(output).lines().next().context("llama.cpp has stopped")??;
        let (first, second) = answer.split_once(' ').with_context(|| format!("llama.cpp answered {answer:?}"))?;
        Ok((first.parse()?, second.parse()?))
    }
}
