//! The flags that say what a document or a text has to fit.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};
use turnstile::Notation;
use turnstile::internal::notation_in;

use crate::input::Reader;
use crate::shape::Shape;

/// The id of their group.
pub const SHAPE: &str = "shape";

#[derive(Args)]
#[group(id = SHAPE, multiple = false)]
pub struct ShapeArgs {
    /// The JSON Schema: a JSON or YAML file, inline JSON, or - for standard input
    #[arg(long)]
    schema: Option<String>,
    /// In place of a schema: a regular expression in Python's syntax, which the whole text matches
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    regex: Option<String>,
    /// In place of a schema: one of the texts that are allowed. Repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    choice: Vec<String>,
    /// In place of a schema: a grammar in a .lark or .gbnf file, or - for standard input
    #[arg(long, value_name = "FILE")]
    grammar: Option<PathBuf>,
}

pub fn required(group: ArgGroup) -> ArgGroup {
    group.required(true)
}

impl ShapeArgs {
    pub fn read(&self, reader: &mut Reader) -> Result<Option<Shape>> {
        let (name, notation) = match self {
            Self { schema: Some(schema), .. } => return Ok(Some(reader.schema(schema)?.into())),
            Self { regex: Some(regex), .. } => ("--regex".to_owned(), Notation::Regex(regex.clone())),
            Self { grammar: Some(path), .. } => {
                let input = reader.file(path)?;
                (input.name, notation_in(path).unwrap_or(Notation::grammar)(input.text))
            }
            Self { choice, .. } if !choice.is_empty() => ("--choice".to_owned(), Notation::Choice(choice.clone())),
            _ => return Ok(None),
        };
        Ok(Some(Shape::of_notation(name, notation)))
    }

    /// For a command in which the group is [`required`].
    pub fn require(&self, reader: &mut Reader) -> Result<Shape> {
        Ok(self.read(reader)?.expect("clap requires one of the flags"))
    }
}
