//! For tests and benchmarks: small models with random weights, GGUF copies of models, and checks of a device.

mod gguf;
mod picks;
mod random;

use std::path::PathBuf;

use anyhow::{Context, Result};
use turnstile_model::Source;

pub use candle_core::quantized::GgmlDType;
pub use gguf::write_gguf;
pub use picks::check_picks;
pub use random::{Architecture, architectures, llama, write_model, write_tokenizer};

/// The folder of a model in the hub's cache. The model has to have been fetched.
pub fn cached_folder(hub_id: &str) -> Result<PathBuf> {
    let config = Source::locate(hub_id, None)?.at_hand("config.json").context("the model has not been fetched")?;
    Ok(config.with_file_name(""))
}

/// How many tensors this process has made. candle numbers them, and every operation makes at least one, as does every
/// view and every copy to a device. An operation in place has its operands made for it.
pub fn tensors_made() -> Result<usize> {
    let id = format!("{:?}", candle_core::Tensor::new(0u8, &candle_core::Device::Cpu)?.id());
    Ok(id.trim_matches(|character: char| !character.is_ascii_digit()).parse()?)
}
