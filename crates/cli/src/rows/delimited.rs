//! CSV and TSV. The whole table is checked when it is read, since one stray quote or separator shifts all that follows.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use csv::{Reader, ReaderBuilder, StringRecord};

use super::header::{self, Dialect, Header};
use crate::input::Input;
use crate::output::note;

pub(super) struct Delimited {
    text: String,
    delimiter: u8,
    /// Where the line after the header starts.
    body: usize,
    pub columns: Vec<String>,
    pub count: usize,
}

impl Delimited {
    pub(super) fn read(Input { name, text }: Input, given: Dialect, usual: u8) -> Result<Self> {
        let Header { delimiter, titles, bytes, columns } = header::find(&text, given, usual).context(name.clone())?;
        for title in titles {
            note(format_args!("{name}: {title:.80?} is taken for a title above the header"));
        }
        let mut table = Self { text, delimiter, body: bytes.end, columns, count: 0 };
        table.count = table.check(bytes.start).context(name)? - usize::from(!bytes.is_empty());
        Ok(table)
    }

    /// Each row, with the line on which it starts.
    pub(super) fn records(&self) -> impl Iterator<Item = (StringRecord, usize)> {
        let mut records = Records::new(&self.text, self.body, self.delimiter);
        let (mut counted, mut line) = (0, 1);
        std::iter::from_fn(move || {
            let start = records.advance()?.start;
            line += self.text[counted..start].matches('\n').count();
            counted = start;
            Some((records.record.clone(), line))
        })
    }

    /// Reads from the header on, and gives the number of records.
    fn check(&self, header: usize) -> Result<usize> {
        let (mut records, mut count, width) = (Records::new(&self.text, header, self.delimiter), 0, self.columns.len());
        while let Some(bytes) = records.advance() {
            let line = || self.text[..bytes.start].matches('\n').count() + 1;
            if let Some(fault) = fault_of_quoting(self.text[bytes.clone()].as_bytes(), self.delimiter) {
                bail!("line {}: {fault}; within a quoted cell, write a quote as \"\"", line());
            }
            let cells = records.record.len();
            ensure!(
                cells >= width && records.record.iter().skip(width).all(|cell| cell.trim().is_empty()),
                "line {} has {cells} {}, and the header has {width}; put quotes around a cell that holds {:?} or a line break{}",
                line(),
                if cells == 1 { "cell" } else { "cells" },
                char::from(self.delimiter),
                if count < 5 { ", or give --header-line if the header is further down" } else { "" },
            );
            count += 1;
        }
        Ok(count)
    }
}

/// Goes through the records that are not blank.
pub(super) struct Records<'a> {
    text: &'a str,
    start: usize,
    reader: Reader<&'a [u8]>,
    pub record: StringRecord,
}

impl<'a> Records<'a> {
    pub(super) fn new(text: &'a str, start: usize, delimiter: u8) -> Self {
        let bytes = &text.as_bytes()[start..];
        let reader = ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(bytes);
        Self { text, start, reader, record: StringRecord::new() }
    }

    /// Reads the next into `record`, and says where it is in the text.
    pub(super) fn advance(&mut self) -> Option<Range<usize>> {
        loop {
            let before = self.start + self.reader.position().byte() as usize;
            if !self.reader.read_record(&mut self.record).expect("valid text in memory can be read") {
                return None;
            }
            if !self.record.as_slice().trim().is_empty() {
                let end = self.start + self.reader.position().byte() as usize;
                return Some(end - self.text[before..end].trim_start_matches(['\r', '\n']).len()..end);
            }
        }
    }
}

/// The parser takes any quoting, and would join rows in silence after a quote that is not closed.
fn fault_of_quoting(record: &[u8], delimiter: u8) -> Option<&'static str> {
    #[derive(Clone, Copy)]
    enum State {
        CellStart,
        Plain,
        Quoted,
        /// It ends the cell, unless another follows.
        AfterQuote,
    }
    if !record.contains(&b'"') {
        return None;
    }
    let mut state = State::CellStart;
    for &byte in record {
        state = match (state, byte) {
            (State::Quoted, b'"') => State::AfterQuote,
            (State::Quoted, _) | (State::CellStart | State::AfterQuote, b'"') => State::Quoted,
            (_, b'\r' | b'\n') => State::CellStart,
            _ if byte == delimiter => State::CellStart,
            (State::AfterQuote, _) => return Some("a cell goes on after its closing quote"),
            _ => State::Plain,
        };
    }
    matches!(state, State::Quoted).then_some("a quote is never closed")
}
