//! Fetches a model's files from the Hugging Face hub, through the cache that its other clients share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};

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
}

/// Hears of downloads as they advance, possibly on another thread. It hears nothing of cached files.
pub type DownloadObserver = Arc<dyn Fn(Download<'_>) + Send + Sync>;

/// Why a file did not arrive.
pub(crate) enum Miss {
    /// The model has no such file.
    Absent,
    /// It is not cached and the hub is out of reach, so whether it exists is unknown.
    Unreachable(String),
    Failed(String),
}

pub(crate) struct Hub {
    repository: HFRepositorySync<RepoTypeModel>,
    observer: Option<DownloadObserver>,
    offline: bool,
}

impl Hub {
    /// The client reads `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT` and the token. It ignores `HF_HUB_OFFLINE`.
    pub(crate) fn new(owner: &str, name: &str, observer: Option<DownloadObserver>) -> Result<Self, String> {
        let offline = std::env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| ["1", "on", "true", "yes"].contains(&value.to_ascii_lowercase().as_str()));
        let client = HFClientSync::new().map_err(|error| error.to_string())?;
        Ok(Self { repository: client.model(owner, name), observer, offline })
    }

    pub(crate) fn cached(&self, file: &str) -> Result<PathBuf, HFError> {
        self.repository.download_file().filename(file).local_files_only(true).send()
    }

    /// The cache comes first: asking the hub about a cached file takes seconds when there is no network.
    pub(crate) fn fetch(&self, file: &str) -> Result<PathBuf, Miss> {
        let fetched = match self.cached(file) {
            Err(HFError::LocalEntryNotFound { .. }) if !self.offline => self.download(file),
            settled => settled,
        };
        fetched.map_err(|error| {
            match error {
            HFError::EntryNotFound { .. } => Miss::Absent,
            HFError::LocalEntryNotFound { .. } => {
                Miss::Unreachable("it is not in the cache, and HF_HUB_OFFLINE is set".to_owned())
            }
            HFError::Request { ref source, .. } if source.is_connect() => {
                Miss::Unreachable(format!("it is not in the cache, and the hub cannot be reached ({source})"))
            }
            HFError::AuthRequired { .. } | HFError::Forbidden { .. } | HFError::RepoNotFound { .. } => Miss::Failed(
                "there is no such folder, and the hub has no such public model; check the name. For a private or gated \
                 model, get access on its page, and then set HF_TOKEN or run `hf auth login`"
                    .to_owned(),
            ),
            other => Miss::Failed(other.to_string()),
        }
        })
    }

    fn download(&self, file: &str) -> Result<PathBuf, HFError> {
        let Some(observer) = self.observer.clone() else {
            return self.repository.download_file().filename(file).send();
        };
        let relay = Arc::new(Relay { observer, file: file.to_owned(), received: 0.into(), total: 0.into() });
        let result = self.repository.download_file().filename(file).progress(Progress::from(relay.clone())).send();
        relay.report(true);
        result
    }
}

/// Turns the client's several kinds of event into one running count.
struct Relay {
    observer: DownloadObserver,
    file: String,
    received: AtomicU64,
    total: AtomicU64,
}

impl Relay {
    fn report(&self, finished: bool) {
        let (received, total) = (self.received.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed));
        (self.observer)(Download { file: &self.file, received, total, finished });
    }
}

impl ProgressHandler for Relay {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        let received = match event {
            DownloadEvent::Start { total_bytes, .. } => {
                self.total.store(*total_bytes, Ordering::Relaxed);
                0
            }
            DownloadEvent::Progress { files } => files.first().map_or(0, |file| file.bytes_completed),
            DownloadEvent::AggregateProgress { bytes_completed, .. } => *bytes_completed,
            DownloadEvent::Complete => return,
        };
        self.received.fetch_max(received, Ordering::Relaxed);
        self.report(false);
    }
}
