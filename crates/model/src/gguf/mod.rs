//! GGUF files, which hold a model's config, tokenizer, chat template and weights.
//!
//! Each part is translated into what a folder on the hub would hold, and then read by the same code.

mod config;
mod header;
mod layers;
mod ollama;
mod tensors;
mod tokenizer;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::ModelError;
use crate::placement::Formats;
use crate::weights::{Place, Stored};
use header::{Header, Listed};

pub(crate) struct Gguf {
    /// The first has the metadata.
    parts: Vec<PathBuf>,
    metadata: Value,
    stored: BTreeMap<String, Stored>,
    /// Whether only the header has been downloaded.
    is_preview: bool,
}

impl Gguf {
    /// Reads the header of `file`, and of its other parts if the model is split. `fetch` finds a file by its name.
    pub(crate) fn open(file: &str, fetch: impl Fn(&str) -> Result<PathBuf, ModelError>) -> Result<Self, ModelError> {
        let mut gguf = Self::read(fetch(file)?)?;
        let parts = gguf.metadata["split.count"].as_u64().unwrap_or(1);
        let ending = |part: u64| format!("-{part:05}-of-{parts:05}.gguf");
        for part in 2..=parts {
            let stem = file.strip_suffix(&ending(1)).ok_or_else(|| {
                let reason = format!("it is one of {parts} parts; give the one whose name ends in {}", ending(1));
                ModelError::Unsupported { model: file.to_owned(), reason }
            })?;
            let Self { parts, stored, .. } = Self::read(fetch(&format!("{stem}{}", ending(part)))?)?;
            gguf.parts.extend(parts);
            gguf.stored.extend(stored);
        }
        Ok(gguf)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.parts[0]
    }

    pub(crate) fn parts(&self) -> &[PathBuf] {
        &self.parts
    }

    /// The header of a file that is still on the hub, to learn whether it can be run.
    pub(crate) fn preview(file: &str, start: impl Read) -> Result<Self, ModelError> {
        Ok(Self { is_preview: true, ..Self::parse(file.into(), start)? })
    }

    /// The bytes that its weights take once they are loaded. Of a split model's preview, it takes every part to be like the first.
    pub(crate) fn bytes(&self, formats: Formats) -> f64 {
        let parts = self.metadata["split.count"].as_f64().filter(|_| self.is_preview).unwrap_or(1.0);
        let bytes = |tensor: &Stored| formats.of(tensor.format).row_size(tensor.shape.iter().product()) as f64;
        parts * self.stored.values().map(bytes).sum::<f64>()
    }

    fn read(path: PathBuf) -> Result<Self, ModelError> {
        let unreadable = |cause| ModelError::Read { path: path.clone(), cause };
        let file = File::open(&path).map_err(unreadable)?;
        let (size, gguf) = (file.metadata().map_err(unreadable)?.len(), Self::parse(path.clone(), file)?);
        if gguf.stored.values().any(|tensor| tensor.end() > Some(size)) {
            return Err(ModelError::damaged(&path, "it ends before its weights do; download it again"));
        }
        Ok(gguf)
    }

    fn parse(path: PathBuf, file: impl Read) -> Result<Self, ModelError> {
        let unsupported = |reason| ModelError::Unsupported { model: path.display().to_string(), reason };
        let header = header::read(BufReader::new(file)).map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidData => ModelError::damaged(&path, cause),
            io::ErrorKind::UnexpectedEof => ModelError::damaged(&path, "it ends within its header; download it again"),
            _ => ModelError::Read { path: path.clone(), cause },
        })?;
        let other_file =
            "it is a single file, and not a GGUF one; give a GGUF file, a hub id, or a folder with config.json";
        let Header { mut metadata, mut tensors } = header.ok_or_else(|| unsupported(other_file.to_owned()))?;
        ollama::translate(&mut metadata, &mut tensors);

        let mut stored = BTreeMap::new();
        for Listed { name, shape, format, offset } in tensors {
            let format = format.map_err(|kind| {
                unsupported(format!(
                    "it has weights of GGML type {kind}; use a file in F16, BF16, Q8_0, Q4_0, Q5_0, IQ4_NL, IQ4_XS, MXFP4 or a K \
                     format such as Q4_K_M"
                ))
            })?;
            let tensor = Stored::new(name.clone(), Place { path: path.as_path().into(), offset }, format, shape);
            if tensor.end().is_none() {
                return Err(ModelError::damaged(&path, format!("the shape of {name} is impossible")));
            }
            stored.insert(name, tensor);
        }
        Ok(Self { parts: vec![path], metadata: metadata.into(), stored, is_preview: false })
    }

    fn setting(&self, name: &str) -> &Value {
        &self.metadata[format!("{}.{name}", self.architecture())]
    }

    pub(crate) fn architecture(&self) -> &str {
        self.metadata["general.architecture"].as_str().unwrap_or("not named")
    }
}
