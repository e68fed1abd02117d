//! The request that a line of JSON Lines stands for, if it has our own fields.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use turnstile::internal::OptionSpec;
use turnstile::{Message, Notation, Options, Request};

use super::chat;
use super::schemas::Schemas;
use crate::args::RequestArgs;
use crate::rows::{Fields, Line, field};

/// The fields that a row can have, beside the options.
const FIELDS: [&str; 4] = ["id", "prompt", "schema", "context"];
/// The options that are fields of a row. Any other is in its `options`, since a field such as `stop` may be the user's data.
const ROW_OPTIONS: [&str; 5] = ["system", "max_tokens", "max_thinking_tokens", "temperature", "seed"];

/// Whether it has that field or option.
pub fn sets(line: &Line<'_>, name: &str) -> bool {
    // Most lines need not be parsed. In OpenAI's format some have other names.
    (line.text.contains(name) || line.text.contains("custom_id"))
        && fields_and_options(line)
            .is_ok_and(|(fields, options)| fields.contains_key(name) || options.contains_key(name))
}

pub fn sets_a_shape(line: &Line<'_>) -> bool {
    sets(line, "schema") || Notation::KEYS.iter().any(|key| sets(line, key))
}

/// Whether a column has the name of something that a request can set.
pub fn is_a_setting(name: &str) -> bool {
    ["schema", "context", "options", "messages"].contains(&name) || ROW_OPTIONS.contains(&name)
}

/// A sentence for each field that is not used.
pub fn warnings(line: &Line<'_>, schemas: &Schemas<'_>) -> Vec<String> {
    let fields = line.fields().unwrap_or_default();
    line.unused(|name| match name {
        "custom_id" | "method" | "url" | "body" => Line::is_openais(&fields),
        _ if Line::is_openais(&fields) => false,
        "options" => !options_in(&fields).is_empty(),
        "messages" => !fields.contains_key("prompt"),
        _ if Notation::KEYS.contains(&name) => !schemas.has_shape() && !fields.contains_key("schema"),
        _ => FIELDS.contains(&name) || ROW_OPTIONS.contains(&name),
    })
}

/// `options` are those that it has unless it sets others.
pub fn request(line: &Line<'_>, args: &RequestArgs, mut options: Options, schemas: &Schemas<'_>) -> Result<Request> {
    line.check_encoding()?;
    let (fields, own) = fields_and_options(line)?;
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
        None => vec![Message::user(line.prompt()?)],
    };
    Ok(args.request(&schema, messages, options))
}

fn fields_and_options<'a>(line: &Line<'a>) -> Result<(Fields<'a>, Fields<'a>)> {
    let fields = line.fields()?;
    if Line::is_openais(&fields) {
        return chat::from_openai(&fields);
    }
    let mut options = fields.clone();
    options.retain(|name, _| ROW_OPTIONS.contains(&name.as_str()));
    options.extend(options_in(&fields));
    Ok((fields, options))
}

/// The members of a row's `options`. There are none if that is the user's own data, such as the choices of a question.
fn options_in<'a>(fields: &Fields<'a>) -> Fields<'a> {
    let members = fields.get("options").and_then(|text| serde_json::from_str::<Fields<'a>>(text.get()).ok());
    members.filter(|members| members.keys().all(|name| OptionSpec::named(name).is_some())).unwrap_or_default()
}
