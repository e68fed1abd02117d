//! The flags of the commands that work through rows.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use crate::input::Reader;
use crate::results::{Destination, is_a_result};
use crate::rows::{Dialect, Rows};

#[derive(Args)]
#[command(next_help_heading = "Rows")]
pub struct RowsArgs {
    /// A CSV or TSV file, JSON Lines, or a folder of text files. - is standard input
    rows: PathBuf,
    /// Where the results go: a table if it ends in .csv or .tsv, and otherwise JSON Lines. Rows that were answered before are
    /// not run again. - is standard output
    #[arg(long, value_name = "RESULTS", required_unless_present = "dry_run")]
    out: Option<PathBuf>,
    /// Makes a row's prompt, in Jinja over its columns, as in "Order: {{ text }}" [default: the column that holds the text]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    template: Option<String>,
    /// Read the template from a file
    #[arg(long, value_name = "FILE", conflicts_with = "template")]
    template_file: Option<PathBuf>,
    /// Worked examples: rows like the others, with one more column, "answer"
    #[arg(long, value_name = "FILE")]
    pub examples: Option<PathBuf>,
    /// What stands between the cells of the input: one character, or tab [default: the one that fits]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The line of a table that names its columns, or 0 if none does [default: the first below any titles]
    #[arg(long, value_name = "N")]
    header_line: Option<usize>,
    /// Run only the first N rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Run the rows that failed again
    #[arg(long)]
    pub retry_failed: bool,
    /// Show the first prompt and count the tokens, with no weights. Nothing is written
    #[arg(long)]
    pub dry_run: bool,
}

impl RowsArgs {
    pub fn template(&self, reader: &mut Reader) -> Result<Option<String>> {
        let Some(path) = &self.template_file else { return Ok(self.template.clone()) };
        Ok(Some(reader.file(path)?.prompt()))
    }

    /// Reads the rows, and finds where their results go.
    pub fn open(&self, reader: &mut Reader) -> Result<(Rows, Destination)> {
        let destination = Destination::new(self.out.as_deref().filter(|_| !self.dry_run))?;
        let examples = self.examples.as_ref().and_then(|path| path.canonicalize().ok());
        let is_ours = |path: &Path| is_a_result(path) || (examples.is_some() && path.canonicalize().ok() == examples);
        Ok((
            Rows::read(
                reader,
                &self.rows,
                Dialect { delimiter: self.delimiter, header_line: self.header_line },
                &is_ours,
            )?,
            destination,
        ))
    }

    pub fn limit(&self) -> usize {
        self.limit.map_or(usize::MAX, |limit| limit as usize)
    }
}

fn delimiter(argument: &str) -> Result<u8, &'static str> {
    match argument.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("write one ASCII character, such as ; or the word tab"),
    }
}
