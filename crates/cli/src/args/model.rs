//! The flags that choose a model or a tokenizer, and say how it is loaded.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::Serialize;
use turnstile::internal::Tokenizer;
use turnstile::{DEFAULT_MODEL, Device, Dtype, Engine};

use crate::output::note;
use crate::progress;

/// What serializes is how version 1 of the results of a `batch` knew the model.
#[derive(Args, Serialize)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// A name from `turnstile models`, a hub id, a model folder, ollama:NAME, or a GGUF file, here or as owner/name:Q4_K_M
    #[arg(long, default_value = DEFAULT_MODEL)]
    model: String,
    /// Where the model runs
    #[arg(long, default_value = "auto")]
    #[serde(skip)]
    device: DeviceArg,
    /// How the weights are held
    #[arg(long, default_value = "auto", ignore_case = true)]
    dtype: DtypeArg,
    /// Run on candle's stock ops, and not on Turnstile's kernels. The CPU then works as a GPU would
    #[arg(long)]
    #[serde(skip)]
    stock_ops: bool,
    /// The most memory for what the model remembers of requests, as in 512M or 8G. Past it, requests wait [default: 4G,
    /// or on a GPU three quarters of its free memory]
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    #[serde(skip)]
    cache_memory: Option<usize>,
    /// A chat template in Jinja, to use in place of the model's own
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    chat_template: Option<PathBuf>,
    /// Say which weight format, device and kernels are used
    #[arg(long, short)]
    #[serde(skip)]
    verbose: bool,
}

impl ModelArgs {
    pub fn name(&self) -> &str {
        &self.model
    }

    /// The weights wait for the first request that passes its checks.
    pub fn load(&self) -> Result<Engine, turnstile::Error> {
        self.load_named(&self.model)
    }

    /// Another model, with the same settings.
    pub fn load_named(&self, model: &str) -> Result<Engine, turnstile::Error> {
        let device = match self.device {
            DeviceArg::Auto => Device::Auto,
            DeviceArg::Cpu => Device::Cpu,
            DeviceArg::Cuda => Device::Cuda,
            DeviceArg::Metal => Device::Metal,
        };
        let dtype = match self.dtype {
            DtypeArg::Auto => Dtype::Auto,
            DtypeArg::F32 => Dtype::F32,
            DtypeArg::F16 => Dtype::F16,
            DtypeArg::Bf16 => Dtype::Bf16,
            DtypeArg::Q8_0 => Dtype::Q8_0,
            DtypeArg::Q4_0 => Dtype::Q4_0,
        };
        let mut options = progress::load_options().device(device).dtype(dtype).stock_ops(self.stock_ops);
        if let Some(bytes) = self.cache_memory {
            options = options.cache_memory(bytes);
        }
        if let Some(file) = &self.chat_template {
            options = options.chat_template(file);
        }
        let engine = Engine::load_with(model, &options.defer_weights(true))?;
        if self.verbose {
            note(format_args!("{model}: {}", engine.describe()?));
        }
        Ok(engine)
    }
}

/// A unit is required, so that no number is read in one that was not meant.
fn bytes(argument: &str) -> Result<usize, &'static str> {
    let (number, unit) = argument.split_at(argument.find(char::is_alphabetic).unwrap_or(argument.len()));
    let shift = match unit.to_ascii_uppercase().as_str() {
        "K" | "KB" | "KIB" => Some(10),
        "M" | "MB" | "MIB" => Some(20),
        "G" | "GB" | "GIB" => Some(30),
        _ => None,
    };
    let number = number.trim().parse::<f64>().ok().filter(|number| *number > 0.0);
    let bytes = number.zip(shift).map(|(number, shift)| (number * f64::from(1 << shift)) as usize);
    bytes.ok_or("write a size with K, M or G, as in 512M or 1.5G")
}

#[derive(Clone, Copy, ValueEnum)]
enum DeviceArg {
    /// The GPU if this build and machine have one, and otherwise the CPU
    Auto,
    Cpu,
    Cuda,
    Metal,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
enum DtypeArg {
    /// A quantised file stays as it is; others become q8_0 on the CPU, and half precision on a GPU
    Auto,
    F32,
    F16,
    Bf16,
    #[value(name = "q8_0")]
    Q8_0,
    #[value(name = "q4_0")]
    Q4_0,
}

#[derive(Args)]
pub struct TokenizerArgs {
    /// A model as for --model, a tokenizer.json or a .tiktoken file
    #[arg(long, default_value = DEFAULT_MODEL)]
    tokenizer: String,
    /// The regular expression that splits text for a .tiktoken file [default: o200k's]
    #[arg(long, value_name = "REGEX")]
    split_pattern: Option<String>,
}

impl TokenizerArgs {
    pub fn load(&self) -> Result<Tokenizer, turnstile::Error> {
        load_tokenizer(&self.tokenizer, self.split_pattern.as_deref())
    }
}

pub fn load_tokenizer(name: &str, split_pattern: Option<&str>) -> Result<Tokenizer, turnstile::Error> {
    let mut options = progress::load_options();
    if let Some(pattern) = split_pattern {
        options = options.split_pattern(pattern);
    }
    Tokenizer::load_with(name, &options)
}
