//! The one place that turns files and standard input into text.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use serde_json::Value;
use turnstile::advice::ignored_keywords;
use turnstile::internal::notation_in;
use turnstile_check::internal::parse_schema;
use turnstile_input::internal::rounded_decimals;

use crate::output::note;

/// The file name that stands for standard input.
pub const STDIN: &str = "-";
/// What JSON counts as white space.
pub const WHITESPACE: [char; 4] = [' ', '\t', '\n', '\r'];
pub const BYTE_ORDER_MARK: &str = "\u{FEFF}";

/// Some text, and what to call its source in a message.
pub struct Input {
    pub name: String,
    pub text: String,
}

impl Input {
    /// Takes what [`Reader::damaged_file`] said of it.
    pub fn check_encoding(&self, malformed: Option<&str>) -> Result<()> {
        let Some(encoding) = malformed else { return Ok(()) };
        let line = self.text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        bail!("{}: line {line} is not valid {encoding}; save the text as UTF-8", self.name)
    }

    /// How an editor ends lines and files should not change a prompt's tokens.
    pub fn prompt(&self) -> String {
        self.text.replace("\r\n", "\n").trim_matches('\n').to_owned()
    }

    /// The text as a schema's JSON, read as strictly as a document.
    pub fn json(&self) -> Result<Value> {
        parse_schema(&self.text).with_context(|| self.name.clone())
    }

    /// Like [`json`](Self::json), with a warning for each word in the schema that has no effect.
    pub fn schema_with_warnings(&self) -> Result<Value> {
        let schema = self.json()?;
        ignored_keywords(&schema).iter().for_each(|finding| note(format_args!("warning: {}: {finding}", self.name)));
        Ok(schema)
    }

    /// Only a schema's text shows which of its numbers lose digits, so this comes before anything rewrites it.
    fn with_warnings_of_rounding(self) -> Self {
        rounded_decimals(&self.text).iter().for_each(|warning| note(format_args!("warning: {}: {warning}", self.name)));
        self
    }

    /// The lines that are not blank, with their numbers. Files that were joined have a byte-order mark where each began.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let lines = self.text.lines().map(|line| line.trim_start_matches(BYTE_ORDER_MARK));
        (1..).zip(lines).filter(|(_, line)| !line.trim_matches(WHITESPACE).is_empty())
    }
}

/// Reads the inputs of one command.
#[derive(Default)]
pub struct Reader {
    stdin_is_spent: bool,
    /// The files that it has read, in their canonical form.
    files: Vec<PathBuf>,
}

impl Reader {
    pub fn has_read(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.files.contains(&path))
    }

    /// Reads UTF-8, or the encoding that a byte-order mark names. A `.gz` file is decompressed first.
    pub fn file(&mut self, path: &Path) -> Result<Input> {
        let (input, malformed) = self.damaged_file(path)?;
        input.check_encoding(malformed)?;
        Ok(input)
    }

    /// Like [`file`](Self::file), but bytes that do not decode become U+FFFD, and then the encoding's name is given.
    pub fn damaged_file(&mut self, path: &Path) -> Result<(Input, Option<&'static str>)> {
        let name = if path == STDIN { "standard input".to_owned() } else { path.display().to_string() };
        let mut bytes = self.bytes(path).with_context(|| name.clone())?;
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let text = match text {
            Cow::Owned(text) => text,
            // A large file is not held twice.
            Cow::Borrowed(text) => {
                bytes.drain(..bytes.len() - text.len());
                String::from_utf8(bytes)?
            }
        };
        Ok((Input { name, text }, is_malformed.then(|| encoding.name())))
    }

    /// Reads the value of `--schema`, which is inline JSON or a file, as JSON. A file brings along those that it refers to.
    pub fn schema(&mut self, argument: &str) -> Result<Input> {
        let trimmed = argument.trim();
        if trimmed.starts_with(['{', '[']) || matches!(trimmed, "true" | "false") {
            return Ok(Input { name: "--schema".to_owned(), text: argument.to_owned() }.with_warnings_of_rounding());
        }
        self.schema_file(Path::new(argument))
    }

    pub fn schema_file(&mut self, path: &Path) -> Result<Input> {
        ensure!(notation_in(path).is_none(), "{} is a grammar, and not a JSON Schema; see --grammar", path.display());
        let Input { name, text } = self.file(path)?.with_warnings_of_rounding();
        Ok(Input { name, text: if path == STDIN { text } else { turnstile::internal::bundle(text, path)? } })
    }

    fn bytes(&mut self, path: &Path) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.files.extend(path.canonicalize());
        if path == STDIN {
            ensure!(!std::mem::replace(&mut self.stdin_is_spent, true), "only one argument can be -");
            io::stdin().read_to_end(&mut bytes)?;
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            MultiGzDecoder::new(File::open(path)?).read_to_end(&mut bytes)?;
        } else {
            File::open(path)?.read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }
}
