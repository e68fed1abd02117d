//! The lines of a prompts file, and the requests that they stand for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use turnstile::internal::OptionSpec;
use turnstile::{Options, Request};

use super::schemas::Schemas;
use crate::args::RequestArgs;
use crate::input::{Input, WHITESPACE};

/// The fields that a row can have, beside the options.
const FIELDS: [&str; 4] = ["id", "prompt", "schema", "context"];
/// The options that are fields of a row. Any other is in its `options`, since a field such as `stop` may be the user's data.
const ROW_OPTIONS: [&str; 5] = ["system", "max_tokens", "max_thinking_tokens", "temperature", "seed"];

/// A line that is not blank.
pub struct Row<'a> {
    /// Its place among the rows, from 1.
    pub number: usize,
    pub line: usize,
    pub text: &'a str,
    /// The encoding in which it is not valid.
    malformed: Option<&'static str>,
}

pub fn read<'a>(input: &'a Input, malformed: Option<&'static str>) -> Vec<Row<'a>> {
    let row = |(number, (line, text)): (usize, (usize, &'a str))| {
        let malformed = malformed.filter(|_| text.contains(char::REPLACEMENT_CHARACTER));
        Row { number, line, text: text.trim_matches(WHITESPACE), malformed }
    };
    (1..).zip(input.lines()).map(row).collect()
}

impl<'a> Row<'a> {
    /// As it was written, so that a number of any size is kept.
    pub fn id(&self) -> Option<&'a RawValue> {
        self.fields().ok()?.remove("id")
    }

    pub fn sets(&self, field: &str) -> bool {
        self.fields().is_ok_and(|fields| fields.contains_key(field) || options_in(&fields).contains_key(field))
    }

    /// A sentence for each field that is not used.
    pub fn warnings(&self) -> Vec<String> {
        let has_options = self.fields().is_ok_and(|fields| !options_in(&fields).is_empty());
        self.unused(|name| FIELDS.contains(&name) || ROW_OPTIONS.contains(&name) || (name == "options" && has_options))
    }

    /// Like [`warnings`](Self::warnings), for a command that uses other fields.
    pub fn unused(&self, is_used: impl Fn(&str) -> bool) -> Vec<String> {
        let unused = self.fields().unwrap_or_default().into_keys().filter(|name| !is_used(name));
        unused.map(|name| format!("the field {name:?} of the rows is not used")).collect()
    }

    pub fn prompt(&self) -> Result<String> {
        self.check_encoding()?;
        field(&self.fields()?, "prompt", "a string")?.context("it has no \"prompt\"")
    }

    fn check_encoding(&self) -> Result<()> {
        match self.malformed {
            Some(encoding) => bail!("it is not valid {encoding}; save the text as UTF-8"),
            None => Ok(()),
        }
    }

    /// `options` are the run's.
    pub fn request(&self, args: &RequestArgs, options: &Options, schemas: &Schemas<'_>) -> Result<Request> {
        self.check_encoding()?;
        let (fields, mut options) = (self.fields()?, options.clone());
        // With one seed for all, the same noise would tilt every row towards the same tokens.
        options.sampling = options.sampling.with_later_seed(self.number as u64 - 1);
        let own = fields.iter().filter(|(name, _)| ROW_OPTIONS.contains(&name.as_str()));
        for (name, text) in own.chain(&options_in(&fields)) {
            let spec = OptionSpec::named(name).with_context(|| format!("there is no option {name:?}"))?;
            let value = serde_json::from_str::<Value>(text.get()).ok();
            let is_set = value.is_some_and(|value| spec.set(&mut options, &value).is_ok());
            ensure!(is_set, "its {name:?} is not {}", spec.expected());
        }
        let contents = field(&fields, "context", "an object of strings and lists of strings")?.unwrap_or_default();
        let schema = schemas.of_row(fields.get("schema").map(|text| text.get()), contents, options.mode)?;
        Ok(args.request(&schema, self.prompt()?, options))
    }

    /// A string stands for a prompt, and a field that is null for one that is absent.
    fn fields(&self) -> Result<Fields<'a>> {
        let value: &RawValue = serde_json::from_str(self.text).map_err(|error| {
            let cause = error.to_string();
            anyhow!(
                "it is not JSON: {} at column {}",
                cause.split(" at line ").next().unwrap_or_default(),
                error.column()
            )
        })?;
        if value.get().starts_with('"') {
            return Ok([("prompt".to_owned(), value)].into());
        }
        let mut fields: Fields<'a> =
            serde_json::from_str(value.get()).ok().context("it is neither an object nor a string")?;
        fields.retain(|_, value| value.get() != "null");
        Ok(fields)
    }
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// The members of a row's `options`. There are none if that is the user's own data, such as the choices of a question.
fn options_in<'a>(fields: &Fields<'a>) -> Fields<'a> {
    let members = fields.get("options").and_then(|text| serde_json::from_str::<Fields<'a>>(text.get()).ok());
    members.filter(|members| members.keys().all(|name| OptionSpec::named(name).is_some())).unwrap_or_default()
}

fn field<T: DeserializeOwned>(fields: &Fields<'_>, name: &str, kind: &str) -> Result<Option<T>> {
    let read = |value: &&RawValue| {
        serde_json::from_str(value.get()).ok().with_context(|| format!("its {name:?} is not {kind}"))
    };
    fields.get(name).map(read).transpose()
}
