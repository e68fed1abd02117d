//! The flags of `turnstile bench`.

use clap::Args;

use super::options::OptionArgs;
use super::{ContextArgs, LenientArgs, ModelArgs, SHAPE, ShapeArgs, required};

#[derive(Args)]
#[command(allow_negative_numbers = true, mut_group(SHAPE, required))]
pub struct BenchArgs {
    #[command(flatten)]
    pub shape: ShapeArgs,
    /// Time only the masks, with no model. A model as for --model, a tokenizer.json or a .tiktoken file
    #[arg(long, conflicts_with_all = ["model", "device", "dtype", "stock_ops", "cache_memory", "batch", "steps", "prompt"])]
    pub tokenizer: Option<String>,
    /// The regular expression that splits text for a .tiktoken file [default: o200k's]
    #[arg(long, value_name = "REGEX", requires = "tokenizer")]
    pub split_pattern: Option<String>,
    /// The sizes of batch to time
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1,8")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub batch: Vec<u16>,
    /// How many decode steps to time at each size, with masks and without
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..))]
    pub steps: u32,
    /// What to ask the model
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, default_value = "Make up a realistic example.")]
    pub prompt: String,
    /// Print the figures as a JSON record
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reading: LenientArgs,
    #[command(flatten)]
    pub contexts: ContextArgs,
    #[command(flatten)]
    pub options: OptionArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}
