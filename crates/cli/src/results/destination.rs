//! The files that `--out` stands for.

use std::fmt;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Summary, table};
use crate::input::{BYTE_ORDER_MARK, Reader, STDIN};
use crate::output::note;
use crate::rows::extension;

#[derive(Default)]
pub struct Destination {
    /// There is none for standard output.
    pub(super) journal: Option<PathBuf>,
    pub(super) table: Option<PathBuf>,
}

impl Destination {
    pub fn new(out: Option<&Path>) -> Result<Self> {
        let Some(out) = out.filter(|out| *out != STDIN) else { return Ok(Self::default()) };
        let (name, ending) = (out.display(), out.extension().unwrap_or_default().to_string_lossy().to_lowercase());
        ensure!(ending != "gz", "{name}: results are not compressed; leave out the .gz");
        ensure!(!out.exists() || out.is_file(), "{name}: it is not a file; give one, or - for standard output");
        ensure!(
            out.exists() || !["xlsx", "xls", "ods", "parquet"].contains(&&*ending),
            "{name}: a table is written as .csv or .tsv, which spreadsheets open; Python's Engine.table gives other formats"
        );
        let journal = journal_of(out);
        if journal == out && is_named_as_a_table(out) {
            note(format_args!(
                "{name} holds JSON Lines, and goes on as that; for a table, rename it to {name}.jsonl first"
            ));
        }
        Ok(Self { table: (journal != out).then(|| out.to_owned()), journal: Some(journal) })
    }

    pub fn is_standard_output(&self) -> bool {
        self.journal.is_none()
    }

    pub fn has_table(&self) -> bool {
        self.table.is_some()
    }

    /// Fails if a run would write over one of its inputs, or over anything else that it did not make.
    pub fn check(&self, reader: &Reader) -> Result<()> {
        for path in [&self.table, &self.journal].into_iter().flatten() {
            ensure!(
                !reader.has_read(path),
                "{} is an input of this command, and is not overwritten; give another --out",
                path.display()
            );
        }
        let (Some(table), Some(journal)) = (&self.table, &self.journal) else { return Ok(()) };
        let is_filled = |path: &Path| fs::metadata(path).is_ok_and(|file| file.len() > 0);
        ensure!(
            !is_filled(table) || is_filled(journal) || table::is_as_written(table),
            "{} is there already, and is not a table as turnstile wrote it; remove it, or give another --out",
            table.display()
        );
        Ok(())
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.journal.as_deref().unwrap_or(Path::new("standard output")).display().fmt(f)
    }
}

/// Whether some run has written that file, or `review` has: it is a journal, or is named after one.
pub fn is_a_result(path: &Path) -> bool {
    let stem = path.with_extension("");
    let is_derived = match &*extension(path) {
        "html" => is_a_result(&stem),
        "superseded" => true,
        "csv" | "tsv" if extension(&stem).starts_with("edited-") => is_a_result(&stem.with_extension("")),
        "csv" | "tsv" => is_a_result(&path.with_added_extension("jsonl")),
        "jsonl" => is_named_as_a_table(&stem) && fs::metadata(path).is_ok_and(|file| file.len() == 0),
        _ => false,
    };
    let first_line = || BufReader::new(File::open(path).ok()?).lines().next()?.ok();
    is_derived || first_line().is_some_and(|line| serde_json::from_str::<Summary>(&line).is_ok())
}

/// The file with the records. Earlier releases wrote them under any name.
pub fn journal_of(out: &Path) -> PathBuf {
    let mut start = Vec::new();
    let is_read = File::open(out).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok();
    let holds_records = is_read
        && start.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(&start).trim_ascii_start().starts_with(b"{\"");
    if is_named_as_a_table(out) && !holds_records { out.with_added_extension("jsonl") } else { out.to_owned() }
}

/// The file with the records that no longer answer a row.
pub(super) fn superseded_of(journal: &Path) -> PathBuf {
    journal.with_added_extension("superseded")
}

fn is_named_as_a_table(path: &Path) -> bool {
    ["csv", "tsv"].contains(&&*extension(path))
}
