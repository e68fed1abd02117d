//! Model files for tests and benchmarks: small models with random weights, and GGUF copies of models.

mod gguf;
mod random;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub use candle_core::quantized::GgmlDType;
pub use gguf::write_gguf;
pub use random::{Architecture, architectures, write_model};

/// The folder of a model in the hub's cache. The model has to have been fetched.
pub fn cached_folder(hub_id: &str) -> Result<PathBuf> {
    let (owner, name) = hub_id.split_once('/').context("a hub id is owner/name")?;
    let repository = hf_hub::HFClientSync::new()?.model(owner, name);
    let config = repository.download_file().filename("config.json").local_files_only(true).send()?;
    Ok(config.with_file_name(""))
}
