//! GGUF files, which hold a model's config, tokenizer, chat template and weights.
//!
//! Each part is translated into what a folder on the hub would hold, and then read by the same code.

mod config;
mod tensors;
mod tokenizer;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use candle_core::quantized::gguf_file::{self, Content};
use serde_json::{Map, Value};

use crate::ModelError;
use crate::error::without_backtrace;
use crate::weights::Stored;

pub(crate) struct Gguf {
    /// The first has the metadata.
    parts: Vec<PathBuf>,
    metadata: Value,
    stored: BTreeMap<String, Stored>,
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

    fn read(path: PathBuf) -> Result<Self, ModelError> {
        let unreadable = |cause| ModelError::Read { path: path.clone(), cause };
        let mut file = BufReader::new(File::open(&path).map_err(unreadable)?);
        let (file_size, mut magic) = (file.get_ref().metadata().map_err(unreadable)?.len(), Vec::new());
        file.by_ref().take(4).read_to_end(&mut magic).and_then(|_| file.rewind()).map_err(unreadable)?;
        if magic != b"GGUF" {
            let reason =
                "it is a single file, and not a GGUF one; give a GGUF file, a hub id, or a folder with config.json";
            return Err(ModelError::Unsupported { model: path.display().to_string(), reason: reason.to_owned() });
        }
        let content = Content::read(&mut file).map_err(|error| {
            let cause = without_backtrace(error);
            match cause.strip_prefix("unknown dtype for tensor ") {
                Some(kind) => ModelError::Unsupported {
                    model: path.display().to_string(),
                    reason: format!(
                        "it has weights of GGML type {kind}; use a file in F16, Q8_0, Q4_0, Q5_0 or a K format such as \
                         Q4_K_M, and not an IQ, TQ or FP4 one"
                    ),
                },
                None => ModelError::damaged(&path, format!("{cause}; download it again")),
            }
        })?;

        let mut stored = BTreeMap::new();
        for (name, info) in content.tensor_infos {
            let tensor = Stored {
                name: name.clone(),
                path: path.as_path().into(),
                offset: content.tensor_data_offset.saturating_add(info.offset),
                format: info.ggml_dtype,
                shape: info.shape.into_dims(),
                interleaved_heads: None,
            };
            if tensor.end().is_none_or(|end| end > file_size) {
                return Err(ModelError::damaged(&path, "it ends before its weights do; download it again"));
            }
            stored.insert(name, tensor);
        }
        let metadata: Map<_, _> = content.metadata.into_iter().map(|(key, value)| (key, to_json(value))).collect();
        Ok(Self { parts: vec![path], metadata: metadata.into(), stored })
    }

    fn architecture(&self) -> &str {
        self.metadata["general.architecture"].as_str().unwrap_or("not named")
    }
}

fn to_json(value: gguf_file::Value) -> Value {
    use gguf_file::Value::*;
    match value {
        U8(number) => number.into(),
        I8(number) => number.into(),
        U16(number) => number.into(),
        I16(number) => number.into(),
        U32(number) => number.into(),
        I32(number) => number.into(),
        U64(number) => number.into(),
        I64(number) => number.into(),
        F32(number) => number.into(),
        F64(number) => number.into(),
        Bool(flag) => flag.into(),
        String(text) => text.into(),
        Array(items) => items.into_iter().map(to_json).collect(),
    }
}
