//! Finds a table's delimiter and its header.
//!
//! A delimiter fits if, below any titles, a line of two cells or more is followed by rows of as many. It is an error if two
//! fit equally. If none does, the first line is the header, and the check of the whole table names the line that is wrong.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use super::delimited::Records;

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_RECORDS: usize = 50;
const MOST_TITLES: usize = 10;
/// Of a column's name below a title. A longer one is more likely a row's text.
const MOST_NAME_BYTES: usize = 60;

pub(super) struct Header {
    pub delimiter: u8,
    /// The lines above it.
    pub titles: Vec<String>,
    pub bytes: Range<usize>,
    pub columns: Vec<String>,
}

/// The first records of a text under one delimiter, with their places.
struct Sample {
    delimiter: u8,
    records: Vec<StringRecord>,
    places: Vec<Range<usize>>,
}

pub(super) fn find(text: &str, given: Option<u8>, usual: u8) -> Result<Header> {
    let (declared, start) = declared_delimiter(text);
    let delimiters = given.or(declared).map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let samples = Vec::from_iter(delimiters.into_iter().map(|delimiter| Sample::of(text, start, delimiter)));
    let mut fitting = Vec::from_iter(samples.iter().filter_map(|sample| Some((sample.header()?, sample))));
    fitting.sort_by_key(|(place, _)| *place);
    let (place, sample) = match fitting[..] {
        [(first, one), (second, other), ..] if first == second => bail!(
            "its cells may be separated by {:?} or by {:?}; say which with --delimiter",
            char::from(one.delimiter),
            char::from(other.delimiter)
        ),
        [best, ..] => best,
        [] => {
            let rank = |sample: &&Sample| (sample.records.first().map(StringRecord::len), sample.delimiter == usual);
            (0, samples.iter().max_by_key(rank).context("there is no delimiter")?)
        }
    };
    let Some(header) = sample.records.get(place) else {
        return Ok(Header { delimiter: usual, titles: Vec::new(), bytes: text.len()..text.len(), columns: Vec::new() });
    };
    let is_number = |record: &StringRecord| record[0].trim().parse::<u64>().is_ok();
    ensure!(
        !(is_number(header) && sample.records.get(place + 1).is_some_and(is_number)),
        "its first line starts with a number, as its rows do; add a header that names the columns"
    );
    let title = |bytes: &Range<usize>| {
        text[bytes.clone()].trim_end_matches(['\r', '\n', char::from(sample.delimiter)]).to_owned()
    };
    let titles = sample.places[..place].iter().map(title).collect();
    Ok(Header { delimiter: sample.delimiter, titles, bytes: sample.places[place].clone(), columns: names(header)? })
}

/// For a text whose name does not say what it is.
pub(super) fn is_plainly_a_table(text: &str) -> bool {
    let is_table = |sample: Sample| {
        sample.header() == Some(0)
            && sample.records.len() > 1
            && sample.records[0].iter().all(|cell| is_name(cell) && !cell.is_empty())
    };
    declared_delimiter(text).0.is_some()
        || DELIMITERS.into_iter().any(|delimiter| is_table(Sample::of(text, 0, delimiter)))
}

/// Excel reads a first line such as `sep=;`. This also gives where the rest starts.
fn declared_delimiter(text: &str) -> (Option<u8>, usize) {
    let line = text.lines().next().unwrap_or_default();
    match line.trim_matches('"').as_bytes() {
        [b's', b'e', b'p', b'=', delimiter] => (Some(*delimiter), line.len()),
        _ => (None, 0),
    }
}

impl Sample {
    fn of(text: &str, start: usize, delimiter: u8) -> Self {
        let (mut reader, mut sample) =
            (Records::new(text, start, delimiter), Self { delimiter, records: Vec::new(), places: Vec::new() });
        while sample.records.len() < SAMPLE_RECORDS
            && let Some(bytes) = reader.advance()
        {
            sample.records.push(reader.record.clone());
            sample.places.push(bytes);
        }
        sample
    }

    /// The place of the header, if the delimiter fits.
    fn header(&self) -> Option<usize> {
        let width = self.records.last()?.len();
        let place = (0..self.records.len().min(MOST_TITLES + 1)).find(|&place| !self.is_title(place, width))?;
        let (header, rows) = (&self.records[place], &self.records[place + 1..]);
        let is_sure = place == 0 || (!rows.is_empty() && header.iter().all(is_name) && !self.is_one_column());
        (width >= 2 && is_sure && header.len() == width && rows.iter().all(|row| row.len() == width)).then_some(place)
    }

    /// A title is narrower than the table, or is padded to its width, or is a phrase that happens to hold the delimiter.
    fn is_title(&self, place: usize, width: usize) -> bool {
        let (record, later) = (&self.records[place], &self.records[place + 1..]);
        let has_more_cells = |record: &StringRecord| record.iter().skip(1).any(|cell| !cell.trim().is_empty());
        let has_spaces = |record: &StringRecord| record.iter().skip(1).any(|cell| cell.starts_with(' '));
        let is_phrase =
            has_spaces(record) && later.len() > 1 && !later[..2].iter().any(has_spaces) && later[0].iter().all(is_name);
        record.len() < width || (!has_more_cells(record) && later.iter().any(has_more_cells)) || is_phrase
    }

    /// One word in lower case, right above the rest, is a column's name, whose texts hold the delimiter.
    fn is_one_column(&self) -> bool {
        let first = &self.records[0];
        first.len() == 1
            && first[0].chars().all(|c| c.is_lowercase() || c == '_')
            && self.places[1].start <= self.places[0].end + 1
    }
}

fn is_name(cell: &str) -> bool {
    cell.len() <= MOST_NAME_BYTES && !cell.starts_with(' ') && !cell.contains('\n') && cell.parse::<u64>().is_err()
}

/// A spreadsheet may save empty cells after the last column.
fn names(header: &StringRecord) -> Result<Vec<String>> {
    let mut names = Vec::from_iter(header.iter().map(|name| super::with_plain_line_ends(name.trim())));
    names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
    for place in 0..names.len() {
        if names[place].is_empty() {
            names[place] = format!("column {}", place + 1);
        }
        ensure!(
            !names[..place].contains(&names[place]),
            "its header has the column {:?} twice; rename one",
            names[place]
        );
    }
    Ok(names)
}
