//! The results file: a record a line, added as each row ends, and read back to resume.
//!
//! A record is one write, so a kill can leave at most the start of the last one. Nothing else is ever removed.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use turnstile::{Finish, Generation};

use super::rows::Row;
use crate::input::STDIN;
use crate::output::Output;

const VERSION: u32 = 1;
/// How every record starts.
const OPENING: &[u8] = br#"{"id":"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Valid,
    /// At the token limit, whether closed or cut.
    Limited,
    Failed,
}

/// Says which row of which run a record answers.
#[derive(Deserialize, Serialize)]
struct Stamp {
    version: u32,
    settings: String,
    input: String,
}

#[derive(Serialize)]
struct Record<'a> {
    id: Option<&'a RawValue>,
    row: usize,
    #[serde(flatten)]
    generation: Option<&'a Generation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    valid: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    batch: Stamp,
}

#[derive(Deserialize)]
struct Earlier {
    row: usize,
    valid: bool,
    finish: Option<String>,
    batch: Stamp,
}

pub struct Results {
    /// `None` stands for standard output.
    file: Option<File>,
    output: Output,
    name: String,
    settings: String,
    /// By row.
    pub outcomes: HashMap<usize, Outcome>,
}

impl Results {
    /// Reads what an earlier run left, which has to be for these rows and settings.
    pub fn open(path: &Path, settings: &impl Serialize, rows: &[Row<'_>]) -> Result<Self> {
        let (name, settings) = (path.display().to_string(), hash(&serde_json::to_string(settings)?));
        let mut results =
            Self { file: None, output: Output::default(), name: name.clone(), settings, outcomes: HashMap::new() };
        if path != STDIN {
            results.file = Some(results.resume(path, rows).context(name)?);
        }
        Ok(results)
    }

    pub fn is_closed(&self) -> bool {
        self.output.is_closed()
    }

    /// Records a generation, an error, or both.
    pub fn add(&mut self, row: &Row<'_>, generation: Option<&Generation>, error: Option<&str>) -> Result<()> {
        let batch = Stamp { version: VERSION, settings: self.settings.clone(), input: hash(row.text) };
        let valid = generation.is_none().then_some(false);
        let line =
            serde_json::to_string(&Record { id: row.id(), row: row.number, generation, valid, error, batch })? + "\n";
        match &mut self.file {
            Some(file) => file.write_all(line.as_bytes()).with_context(|| self.name.clone())?,
            None => self.output.text(&line)?,
        }
        let is_limited = generation.is_some_and(|generation| generation.finish == Finish::Length);
        self.outcomes.insert(row.number, outcome(error.is_none(), is_limited));
        Ok(())
    }

    fn resume(&mut self, path: &Path, rows: &[Row<'_>]) -> Result<File> {
        ensure!(
            path.extension().is_none_or(|extension| extension != "gz"),
            "results are not compressed; leave out the .gz"
        );
        ensure!(!path.exists() || path.is_file(), "it is not a file; give one, or - for standard output");
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        // Some network file systems have no locks, and a run there is still safe on its own.
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!("another run is writing to it; give each run or shard a file of its own");
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let text = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes);
        for (number, line) in (1..).zip(text.split_inclusive(|&byte| byte == b'\n')) {
            let (is_whole, is_opened) = (line.ends_with(b"\n"), line.starts_with(OPENING) || OPENING.starts_with(line));
            match serde_json::from_slice(line) {
                _ if line.trim_ascii().is_empty() => {}
                Ok(record) => {
                    self.note(record, rows).with_context(|| format!("line {number}"))?;
                    file.write_all(if is_whole { b"" } else { b"\n" })?;
                }
                // A number that is cut short is a syntax error.
                Err(error) if !error.is_data() && error.column() >= line.len() && is_opened && !is_whole => {
                    File::options().write(true).open(path)?.set_len((bytes.len() - line.len()) as u64)?;
                }
                Err(_) => {
                    bail!("line {number} is not a record that `turnstile batch` wrote in UTF-8; give another --out")
                }
            }
        }
        Ok(file)
    }

    fn note(&mut self, Earlier { row, valid, finish, batch }: Earlier, rows: &[Row<'_>]) -> Result<()> {
        ensure!(batch.version == VERSION, "it has format version {}, which needs a newer turnstile", batch.version);
        ensure!(
            batch.settings == self.settings,
            "it comes from a run with another schema, model or settings; repeat that command, or give another --out"
        );
        ensure!(
            rows.get(row.wrapping_sub(1)).is_some_and(|row| hash(row.text) == batch.input),
            "it answers a row {row} that the prompts no longer hold; delete this line to run the row again, or give \
             another --out"
        );
        self.outcomes.insert(row, outcome(valid, finish.as_deref() == Some("length")));
        Ok(())
    }
}

fn outcome(is_valid: bool, is_limited: bool) -> Outcome {
    match (is_valid, is_limited) {
        (_, true) => Outcome::Limited,
        (true, _) => Outcome::Valid,
        _ => Outcome::Failed,
    }
}

fn hash(text: &str) -> String {
    Sha256::digest(text)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
