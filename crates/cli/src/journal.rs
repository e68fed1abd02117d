//! A file with a record a line, added to as work ends, and read back to resume.
//!
//! A record is one write, so a kill can leave at most the start of the last one. Resuming removes nothing else.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::input::BYTE_ORDER_MARK;

pub struct Journal {
    file: File,
    path: PathBuf,
}

/// Where a record is in its file.
#[derive(Clone, Copy, Default)]
pub struct Place {
    offset: u64,
    len: usize,
}

impl Journal {
    /// Hands `take` each record that an earlier run of `command` left. Every record has `first_key` first.
    pub fn open<T: DeserializeOwned>(
        path: &Path,
        command: &str,
        first_key: &str,
        take: impl FnMut(T, Place) -> Result<()>,
    ) -> Result<Self> {
        let opening = format!("{{\"{first_key}\":");
        let file = resume(path, command, opening.as_bytes(), take).with_context(|| path.display().to_string())?;
        Ok(Self { file, path: path.to_owned() })
    }

    pub fn read(&self, place: Place) -> Result<String> {
        let (mut file, mut bytes) = (&self.file, vec![0; place.len]);
        let read = file.seek(SeekFrom::Start(place.offset)).and_then(|_| file.read_exact(&mut bytes));
        read.with_context(|| self.path.display().to_string())?;
        Ok(String::from_utf8(bytes)?)
    }

    pub fn add(&mut self, record: &impl Serialize) -> Result<Place> {
        self.add_line(&serde_json::to_string(record)?)
    }

    pub fn add_line(&mut self, line: &str) -> Result<Place> {
        let mut add = || {
            let offset = self.file.metadata()?.len();
            self.file.write_all(format!("{line}\n").as_bytes()).map(|()| Place { offset, len: line.len() })
        };
        add().with_context(|| self.path.display().to_string())
    }

    /// Waits until all that was added is on the disk.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_all().with_context(|| self.path.display().to_string())
    }

    /// Puts the `line` of each of `items` in the place of all that it holds. A kill leaves either the old records or the new.
    pub fn replace<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        line: impl Fn(&Self, T) -> Result<String>,
    ) -> Result<Vec<Place>> {
        let name = self.path.display().to_string();
        let replace = || -> Result<Vec<Place>> {
            let (mut places, mut offset) = (Vec::new(), 0);
            let file = write_beside(&self.path, |file| {
                for item in items {
                    let line = line(self, item)?;
                    writeln!(file, "{line}")?;
                    places.push(Place { offset, len: line.len() });
                    offset += line.len() as u64 + 1;
                }
                Ok(())
            })?;
            // Windows does not replace a file that is open.
            self.file = file.reopen()?;
            file.persist(self.path.canonicalize()?)?;
            self.file = open_locked(&self.path)?;
            Ok(places)
        };
        replace().context(name)
    }
}

/// Writes a file that can then take the place of `path` in one step, and has its permissions.
pub fn write_beside(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<NamedTempFile> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let create = |temporary: &Path| File::options().read(true).write(true).create_new(true).open(temporary);
    let mut file =
        BufWriter::new(tempfile::Builder::new().make_in(path.parent().context("it has no folder")?, create)?);
    write(&mut file)?;
    let file = file.into_inner()?;
    if let Ok(old) = fs::metadata(path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    Ok(file)
}

fn open_locked(path: &Path) -> Result<File> {
    let file = File::options().read(true).append(true).create(true).open(path)?;
    // Some network file systems have no locks, and a run there is still safe on its own.
    if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        bail!("another run is writing to it; give each run or shard an --out of its own");
    }
    Ok(file)
}

fn resume<T: DeserializeOwned>(
    path: &Path,
    command: &str,
    opening: &[u8],
    mut take: impl FnMut(T, Place) -> Result<()>,
) -> Result<File> {
    let file = open_locked(path)?;
    let (mut reader, mut bytes, mut end) = (BufReader::new(&file), Vec::new(), 0);
    for number in 1.. {
        bytes.clear();
        end += reader.read_until(b'\n', &mut bytes)? as u64;
        let line = bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(&bytes);
        let place = Place { offset: end - line.len() as u64, len: line.trim_ascii_end().len() };
        let (is_whole, is_opened) = (line.ends_with(b"\n"), line.starts_with(opening) || opening.starts_with(line));
        match serde_json::from_slice(line) {
            _ if place.len == 0 => {}
            Ok(record) => {
                take(record, place).with_context(|| format!("line {number}"))?;
                (&file).write_all(if is_whole { b"" } else { b"\n" })?;
            }
            // A number that is cut short is a syntax error.
            Err(error) if !error.is_data() && error.column() >= line.len() && is_opened && !is_whole => {
                File::options().write(true).open(path)?.set_len(place.offset)?;
            }
            Err(_) => {
                bail!("line {number} is not a record that `turnstile {command}` wrote in UTF-8; give another --out")
            }
        }
        if !is_whole {
            break;
        }
    }
    Ok(file)
}
