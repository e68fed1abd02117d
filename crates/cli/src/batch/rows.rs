//! The lines of a prompts file, and the requests that they stand for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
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
/// A row fails if one of these options has a value that it cannot take. A field with the name of any other option, such
/// as `mode`, may be the user's own data, and is then left alone with a warning.
const RESERVED: [&str; 5] = ["system", "max_tokens", "max_thinking_tokens", "temperature", "seed"];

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

    /// A sentence for each field that is not used, or that might have been meant as data and is.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, text) in self.fields().unwrap_or_default() {
            match OptionSpec::named(&name) {
                _ if FIELDS.contains(&name.as_str()) || RESERVED.contains(&name.as_str()) => {}
                Some(spec) if set(spec, text, &mut Options::default()) => {
                    warnings.push(format!("the field {name:?} of the rows replaces the option of that name"));
                }
                Some(spec) => warnings
                    .push(format!("the field {name:?} of the rows is not used where it is not {}", spec.expected())),
                None => warnings.push(format!("the field {name:?} of the rows is not used")),
            }
        }
        warnings
    }

    /// `options` are the run's.
    pub fn request(&self, args: &RequestArgs, options: &Options, schemas: &Schemas<'_>) -> Result<Request> {
        if let Some(encoding) = self.malformed {
            bail!("it is not valid {encoding}; save the text as UTF-8");
        }
        let (fields, mut options) = (self.fields()?, options.clone());
        // With one seed for all, the same noise would tilt every row towards the same tokens.
        if let Some(seed) = OptionSpec::named("seed").and_then(|spec| spec.get(&options).as_u64()) {
            options.sampling = options.sampling.seed(seed.wrapping_add(self.number as u64 - 1));
        }
        for (name, text) in &fields {
            if let Some(spec) = OptionSpec::named(name)
                && !set(spec, text, &mut options)
                && RESERVED.contains(&name.as_str())
            {
                bail!("its {name:?} is not {}", spec.expected());
            }
        }
        let contents = field(&fields, "context", "an object of strings and lists of strings")?.unwrap_or_default();
        let schema = schemas.of_row(fields.get("schema").map(|text| text.get()), contents, options.mode)?;
        let prompt = field(&fields, "prompt", "a string")?.context("it has no \"prompt\"")?;
        Ok(args.request(&schema, prompt, options))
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

/// False if the option cannot take the value in `text`.
fn set(spec: &'static OptionSpec, text: &RawValue, options: &mut Options) -> bool {
    serde_json::from_str::<Value>(text.get()).is_ok_and(|value| spec.set(options, &value).is_ok())
}

fn field<T: DeserializeOwned>(fields: &Fields<'_>, name: &str, kind: &str) -> Result<Option<T>> {
    let read = |value: &&RawValue| {
        serde_json::from_str(value.get()).ok().with_context(|| format!("its {name:?} is not {kind}"))
    };
    fields.get(name).map(read).transpose()
}
