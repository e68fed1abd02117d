//! Finds a table's delimiter and its header.
//!
//! A delimiter fits if, below any titles, a line of two names or more is followed by rows of as many cells. It is an error if
//! two fit equally. If none does, the first line is the header, and the check of the whole table names the line that is wrong.
//!
//! To take a row for a title would lose it. So a line is one only if it has a single cell, or is a phrase that happens to hold the
//! delimiter, or stands apart above a line with a usual name such as `id`.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use super::delimited::Records;

const DELIMITERS: [u8; 4] = *b",;\t|";
const USUAL_NAMES: [&str; 3] = ["id", "text", "prompt"];
const SAMPLE_RECORDS: usize = 50;
const MOST_TITLES: usize = 10;
/// Of a column's name below a title. A longer one is more likely a row's text.
const MOST_NAME_BYTES: usize = 60;

/// What the user has said of a table.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    pub delimiter: Option<u8>,
    /// From 1. It is 0 if there is no header.
    pub header_line: Option<usize>,
}

pub(super) struct Header {
    pub delimiter: u8,
    /// The lines above it.
    pub titles: Vec<String>,
    /// It is empty if there is none.
    pub bytes: Range<usize>,
    pub columns: Vec<String>,
}

/// The first records of a text under one delimiter, with their places.
struct Sample<'a> {
    text: &'a str,
    delimiter: u8,
    records: Vec<StringRecord>,
    places: Vec<Range<usize>>,
}

/// `usual` is the delimiter that the file's name suggests.
pub(super) fn find(text: &str, given: Dialect, usual: u8) -> Result<Header> {
    let (declared, mut start) = declared_delimiter(text);
    if let Some(line @ 1..) = given.header_line {
        start = text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    }
    let delimiters = given.delimiter.or(declared).map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let samples = Vec::from_iter(delimiters.into_iter().map(|delimiter| Sample::of(text, start, delimiter)));
    let place_in =
        |sample: &Sample<'_>| if given.header_line.is_some() { sample.fits(0).then_some(0) } else { sample.header() };
    let mut fitting = Vec::from_iter(samples.iter().filter_map(|sample| Some((place_in(sample)?, sample))));
    fitting.sort_by_key(|(place, sample)| (sample.width(*place) == 1, *place, sample.delimiter != usual));
    let (place, sample) = match fitting[..] {
        [(first, one), (second, other), ..] if first == second && other.width(second) > 1 => bail!(
            "its cells may be separated by {:?} or by {:?}; say which with --delimiter",
            char::from(one.delimiter),
            char::from(other.delimiter)
        ),
        [best, ..] => best,
        [] => {
            let rank =
                |sample: &&Sample<'_>| (sample.records.first().map(StringRecord::len), sample.delimiter == usual);
            (0, samples.iter().max_by_key(rank).context("there is no delimiter")?)
        }
    };
    let (delimiter, titles) = (sample.delimiter, Vec::new());
    let Some(header) = sample.records.get(place) else {
        return Ok(Header { delimiter, titles, bytes: text.len()..text.len(), columns: Vec::new() });
    };
    if given.header_line == Some(0) {
        let name = |number| if header.len() == 1 { "text".to_owned() } else { format!("column{number}") };
        return Ok(Header { delimiter, titles, bytes: start..start, columns: (1..=header.len()).map(name).collect() });
    }
    ensure!(
        given.header_line.is_some() || !sample.reads_like_a_row(place),
        "{:.60?} reads like a row, and not like a header; give --header-line 0 if there is none, or else the number of its line",
        sample.line(place)
    );
    let titles = (0..place).map(|above| sample.line(above).to_owned()).collect();
    Ok(Header { delimiter, titles, bytes: sample.places[place].clone(), columns: names(header)? })
}

/// For a text whose name does not say what it is.
pub(super) fn is_plainly_a_table(text: &str) -> bool {
    let is_table = |sample: Sample<'_>| {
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

impl<'a> Sample<'a> {
    fn of(text: &'a str, start: usize, delimiter: u8) -> Self {
        let mut sample = Self { text, delimiter, records: Vec::new(), places: Vec::new() };
        let mut reader = Records::new(text, start, delimiter);
        while sample.records.len() < SAMPLE_RECORDS
            && let Some(bytes) = reader.advance()
        {
            sample.records.push(reader.record.clone());
            sample.places.push(bytes);
        }
        sample
    }

    fn line(&self, place: usize) -> &'a str {
        self.text[self.places[place].clone()].trim_end_matches(['\r', '\n', char::from(self.delimiter)])
    }

    /// Less the empty cells at its end.
    fn width(&self, place: usize) -> usize {
        self.records[place]
            .iter()
            .enumerate()
            .filter(|(_, cell)| !cell.trim().is_empty())
            .last()
            .map_or(0, |(last, _)| last + 1)
    }

    /// Whether the records below this one have its cells, and no more, and it has several.
    fn fits(&self, place: usize) -> bool {
        place < self.records.len() && self.width(place) >= 2 && self.holds_its_rows(place)
    }

    fn holds_its_rows(&self, place: usize) -> bool {
        let width = self.width(place);
        (place + 1..self.records.len()).all(|row| self.records[row].len() >= width && self.width(row) <= width)
    }

    fn has_a_usual_name(&self, place: usize) -> bool {
        self.records[place].iter().any(|cell| USUAL_NAMES.iter().any(|name| name.eq_ignore_ascii_case(cell.trim())))
    }

    fn has_a_blank_line_above(&self, place: usize) -> bool {
        let end_above = self.places[place - 1].start + self.line(place - 1).len();
        super::with_plain_line_ends(&self.text[end_above..self.places[place].start]).matches('\n').count() > 1
    }

    /// The place of the header, if the delimiter fits.
    fn header(&self) -> Option<usize> {
        let places = || 0..self.records.len().min(MOST_TITLES + 1);
        let has_names = |place: usize| place + 1 < self.records.len() && self.records[place].iter().all(is_name);
        let stands_apart = |place: usize| {
            self.has_a_blank_line_above(place) || (0..place).all(|above| self.width(above) < self.width(place))
        };
        let usual = places().find(|&place| self.has_a_usual_name(place));
        if let Some(place @ 1..) = usual.filter(|&place| has_names(place) && self.holds_its_rows(place))
            && stands_apart(place)
        {
            return Some(place);
        }
        let place = places().find(|&place| self.has_a_usual_name(place) || !self.is_title(place))?;
        (self.fits(place) && (place == 0 || has_names(place))).then_some(place)
    }

    fn is_title(&self, place: usize) -> bool {
        let (record, later) = (&self.records[place], &self.records[place + 1..]);
        let has_spaces = |record: &StringRecord| record.iter().skip(1).any(|cell| cell.starts_with(' '));
        let is_phrase =
            has_spaces(record) && later.len() > 1 && !later[..2].iter().any(has_spaces) && later[0].iter().all(is_name);
        // One word in lower case, right above the rest, is a column's name, whose texts hold the delimiter.
        let is_a_column =
            || record[0].chars().all(|c| c.is_lowercase() || c == '_') && !self.has_a_blank_line_above(place + 1);
        is_phrase || (self.width(place) == 1 && !later.is_empty() && !is_a_column())
    }

    fn reads_like_a_row(&self, place: usize) -> bool {
        let is_numbered = |record: &StringRecord| record[0].trim().parse::<u64>().is_ok();
        let is_a_sentence =
            |cell: &str| cell.split_whitespace().count() >= 4 && !cell.trim_end().ends_with(['?', ':', ')']);
        let (header, next) = (&self.records[place], self.records.get(place + 1));
        let is_a_label = self.width(place) <= 2 && header[0].trim_end().ends_with(':');
        !self.has_a_usual_name(place)
            && (is_a_label
                || header.iter().any(is_a_sentence)
                || (is_numbered(header) && next.is_some_and(is_numbered)))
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
