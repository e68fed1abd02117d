//! Reads safetensors weights, from one file or several, and accounts for every tensor in them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use candle_core::safetensors::BufferedSafetensors;
use candle_core::{DType, Device, Tensor};
use serde::Deserialize;

use crate::error::without_backtrace;
use crate::linear::{Dense, Linear};
use crate::source::{read_bytes, read_json};
use crate::{ModelError, Source};

const SINGLE_FILE: &str = "model.safetensors";
const INDEX_FILE: &str = "model.safetensors.index.json";

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

/// The tensors of a model, handed out one at a time as `f32` on a device.
pub(crate) struct Weights<'a> {
    source: &'a Source,
    device: Device,
    shards: Vec<(PathBuf, BufferedSafetensors)>,
    /// The shard of each tensor that nobody has taken yet.
    remaining: BTreeMap<String, usize>,
}

impl<'a> Weights<'a> {
    pub(crate) fn read(source: &'a Source, device: &Device) -> Result<Self, ModelError> {
        let mut weights = Self { source, device: device.clone(), shards: Vec::new(), remaining: BTreeMap::new() };
        for path in shard_paths(source)? {
            let shard = BufferedSafetensors::new(read_bytes(&path)?).map_err(|error| {
                ModelError::damaged(&path, format!("{}; download it again", without_backtrace(error)))
            })?;
            weights.remaining.extend(shard.tensors().into_iter().map(|(name, _)| (name, weights.shards.len())));
            weights.shards.push((path, shard));
        }
        Ok(weights)
    }

    pub(crate) fn tensor(&mut self, name: &str, shape: &[usize]) -> Result<Tensor, ModelError> {
        let missing = || self.source.unsupported(format!("its weights lack the tensor {name}"));
        let (path, shard) = &self.shards[self.remaining.remove(name).ok_or_else(missing)?];
        let tensor =
            shard.load(name, &self.device).map_err(|error| ModelError::damaged(path, without_backtrace(error)))?;
        if tensor.dims() != shape {
            let found = tensor.dims();
            return Err(self
                .source
                .unsupported(format!("{name} has shape {found:?}, but config.json implies {shape:?}")));
        }
        if !matches!(tensor.dtype(), DType::BF16 | DType::F16 | DType::F32 | DType::F64) {
            return Err(self.source.unsupported(format!("{name} is stored as {}", tensor.dtype().as_str())));
        }
        tensor.to_dtype(DType::F32).map_err(ModelError::compute)
    }

    /// One linear layer whose outputs are those of the named `(layer, outputs)` parts, side by side.
    pub(crate) fn linear(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<Box<dyn Linear>, ModelError> {
        let parts = parts.iter().map(|(name, outputs)| self.tensor(&format!("{name}.weight"), &[*outputs, inputs]));
        let weight = Tensor::cat(&parts.collect::<Result<Vec<_>, _>>()?, 0).map_err(ModelError::compute)?;
        Ok(Box::new(Dense::new(weight)))
    }

    /// A tensor that is left over belongs to maths that the decoder would skip.
    pub(crate) fn finish(self) -> Result<(), ModelError> {
        // Some checkpoints also store a tied head, or the rotary frequencies that the config already gives.
        let is_redundant = |name: &str| name == "lm_head.weight" || name.ends_with("rotary_emb.inv_freq");
        match self.remaining.keys().find(|name| !is_redundant(name)) {
            Some(name) => {
                Err(self.source.unsupported(format!("its weights hold {name}, which the decoder has no use for")))
            }
            None => Ok(()),
        }
    }
}

fn shard_paths(source: &Source) -> Result<Vec<PathBuf>, ModelError> {
    if let Some(single) = source.at_hand(SINGLE_FILE) {
        return Ok(vec![single]);
    }
    let Some(index_path) = source.optional(INDEX_FILE)? else {
        return Ok(vec![source.required(SINGLE_FILE)?]);
    };
    let files: BTreeSet<String> = read_json::<Index>(&index_path)?.weight_map.into_values().collect();
    let fetch = |file: &String| match Path::new(file).file_name() {
        Some(name) if name == file.as_str() => source.required(file),
        _ => Err(ModelError::damaged(&index_path, format!("the shard {file:?} is not a file beside it"))),
    };
    files.iter().map(fetch).collect()
}
