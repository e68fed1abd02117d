//! The layout of the hub's cache on disk.
//!
//! A model's folder holds each file once, in `blobs/` under its hash. `snapshots/COMMIT/` links to those under their names,
//! `refs/BRANCH` names a commit, and `.no_exist/COMMIT/` marks the files that a commit lacks.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::{is_hash, variable};

pub(super) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

/// Where the hub's clients keep their cache and the user's token.
pub(super) fn home() -> PathBuf {
    let caches =
        || path_in("XDG_CACHE_HOME").unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"));
    path_in("HF_HOME").unwrap_or_else(|| caches().join("huggingface"))
}

/// The Python client reads `~` in these variables, so users write it.
pub(super) fn path_in(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).or(Some(path))
}

impl Cache {
    pub(super) fn new(id: &str) -> Self {
        let root = path_in("HF_HUB_CACHE").or_else(|| path_in("HUGGINGFACE_HUB_CACHE"));
        let (root, name) = (root.unwrap_or_else(|| home().join("hub")), format!("models--{}", id.replace('/', "--")));
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub(super) fn reference(&self, revision: &str) -> PathBuf {
        self.folder.join("refs").join(revision)
    }

    pub(super) fn commit_of(&self, revision: &str) -> Option<String> {
        let named = || Some(fs::read_to_string(self.reference(revision)).ok()?.trim().to_owned());
        if is_hash(revision, 40) { Some(revision.to_owned()) } else { named().filter(|commit| is_hash(commit, 40)) }
    }

    /// A reference that is there is never moved.
    pub(super) fn remember(&self, revision: &str, commit: &str) -> io::Result<()> {
        match self.commit_of(revision) {
            Some(_) => Ok(()),
            None => fs::write(with_folder(self.reference(revision))?, commit),
        }
    }

    pub(super) fn file(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(file)
    }

    /// Those of a commit, at its top or one folder down.
    pub(super) fn files(&self, commit: &str) -> Vec<String> {
        let inside = |folder: &str| {
            let entries = fs::read_dir(self.file(commit, folder)).into_iter().flatten().flatten();
            Vec::from_iter(entries.map(|entry| format!("{folder}{}", entry.file_name().display())))
        };
        let all = inside("").into_iter().flat_map(|name| [inside(&format!("{name}/")), vec![name]].concat());
        all.filter(|name| self.file(commit, name).is_file()).collect()
    }

    pub(super) fn lacks(&self, commit: &str, file: &str) -> bool {
        self.lack(commit, file).is_file()
    }

    pub(super) fn remember_lack(&self, commit: &str, file: &str) -> io::Result<()> {
        fs::write(with_folder(self.lack(commit, file))?, "")
    }

    pub(super) fn blob(&self, tag: &str) -> io::Result<PathBuf> {
        with_folder(self.folder.join("blobs").join(tag))
    }

    /// The file that every client locks while it downloads a blob.
    pub(super) fn lock_file(&self, tag: &str) -> io::Result<File> {
        File::options().create(true).append(true).open(with_folder(self.locks.join(format!("{tag}.lock")))?)
    }

    /// Puts a blob in a snapshot, unless another process has just done so.
    pub(super) fn link(&self, commit: &str, file: &str, tag: &str) -> io::Result<PathBuf> {
        let path = with_folder(self.file(commit, file))?;
        if path.is_symlink() && !path.is_file() {
            fs::remove_file(&path)?;
        }
        #[cfg(unix)]
        let linked =
            std::os::unix::fs::symlink(format!("{}blobs/{tag}", "../".repeat(1 + file.split('/').count())), &path);
        #[cfg(not(unix))]
        let linked = fs::hard_link(self.blob(tag)?, &path);
        linked.or_else(|error| if path.is_file() { Ok(()) } else { Err(error) }).map(|()| path)
    }

    fn lack(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }
}

/// Removes a file of a snapshot, and its blob.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(fs::canonicalize(path)?)?;
    fs::remove_file(path)
}

fn with_folder(path: PathBuf) -> io::Result<PathBuf> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
}
