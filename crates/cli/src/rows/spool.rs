//! A private copy of an input's text. A large one is on the disk, and leaves the memory to the model. The user may change the
//! original meanwhile.

use std::cell::RefCell;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

const MOST_IN_MEMORY: usize = 8 << 20;
pub(super) const READABLE: &str = "our own copy of a valid text can be read";

pub(super) struct Spool(RefCell<SpooledTempFile>);

/// Each has its own place.
pub(super) struct Cursor<'a> {
    spool: &'a Spool,
    offset: u64,
}

impl Spool {
    pub(super) fn of(text: &str) -> Result<Self> {
        let mut file = SpooledTempFile::new(MOST_IN_MEMORY);
        file.write_all(text.as_bytes()).context("the input cannot be copied to a temporary file")?;
        Ok(Self(file.into()))
    }

    pub(super) fn reader(&self) -> BufReader<Cursor<'_>> {
        BufReader::with_capacity(1 << 16, Cursor { spool: self, offset: 0 })
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.spool.0.borrow_mut();
        file.seek(SeekFrom::Start(self.offset))?;
        let count = file.read(buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}
