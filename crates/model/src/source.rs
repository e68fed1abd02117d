//! Where a model's files come from: a folder, or the hub.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use turnstile_vocab::tokenizer::{ModelFiles, Tokenizer};

use crate::ModelError;
use crate::hub::{DownloadObserver, Hub, Miss};

/// A model's files. Those on the hub are downloaded when first asked for.
pub struct Source {
    name: String,
    place: Place,
}

enum Place {
    Folder(PathBuf),
    Hub(Hub),
}

impl Source {
    /// Takes `name` as a folder if there is one, and otherwise as a hub id. Nothing is fetched yet.
    pub fn locate(name: &str, observer: Option<DownloadObserver>) -> Result<Self, ModelError> {
        let path = Path::new(name);
        let place =
            match hub_id(name) {
                _ if path.is_dir() => Place::Folder(path.to_owned()),
                _ if path.is_file() => {
                    let reason = "it is a single file; give a hub id, or a folder with config.json and tokenizer.json"
                        .to_owned();
                    return Err(ModelError::Unsupported { model: name.to_owned(), reason });
                }
                Some((owner, model)) => Place::Hub(Hub::new(owner, model, observer).map_err(|cause| {
                    ModelError::Hub { model: name.to_owned(), file: "the files".to_owned(), cause }
                })?),
                None => return Err(ModelError::NotFound(name.to_owned())),
            };
        Ok(Self { name: name.to_owned(), place })
    }

    /// Loads the model's tokenizer, with its end ids and as wide as its logits. Any architecture will do.
    pub fn tokenizer(&self) -> Result<Tokenizer, ModelError> {
        let mut files = ModelFiles::new(self.required("tokenizer.json")?);
        files.config = self.optional("config.json")?;
        files.generation_config = self.optional("generation_config.json")?;
        files.tokenizer_config = self.optional("tokenizer_config.json")?;
        Ok(Tokenizer::from_model_files(&files)?)
    }

    /// A file that is on this machine already.
    pub(crate) fn at_hand(&self, file: &str) -> Option<PathBuf> {
        match &self.place {
            Place::Folder(folder) => Some(folder.join(file)).filter(|path| path.symlink_metadata().is_ok()),
            Place::Hub(hub) => hub.cached(file).ok(),
        }
    }

    pub(crate) fn required(&self, file: &str) -> Result<PathBuf, ModelError> {
        self.fetch(file).map_err(|miss| self.explain(file, miss))
    }

    /// A file that many models lack. With the hub out of reach, the cache is taken to hold all that there is.
    pub(crate) fn optional(&self, file: &str) -> Result<Option<PathBuf>, ModelError> {
        match self.fetch(file) {
            Ok(path) => Ok(Some(path)),
            Err(Miss::Absent | Miss::Unreachable(_)) => Ok(None),
            Err(miss) => Err(self.explain(file, miss)),
        }
    }

    pub(crate) fn unsupported(&self, reason: impl Into<String>) -> ModelError {
        ModelError::Unsupported { model: self.name.clone(), reason: reason.into() }
    }

    fn fetch(&self, file: &str) -> Result<PathBuf, Miss> {
        match &self.place {
            Place::Folder(_) => self.at_hand(file).ok_or(Miss::Absent),
            Place::Hub(hub) => hub.fetch(file),
        }
    }

    fn explain(&self, file: &str, miss: Miss) -> ModelError {
        let (model, file) = (self.name.clone(), file.to_owned());
        match miss {
            Miss::Absent => ModelError::MissingFile { model, file },
            Miss::Unreachable(cause) | Miss::Failed(cause) => ModelError::Hub { model, file, cause },
        }
    }
}

fn hub_id(name: &str) -> Option<(&str, &str)> {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    name.split_once('/').filter(|(owner, model)| is_part(owner) && is_part(model))
}

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, ModelError> {
    std::fs::read(path).map_err(|cause| ModelError::Read { path: path.to_owned(), cause })
}

pub(crate) fn read_text(path: &Path) -> Result<String, ModelError> {
    match encoding_rs::UTF_8.decode(&read_bytes(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(ModelError::damaged(path, format!("it is not {} text", encoding.name()))),
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, ModelError> {
    serde_json::from_str(&read_text(path)?).map_err(|error| ModelError::damaged(path, error))
}
