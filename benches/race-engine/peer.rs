//! llama.cpp, in a process of its own that `peer.cpp` is built into.

use std::fmt;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// Types of n-gram drafts, each with the tokens to match and those to draft. Its defaults, the first three, are for long repeats.
const DRAFTS: [&str; 11] = [
    "ngram-simple 12 48",
    "ngram-mod 24 64",
    "ngram-cache 0 0",
    "ngram-simple 1 3",
    "ngram-simple 2 3",
    "ngram-simple 2 7",
    "ngram-simple 3 3",
    "ngram-map-k 2 3",
    "ngram-map-k4v 2 3",
    "ngram-mod 2 3",
    "ngram-mod 3 7",
];

#[derive(Clone, Copy)]
pub struct Settings {
    has_flash_attention: bool,
    drafts: &'static str,
}

impl Settings {
    /// With flash attention, and without.
    pub const PLAIN: [Self; 2] = [
        Self { has_flash_attention: true, drafts: "none 0 0" },
        Self { has_flash_attention: false, drafts: "none 0 0" },
    ];

    /// Itself, and itself with each kind of drafts.
    pub fn with_drafts(self) -> Vec<Self> {
        [self].into_iter().chain(DRAFTS.map(|drafts| Self { drafts, ..self })).collect()
    }

    /// The one of `all` with the highest `rate`.
    pub fn best(all: &[Self], mut rate: impl FnMut(Self) -> Result<f64>) -> Result<Self> {
        let rates = all.iter().map(|&settings| Ok((rate(settings)?, settings))).collect::<Result<Vec<_>>>()?;
        rates.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, settings)| settings).context("no settings")
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.has_flash_attention { "flash attention" } else { "plain attention" })?;
        if self.drafts.starts_with("none") { Ok(()) } else { write!(f, ", {}", self.drafts) }
    }
}

pub struct Peer(Child);

impl Peer {
    pub fn start(program: &Path, model: &Path, threads: usize) -> Result<Self> {
        let mut command = Command::new(program);
        command.arg(model).arg(threads.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(Self(command.spawn().with_context(|| program.display().to_string())?))
    }

    /// Tokens a second.
    pub fn prefill(&mut self, settings: Settings, prompt: &[u32]) -> Result<f64> {
        Ok(prompt.len() as f64 / self.ask("free", settings, 0, prompt, "")?.0)
    }

    /// Tokens a second.
    pub fn decode(&mut self, settings: Settings, prompt: &[u32], steps: usize) -> Result<f64> {
        Ok(steps as f64 / self.ask("again", settings, steps, prompt, "")?.1)
    }

    /// Output tokens a second.
    pub fn constrained(&mut self, settings: Settings, schema: &str, prompt: &[u32], limit: usize) -> Result<f64> {
        let rest = format!("{} {}", settings.drafts, schema.replace('\n', " "));
        self.ask("constrained", settings, limit, prompt, &rest).map(|(tokens, seconds)| tokens / seconds)
    }

    /// Minus the log-probability of all tokens but the first.
    pub fn surprise(&mut self, text: &[u32]) -> Result<f64> {
        Ok(self.ask("perplexity", Settings::PLAIN[0], 0, text, "")?.1)
    }

    fn ask(&mut self, job: &str, settings: Settings, count: usize, prompt: &[u32], rest: &str) -> Result<(f64, f64)> {
        let (input, output) = self.0.stdin.as_mut().zip(self.0.stdout.as_mut()).context("llama.cpp has no pipes")?;
        let (flash, tokens) =
            (u8::from(settings.has_flash_attention), Vec::from_iter(prompt.iter().map(u32::to_string)));
        writeln!(input, "{job} {flash} {count} {} {} {rest}", tokens.len(), tokens.join(" "))?;
        let answer = BufReader::new(output).lines().next().context("llama.cpp has stopped")??;
        let (first, second) = answer.split_once(' ').with_context(|| format!("llama.cpp answered {answer:?}"))?;
        Ok((first.parse()?, second.parse()?))
    }
}
