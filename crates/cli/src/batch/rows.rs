//! The lines of a prompts file, and the requests that they stand for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;
use turnstile::internal::OptionSpec;
use turnstile::{Message, Notation, Options, Request};

use super::chat;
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

pub fn read<'a>(input: &'a Input, malformed: Option<&'static str>) -> Result<Vec<Row<'a>>> {
    ensure!(
        serde_json::from_str::<Vec<IgnoredAny>>(&input.text).is_err(),
        "{} is one JSON array, and has to be JSON Lines, with a row on each line; `jq -c '.[]'` converts it",
        input.name
    );
    let row = |(number, (line, text)): (usize, (usize, &'a str))| {
        let malformed = malformed.filter(|_| text.contains(char::REPLACEMENT_CHARACTER));
        Row { number, line, text: text.trim_matches(WHITESPACE), malformed }
    };
    Ok((1..).zip(input.lines()).map(row).collect())
}

impl<'a> Row<'a> {
    /// As it was written, so that a number of any size is kept.
    pub fn id(&self) -> Option<&'a RawValue> {
        let fields = self.fields().ok()?;
        fields.get(if chat::is_openai_row(&fields) { "custom_id" } else { "id" }).copied()
    }

    pub fn sets(&self, field: &str) -> bool {
        self.fields_and_options()
            .is_ok_and(|(fields, options)| fields.contains_key(field) || options.contains_key(field))
    }

    pub fn sets_notation(&self) -> bool {
        Notation::KEYS.iter().any(|key| self.sets(key))
    }

    /// A sentence for each field that is not used.
    pub fn warnings(&self, schemas: &Schemas<'_>) -> Vec<String> {
        let fields = self.fields().unwrap_or_default();
        self.unused(|name| match name {
            "custom_id" | "method" | "url" | "body" => chat::is_openai_row(&fields),
            _ if chat::is_openai_row(&fields) => false,
            "options" => !options_in(&fields).is_empty(),
            "messages" => !fields.contains_key("prompt"),
            _ if Notation::KEYS.contains(&name) => !schemas.has_shape() && !fields.contains_key("schema"),
            _ => FIELDS.contains(&name) || ROW_OPTIONS.contains(&name),
        })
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
        let ((fields, own), mut options) = (self.fields_and_options()?, options.clone());
        // With one seed for all, the same noise would tilt every row towards the same tokens.
        options.sampling = options.sampling.with_later_seed(self.number as u64 - 1);
        for (name, text) in &own {
            let spec = OptionSpec::named(name).with_context(|| format!("there is no option {name:?}"))?;
            let value = serde_json::from_str::<Value>(text.get()).ok();
            let is_set = value.is_some_and(|value| spec.set(&mut options, &value).is_ok());
            ensure!(is_set, "its {name:?} is not {}", spec.expected());
        }
        let contents = field(&fields, "context", "an object of strings and lists of strings")?.unwrap_or_default();
        let schema = schemas.of_row(&fields, contents, options.mode)?;
        let messages = match fields.get("messages").filter(|_| !fields.contains_key("prompt")) {
            Some(messages) => chat::messages(messages.get())?,
            None => vec![Message::user(self.prompt()?)],
        };
        Ok(args.request(&schema, messages, options))
    }

    fn fields_and_options(&self) -> Result<(Fields<'a>, Fields<'a>)> {
        let fields = self.fields()?;
        if chat::is_openai_row(&fields) {
            return chat::from_openai(&fields);
        }
        let mut options = fields.clone();
        options.retain(|name, _| ROW_OPTIONS.contains(&name.as_str()));
        options.extend(options_in(&fields));
        Ok((fields, options))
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

pub type Fields<'a> = BTreeMap<String, &'a RawValue>;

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
