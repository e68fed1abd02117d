//! The flags that hold a document to more than its schema's shape: contexts, and the check of its sources.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;
use turnstile::{Context, Traceability};

use crate::input::Reader;

#[derive(Args)]
pub struct ContextArgs {
    /// A text for "x-quote-of": "NAME", or a list for "x-one-of": "NAME" (an entry a line, or a JSON array). Repeatable
    #[arg(long, value_name = "NAME=FILE", value_parser = named_file)]
    context: Vec<(String, PathBuf)>,
}

impl ContextArgs {
    pub fn load(&self, reader: &mut Reader) -> Result<Context> {
        Ok(Self::of(self.texts(reader)?))
    }

    pub fn of(texts: BTreeMap<&str, String>) -> Context {
        texts.into_iter().fold(Context::new(), |context, (name, text)| context.text(name, text))
    }

    pub fn texts(&self, reader: &mut Reader) -> Result<BTreeMap<&str, String>> {
        let mut texts = BTreeMap::new();
        for (name, path) in &self.context {
            // How an editor ends lines should not change what can be quoted.
            let earlier = texts.insert(name.as_str(), reader.file(path)?.text.replace("\r\n", "\n"));
            ensure!(earlier.is_none(), "--context names {name:?} twice");
        }
        Ok(texts)
    }
}

pub(super) fn named_file(argument: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = argument.split_once('=').filter(|(name, file)| !name.is_empty() && !file.is_empty());
    parts.map(|(name, file)| (name.to_owned(), file.into())).ok_or("write a name, = and a file, as in email=mail.txt")
}

#[derive(Args, Serialize)]
pub struct SourcesArgs {
    /// Check that the list at this JSON pointer holds exactly the sources that are used
    #[arg(long, value_name = "POINTER", value_parser = pointer, requires = "used_sources")]
    declared_sources: Option<String>,
    /// Where the document uses sources, with * for every item, as in /claims/*/source. Repeatable
    #[arg(long, value_name = "POINTER", value_parser = pointer, requires = "declared_sources")]
    used_sources: Vec<String>,
}

impl SourcesArgs {
    pub fn resolve(&self) -> Option<Traceability> {
        Some(self.used_sources.iter().fold(Traceability::new(self.declared_sources.as_ref()?), Traceability::used_at))
    }
}

pub(super) fn pointer(argument: &str) -> Result<String, &'static str> {
    argument.starts_with('/').then(|| argument.to_owned()).ok_or("a JSON pointer starts with /, as in /sources")
}
