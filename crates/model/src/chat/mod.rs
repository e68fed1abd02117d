//! Turns messages into prompt tokens with the model's own chat template.

mod calls;
mod history;
mod jinja;
mod python;

use std::path::{Path, PathBuf};

use minijinja::{Environment, context};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use turnstile_vocab::TokenId;
use turnstile_vocab::tokenizer::{PromptWriter, Tokenizer};

use crate::source::{read_json, read_text};
use crate::{ModelError, Source};
pub use calls::{CallFormat, Dialect, Grouping};
pub use python::spaced_json;

const TEMPLATE_FILE: &str = "chat_template.jinja";
const TEMPLATE_NAME: &str = "chat_template";
const NO_TEMPLATE: &str =
    "it has no chat template; use an instruction-tuned model that has one, or give --chat-template";

/// One turn of a conversation, as templates take it. `role` is `system`, `user`, `assistant` or `tool`.
pub fn message(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

/// A model's chat template, compiled.
#[derive(Debug)]
pub struct ChatTemplate {
    environment: Environment<'static>,
    source: String,
    /// The `bos_token`, if the template writes it.
    beginning: Option<String>,
    is_built_in: bool,
}

impl ChatTemplate {
    /// Reads `chat_template.jinja`, or else the template in `tokenizer_config.json` or in the GGUF file.
    pub fn load(source: &Source) -> Result<Self, ModelError> {
        let (config, path) = tokenizer_config(source)?;
        // The hub is asked for the file only when it is needed, so that a cached model loads with no network.
        match (source.gguf(), embedded_template(&config)) {
            (Some(gguf), None) => {
                let template = built_in(gguf.architecture()).ok_or_else(|| source.unsupported(NO_TEMPLATE))?;
                Ok(Self { is_built_in: true, ..Self::compile(&config, &path, template.to_owned())? })
            }
            (gguf, Some(template)) if gguf.is_some() || source.at_hand(TEMPLATE_FILE).is_none() => {
                Self::compile(&config, &path, template.to_owned())
            }
            _ => {
                let path = source.optional(TEMPLATE_FILE)?.ok_or_else(|| source.unsupported(NO_TEMPLATE))?;
                Self::compile(&config, &path, read_text(&path)?)
            }
        }
    }

    /// Reads a template for the model from a file of Jinja.
    pub fn from_file(source: &Source, path: &Path) -> Result<Self, ModelError> {
        let template = read_text(path)?;
        // Any text compiles, such as a `tokenizer_config.json` that was named in place of the template inside it.
        if !template.contains("messages") || serde_json::from_str::<Value>(&template).is_ok() {
            return Err(ModelError::Template(format!("{} is not Jinja text that uses `messages`", path.display())));
        }
        Self::compile(&tokenizer_config(source)?.0, path, template)
    }

    /// A warning, if the model has no template and this is ours.
    pub fn warning(&self) -> Option<&'static str> {
        self.is_built_in.then_some("the model's file has no chat template, so Turnstile's for its family is used; --chat-template gives another")
    }

    /// The hash of its text, in a few digits.
    pub fn fingerprint(&self) -> String {
        hex::encode(&Sha256::digest(&self.source)[..8])
    }

    fn compile(config: &Value, path: &Path, template: String) -> Result<Self, ModelError> {
        let template = template.replace("\r\n", "\n");
        let mut environment = jinja::environment();
        for (name, token) in config.as_object().into_iter().flatten().filter(|(name, _)| name.ends_with("_token")) {
            if let Some(text) = token.as_str().or(token["content"].as_str()) {
                environment.add_global(name.clone(), text);
            }
        }
        environment
            .add_template_owned(TEMPLATE_NAME, jinja::without_generation_blocks(&template))
            .map_err(|error| ModelError::damaged(path, format!("its chat template does not compile: {error}")))?;
        let beginning = config["bos_token"].as_str().or(config["bos_token"]["content"].as_str());
        let beginning = beginning.filter(|_| template.contains("bos_token")).map(str::to_owned);
        Ok(Self { environment, source: template, beginning, is_built_in: false })
    }

    /// The tokens of `messages` and of the `tools` on offer, followed by the opening of the assistant's turn. Whatever in
    /// them looks like a control token stays text.
    ///
    /// `thinking` is the template's `enable_thinking`, which only some templates read.
    pub fn encode(
        &self,
        tokenizer: &Tokenizer,
        messages: &[Value],
        tools: &[Value],
        thinking: bool,
    ) -> Result<Vec<TokenId>, ModelError> {
        self.encode_with(tokenizer, messages, tools, thinking, &Map::new())
    }

    /// Like [`encode`](Self::encode), with more `variables` for the template.
    pub fn encode_with(
        &self,
        tokenizer: &Tokenizer,
        messages: &[Value],
        tools: &[Value],
        thinking: bool,
        variables: &Map<String, Value>,
    ) -> Result<Vec<TokenId>, ModelError> {
        self.ensure_all_are_shown(messages, tools)?;
        let writer = tokenizer.prompt_writer([&*json!([messages, tools, variables]).to_string(), &self.source]);
        let [messages, tools] =
            [messages, tools].map(|all| Vec::from_iter(all.iter().map(|one| protect(&writer, one))));
        let messages = self.adapted(messages);
        let rendered = self.render_with(&messages, &tools, Some(thinking), &protect(&writer, &json!(variables)))?;
        writer.encode(&rendered).map_err(ModelError::Prompt)
    }

    /// The tokens of a prompt that needs no template, with its control tokens. If the template starts with the token for the
    /// beginning of a text, so does this.
    pub fn encode_raw(&self, tokenizer: &Tokenizer, text: &str) -> Result<Vec<TokenId>, ModelError> {
        let start = self.beginning.as_deref().filter(|start| !text.starts_with(start)).unwrap_or_default();
        tokenizer.prompt_writer([text]).encode(&format!("{start}{text}")).map_err(ModelError::Prompt)
    }

    /// Its Jinja text.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Some templates skip a role that they do not know, or show only a turn's first call, and would lose the rest without a word.
    fn ensure_all_are_shown(&self, messages: &[Value], tools: &[Value]) -> Result<(), ModelError> {
        let (mut probes, mut due) = (messages.to_vec(), Vec::new());
        let mut probe = |what: String| {
            let text = format!("probe-{}-probe", due.len());
            due.push((text.clone(), what));
            Value::from(text)
        };
        for turn in &mut probes {
            match turn.get_mut("tool_calls").and_then(Value::as_array_mut) {
                // Templates commonly leave out what the assistant said beside its calls.
                Some(calls) => {
                    let names = calls.iter_mut().filter_map(|call| call.pointer_mut("/function/name"));
                    names.for_each(|name| *name = probe("a call".to_owned()));
                }
                None => turn["content"] = probe(format!("the {} message", turn["role"].as_str().unwrap_or_default())),
            }
        }
        let rendered = self.render(&self.adapted(probes), tools, Some(false))?;
        let lost = due.into_iter().find(|(text, _)| !rendered.contains(text));
        lost.map_or(Ok(()), |(_, what)| Err(ModelError::Template(format!("it leaves out {what}"))))
    }

    /// With `thinking`, whether true or false, it goes on to open the assistant's turn.
    pub fn render(&self, messages: &[Value], tools: &[Value], thinking: Option<bool>) -> Result<String, ModelError> {
        self.render_with(messages, tools, thinking, &json!({}))
    }

    fn render_with(
        &self,
        messages: &[Value],
        tools: &[Value],
        thinking: Option<bool>,
        more: &Value,
    ) -> Result<String, ModelError> {
        // Templates know the assistant's reasoning by either of two names.
        let mut messages = messages.to_vec();
        for message in messages.iter_mut().filter(|message| message["reasoning_content"].is_string()) {
            message["thinking"] = message["reasoning_content"].clone();
        }
        let own = context! {
            messages,
            tools => (!tools.is_empty()).then_some(tools),
            documents => (),
            add_generation_prompt => thinking.is_some(),
            enable_thinking => thinking.unwrap_or_default(),
        };
        let variables = context! { ..minijinja::Value::from_serialize(more), ..own };
        let rendered = self.environment.get_template(TEMPLATE_NAME).and_then(|template| template.render(variables));
        rendered.map_err(|error| ModelError::Template(error.to_string()))
    }
}

/// Ollama has these families' formats in its own code, and so leaves them out of its files.
fn built_in(architecture: &str) -> Option<&'static str> {
    Some(match architecture {
        "gemma3" => include_str!("templates/gemma3.jinja"),
        "gemma4" => include_str!("templates/gemma4.jinja"),
        "gpt-oss" => include_str!("templates/gpt-oss.jinja"),
        "mistral3" => include_str!("templates/mistral3.jinja"),
        "qwen35" | "qwen35moe" => include_str!("templates/qwen35.jinja"),
        _ => return None,
    })
}

fn protect(writer: &PromptWriter<'_>, value: &Value) -> Value {
    match value {
        Value::String(text) => writer.protect(text).into(),
        Value::Array(items) => items.iter().map(|item| protect(writer, item)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (writer.protect(key), protect(writer, member))).collect()
        }
        other => other.clone(),
    }
}

/// With the file that holds it.
fn tokenizer_config(source: &Source) -> Result<(Value, PathBuf), ModelError> {
    if let Some(gguf) = source.gguf() {
        return Ok((gguf.tokenizer_config(), gguf.path().to_owned()));
    }
    let path = source.required("tokenizer_config.json")?;
    Ok((read_json(&path)?, path))
}

/// The field holds a template, or a list of named ones.
fn embedded_template(config: &Value) -> Option<&str> {
    match &config["chat_template"] {
        Value::Array(named) => named.iter().find(|entry| entry["name"] == "default")?["template"].as_str(),
        template => template.as_str(),
    }
}
