//! Fetches a model's files from the Hugging Face hub, into the cache that its other clients share.
//!
//! A branch is looked up once, and every later file comes from that same commit. So a model in the cache stays whole when
//! its repository moves on.

mod cache;
mod client;
mod download;
mod quantisation;

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cache::Cache;
pub use client::tls_config;
use client::{Client, Entry};

/// How far the download of one file has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Download<'a> {
    /// The file's name within the model.
    pub file: &'a str,
    /// Bytes received so far.
    pub received: u64,
    /// The file's size in bytes, or 0 if the hub does not say.
    pub total: u64,
    /// Whether this is the last report for the file.
    pub finished: bool,
    /// A reason to stop, which comes once, before the first byte of a model's weights: they will not fit in memory.
    pub warning: Option<&'a str>,
}

/// Hears of downloads as they advance, possibly on another thread. It hears nothing of cached files.
pub type DownloadObserver = Arc<dyn Fn(Download<'_>) + Send + Sync>;

/// Why a file did not arrive.
pub(crate) enum Miss {
    /// The model has no such file. A proxy that is down says so too, so only the hub's own word for it is certain.
    Absent {
        is_certain: bool,
    },
    /// It is not cached and the hub is out of reach, so whether it exists is unknown.
    Unreachable(String),
    /// Another try may go better.
    Interrupted(String),
    Failed(String),
}

impl From<io::Error> for Miss {
    fn from(error: io::Error) -> Self {
        Self::Failed(format!("the cache cannot be written: {error}"))
    }
}

pub(crate) struct Hub {
    cache: Cache,
    client: Client,
    /// A branch, a tag or a commit.
    revision: String,
    commit: OnceLock<String>,
    observer: Option<DownloadObserver>,
    /// Whether a cached file is held to its hash, and fetched again if it is wrong.
    verifies: bool,
    /// For the next report.
    warning: Mutex<Option<String>>,
}

impl Hub {
    pub(crate) fn new(id: &str, revision: Option<&str>, observer: Option<DownloadObserver>, verifies: bool) -> Self {
        let (cache, revision) = (Cache::new(id), revision.unwrap_or("main").to_owned());
        let commit = cache.commit_of(&revision).map(OnceLock::from).unwrap_or_default();
        Self { cache, client: Client::new(id), revision, commit, observer, verifies, warning: Mutex::default() }
    }

    pub(crate) fn commit(&self) -> Option<&str> {
        self.commit.get().map(String::as_str)
    }

    pub(crate) fn cached(&self, file: &str) -> Option<PathBuf> {
        Some(self.cache.file(self.commit.get()?, file)).filter(|path| path.is_file())
    }

    /// The cache comes first: asking the hub about a cached file takes seconds when there is no network.
    pub(crate) fn fetch(&self, file: &str) -> Result<PathBuf, Miss> {
        if let Some(path) = self.cached(file) {
            if !self.verifies || download::is_sound(&path)? {
                return Ok(path);
            }
            cache::remove(&path)?;
        }
        if self.commit.get().is_some_and(|commit| self.cache.lacks(commit, file)) {
            return Err(Miss::Absent { is_certain: true });
        }
        let entry = self.look_up(file)?;
        let report = |received, finished| {
            if let Some(observer) = &self.observer {
                let warning = self.warning.lock().unwrap_or_else(PoisonError::into_inner).take();
                observer(Download {
                    file,
                    received,
                    total: entry.size.unwrap_or(0),
                    finished,
                    warning: warning.as_deref(),
                });
            }
        };
        download::download(&self.client, &self.cache, &entry, report)?;
        Ok(self.cache.link(&entry.commit, file, &entry.tag)?)
    }

    pub(crate) fn warn(&self, warning: Option<String>) {
        *self.warning.lock().unwrap_or_else(PoisonError::into_inner) = warning;
    }

    /// A file's bytes from its start, for as long as the caller reads. They are not kept.
    pub(crate) fn peek(&self, file: &str) -> Result<impl Read + use<>, Miss> {
        let entry = self.look_up(file)?;
        Ok(self.client.get(&entry, 0)?.1)
    }

    /// The name of the GGUF file in this quantisation. The cache comes first.
    pub(crate) fn file_in(&self, wanted: &str) -> Result<String, Miss> {
        let cached = self.commit().map(|commit| self.cache.files(commit)).unwrap_or_default();
        if let Some(file) = quantisation::pick(&cached, wanted) {
            return Ok(file.clone());
        }
        let files = self.client.files(self.commit().unwrap_or(&self.revision))?;
        quantisation::pick(&files, wanted).cloned().ok_or_else(|| match &quantisation::offered(&files)[..] {
            [] => Miss::Failed("it has no GGUF files".to_owned()),
            offered => Miss::Failed(format!("it has only {}", offered.join(", "))),
        })
    }

    fn look_up(&self, file: &str) -> Result<Entry, Miss> {
        let known = self.commit.get();
        let entry = self.client.look_up(known.unwrap_or(&self.revision), file);
        match (entry, known) {
            (Ok(Some(entry)), _) if entry.commit == *self.commit.get_or_init(|| entry.commit.clone()) => {
                self.cache.remember(&self.revision, &entry.commit)?;
                Ok(entry)
            }
            (Err(miss @ Miss::Absent { is_certain: true }), Some(commit)) => {
                // A cache that cannot be written to is only asked again.
                _ = self.cache.remember_lack(commit, file);
                Err(miss)
            }
            (Err(miss), _) => Err(miss),
            (Ok(_), Some(commit)) if *commit != self.revision => Err(Miss::Unreachable(format!(
                "the hub no longer has commit {commit}, which the cached files are from; delete {} to start afresh",
                self.cache.reference(&self.revision).display()
            ))),
            (Ok(_), _) => Err(Miss::Failed(format!("the model has no revision {}", self.revision))),
        }
    }
}

/// A variable that is set to nothing counts as not set.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_hash(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
