//! Finds the tensors in safetensors files, one or several.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use candle_core::quantized::GgmlDType;
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde::Deserialize;

use super::{Format, Place, Stored};
use crate::kernels::BLOCK;
use crate::source::read_json;
use crate::{ModelError, Source};

const SINGLE_FILE: &str = "model.safetensors";
const INDEX_FILE: &str = "model.safetensors.index.json";
/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// A prompt holds no images or sound, and a pass predicts one token, so nothing goes through these.
const OTHER_PARTS: [&str; 7] =
    ["vision_tower", "multi_modal_projector", "visual", "embed_vision", "audio_tower", "embed_audio", "mtp"];
/// Families differ in what they call the same part. The first that matches is taken.
const OTHER_NAMES: [(&str, &str); 5] = [
    (".mlp.router.", ".mlp.gate."),
    (".router.proj.", ".mlp.gate."),
    (".router.", ".mlp.gate."),
    (".mlp.experts.", ".mlp.experts."),
    (".experts.", ".mlp.experts."),
];

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

/// The files that hold the weights, fetched if need be.
pub(crate) fn shards(source: &Source) -> Result<Vec<PathBuf>, ModelError> {
    let index = if source.at_hand(SINGLE_FILE).is_some() { None } else { source.optional(INDEX_FILE)? };
    match index {
        Some(index) => shard_names(&index)?.iter().map(|file| source.required(file)).collect(),
        None => Ok(vec![source.required(SINGLE_FILE)?]),
    }
}

/// Whether [`shards`] would fetch nothing.
pub(crate) fn are_at_hand(source: &Source) -> bool {
    let names = source.at_hand(INDEX_FILE).and_then(|index| shard_names(&index).ok());
    source.at_hand(SINGLE_FILE).is_some()
        || names.is_some_and(|names| names.iter().all(|name| source.at_hand(name).is_some()))
}

fn shard_names(index: &Path) -> Result<BTreeSet<String>, ModelError> {
    let names: BTreeSet<String> = read_json::<Index>(index)?.weight_map.into_values().collect();
    match names.iter().find(|name| Path::new(name).file_name().is_none_or(|file| file != name.as_str())) {
        Some(name) => Err(ModelError::damaged(index, format!("the shard {name:?} is not a file beside it"))),
        None => Ok(names),
    }
}

/// The tensors of the text model, by the names that they have in a model with nothing else.
pub(super) fn tensors(source: &Source) -> Result<BTreeMap<String, Stored>, ModelError> {
    let mut tensors = BTreeMap::new();
    for path in shards(source)? {
        let (start, header) = header(&path)?;
        for (name, info) in header.tensors() {
            if name.split('.').take(2).any(|part| OTHER_PARTS.contains(&part)) {
                continue;
            }
            let format = match info.dtype {
                Dtype::F32 => Format::Ggml(GgmlDType::F32),
                Dtype::F16 => Format::Ggml(GgmlDType::F16),
                Dtype::BF16 => Format::Ggml(GgmlDType::BF16),
                Dtype::U8 if name.ends_with("_blocks") || name.ends_with("_scales") => Format::Mxfp4,
                other => return Err(source.unsupported(format!("{name} is stored as {other:?}"))),
            };
            let place = Place { path: path.as_path().into(), offset: start + info.data_offsets.0 as u64 };
            tensors.insert(plain_name(&name), Stored::new(name, place, format, info.shape.clone()));
        }
    }
    Ok(with_mxfp4_joined(tensors))
}

fn plain_name(name: &str) -> String {
    let name = name.replacen("model.language_model.", "model.", 1).replacen("language_model.", "", 1);
    let other = OTHER_NAMES.iter().find(|(theirs, _)| name.contains(theirs));
    other.map_or(name.clone(), |(theirs, ours)| name.replacen(theirs, ours, 1))
}

/// Such a matrix is two tensors of bytes: `_scales` has one for each block, and `_blocks` has 16.
fn with_mxfp4_joined(mut tensors: BTreeMap<String, Stored>) -> BTreeMap<String, Stored> {
    let matrices = Vec::from_iter(tensors.keys().filter_map(|name| Some(name.strip_suffix("_blocks")?.to_owned())));
    for matrix in matrices {
        let [blocks, scales] = ["blocks", "scales"].map(|part| format!("{matrix}_{part}"));
        if let [Some(codes), Some(exponents)] = [&blocks, &scales].map(|name| tensors.get(name))
            && let [stack @ .., count, bytes] = &codes.shape[..]
            && (codes.format, exponents.format, 2 * bytes) == (Format::Mxfp4, Format::Mxfp4, BLOCK)
            && exponents.shape == [stack, &[*count]].concat()
        {
            let mut joined = codes.clone().with_exponents(exponents);
            joined.shape = [stack, &[count * BLOCK]].concat();
            tensors.retain(|name, _| *name != blocks && *name != scales);
            tensors.insert(matrix, joined);
        }
    }
    tensors
}

/// Where the data starts, and what it holds.
fn header(path: &Path) -> Result<(u64, Metadata), ModelError> {
    let unreadable = |cause| ModelError::Read { path: path.to_owned(), cause };
    let damaged = |cause: String| ModelError::damaged(path, format!("{cause}; download it again"));
    let mut file = File::open(path).map_err(unreadable)?;
    let file_size = file.metadata().map_err(unreadable)?.len();
    let mut read = |count: u64| {
        let mut bytes = Vec::new();
        (&mut file).take(count).read_to_end(&mut bytes).map(|_| bytes).map_err(unreadable)
    };
    let size = read(8)?.try_into().map(u64::from_le_bytes).ok().filter(|&size| size <= MAX_HEADER_BYTES);
    let size = size.ok_or_else(|| damaged("it does not start as a safetensors file does".to_owned()))?;
    let header: Metadata =
        serde_json::from_slice(&read(size)?).map_err(|error| damaged(format!("in its header, {error}")))?;
    match (8 + size).saturating_add(header.data_len() as u64) {
        expected if expected == file_size => Ok((8 + size, header)),
        expected => Err(damaged(format!("it has {file_size} bytes, and should have {expected}"))),
    }
}
