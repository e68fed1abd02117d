//! Writes the table: the input's columns, then the fields, then what to distrust.

use std::borrow::Cow;
use std::fs;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use turnstile::internal::{Layout, Remarks, text_of};

use crate::input::BYTE_ORDER_MARK;
use crate::journal::write_beside;
use crate::output::note;
use crate::rows::{Rows, extension};

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// `record` gives that of a row, by its number.
pub(super) fn write(
    path: &Path,
    rows: &Rows,
    mut layout: Layout,
    record: impl Fn(usize) -> Result<Option<Remarks>>,
) -> Result<()> {
    let mut last = 0;
    for number in 1..=rows.len() {
        if let Some(remarks) = record(number)? {
            layout.widen(&remarks.value);
            last = number;
        }
    }
    let delimiter = if extension(path) == "tsv" { b'\t' } else { b',' };
    let mut table = csv::WriterBuilder::new().delimiter(delimiter).from_writer(BufWriter::new(tempfile::tempfile()?));
    let mut is_ascii = true;
    let mut add = |own: &[String], added: &[Value]| {
        let cells = Vec::from_iter(own.iter().map(Cow::from).chain(added.iter().map(text_of)).map(without_formula));
        is_ascii &= cells.iter().all(|cell| cell.is_ascii());
        table.write_record(cells.iter().map(|cell| cell.as_bytes()))
    };
    add(rows.columns(), &Vec::from_iter(layout.header(rows.columns()).into_iter().map(Value::from)))?;
    for row in rows.iter().take(last) {
        let Some(remarks) = record(row.number)? else { continue };
        let own = row.texts();
        for added in layout.rows(&remarks) {
            add(&own, &added)?;
        }
    }

    let mut body = table.into_inner().map_err(|error| error.into_error())?.into_inner()?;
    body.rewind()?;
    let new = write_beside(path, |file| {
        // Without the mark Excel reads the file in the system's legacy encoding.
        file.write_all(if is_ascii { "" } else { BYTE_ORDER_MARK }.as_bytes())?;
        Ok(io::copy(&mut body, file).map(drop)?)
    })?;
    let hash = hash_of(new.path())?;
    if fs::metadata(path).is_ok_and(|old| old.len() > 0) && !is_as_written(path) && hash_of(path)? != hash {
        let names = (1..).map(|number| path.with_added_extension(format!("edited-{number}.{}", extension(path))));
        let kept = { names }.find(|name| !name.exists()).context("there is no free name")?;
        fs::copy(path, &kept)?;
        note(format_args!("{} was changed since it was written, so it is kept as {}", path.display(), kept.display()));
    }
    new.persist(path.canonicalize().unwrap_or_else(|_| path.to_owned()))?;
    Ok(fs::write(hash_file(path), hash)?)
}

/// Whether nobody has changed it since.
pub(super) fn is_as_written(path: &Path) -> bool {
    fs::read_to_string(hash_file(path)).is_ok_and(|stored| hash_of(path).is_ok_and(|hash| hash == stored))
}

fn hash_file(table: &Path) -> PathBuf {
    table.with_file_name(format!(".{}.sha256", table.file_name().unwrap_or_default().display()))
}

fn hash_of(path: &Path) -> io::Result<String> {
    struct Hashing(Sha256);
    impl Write for Hashing {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.update(bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut hashing = Hashing(Sha256::new());
    io::copy(&mut fs::File::open(path)?, &mut hashing)?;
    Ok(hex::encode(hashing.0.finalize()))
}

/// An apostrophe keeps it text. A signed number is no formula, and stays a number.
pub fn without_formula(cell: Cow<'_, str>) -> Cow<'_, str> {
    let is_number = |digits: &str| {
        digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') && digits.replace(',', "").parse::<f64>().is_ok()
    };
    let is_formula =
        cell.trim_start().starts_with(FORMULA_SIGNS) && !cell.strip_prefix(['+', '-']).is_some_and(is_number);
    if is_formula { format!("'{cell}").into() } else { cell }
}

/// What a record of either command says. The document of `classify` is its label and the probabilities.
pub fn remarks_in(line: &str) -> Result<Remarks> {
    #[derive(Deserialize)]
    struct Labelled {
        classify: Option<IgnoredAny>,
        label: Option<String>,
        probabilities: Option<Map<String, Value>>,
        error: Option<String>,
    }
    Ok(match serde_json::from_str(line)? {
        Labelled { classify: None, .. } => serde_json::from_str(line)?,
        Labelled { label: Some(label), probabilities: Some(probabilities), .. } => {
            let confidence = probabilities.get(&label).and_then(Value::as_f64).map(|it| ("/label".to_owned(), it));
            Remarks::of(json!({"label": label, "probabilities": probabilities}), None, confidence)
        }
        Labelled { error, .. } => Remarks::of(Value::Null, error, None),
    })
}
