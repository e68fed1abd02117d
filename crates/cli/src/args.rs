//! The command line. The doc comments here are its help text.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use turnstile::{
    DEFAULT_MODEL, KeyOrder, LoadOptions, OnLimit, Request, Sampling, Style, Tokenizer, UndeclaredKeys, Whitespace,
};

use crate::progress;

const EXIT_CODES: &str = "Exit codes:
  0  Success
  1  A document is invalid, or a case fails
  2  The command could not run: arguments, files, schema, model, or too few tokens for any valid document
  3  The token limit was reached. By default the document is valid, but was closed early";

/// A local inference engine whose output always fits a JSON Schema
#[derive(Parser)]
#[command(name = "turnstile", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Generate a document that fits a schema
    Generate(GenerateArgs),
    /// Check a document against a schema
    Validate(ValidateArgs),
    /// Feed documents through the token masks, with no model
    Replay(ReplayArgs),
    /// Write random valid documents by walking the token masks, with no model
    Sample(SampleArgs),
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct GenerateArgs {
    /// The JSON Schema: a file, inline JSON, or - for standard input
    #[arg(long)]
    pub schema: String,
    #[command(flatten)]
    pub prompt: PromptArgs,
    /// The system message
    #[arg(long, value_name = "TEXT")]
    pub system: Option<String>,
    /// A hub id or a model folder
    #[arg(long, default_value = DEFAULT_MODEL)]
    pub model: String,
    /// The most tokens that the document may take
    #[arg(long, value_name = "N", default_value_t = Request::DEFAULT_MAX_TOKENS)]
    pub max_tokens: usize,
    /// What to do with a document that does not fit
    #[arg(long, value_name = "ACTION", default_value = "close")]
    pub on_limit: OnLimitArg,
    /// Do not show the schema to the model; it is enforced all the same
    #[arg(long)]
    pub hide_schema: bool,
    /// Print a record with the document, its verdict, usage and timing
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub sampling: SamplingArgs,
    #[command(flatten)]
    pub style: StyleArgs,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct PromptArgs {
    /// What to ask the model, or - to read it from standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Read the prompt from a file
    #[arg(long, value_name = "FILE")]
    pub prompt_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// 0 always takes the likeliest token; 1 samples from the model's own distribution
    #[arg(long, value_name = "T", default_value_t = 0.0)]
    pub temperature: f32,
    /// Sample among the K likeliest tokens
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Sample among the likeliest tokens whose probabilities add up to P
    #[arg(long, value_name = "P", default_value_t = 1.0)]
    top_p: f32,
    /// Sample among the tokens at least P times as likely as the likeliest
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_p: f32,
    /// Above 1, discourages tokens that are already in the document
    #[arg(long, value_name = "R", default_value_t = 1.0)]
    repetition_penalty: f32,
    /// Makes sampling repeatable [default: random, and reported]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl SamplingArgs {
    pub fn resolve(&self) -> Sampling {
        let sampling = Sampling::new()
            .temperature(self.temperature)
            .top_p(self.top_p)
            .min_p(self.min_p)
            .repetition_penalty(self.repetition_penalty);
        let sampling = self.top_k.map_or(sampling, |k| sampling.top_k(k));
        self.seed.map_or(sampling, |seed| sampling.seed(seed))
    }
}

#[derive(Args)]
pub struct ValidateArgs {
    /// The JSON Schema: a file, inline JSON, or - for standard input
    #[arg(long)]
    pub schema: String,
    /// The file to check, or - for standard input
    pub document: PathBuf,
    /// Check each line as a document of its own
    #[arg(long)]
    pub jsonl: bool,
    /// Print each verdict as a JSON record
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ReplayArgs {
    /// A file of cases, one a line; or with --schema, one document. - is standard input
    #[arg(value_name = "CASES|DOCUMENT")]
    pub file: PathBuf,
    /// Replay one document against this schema, and say where it is stopped
    #[arg(long)]
    pub schema: Option<String>,
    #[command(flatten)]
    pub tokenizer: TokenizerArgs,
    #[command(flatten)]
    pub style: StyleArgs,
}

#[derive(Args)]
pub struct SampleArgs {
    /// A file of cases, one a line. - is standard input
    #[arg(required_unless_present = "schema", conflicts_with = "schema")]
    pub cases: Option<PathBuf>,
    /// Sample this one schema, and print a document a line
    #[arg(long)]
    pub schema: Option<String>,
    /// How many documents to write for each schema
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5)]
    pub count: u32,
    /// The most tokens that a document may take
    #[arg(long, value_name = "N", default_value_t = Request::DEFAULT_MAX_TOKENS)]
    pub max_tokens: usize,
    /// The same seed gives the same documents
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub tokenizer: TokenizerArgs,
    #[command(flatten)]
    pub style: StyleArgs,
}

#[derive(Args)]
pub struct TokenizerArgs {
    /// A hub id, a model folder, a tokenizer.json or a .tiktoken file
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

#[derive(Clone, Copy, ValueEnum)]
pub enum OnLimitArg {
    /// End it early as a valid document, and say which values that affected
    Close,
    /// Stop at the limit, and print the text as far as it got
    Cut,
}

impl From<OnLimitArg> for OnLimit {
    fn from(flag: OnLimitArg) -> Self {
        match flag {
            OnLimitArg::Close => Self::Close,
            OnLimitArg::Cut => Self::Cut,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Style")]
pub struct StyleArgs {
    /// The order of an object's keys [default: declared; for replay and sample: any]
    #[arg(long, value_name = "ORDER")]
    key_order: Option<KeyOrderArg>,
    /// White space between values [default: spaced; for replay: flexible]
    #[arg(long, value_name = "KIND")]
    whitespace: Option<WhitespaceArg>,
    /// Other keys, where an object declares some and is silent about the rest [default: omit; for replay and
    /// sample: allow]
    #[arg(long, value_name = "RULE")]
    undeclared_keys: Option<UndeclaredKeysArg>,
}

#[derive(Clone, Copy, ValueEnum)]
enum KeyOrderArg {
    Declared,
    Any,
}

#[derive(Clone, Copy, ValueEnum)]
enum WhitespaceArg {
    Compact,
    Spaced,
    Flexible,
}

#[derive(Clone, Copy, ValueEnum)]
enum UndeclaredKeysArg {
    Omit,
    Allow,
}

impl StyleArgs {
    /// The command's own `style`, changed by the flags that were given.
    pub fn over(&self, mut style: Style) -> Style {
        style.key_order = self.key_order.map_or(style.key_order, |flag| match flag {
            KeyOrderArg::Declared => KeyOrder::Declared,
            KeyOrderArg::Any => KeyOrder::Any,
        });
        style.whitespace = self.whitespace.map_or(style.whitespace, |flag| match flag {
            WhitespaceArg::Compact => Whitespace::Compact,
            WhitespaceArg::Spaced => Whitespace::Spaced,
            WhitespaceArg::Flexible => Whitespace::Flexible,
        });
        style.undeclared_keys = self.undeclared_keys.map_or(style.undeclared_keys, |flag| match flag {
            UndeclaredKeysArg::Omit => UndeclaredKeys::Omit,
            UndeclaredKeysArg::Allow => UndeclaredKeys::Allow,
        });
        style
    }
}
