//! A schema, a regular expression, a choice or a grammar, as the user gave it.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, anyhow};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turnstile::internal::Source;
use turnstile::{Context, DoorCheck, Error, Notation, RefusalKind, Schema, SchemaOptions};

use crate::args::{LenientArgs, suggest_lenient};
use crate::input::{Input, WHITESPACE};

pub struct Shape {
    /// What to call it in a message.
    pub name: String,
    pub source: Source,
}

impl From<Input> for Shape {
    fn from(Input { name, text }: Input) -> Self {
        Self { name, source: Source::Schema(text) }
    }
}

impl Shape {
    pub fn of_notation(name: String, notation: Notation) -> Self {
        Self { name, source: Source::Notation(notation) }
    }

    /// Its text, if it is a JSON Schema.
    pub fn schema(&self) -> Option<Input> {
        match &self.source {
            Source::Schema(text) => Some(Input { name: self.name.clone(), text: text.clone() }),
            Source::Notation(_) => None,
        }
    }

    pub fn is_of_text(&self) -> bool {
        matches!(self.source, Source::Notation(_))
    }

    /// With a schema in standard form, if that was asked for.
    pub fn read_as(self, reading: LenientArgs) -> Self {
        self.schema().map_or(self, |schema| reading.read(schema).into())
    }

    /// What it says, however its file was saved.
    pub fn meaning(&self) -> Result<Value> {
        let cleaned = |text: &str| text.replace("\r\n", "\n").trim_matches(WHITESPACE).to_owned();
        // No schema is an array.
        match &self.source {
            Source::Schema(text) => Input { name: self.name.clone(), text: text.clone() }.json(),
            Source::Notation(Notation::Lark(text) | Notation::Gbnf(text)) => Ok(json!([cleaned(text)])),
            Source::Notation(notation) => Ok(json!([notation])),
        }
    }

    /// Puts its name before a refusal of it, and after that any flag that would help.
    pub fn named<T>(&self, result: Result<T, impl Into<anyhow::Error>>) -> Result<T> {
        match &self.source {
            Source::Schema(text) => suggest_lenient(result, text),
            Source::Notation(_) => result.map_err(Into::into),
        }
        .with_context(|| self.name.clone())
    }

    /// A refusal points to the door check, if that takes it.
    pub fn compile(&self, options: &SchemaOptions) -> Result<Schema> {
        self.explained(self.source.compile(options), options)
    }

    /// The same for a `result` that comes from compiling it with these options.
    pub fn explained<T>(&self, result: Result<T, Error>, options: &SchemaOptions) -> Result<T> {
        let kind = if self.is_of_text() { "the text" } else { "this schema" };
        self.named(result.map_err(|error| match &error {
            Error::Refused(refusal)
                if matches!(refusal.kind(), RefusalKind::Unsupported | RefusalKind::Limit)
                    && self.source.compile(&options.clone().defer_refusal(true)).is_ok() =>
            {
                anyhow!("{error}; --mode door checks {kind} afterwards")
            }
            _ => error.into(),
        }))
    }

    /// Its door check, and the JSON Schema of the values that it gives. It need not be one that can be enforced.
    pub fn door(&self, context: &Context) -> Result<(DoorCheck, Value)> {
        let Some(schema) = self.schema() else {
            let schema = self.compile(&SchemaOptions::new().context(context.clone()).defer_refusal(true))?;
            return Ok((schema.door_check().clone(), schema.json().clone()));
        };
        let json = schema.schema_with_warnings()?;
        Ok((self.named(DoorCheck::grounded(&json, context))?, json))
    }
}

/// The notation in a row or a case, which has it under its name.
pub fn notation_among(fields: &BTreeMap<String, &RawValue>) -> Result<Option<Notation>> {
    let named = fields.iter().filter(|(name, _)| Notation::KEYS.contains(&name.as_str()));
    let members = named.map(|(name, text)| Ok((name.clone(), serde_json::from_str(text.get())?)));
    Notation::among(&members.collect::<Result<_>>()?).map_err(|message| anyhow!(message))
}

/// What a file may hold as a grammar's text, the likeliest first. Editors and `generate` end a file with a line break, and
/// the text may have one of its own.
pub fn texts_in(file: &str) -> Vec<String> {
    let clean = file.replace("\r\n", "\n");
    let mut texts = Vec::new();
    for saved in [&clean, file] {
        for text in [saved.strip_suffix('\n').unwrap_or(saved), saved, saved.trim_matches('\n')] {
            if !texts.iter().any(|earlier| earlier == text) {
                texts.push(text.to_owned());
            }
        }
    }
    texts
}
