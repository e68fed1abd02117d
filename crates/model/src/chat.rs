//! Turns messages into prompt tokens with the model's own chat template.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;
use turnstile_vocab::TokenId;
use turnstile_vocab::tokenizer::Tokenizer;

use crate::source::{read_json, read_text};
use crate::{ModelError, Source};

const TEMPLATE_FILE: &str = "chat_template.jinja";
const TEMPLATE_NAME: &str = "chat_template";
const NO_TEMPLATE: &str = "it has no chat template; use an instruction-tuned model that has one";

/// One turn of a conversation.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// `system`, `user` or `assistant`.
    pub role: &'a str,
    /// The text. Whatever in it looks like a control token stays text.
    pub content: &'a str,
}

/// A model's chat template, compiled.
#[derive(Debug)]
pub struct ChatTemplate {
    environment: Environment<'static>,
    source: String,
}

impl ChatTemplate {
    /// Reads `chat_template.jinja`, or else the template in `tokenizer_config.json` or in the GGUF file.
    pub fn load(source: &Source) -> Result<Self, ModelError> {
        let (config, path, template) = match source.gguf() {
            Some(gguf) => {
                let config = gguf.tokenizer_config();
                let template = embedded_template(&config).ok_or_else(|| source.unsupported(NO_TEMPLATE))?.to_owned();
                (config, gguf.path().to_owned(), template)
            }
            None => read_files(source)?,
        };
        let mut environment = environment();
        for (name, token) in config.as_object().into_iter().flatten().filter(|(name, _)| name.ends_with("_token")) {
            if let Some(text) = token.as_str().or(token["content"].as_str()) {
                environment.add_global(name.clone(), text);
            }
        }
        environment
            .add_template_owned(TEMPLATE_NAME, template.clone())
            .map_err(|error| ModelError::damaged(&path, format!("its chat template does not compile: {error}")))?;
        Ok(Self { environment, source: template })
    }

    /// The tokens of `messages`, followed by the opening of the assistant's turn.
    ///
    /// `thinking` is the template's `enable_thinking`, which only some templates read.
    pub fn encode(
        &self,
        tokenizer: &Tokenizer,
        messages: &[Message<'_>],
        thinking: bool,
    ) -> Result<Vec<TokenId>, ModelError> {
        self.ensure_all_are_shown(messages)?;
        let writer = tokenizer.prompt_writer(messages.iter().map(|message| message.content).chain([&*self.source]));
        let turns = messages.iter().map(|message| (message.role, writer.protect(message.content)));
        let rendered = self.render(turns, thinking)?;
        writer.encode(&rendered).map_err(ModelError::Prompt)
    }

    /// Some templates skip a role that they do not know, which would lose a system message without a word.
    fn ensure_all_are_shown(&self, messages: &[Message<'_>]) -> Result<(), ModelError> {
        let probe = |index: usize| format!("probe-{index}-probe");
        let turns = messages.iter().enumerate().map(|(index, message)| (message.role, probe(index)));
        let rendered = self.render(turns, false)?;
        match messages.iter().enumerate().find(|(index, _)| !rendered.contains(&probe(*index))) {
            Some((_, message)) => Err(ModelError::Template(format!("it leaves out the {} message", message.role))),
            None => Ok(()),
        }
    }

    fn render<'a>(
        &self,
        turns: impl Iterator<Item = (&'a str, String)>,
        enable_thinking: bool,
    ) -> Result<String, ModelError> {
        let messages: Vec<_> =
            turns.map(|(role, content)| BTreeMap::from([("role", role.to_owned()), ("content", content)])).collect();
        let variables =
            context! { messages, enable_thinking, add_generation_prompt => true, tools => (), documents => () };
        let rendered = self.environment.get_template(TEMPLATE_NAME).and_then(|template| template.render(variables));
        rendered.map_err(|error| ModelError::Template(error.to_string()))
    }
}

/// The tokenizer's config, the file that holds the template, and the template.
fn read_files(source: &Source) -> Result<(Value, PathBuf, String), ModelError> {
    let config_path = source.required("tokenizer_config.json")?;
    let config: Value = read_json(&config_path)?;
    // The hub is asked for the file only when it is needed, so that a cached model loads with no network.
    if let (None, Some(template)) = (source.at_hand(TEMPLATE_FILE), embedded_template(&config).map(str::to_owned)) {
        return Ok((config, config_path, template));
    }
    let path = source.optional(TEMPLATE_FILE)?.ok_or_else(|| source.unsupported(NO_TEMPLATE))?;
    let template = read_text(&path)?.replace("\r\n", "\n");
    Ok((config, path, template))
}

/// The field holds a template, or a list of named ones.
fn embedded_template(config: &Value) -> Option<&str> {
    match &config["chat_template"] {
        Value::Array(named) => named.iter().find(|entry| entry["name"] == "default")?["template"].as_str(),
        template => template.as_str(),
    }
}

/// The Jinja settings and helpers that chat templates are written for.
fn environment() -> Environment<'static> {
    let failure = |message: String| minijinja::Error::new(ErrorKind::InvalidOperation, message);
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", move |message: String| Err::<String, _>(failure(message)));
    environment.add_function("strftime_now", move |format: &str| {
        let mut now = String::new();
        let written = write!(now, "{}", chrono::Local::now().format(format));
        written.map(|()| now).map_err(|_| failure(format!("{format:?} is not a time format")))
    });
    environment
}
