//! Downloads one blob. It gets its name only when it has the size and the hash that the hub gave.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::cache::Cache;
use super::client::{Client, Entry, retrying};
use super::{Miss, is_hash};
use crate::revision::absorb;

const LOCK_POLL: Duration = Duration::from_millis(100);

/// `report` hears the bytes so far, and whether that is the end. It does so too while another process is at the same blob.
pub(super) fn download(client: &Client, cache: &Cache, entry: &Entry, report: impl Fn(u64, bool)) -> Result<(), Miss> {
    let (blob, partial) = (cache.blob(&entry.tag)?, cache.blob(&format!("{}.incomplete", entry.tag))?);
    let received = || fs::metadata(&partial).map_or(0, |partial| partial.len());
    let lock = cache.lock_file(&entry.tag)?;
    // A file system that has no locks is still safe, since the hash is checked.
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        report(received(), false);
        sleep(LOCK_POLL);
    }
    let finish = || {
        if blob.is_file() && is_right(&blob, entry)? {
            return Ok(());
        }
        retrying(received, || {
            if entry.size.is_none_or(|size| received() != size || size == 0) {
                let start = entry.size.filter(|&size| received() < size).map_or(0, |_| received());
                receive(client, entry, &partial, start, &report)?;
            }
            if is_right(&partial, entry)? {
                return Ok(fs::rename(&partial, &blob)?);
            }
            fs::remove_file(&partial)?;
            Err(Miss::Interrupted("what came does not have the file's size and hash".to_owned()))
        })
    };
    let result = finish();
    report(fs::metadata(&blob).map_or_else(|_| received(), |blob| blob.len()), true);
    result
}

fn receive(client: &Client, entry: &Entry, partial: &Path, start: u64, report: impl Fn(u64, bool)) -> Result<(), Miss> {
    let (mut received, body) = client.get(entry, start)?;
    let (mut file, mut buffer) = (File::options().create(true).append(true).open(partial)?, vec![0; 1 << 18]);
    file.set_len(received)?;
    // One byte too many is enough to show that it is wrong.
    let mut body = body.take(entry.size.map_or(u64::MAX, |size| size - received + 1));
    loop {
        report(received, false);
        match body.read(&mut buffer) {
            Ok(0) => return Ok(file.sync_all()?),
            Ok(count) => file.write_all(&buffer[..count]).map(|()| received += count as u64)?,
            Err(error) => {
                return Err(Miss::Interrupted(format!("the download broke off after {received} bytes ({error})")));
            }
        }
    }
}

fn is_right(path: &Path, entry: &Entry) -> io::Result<bool> {
    let size = fs::metadata(path)?.len();
    Ok(entry.size.is_none_or(|expected| size == expected) && has_hash(path, &entry.tag)?)
}

/// Whether a file of a snapshot has the hash that its blob is named for.
pub(super) fn is_sound(path: &Path) -> io::Result<bool> {
    let blob = fs::canonicalize(path)?;
    has_hash(&blob, &blob.file_name().unwrap_or_default().to_string_lossy())
}

/// A mirror may give tags that are no hashes, and any file passes those.
fn has_hash(path: &Path, tag: &str) -> io::Result<bool> {
    let found = if is_hash(tag, 64) {
        hex::encode(absorb(Sha256::new(), path)?.finalize())
    } else if is_hash(tag, 40) {
        hex::encode(absorb(Sha1::new_with_prefix(format!("blob {}\0", fs::metadata(path)?.len())), path)?.finalize())
    } else {
        return Ok(true);
    };
    Ok(found.eq_ignore_ascii_case(tag))
}
