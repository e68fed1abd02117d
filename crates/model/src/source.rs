//! Where a model's files come from: a folder or the hub, and in either, a GGUF file or the usual set.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use turnstile_vocab::tokenizer::{ModelFiles, Tokenizer};

use crate::gguf::Gguf;
use crate::hub::{DownloadObserver, Hub, Miss};
use crate::weights::safetensors;
use crate::{Config, ModelError};

/// A model's files. Those on the hub are downloaded when first asked for.
pub struct Source {
    name: String,
    place: Place,
    gguf: Option<Gguf>,
}

enum Place {
    Folder(PathBuf),
    Hub(Box<Hub>),
}

impl Source {
    /// Takes `name` as a folder or a GGUF file if there is one. Otherwise it is a name in the catalogue, a hub id, or a
    /// GGUF file on the hub, as `owner/name/file.gguf`. Any of those may end in `@` and a branch, a tag or a commit. Only
    /// a GGUF file is fetched at once.
    pub fn locate(name: &str, observer: Option<DownloadObserver>) -> Result<Self, ModelError> {
        Self::open(name, observer, false)
    }

    /// Like [`locate`](Self::locate), but each cached file that is asked for is held to its hash, and replaced if it is wrong.
    pub fn verified(name: &str, observer: Option<DownloadObserver>) -> Result<Self, ModelError> {
        Self::open(name, observer, true)
    }

    fn open(name: &str, observer: Option<DownloadObserver>, verifies: bool) -> Result<Self, ModelError> {
        let path = Path::new(name);
        let (unpinned, revision) = name.split_once('@').map_or((name, None), |(name, revision)| (name, Some(revision)));
        let id = turnstile_catalogue::find(unpinned).map_or(unpinned, |entry| &entry.hub_id);
        let (name, place, file) = match hub_id(id).filter(|_| revision.is_none_or(is_hub_path)) {
            _ if path.is_dir() => (name, Place::Folder(path.to_owned()), None),
            _ if path.is_file() => (name, Place::Folder(PathBuf::new()), Some(name)),
            Some((id, file)) if file.is_none() || !Path::new(id).is_dir() => {
                (id, Place::Hub(Box::new(Hub::new(id, revision, observer, verifies))), file)
            }
            _ => return Err(ModelError::NotFound(name.to_owned())),
        };
        let mut source = Self { name: name.to_owned(), place, gguf: None };
        source.gguf = file.map(|file| Gguf::open(file, |part| source.required(part))).transpose()?;
        Ok(source)
    }

    /// Loads the model's tokenizer, with its end ids and as wide as its logits. Any architecture will do.
    pub fn tokenizer(&self) -> Result<Tokenizer, ModelError> {
        if let Some(gguf) = &self.gguf {
            return gguf.tokenizer(self);
        }
        let mut files = ModelFiles::new(self.required("tokenizer.json")?);
        files.config = self.optional("config.json")?;
        files.generation_config = self.optional("generation_config.json")?;
        files.tokenizer_config = self.optional("tokenizer_config.json")?;
        // Gemma 3's configs nest the size, or leave it to a default.
        files.width = files.config.as_ref().and_then(|_| Config::load(self).ok()).map(|config| config.vocab_size());
        Ok(Tokenizer::from_model_files(&files)?)
    }

    /// Downloads the weights, without loading them.
    pub fn fetch_weights(&self) -> Result<(), ModelError> {
        if self.gguf.is_some() { Ok(()) } else { safetensors::shards(self).map(drop) }
    }

    /// Whether the weights are on this machine. Nothing is fetched.
    pub fn has_weights(&self) -> bool {
        self.gguf.is_some() || safetensors::are_at_hand(self)
    }

    /// That of a model on the hub, once any of its files has been asked for.
    pub(crate) fn commit(&self) -> Option<&str> {
        if let Place::Hub(hub) = &self.place { hub.commit() } else { None }
    }

    pub(crate) fn gguf(&self) -> Option<&Gguf> {
        self.gguf.as_ref()
    }

    /// A file that is on this machine already.
    pub fn at_hand(&self, file: &str) -> Option<PathBuf> {
        match &self.place {
            Place::Folder(folder) => Some(folder.join(file)).filter(|path| path.symlink_metadata().is_ok()),
            Place::Hub(hub) => hub.cached(file),
        }
    }

    pub(crate) fn required(&self, file: &str) -> Result<PathBuf, ModelError> {
        self.fetch(file).map_err(|miss| self.explain(file, miss))
    }

    /// A file that many models lack. With the hub out of reach, the cache is taken to hold all that there is.
    pub(crate) fn optional(&self, file: &str) -> Result<Option<PathBuf>, ModelError> {
        match self.fetch(file) {
            Ok(path) => Ok(Some(path)),
            Err(Miss::Absent { .. } | Miss::Unreachable(_)) => Ok(None),
            // The weights are fetched last.
            Err(_) if self.has_weights() => Ok(None),
            Err(miss) => Err(self.explain(file, miss)),
        }
    }

    pub(crate) fn unsupported(&self, reason: impl Into<String>) -> ModelError {
        ModelError::Unsupported { model: self.name.clone(), reason: reason.into() }
    }

    fn fetch(&self, file: &str) -> Result<PathBuf, Miss> {
        match &self.place {
            Place::Folder(_) => self.at_hand(file).ok_or(Miss::Absent { is_certain: true }),
            Place::Hub(hub) => hub.fetch(file),
        }
    }

    fn explain(&self, file: &str, miss: Miss) -> ModelError {
        let (model, file) = (self.name.clone(), file.to_owned());
        match miss {
            Miss::Absent { .. } if file == "config.json" => self.unsupported(format!(
                "it has no config.json. If it holds GGUF files, name one: {}/FILE.gguf",
                model.trim_end_matches('/')
            )),
            Miss::Absent { .. } => ModelError::MissingFile { model, file },
            Miss::Unreachable(cause) | Miss::Interrupted(cause) | Miss::Failed(cause) => {
                ModelError::Hub { model, file, cause }
            }
        }
    }
}

/// `owner/name`, and the path of a GGUF file in it.
fn hub_id(name: &str) -> Option<(&str, Option<&str>)> {
    let split = name.match_indices('/').nth(1).map(|(at, _)| (&name[..at], Some(&name[at + 1..])));
    let (id, file) = split.unwrap_or((name, None));
    (id.contains('/') && is_hub_path(name) && file.is_some() == name.ends_with(".gguf")).then_some((id, file))
}

/// No part of such a path can lead out of the cache.
fn is_hub_path(path: &str) -> bool {
    path.split('/').all(|part| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    })
}

pub(crate) fn read_text(path: &Path) -> Result<String, ModelError> {
    let bytes = std::fs::read(path).map_err(|cause| ModelError::Read { path: path.to_owned(), cause })?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(ModelError::damaged(path, format!("it is not {} text", encoding.name()))),
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, ModelError> {
    serde_json::from_str(&read_text(path)?).map_err(|error| ModelError::damaged(path, error))
}
