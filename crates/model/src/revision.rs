//! Names the exact files of a model, so that results can say what they came from.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::weights::safetensors;
use crate::{ModelError, Source};

/// Beside the weights, these decide what a model writes.
const SETTINGS: [&str; 5] =
    ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"];

impl Source {
    /// The hub's commit. For files of one's own it is a hash of their contents, which takes reading them all.
    pub fn revision(&self) -> Result<String, ModelError> {
        if let Some(commit) = self.commit() {
            return Ok(commit.to_owned());
        }
        let mut files = self.gguf().map_or_else(|| safetensors::shards(self), |gguf| Ok(gguf.parts().to_vec()))?;
        if self.gguf().is_none() {
            files.extend(SETTINGS.into_iter().filter_map(|file| self.at_hand(file)));
        }
        let add = |hash, path: PathBuf| absorb(hash, &path).map_err(|cause| ModelError::Read { path, cause });
        let hash = files.into_iter().try_fold(Sha256::new(), add)?;
        Ok(format!("sha256:{}", hex::encode(hash.finalize())))
    }

    /// The same, with the name of a GGUF file on the hub, since one commit may hold many.
    pub fn identity(&self) -> Result<String, ModelError> {
        let file = self.gguf().filter(|_| self.commit().is_some()).and_then(|gguf| gguf.path().file_name());
        Ok(self.revision()? + &file.map_or_else(String::new, |file| format!("/{}", file.display())))
    }
}

pub(crate) fn absorb<Hash: Digest>(mut hash: Hash, path: &Path) -> io::Result<Hash> {
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    while let bytes @ [_, ..] = file.fill_buf()? {
        let count = bytes.len();
        hash.update(bytes);
        file.consume(count);
    }
    Ok(hash)
}
