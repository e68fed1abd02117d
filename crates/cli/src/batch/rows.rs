//! The lines of a prompts file, and the requests that they stand for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use turnstile::Request;

use super::schemas::Schemas;
use crate::args::RequestArgs;
use crate::input::{Input, WHITESPACE};

/// The fields that a row can have.
const FIELDS: [&str; 9] =
    ["id", "prompt", "system", "schema", "context", "max_tokens", "max_thinking_tokens", "temperature", "seed"];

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
        self.fields().is_ok_and(|fields| fields.contains_key(field))
    }

    pub fn other_fields(&self) -> impl Iterator<Item = String> {
        self.fields().unwrap_or_default().into_keys().filter(|name| !FIELDS.contains(&name.as_str()))
    }

    pub fn request(&self, args: &RequestArgs, schemas: &Schemas<'_>) -> Result<Request> {
        if let Some(encoding) = self.malformed {
            bail!("it is not valid {encoding}; save the text as UTF-8");
        }
        let fields = self.fields()?;
        let contents = field(&fields, "context", "an object of strings and lists of strings")?.unwrap_or_default();
        let schema = schemas.of_row(fields.get("schema").map(|text| text.get()), contents)?;
        let prompt = field(&fields, "prompt", "a string")?.context("it has no \"prompt\"")?;

        // With one seed for all, the same noise would tilt every row towards the same tokens.
        let run_seed = args.sampling.seed.map(|seed| seed.wrapping_add(self.number as u64 - 1));
        let mut sampling = args.sampling.resolve();
        sampling = field(&fields, "seed", "a whole number")?.or(run_seed).map_or(sampling, |seed| sampling.seed(seed));
        sampling = field(&fields, "temperature", "a number")?.map_or(sampling, |value| sampling.temperature(value));

        let mut request = args.resolve(&schema, prompt).sampling(sampling);
        request = field::<String>(&fields, "system", "a string")?.into_iter().fold(request, Request::system);
        request = field(&fields, "max_tokens", "a whole number")?.into_iter().fold(request, Request::max_tokens);
        Ok(field(&fields, "max_thinking_tokens", "a whole number")?
            .into_iter()
            .fold(request, Request::max_thinking_tokens))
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

fn field<T: DeserializeOwned>(fields: &Fields<'_>, name: &str, kind: &str) -> Result<Option<T>> {
    let read = |value: &&RawValue| {
        serde_json::from_str(value.get()).ok().with_context(|| format!("its {name:?} is not {kind}"))
    };
    fields.get(name).map(read).transpose()
}
