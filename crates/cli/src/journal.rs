//! A file with a record a line, added to as work ends, and read back to resume.
//!
//! A record is one write, so a kill can leave at most the start of the last one. Resuming removes nothing else.

use std::fs::{File, TryLockError};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::input::{BYTE_ORDER_MARK, STDIN};

pub struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    /// Hands `take` each record that an earlier run of `command` left. Every record has `first_key` first.
    pub fn open<T: DeserializeOwned>(
        path: &Path,
        command: &str,
        first_key: &str,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<Self> {
        let opening = format!("{{\"{first_key}\":");
        let file = resume(path, command, opening.as_bytes(), take).with_context(|| path.display().to_string())?;
        Ok(Self { file, path: path.to_owned() })
    }

    /// Opens the value of `--out`, whose records start with `id`. There is no journal for standard output.
    pub fn for_out<T: DeserializeOwned>(
        path: &Path,
        command: &str,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<Option<Self>> {
        if path == STDIN {
            return Ok(None);
        }
        let (name, is_gzip) = (path.display(), path.extension().is_some_and(|extension| extension == "gz"));
        ensure!(!is_gzip, "{name}: results are not compressed; leave out the .gz");
        ensure!(!path.exists() || path.is_file(), "{name}: it is not a file; give one, or - for standard output");
        Self::open(path, command, "id", take).map(Some)
    }

    /// Puts `records` in the place of all that it holds. A kill leaves either the old ones or the new ones.
    pub fn replace(self, records: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        let replace = || -> Result<()> {
            let path = self.path.canonicalize()?;
            let mut file = BufWriter::new(NamedTempFile::new_in(path.parent().context("it has no folder")?)?);
            for record in records {
                writeln!(file, "{}", serde_json::to_string(&record)?)?;
            }
            let file = file.into_inner()?;
            file.as_file().set_permissions(self.file.metadata()?.permissions())?;
            file.as_file().sync_all()?;
            // Windows does not replace a file that is open.
            drop(self.file);
            Ok(file.persist(path).map(drop)?)
        };
        replace().with_context(|| self.path.display().to_string())
    }

    pub fn add(&mut self, record: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(record)? + "\n";
        self.file.write_all(line.as_bytes()).with_context(|| self.path.display().to_string())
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
    for (number, line) in (1..).zip(bytes.split_inclusive(|&byte| byte == b'\n')) {
        let line = line.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(line);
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
