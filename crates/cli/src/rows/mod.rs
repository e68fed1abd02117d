//! The rows that `batch` and `classify` work through, from JSON Lines, a table or a folder.
//!
//! A row is parsed when its turn comes.

mod delimited;
mod folder;
mod header;
mod line;
mod spool;

use std::cell::OnceCell;
use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use turnstile::internal::Cells;

use crate::input::{BYTE_ORDER_MARK, Input, Reader, WHITESPACE};
use crate::output::note;
use crate::results::Key;
use delimited::Delimited;
use folder::TextFile;
pub use header::Dialect;
pub use line::{Fields, Line, field};
use spool::{READABLE, Spool};

/// How many rows are looked at to tell which column holds the text.
const SAMPLE_ROWS: usize = 100;

pub struct Rows {
    /// What to call the input in a message.
    pub name: String,
    form: Form,
    count: usize,
    columns: OnceCell<Vec<String>>,
    /// The columns on which an answer depends. There are none if each row is a request.
    used: Option<Vec<String>>,
    /// What else their keys depend on.
    in_keys: String,
}

enum Form {
    /// With their number, and the encoding in which some of them are not valid.
    Lines(Spool, usize, Option<&'static str>),
    Delimited(Delimited),
    Files(Vec<TextFile>),
}

pub struct Row<'a> {
    /// Its place among the rows, from 1.
    pub number: usize,
    rows: &'a Rows,
    content: Content<'a>,
}

enum Content<'a> {
    /// This and a record come with the line on which they start.
    Line(String, usize),
    Record(StringRecord, usize),
    File(&'a TextFile),
}

impl Rows {
    /// In a folder, a file that `is_ours` is no row.
    pub fn read(reader: &mut Reader, path: &Path, dialect: Dialect, is_ours: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let (name, form) = if path.is_dir() {
            (path.display().to_string(), Form::Files(folder::read(reader, path, is_ours)?))
        } else {
            let (input, malformed) = reader.damaged_file(path)?;
            (input.name.clone(), Form::of_file(input, malformed, &extension(path), dialect)?)
        };
        let count = match &form {
            Form::Lines(_, count, _) => *count,
            Form::Delimited(table) => table.lines.len(),
            Form::Files(files) => files.len(),
        };
        Ok(Self { name, form, count, columns: OnceCell::new(), used: None, in_keys: String::new() })
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        let contents: Box<dyn Iterator<Item = Content<'_>>> = match &self.form {
            Form::Lines(spool, ..) => {
                let lines = spool.reader().lines().map(|text| text.expect(READABLE)).zip(1..);
                Box::new(
                    lines
                        .filter(|(text, _)| !Line::trimmed(text).is_empty())
                        .map(|(text, line)| Content::Line(text, line)),
                )
            }
            Form::Delimited(table) => Box::new(table.records().map(|(record, line)| Content::Record(record, line))),
            Form::Files(files) => Box::new(files.iter().map(Content::File)),
        };
        (1..).zip(contents).map(|(number, content)| Row { number, rows: self, content })
    }

    /// False unless the input is JSON Lines.
    pub fn has_a_line(&self, test: impl Fn(&Line<'_>) -> bool) -> bool {
        matches!(self.form, Form::Lines(..)) && self.iter().any(|row| row.line().is_some_and(|line| test(&line)))
    }

    /// Whether the rows have our own fields, such as `prompt`, and not only the user's.
    pub fn are_requests(&self) -> bool {
        matches!(self.form, Form::Lines(..))
            && (self.has_a_line(|line| line.is_a_request()) || self.columns().is_empty())
    }

    /// In JSON Lines, every key that some row has.
    pub fn columns(&self) -> &[String] {
        self.columns.get_or_init(|| match &self.form {
            Form::Lines(..) => {
                let mut keys = Vec::new();
                for row in self.iter() {
                    row.line().inspect(|line| line.add_keys(&mut keys));
                }
                keys
            }
            Form::Delimited(table) => table.columns.clone(),
            Form::Files(_) => vec!["name".to_owned(), "text".to_owned()],
        })
    }

    /// The cells of the first rows.
    pub fn sample(&self) -> Vec<Cells> {
        self.iter().take(SAMPLE_ROWS).filter_map(|row| row.cells().ok()).collect()
    }

    /// Says that the answers depend on only these columns.
    pub fn use_only<'a>(&mut self, columns: impl IntoIterator<Item = &'a String>) {
        // Their order in the input changes nothing.
        self.used.insert(columns.into_iter().cloned().collect()).sort();
    }

    /// Makes each row a changed one whenever `text` changes.
    pub fn add_to_keys(&mut self, text: &str) {
        self.in_keys.push_str(text);
    }

    /// Hands `take` each row's cells, and the one that holds its answer.
    pub fn examples(
        reader: &mut Reader,
        path: &Path,
        mut take: impl FnMut(&Cells, Answer<'_>) -> Result<()>,
    ) -> Result<()> {
        let rows = Self::read(reader, path, Dialect::default(), &|_| false)?;
        ensure!(rows.len() > 0, "{} holds no examples", rows.name);
        for row in rows.iter() {
            let mut take = || {
                let cells = row.cells()?;
                match (cells.get("answer").context("it has no column \"answer\"")?, &row.content) {
                    (Value::String(text), Content::Record(..)) => take(&cells, Answer::Cell(text)),
                    (value, _) => take(&cells, Answer::Json(value)),
                }
            };
            take().with_context(|| row.place())?;
        }
        Ok(())
    }
}

/// The answer of a worked example.
pub enum Answer<'a> {
    Json(&'a Value),
    /// From a table, where it may be plain text or JSON text.
    Cell(&'a str),
}

impl Form {
    fn of_file(input: Input, malformed: Option<&'static str>, extension: &str, dialect: Dialect) -> Result<Self> {
        let first = input.lines().next().map_or("", |(_, line)| line.trim_matches(WHITESPACE));
        let is_object = |line: &str| line.starts_with('{') && serde_json::from_str::<IgnoredAny>(line).is_ok();
        let is_string = |line: &str| serde_json::from_str::<String>(line).is_ok();
        let usual = match extension {
            "csv" => Some(b','),
            "tsv" | "tab" => Some(b'\t'),
            _ => None,
        };
        let is_a_table = dialect.delimiter.is_some() || dialect.header_line.is_some();
        let is_json = match extension {
            _ if is_a_table || first.contains('\0') => false,
            "json" | "jsonl" | "ndjson" => true,
            _ if usual.is_some() => is_object(first),
            _ => {
                first.is_empty()
                    || first.starts_with('{')
                    || first == "["
                    || first.starts_with("[{")
                    || is_string(first)
            }
        };
        if is_json {
            ensure!(
                serde_json::from_str::<Vec<IgnoredAny>>(&input.text).is_err(),
                "{} is one JSON array, and has to be JSON Lines, with a row on each line; `jq -c '.[]'` converts it",
                input.name
            );
            ensure!(
                first != "{" || serde_json::from_str::<IgnoredAny>(&input.text).is_err(),
                "{} is one JSON object on many lines, and has to have a row on each line; `jq -c .` converts it",
                input.name
            );
            ensure!(!first.contains("}\r{"), "{} ends its lines with CR alone; save it with LF or CRLF", input.name);
            return Ok(Self::Lines(Spool::of(&input.text)?, input.lines().count(), malformed));
        }
        check_is_text(&input, malformed)?;
        if usual.is_some() || is_a_table || header::is_plainly_a_table(&input.text) {
            return Delimited::read(input, dialect, usual.unwrap_or(b',')).map(Self::Delimited);
        }
        note(format_args!("{} is neither JSON Lines nor a table, so all of it is one row", input.name));
        let name = Path::new(&input.name).file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self::Files(vec![TextFile::new(name, input)]))
    }
}

/// In lower case, and less any `.gz`.
pub fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.').map_or_else(String::new, |(_, end)| end.to_owned())
}

fn check_is_text(input: &Input, malformed: Option<&str>) -> Result<()> {
    let Input { name, text } = input;
    if text.starts_with("%PDF-") {
        bail!("{name} is a PDF, and not text; extract its text first, as with pdftotext");
    }
    if text.starts_with("PK\x03\x04") {
        bail!("{name} is a workbook, a document or an archive, and not text; save it as CSV or as plain text");
    }
    ensure!(!text.contains('\0'), "{name} is not text, or is UTF-16 with no byte-order mark: it holds zero bytes");
    input.check_encoding(malformed)
}

impl Row<'_> {
    /// Where it is, for a message.
    pub fn place(&self) -> String {
        match &self.content {
            Content::Line(_, line) | Content::Record(_, line) => format!("{}: line {line}", self.rows.name),
            Content::File(file) => file.path.clone(),
        }
    }

    pub fn line(&self) -> Option<Line<'_>> {
        match (&self.content, &self.rows.form) {
            (Content::Line(text, _), Form::Lines(.., malformed)) => Some(Line::new(text, *malformed)),
            _ => None,
        }
    }

    /// As it was written, so that a number of any size is kept.
    pub fn id(&self) -> Option<Box<RawValue>> {
        match self.line() {
            Some(line) => line.id().map(ToOwned::to_owned),
            None => to_raw_value(self.plain_id()?).ok(),
        }
    }

    /// That of a row which is no line.
    fn plain_id(&self) -> Option<&str> {
        let is_a_file = matches!(self.content, Content::File(_));
        let column = self.rows.columns().iter().position(|column| is_a_file || column.eq_ignore_ascii_case("id"))?;
        Some(self.plain_cell(column)).filter(|id| !id.is_empty())
    }

    fn plain_cell(&self, column: usize) -> &str {
        match &self.content {
            Content::Record(record, _) => &record[column],
            Content::File(file) => [&file.name, &file.text][column],
            Content::Line(..) => "",
        }
    }

    pub fn cells(&self) -> Result<Cells> {
        match self.line() {
            Some(line) => line.cells(),
            None => Ok(self.rows.columns().iter().cloned().zip(self.texts().into_iter().map(Value::from)).collect()),
        }
    }

    /// Its cells as a table has them, one for each column.
    pub fn texts(&self) -> Vec<String> {
        let columns = self.rows.columns();
        match self.line() {
            Some(line) => line.texts(columns),
            None => (0..columns.len()).map(|column| with_plain_line_ends(self.plain_cell(column))).collect(),
        }
    }

    /// The texts on which its answer depends, by name. Its spans are in these.
    pub fn input(&self) -> Cells {
        let Some(used) = &self.rows.used else {
            return self.line().map(|line| line.texts_of_request()).unwrap_or_default();
        };
        let mut cells = self.cells().unwrap_or_default();
        cells.retain(|column, _| used.contains(column));
        cells
    }

    /// It changes with the row's id and with what its answer depends on, and with nothing else. It is part of the stored format.
    pub fn key(&self) -> Key {
        let (used, in_keys) = (self.rows.used.iter().flatten(), self.rows.in_keys.as_str());
        let Some(line) = self.line() else {
            let place = |name| self.rows.columns().iter().position(|column| column == name);
            let cells = used.filter_map(place).map(|column| with_plain_line_ends(self.plain_cell(column)));
            return Key::of_parts(
                [in_keys, self.plain_id().unwrap_or_default()].map(str::to_owned).into_iter().chain(cells),
            );
        };
        match self.rows.used.as_ref().map(|_| line.fields()) {
            Some(Ok(fields)) => {
                let cell = |name: &str| fields.get(name).map_or("", |value| value.get());
                Key::of_parts([in_keys, cell("id")].into_iter().chain(used.map(|name| cell(name))))
            }
            _ => Key::of(line.text),
        }
    }

    /// In version 1 of the results, a line kept the byte-order mark of a joined file.
    pub fn key_with_a_mark(&self) -> Option<Key> {
        self.line().map(|line| Key::of(&format!("{BYTE_ORDER_MARK}{}", line.text)))
    }
}

/// How an editor ends lines should not change an answer.
fn with_plain_line_ends(text: &str) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.to_owned() }
}
