//! Printing that survives a closed pipe, which `println!` does not, and lets no text steer a terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use turnstile_input::internal::{escaped, is_steering};

use crate::shape::Shape;

/// Standard output. Once its reader has gone, it discards what it is given.
#[derive(Default)]
pub struct Output {
    is_closed: bool,
    /// Whether it takes a grammar's text, in which an escape would be another text.
    is_exact: bool,
}

impl Output {
    pub fn for_documents_of(shape: &Shape) -> Self {
        Self { is_exact: shape.is_of_text(), ..Self::default() }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Writes `text` at once, with no line break.
    pub fn text(&mut self, text: &str) -> Result<()> {
        if self.is_closed {
            return Ok(());
        }
        let mut stdout = io::stdout().lock();
        // Into a pipe, whatever JSON may hold goes unchanged. On a terminal it is escaped to JSON that means the same.
        let is_terminal = stdout.is_terminal();
        let text =
            escaped(text, |c| is_steering(c) && !"\n\t\r".contains(c) && (is_terminal || (c < ' ' && !self.is_exact)));
        match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.is_closed = true,
            written => written.context("cannot write to standard output")?,
        }
        Ok(())
    }

    pub fn line(&mut self, line: impl Display) -> Result<()> {
        self.text(&format!("{line}\n"))
    }

    pub fn record(&mut self, record: &impl Serialize) -> Result<()> {
        self.line(serde_json::to_string(record)?)
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escaped(&line.to_string(), |c| is_steering(c) && c != '\n'));
}
