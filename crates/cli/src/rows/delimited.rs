//! CSV and TSV. The whole table is checked when it is read, since one stray quote or separator shifts all that follows.

use std::io::Read;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use csv::{Reader, ReaderBuilder, StringRecord};

use super::header::{self, Dialect, Header};
use super::spool::{READABLE, Spool};
use crate::input::Input;
use crate::output::note;

pub(super) struct Delimited {
    /// All after the header.
    body: Spool,
    delimiter: u8,
    pub columns: Vec<String>,
    /// The line on which each row starts.
    pub lines: Vec<usize>,
}

impl Delimited {
    pub(super) fn read(Input { name, text }: Input, given: Dialect, usual: u8) -> Result<Self> {
        let Header { delimiter, titles, bytes, columns } = header::find(&text, given, usual).context(name.clone())?;
        for title in titles {
            note(format_args!("{name}: {title:.80?} is taken for a title above the header"));
        }
        let mut table = Self { body: Spool::of(&text[bytes.end..])?, delimiter, columns, lines: Vec::new() };
        table.lines = table.check(&text, bytes.start).context(name)?;
        table.lines.drain(..usize::from(!bytes.is_empty()));
        Ok(table)
    }

    /// Each row, with its line.
    pub(super) fn records(&self) -> impl Iterator<Item = (StringRecord, usize)> {
        let records = parser(self.delimiter, self.body.reader()).into_records().map(|record| record.expect(READABLE));
        records.filter(|record| !is_blank(record)).zip(self.lines.iter().copied())
    }

    /// Reads from the header on, and gives the line of each record.
    fn check(&self, text: &str, header: usize) -> Result<Vec<usize>> {
        let (mut records, width) = (Records::new(text, header, self.delimiter), self.columns.len());
        let (mut lines, mut line, mut counted) = (Vec::new(), 1, 0);
        while let Some(bytes) = records.advance() {
            line += text[counted..bytes.start].bytes().filter(|&byte| byte == b'\n').count();
            counted = bytes.start;
            if let Some(fault) = fault_of_quoting(text[bytes.clone()].as_bytes(), self.delimiter) {
                bail!("line {}: {fault}; within a quoted cell, write a quote as \"\"", line);
            }
            let cells = records.record.len();
            ensure!(
                cells >= width && records.record.iter().skip(width).all(|cell| cell.trim().is_empty()),
                "line {} has {cells} {}, and the header has {width}; put quotes around a cell that holds {:?} or a line break{}",
                line,
                if cells == 1 { "cell" } else { "cells" },
                char::from(self.delimiter),
                if lines.len() < 5 { ", or give --header-line if the header is further down" } else { "" },
            );
            lines.push(line);
        }
        Ok(lines)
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
        Self { text, start, reader: parser(delimiter, &text.as_bytes()[start..]), record: StringRecord::new() }
    }

    /// Reads the next into `record`, and says where it is in the text.
    pub(super) fn advance(&mut self) -> Option<Range<usize>> {
        loop {
            let before = self.start + self.reader.position().byte() as usize;
            if !self.reader.read_record(&mut self.record).expect(READABLE) {
                return None;
            }
            if !is_blank(&self.record) {
                let end = self.start + self.reader.position().byte() as usize;
                return Some(end - self.text[before..end].trim_start_matches(['\r', '\n']).len()..end);
            }
        }
    }
}

fn parser<R: Read>(delimiter: u8, text: R) -> Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

fn is_blank(record: &StringRecord) -> bool {
    record.as_slice().trim().is_empty()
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
