//! Where a model's files come from: a folder, Ollama's store or the hub. They are a GGUF file, or the usual set.

use std::path::{Path, PathBuf};

use candle_core::quantized::GgmlDType;
use serde::de::DeserializeOwned;
use turnstile_vocab::tokenizer::{ModelFiles, Tokenizer};

use crate::gguf::Gguf;
use crate::hub::{DownloadObserver, Hub, Miss};
use crate::placement::Formats;
use crate::weights::{Format, safetensors};
use crate::{Config, ModelError, Placement, memory, ollama};

/// A model's files. Those on the hub are downloaded when first asked for.
pub struct Source {
    name: String,
    place: Place,
    gguf: Option<Gguf>,
    /// Those that its weights are to have in the machine's memory.
    formats: Option<Formats>,
    warnings: Vec<String>,
}

enum Place {
    Folder(PathBuf),
    Hub(Box<Hub>),
}

impl Source {
    /// Takes `name` as a folder or a GGUF file if there is one. Otherwise it is `ollama:NAME`, a name in the catalogue, a hub id, or
    /// a GGUF file on the hub, as `owner/name/file.gguf` or `owner/name:Q4_K_M`. Those on the hub may end in `@` and a branch, a tag
    /// or a commit. Only a GGUF file is fetched at once.
    pub fn locate(name: &str, observer: Option<DownloadObserver>) -> Result<Self, ModelError> {
        Self::open(name, observer, None, false)
    }

    /// Like [`locate`](Self::locate), for a model that is to be run. A GGUF file that cannot be is refused before its download, and
    /// the observer is warned of weights that will not fit.
    ///
    /// With `verifies`, each cached file that is asked for is held to its hash, and replaced if it is wrong.
    pub fn to_run(
        name: &str,
        observer: Option<DownloadObserver>,
        placement: &Placement,
        verifies: bool,
    ) -> Result<Self, ModelError> {
        Self::open(name, observer, Some(placement), verifies)
    }

    fn open(
        name: &str,
        observer: Option<DownloadObserver>,
        placement: Option<&Placement>,
        verifies: bool,
    ) -> Result<Self, ModelError> {
        let formats = placement.and_then(Placement::formats_in_memory);
        let mut source = Self {
            name: name.to_owned(),
            place: Place::Folder(PathBuf::new()),
            gguf: None,
            formats,
            warnings: Vec::new(),
        };
        let file = match name.strip_prefix("ollama:") {
            _ if Path::new(name).is_dir() => return Ok(Self { place: Place::Folder(name.into()), ..source }),
            _ if Path::new(name).is_file() => name.to_owned(),
            Some(name) => {
                let (file, warning) = ollama::find(name)?;
                source.warnings.extend(warning);
                file.to_string_lossy().into_owned()
            }
            None => {
                let (unpinned, revision) =
                    name.split_once('@').map_or((name, None), |(name, revision)| (name, Some(revision)));
                let id = turnstile_catalogue::find(unpinned).map_or(unpinned, |entry| &entry.hub_id);
                let (id, quantisation) =
                    id.split_once(':').map_or((id, None), |(id, quantisation)| (id, Some(quantisation)));
                let is_usable = |&(id, file): &(&str, Option<&str>)| {
                    revision.iter().chain(&quantisation).all(|part| is_hub_path(part))
                        && (file.is_none() || (quantisation.is_none() && !Path::new(id).is_dir()))
                };
                let (id, file) = hub_id(id).filter(is_usable).ok_or_else(|| ModelError::NotFound(name.to_owned()))?;
                let hub = Hub::new(id, revision, observer, verifies);
                source.name = id.to_owned();
                let picked =
                    quantisation.map(|wanted| hub.file_in(wanted).map_err(|miss| source.explain(wanted, miss)));
                source.place = Place::Hub(Box::new(hub));
                let Some(file) = picked.transpose()?.or(file.map(str::to_owned)) else { return Ok(source) };
                if placement.is_some() {
                    source.preview(&file)?;
                }
                file
            }
        };
        source.gguf = Some(Gguf::open(&file, |part| source.required(part))?);
        Ok(source)
    }

    /// Judges a GGUF file by its header, unless it has been downloaded. Whatever goes wrong on the way is left to the download.
    fn preview(&self, file: &str) -> Result<(), ModelError> {
        let Place::Hub(hub) = &self.place else { return Ok(()) };
        let Some(start) = hub.cached(file).is_none().then(|| hub.peek(file).ok()).flatten() else { return Ok(()) };
        let judged = Gguf::preview(file, start).and_then(|gguf| {
            Config::of_gguf(self, &gguf)?;
            gguf.tokenizer(self)?;
            hub.warn(self.formats.and_then(|formats| memory::warning(gguf.bytes(formats))));
            Ok(())
        });
        judged.or_else(|error| if matches!(error, ModelError::Unsupported { .. }) { Err(error) } else { Ok(()) })
    }

    /// What a user should know of how it is run.
    pub fn warnings(&self, config: &Config) -> Vec<String> {
        self.warnings.iter().cloned().chain(self.memory_warning(config)).collect()
    }

    fn memory_warning(&self, config: &Config) -> Option<String> {
        let formats = self.formats?;
        let each = |stored| formats.of(stored).row_size(256) as f64 / 256.0;
        let of_config = || config.weight_bytes(each(Format::Ggml(GgmlDType::BF16)), each(Format::Mxfp4));
        memory::warning(self.gguf.as_ref().map_or_else(of_config, |gguf| gguf.bytes(formats)))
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
    pub fn fetch_weights(&self, config: &Config) -> Result<(), ModelError> {
        if let Place::Hub(hub) = &self.place {
            hub.warn(self.memory_warning(config));
        }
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
                "it has no config.json. If it holds GGUF files, name one, as {0}:Q4_K_M or {0}/FILE.gguf",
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
pub(crate) fn is_hub_path(path: &str) -> bool {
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
