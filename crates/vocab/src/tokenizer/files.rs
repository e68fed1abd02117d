//! The files around a `tokenizer.json`, and what they add to it: end ids, control tokens and the width of the logits.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{MAX_IDS, TokenizerError};
use crate::TokenId;

/// Where a model keeps the files that describe its tokens.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelFiles {
    /// `tokenizer.json`.
    pub tokenizer: PathBuf,
    /// `config.json`, for `vocab_size` and `eos_token_id`.
    pub config: Option<PathBuf>,
    /// `generation_config.json`, for `eos_token_id`.
    pub generation_config: Option<PathBuf>,
    /// `tokenizer_config.json`, for `eos_token` and the tokens that it marks as special.
    pub tokenizer_config: Option<PathBuf>,
    /// The number of logits, in place of the config's `vocab_size`.
    pub width: Option<usize>,
}

impl ModelFiles {
    /// A `tokenizer.json` with no other files yet.
    pub fn new(tokenizer: impl Into<PathBuf>) -> Self {
        Self { tokenizer: tokenizer.into(), config: None, generation_config: None, tokenizer_config: None, width: None }
    }
}

/// What the files other than `tokenizer.json` say.
#[derive(Default)]
pub(super) struct Settings {
    pub width: Option<usize>,
    pub end_ids: Vec<TokenId>,
    pub special_ids: Vec<TokenId>,
}

impl Settings {
    pub(super) fn read(files: &ModelFiles, id_of: impl Fn(&str) -> Option<TokenId>) -> Result<Self, TokenizerError> {
        let mut settings = Self { width: files.width, ..Self::default() };
        if let Some(path) = &files.generation_config {
            settings.end_ids.extend(end_ids(&read_json(path)?, path)?);
        }
        if let Some(path) = &files.config {
            let config = read_json(path)?;
            settings.end_ids.extend(end_ids(&config, path)?);
            if let Some(size) = config.get("vocab_size").filter(|_| files.width.is_none()) {
                let fault = || TokenizerError::damaged(path, format!("vocab_size is {size}"));
                settings.width = Some(as_id(size).ok_or_else(fault)? as usize);
            }
        }
        if let Some(path) = &files.tokenizer_config {
            let config = read_json(path)?;
            let end = &config["eos_token"];
            if let Some(text) = end.as_str().or(end["content"].as_str()) {
                let fault =
                    || TokenizerError::damaged(path, format!("its eos_token {text:?} is not in tokenizer.json"));
                settings.end_ids.push(id_of(text).ok_or_else(fault)?);
            }
            let added = config["added_tokens_decoder"].as_object().into_iter().flat_map(|tokens| tokens.values());
            let special = added.filter(|token| token["special"] == true);
            settings.special_ids.extend(special.filter_map(|token| id_of(token["content"].as_str()?)));
        }
        settings.end_ids.sort_unstable();
        settings.end_ids.dedup();
        Ok(settings)
    }
}

fn end_ids(config: &Value, path: &Path) -> Result<Vec<TokenId>, TokenizerError> {
    let field = &config["eos_token_id"];
    let ids = match field {
        Value::Null => Some(Vec::new()),
        Value::Array(ids) => ids.iter().map(as_id).collect(),
        id => as_id(id).map(|id| vec![id]),
    };
    ids.ok_or_else(|| {
        TokenizerError::damaged(path, format!("eos_token_id is {field}, not a token id or a list of them"))
    })
}

pub(super) fn as_id(value: &Value) -> Option<TokenId> {
    value.as_u64().filter(|&id| id < MAX_IDS as u64).map(|id| id as TokenId)
}

pub(super) fn read_text(path: &Path) -> Result<String, TokenizerError> {
    let bytes = std::fs::read(path).map_err(|cause| TokenizerError::Read { path: path.to_owned(), cause })?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(TokenizerError::damaged(path, format!("it is not {} text", encoding.name()))),
    }
}

/// Reads a file that holds one JSON object.
pub(super) fn read_json(path: &Path) -> Result<Value, TokenizerError> {
    serde_json::from_str(&read_text(path)?).map(Value::Object).map_err(|error| TokenizerError::damaged(path, error))
}
