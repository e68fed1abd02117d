//! A file with a record a line, added to as work ends, and read back to resume.
//!
//! A record is one write, so a kill can leave at most the start of the last one. Nothing else is ever removed.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Journal {
    file: File,
    name: String,
}

impl Journal {
    /// Hands `take` each record that an earlier run of `command` left. Every record has `first_key` first.
    pub fn open<T: DeserializeOwned>(
        path: &Path,
        command: &str,
        first_key: &str,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<Self> {
        let (name, opening) = (path.display().to_string(), format!("{{\"{first_key}\":"));
        Ok(Self { file: resume(path, command, opening.as_bytes(), take).with_context(|| name.clone())?, name })
    }

    pub fn add(&mut self, record: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(record)? + "\n";
        self.file.write_all(line.as_bytes()).with_context(|| self.name.clone())
    }
}

fn resume<T: DeserializeOwned>(
    path: &Path,
    command: &str,
    opening: &[u8],
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<File> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    // Some network file systems have no locks, and a run there is still safe on its own.
    if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        bail!("another run is writing to it; give each run or shard an --out of its own");
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let text = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes);
    for (number, line) in (1..).zip(text.split_inclusive(|&byte| byte == b'\n')) {
        let (is_whole, is_opened) = (line.ends_with(b"\n"), line.starts_with(opening) || opening.starts_with(line));
        match serde_json::from_slice(line) {
            _ if line.trim_ascii().is_empty() => {}
            Ok(record) => {
                take(record).with_context(|| format!("line {number}"))?;
                file.write_all(if is_whole { b"" } else { b"\n" })?;
            }
            // A number that is cut short is a syntax error.
            Err(error) if !error.is_data() && error.column() >= line.len() && is_opened && !is_whole => {
                File::options().write(true).open(path)?.set_len((bytes.len() - line.len()) as u64)?;
            }
            Err(_) => {
                bail!("line {number} is not a record that `turnstile {command}` wrote in UTF-8; give another --out")
            }
        }
    }
    Ok(file)
}
