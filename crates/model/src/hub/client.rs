//! The hub's side of a download: what it says of a file, and the file's bytes.

use std::fs;
use std::io::{BufReader, Read};
use std::sync::{Arc, LazyLock};
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;
use sha2::{Digest, Sha256};
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Body, RequestBuilder};

use super::{Miss, cache, is_hash, variable};
use crate::source::is_hub_path;

const DEFAULT_TIMEOUT_SECONDS: u64 = 10;
/// The pauses after each try in a row that fails, in milliseconds.
const PAUSES: [u64; 4] = [250, 1000, 2000, 4000];
const MOST_REDIRECTS: usize = 5;
const NO_ACCESS: &str = "there is no such folder, and the hub has no such public model; check the name. For a private or \
                         gated model, get access on its page, and then set HF_TOKEN or run `hf auth login`";

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    let timeout = Some(Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS)));
    let config = Agent::config_builder().tls_config(tls_config()).http_status_as_error(false);
    let config = config.timeout_resolve(timeout).timeout_connect(timeout).timeout_per_read(timeout);
    let config = config.user_agent(concat!("turnstile/", env!("CARGO_PKG_VERSION")));
    config.redirect_auth_headers(RedirectAuthHeaders::SameHost).build().new_agent()
});

/// For any HTTP client of Turnstile's. It trusts the system's certificates.
pub fn tls_config() -> TlsConfig {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes minutes to build")]
    tls.unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider())).build()
}

pub(super) struct Client {
    endpoint: String,
    id: String,
    token: Option<String>,
    is_offline: bool,
}

/// What the hub says of a file.
pub(super) struct Entry {
    pub commit: String,
    /// The name of its blob: the SHA-256 of a large file, and git's hash of a small one.
    pub tag: String,
    pub size: Option<u64>,
    url: String,
}

impl Client {
    pub(super) fn new(id: &str) -> Self {
        let is_on =
            |name| variable(name).is_some_and(|value| ["1", "on", "true", "yes"].contains(&&*value.to_lowercase()));
        let saved =
            || fs::read_to_string(cache::path_in("HF_TOKEN_PATH").unwrap_or_else(|| cache::home().join("token"))).ok();
        let token = variable("HF_TOKEN").or_else(saved).map(|token| token.trim().to_owned());
        Self {
            endpoint: variable("HF_ENDPOINT")
                .as_deref()
                .unwrap_or("https://huggingface.co")
                .trim_end_matches('/')
                .to_owned(),
            id: id.to_owned(),
            token: token.filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            is_offline: is_on("HF_HUB_OFFLINE"),
        }
    }

    /// `None` if there is no such revision.
    pub(super) fn look_up(&self, revision: &str, file: &str) -> Result<Option<Entry>, Miss> {
        self.ensure_online()?;
        let path = file.split('/').map(encode).collect::<Vec<_>>().join("/");
        let url = |revision| format!("{}/{}/resolve/{}/{path}", self.endpoint, self.id, encode(revision));
        let response = retrying(|| 0, || self.head(url(revision)))?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        match (response.status().as_u16(), header("x-error-code")) {
            (404, Some("RevisionNotFound")) => return Ok(None),
            (401 | 403, _) | (404, Some("RepoNotFound")) => return Err(Miss::Failed(NO_ACCESS.to_owned())),
            (404, code) => return Err(Miss::Absent { is_certain: code == Some("EntryNotFound") }),
            (400.., _) => return Err(refusal(response.status())),
            _ => {}
        }
        let commit = header("x-repo-commit").filter(|commit| is_hash(commit, 40));
        let Some((commit, tag)) = commit.zip(header("x-linked-etag").or(header("etag"))) else {
            return Err(Miss::Failed(format!("{} does not answer as the hub does", self.endpoint)));
        };
        let tag = tag.trim_start_matches("W/").trim_matches('"');
        let is_a_name = !tag.is_empty() && tag.len() <= 64 && tag.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let size = header("x-linked-size").or(header("content-length").filter(|_| response.status().is_success()));
        Ok(Some(Entry {
            commit: commit.to_owned(),
            tag: if is_a_name { tag.to_owned() } else { format!("tag-{}", hex::encode(Sha256::digest(tag))) },
            size: size.and_then(|size| size.parse().ok()),
            url: url(commit),
        }))
    }

    /// The names of all files of a revision.
    pub(super) fn files(&self, revision: &str) -> Result<Vec<String>, Miss> {
        self.ensure_online()?;
        let url = format!("{}/api/models/{}/revision/{}", self.endpoint, self.id, encode(revision));
        let response = retrying(|| 0, || self.call(AGENT.get(&url)))?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                return Err(Miss::Failed(NO_ACCESS.to_owned()));
            }
            other => return Err(refusal(other)),
        }
        let model: Value = serde_json::from_reader(BufReader::new(response.into_body().into_reader()))
            .map_err(|error| Miss::Failed(format!("its list of files cannot be read: {error}")))?;
        let files = model["siblings"].as_array().into_iter().flatten().filter_map(|file| file["rfilename"].as_str());
        Ok(files.filter(|file| is_hub_path(file)).map(str::to_owned).collect())
    }

    fn ensure_online(&self) -> Result<(), Miss> {
        match self.is_offline {
            true => Err(Miss::Unreachable("it is not in the cache, and HF_HUB_OFFLINE is set".to_owned())),
            false => Ok(()),
        }
    }

    /// It follows the hub's redirects to itself. One to the store of large files has the answer in its own headers.
    fn head(&self, mut url: String) -> Result<Response<Body>, Miss> {
        for _ in 0..MOST_REDIRECTS {
            let response = self.call(AGENT.head(&url).config().max_redirects(0).build())?;
            let location = response.headers().get("location").and_then(|location| location.to_str().ok());
            let is_answer = !response.status().is_redirection() || response.headers().contains_key("x-linked-size");
            let origin = self.endpoint.split('/').take(3).collect::<Vec<_>>().join("/");
            match location.filter(|_| !is_answer).map(|location| location.strip_prefix(&origin).unwrap_or(location)) {
                Some(path) if path.starts_with('/') => url = origin + path,
                _ => return Ok(response),
            }
        }
        Err(Miss::Failed("the hub redirects without end".to_owned()))
    }

    /// Asks for the bytes from `start` on. It gives where those that come start, which is 0 if the hub cannot skip any.
    pub(super) fn get(&self, entry: &Entry, start: u64) -> Result<(u64, impl Read + use<>), Miss> {
        let request = AGENT.get(&entry.url);
        let response = self.call(if start > 0 { request.header("range", format!("bytes={start}-")) } else { request });
        // The hub answered a moment ago, so it is worth another try.
        let response = response
            .map_err(|miss| if let Miss::Unreachable(cause) = miss { Miss::Interrupted(cause) } else { miss })?;
        let start = match response.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT => start,
            other => return Err(refusal(other)),
        };
        if let Some((sent, size)) = response.body().content_length().zip(entry.size)
            && start + sent != size
        {
            return Err(Miss::Interrupted(format!(
                "the hub sent {sent} bytes in place of {}",
                size.saturating_sub(start)
            )));
        }
        Ok((start, response.into_body().into_reader()))
    }

    fn call(&self, mut request: RequestBuilder<WithoutBody>) -> Result<Response<Body>, Miss> {
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        match request.header("accept-encoding", "identity").call() {
            Ok(response) if matches!(response.status().as_u16(), 408 | 429 | 500..) => {
                Err(Miss::Interrupted(format!("the hub answered {}", response.status())))
            }
            Ok(response) => Ok(response),
            Err(error) if is_interruption(&error) => {
                Err(Miss::Interrupted(format!("the hub stopped answering ({error})")))
            }
            Err(error) => {
                Err(Miss::Unreachable(format!("it is not in the cache, and the hub cannot be reached ({error})")))
            }
        }
    }
}

/// As against never having got through.
fn is_interruption(error: &ureq::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    match error {
        ureq::Error::Timeout(timeout) => !matches!(timeout, ureq::Timeout::Resolve | ureq::Timeout::Connect),
        ureq::Error::Io(error) => {
            matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
        }
        _ => false,
    }
}

/// Tries again after each interruption, until several in a row have brought `progress` no higher than it has been.
pub(super) fn retrying<T>(progress: impl Fn() -> u64, mut work: impl FnMut() -> Result<T, Miss>) -> Result<T, Miss> {
    let (mut failures, mut furthest) = (0, progress());
    loop {
        let cause = match work() {
            Err(Miss::Interrupted(cause)) => cause,
            settled => return settled,
        };
        if progress() > furthest {
            (failures, furthest) = (0, progress());
        }
        let Some(&pause) = PAUSES.get(failures) else {
            return Err(Miss::Interrupted(format!(
                "{cause}, in the last of {} tries; run it again to go on",
                failures + 1
            )));
        };
        sleep(Duration::from_millis(pause));
        failures += 1;
    }
}

fn refusal(status: StatusCode) -> Miss {
    Miss::Failed(format!("the hub answered {status}"))
}

fn encode(part: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    percent_encoding::utf8_percent_encode(part, RESERVED).to_string()
}
