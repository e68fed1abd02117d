//! The flags that choose a model or a tokenizer, and say how it is loaded.

use clap::{Args, ValueEnum};
use serde::Serialize;
use turnstile::internal::Tokenizer;
use turnstile::{DEFAULT_MODEL, Device, Dtype, Engine, LoadOptions};

use crate::output::note;
use crate::progress;

/// What serializes is what changes the results of a `batch`.
#[derive(Args, Serialize)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// A name from `turnstile models`, a hub id, a model folder, or a GGUF file, here or as owner/name/file.gguf
    #[arg(long, default_value = DEFAULT_MODEL)]
    model: String,
    /// Where the model runs
    #[arg(long, default_value = "auto")]
    #[serde(skip)]
    device: DeviceArg,
    /// How the weights are held
    #[arg(long, default_value = "auto", ignore_case = true)]
    dtype: DtypeArg,
    /// Run the CPU on candle's stock ops, as GPUs are, and not on Turnstile's kernels
    #[arg(long)]
    #[serde(skip)]
    stock_ops: bool,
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
        let options = progress::load_options().device(device).dtype(dtype).stock_ops(self.stock_ops);
        let engine = Engine::load_with(&self.model, &options.defer_weights(true))?;
        if self.verbose {
            note(format_args!("{}: {}", self.model, engine.describe()?));
        }
        Ok(engine)
    }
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
        let options = self.split_pattern.iter().fold(progress::load_options(), LoadOptions::split_pattern);
        Tokenizer::load_with(&self.tokenizer, &options)
    }
}
