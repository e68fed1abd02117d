//! Rows that are conversations: those with `messages`, and the lines of a file for OpenAI's batch interface.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use turnstile::Message;
use turnstile::internal::OptionSpec;

use crate::rows::Fields;

const ROUTE: &str = "/v1/chat/completions";
/// The run's `--model` answers every row, and the rest are about billing and logging.
const WITHOUT_EFFECT: [&str; 7] =
    ["model", "metadata", "prompt_cache_key", "safety_identifier", "service_tier", "store", "user"];

#[derive(Deserialize)]
struct Turn {
    role: String,
    content: Value,
    tool_calls: Option<Vec<Value>>,
}

pub fn messages(text: &str) -> Result<Vec<Message>> {
    let turns = serde_json::from_str::<Vec<Turn>>(text).ok().filter(|turns| !turns.is_empty());
    let read = |Turn { role, content, tool_calls }| {
        ensure!(
            tool_calls.is_none_or(|calls| calls.is_empty()),
            "its \"messages\" have tool calls, which only the server takes"
        );
        let parts = content.as_array().map_or(std::slice::from_ref(&content), Vec::as_slice);
        let texts = parts.iter().map(|part| part.as_str().or(part["text"].as_str())).collect::<Option<Vec<_>>>();
        let text = texts.context("one of its \"messages\" has content that is not text")?.join("\n");
        match role.as_str() {
            "system" | "developer" => Ok(Message::system(text)),
            "user" => Ok(Message::user(text)),
            "assistant" => Ok(Message::assistant(text)),
            _ => bail!("one of its \"messages\" has the role {role:?}, which is not system, user or assistant"),
        }
    };
    turns.context("its \"messages\" are not a list of objects with a role and content")?.into_iter().map(read).collect()
}

/// The same request as the fields of one of our rows, and its options.
pub fn from_openai<'a>(row: &Fields<'a>) -> Result<(Fields<'a>, Fields<'a>)> {
    let is_chat =
        row.get("url").is_none_or(|url| serde_json::from_str::<String>(url.get()).is_ok_and(|url| url == ROUTE));
    ensure!(is_chat, "its \"url\" is not {ROUTE}");
    let body: Fields<'a> = serde_json::from_str(row["body"].get()).ok().context("its \"body\" is not an object")?;
    let (mut fields, mut options) = (Fields::new(), Fields::new());
    for (name, value) in body {
        match (name.as_str(), value.get()) {
            (_, "null") | ("n", "1") | ("stream" | "logprobs", "false") => {}
            (name, _) if WITHOUT_EFFECT.contains(&name) => {}
            ("messages", _) => _ = fields.insert(name, value),
            ("response_format", format) => match serde_json::from_str::<Value>(format)?["type"].as_str() {
                Some("json_schema" | "json_object") => _ = fields.insert("schema".to_owned(), value),
                Some("text") => {}
                _ => bail!("its \"response_format\" is not of the type text, json_object or json_schema"),
            },
            ("max_completion_tokens", _) => _ = options.insert("max_tokens".to_owned(), value),
            _ if OptionSpec::named(&name).is_some() => _ = options.insert(name, value),
            _ => bail!("its \"body\" has {name:?}, which batch does not take"),
        }
    }
    Ok((fields, options))
}
