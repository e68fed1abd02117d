//! Options for loading a model, fetching one ahead of time, and loading its tokenizer alone.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use turnstile_model::{ChatTemplate, Config, DownloadObserver, Placement, Source};
use turnstile_vocab::{Vocab, tokenizer};

use crate::internal::CatalogueEntry;
use crate::{Device, Download, Dtype, Error, ModelError};

/// The hub id of the model that the command line uses when given none.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// How an [`Engine`](crate::Engine) is loaded.
#[derive(Clone, Default)]
#[must_use]
pub struct LoadOptions {
    observer: Option<DownloadObserver>,
    pub(crate) defer_weights: bool,
    split_pattern: Option<String>,
    device: Device,
    dtype: Dtype,
    stock_ops: bool,
    cache_memory: Option<usize>,
    pub(crate) chat_template: Option<PathBuf>,
}

impl LoadOptions {
    /// The bytes for caches of an engine on the CPU that sets none: 4 GiB. On a GPU they are three quarters of the memory
    /// that the weights leave free, and are taken only as they are needed.
    pub const DEFAULT_CACHE_MEMORY: usize = turnstile_model::DEFAULT_CACHE_MEMORY;

    /// Loads everything at once, and reports no progress.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reports the progress of each download to `observer`, possibly from another thread.
    pub fn on_download(mut self, observer: impl Fn(Download<'_>) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }

    /// Leaves the weights until the first request has passed every check, so that a faulty one costs no download.
    pub fn defer_weights(mut self, defer: bool) -> Self {
        self.defer_weights = defer;
        self
    }

    /// Where the model runs. A device that is absent, or that this build has no support for, is an error.
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// How the weights are held.
    pub fn dtype(mut self, dtype: Dtype) -> Self {
        self.dtype = dtype;
        self
    }

    /// Runs on candle's stock ops alone, and has the CPU work as a GPU would. It is slower than our kernels, and checks them.
    pub fn stock_ops(mut self, stock_ops: bool) -> Self {
        self.stock_ops = stock_ops;
        self
    }

    /// The most memory, in bytes, for what the model remembers of running requests and of recent prompts. Past it the
    /// newest requests wait, and none fails: each batch still runs its oldest. One that alone needs more runs by itself, with a warning.
    pub fn cache_memory(mut self, bytes: usize) -> Self {
        self.cache_memory = Some(bytes);
        self
    }

    /// A file with a chat template in Jinja, to use in place of the model's own.
    pub fn chat_template(mut self, file: impl Into<PathBuf>) -> Self {
        self.chat_template = Some(file.into());
        self
    }

    /// The regular expression that splits text for a `.tiktoken` file, in place of o200k's. It is not part of the
    /// stable interface.
    #[doc(hidden)]
    pub fn split_pattern(mut self, pattern: impl Into<String>) -> Self {
        self.split_pattern = Some(pattern.into());
        self
    }

    pub(crate) fn placement(&self) -> Result<Placement, Error> {
        Ok(Placement::new(self.device, self.dtype, self.stock_ops)?.with_cache_memory(self.cache_memory))
    }

    pub(crate) fn locate(&self, model: &str, placement: &Placement, verifies: bool) -> Result<Source, Error> {
        self.ensure_no_split_pattern()?;
        Ok(Source::to_run(model, self.observer.clone(), placement, verifies)?)
    }

    pub(crate) fn template(&self, source: &Source) -> Result<ChatTemplate, ModelError> {
        self.chat_template
            .as_ref()
            .map_or_else(|| ChatTemplate::load(source), |file| ChatTemplate::from_file(source, file))
    }

    fn ensure_no_split_pattern(&self) -> Result<(), Error> {
        let Some(pattern) = &self.split_pattern else { return Ok(()) };
        Error::require(false, "split-pattern", "left out unless the tokenizer is a .tiktoken file", pattern)
    }
}

impl fmt::Debug for LoadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("LoadOptions");
        fields.field("defer_weights", &self.defer_weights).field("split_pattern", &self.split_pattern);
        fields.field("device", &self.device).field("dtype", &self.dtype).field("stock_ops", &self.stock_ops);
        fields
            .field("cache_memory", &self.cache_memory)
            .field("chat_template", &self.chat_template)
            .finish_non_exhaustive()
    }
}

/// Downloads all that [`Engine::load`](crate::Engine::load) would, so that it then needs no network.
///
/// The weights come last, so a model that cannot be run is refused before them. Files that are in the cache
/// already are held to their hashes, and fetched again if they are wrong.
pub fn fetch(model: &str, options: &LoadOptions) -> Result<(), Error> {
    // The machine that fetches a model need not have the device that is to run it.
    let placement = options.placement().or_else(|_| options.clone().device(Device::Cpu).placement())?;
    let source = options.locate(model, &placement, true)?;
    let config = Config::load(&source)?;
    source.tokenizer()?;
    options.template(&source)?;
    Ok(source.fetch_weights(&config)?)
}

/// Whether the weights of a model in the catalogue are on this machine. Nothing is fetched.
pub fn is_fetched(entry: &CatalogueEntry) -> Result<bool, Error> {
    Ok(Source::locate(&entry.hub_id, None)?.has_weights())
}

/// A tokenizer without its model, for a [`Replay`](crate::internal::Replay).
#[derive(Debug)]
pub struct Tokenizer(pub(crate) tokenizer::Tokenizer);

impl Tokenizer {
    /// Loads the tokenizer of a model, or reads a `tokenizer.json` or a `.tiktoken` file.
    pub fn load(name: &str) -> Result<Self, Error> {
        Self::load_with(name, &LoadOptions::new())
    }

    /// The bytes of its tokens.
    pub fn vocab(&self) -> &Vocab {
        self.0.vocab()
    }

    /// Like [`load`](Self::load), with options.
    pub fn load_with(name: &str, options: &LoadOptions) -> Result<Self, Error> {
        let path = Path::new(name);
        let extension = path.extension().filter(|_| !path.is_dir()).map(OsStr::to_ascii_lowercase);
        let loaded = match extension.as_deref().and_then(OsStr::to_str) {
            Some("tiktoken") => tokenizer::Tokenizer::from_tiktoken_file(path, options.split_pattern.as_deref()),
            Some("json") if options.split_pattern.is_none() => tokenizer::Tokenizer::from_json_file(path),
            _ => {
                options.ensure_no_split_pattern()?;
                Ok(Source::locate(name, options.observer.clone())?.tokenizer()?)
            }
        };
        Ok(Self(loaded.map_err(ModelError::from)?))
    }
}
