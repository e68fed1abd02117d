//! The command line. The doc comments here are its help text.

mod bench;
mod classify;
mod contract;
mod lab;
mod lenient;
mod model;
mod options;
mod request;
mod rows;
mod serve;
mod shape;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use turnstile::Request;

use crate::batch::Shard;
pub use bench::BenchArgs;
pub use classify::ClassifyArgs;
pub use contract::{ContextArgs, SourcesArgs};
pub use lab::{CompareArgs, ImportArgs, ScoreArgs};
pub use lenient::{LenientArgs, suggest_lenient};
use model::TokenizerArgs;
pub use model::{ModelArgs, load_tokenizer};
use options::StyleArgs;
pub use request::RequestArgs;
pub use rows::RowsArgs;
pub use serve::ServeArgs;
use shape::{SHAPE, ShapeArgs, required};

const EXIT_CODES: &str = "Exit codes:
  0  Success
  1  A document is invalid, a case or a row fails, lint finds an error, or a schema change breaks readers
  2  The command could not run: arguments, files, schema, model, or too few tokens for any valid document
  3  The token limit was reached. By default a document is valid, but was closed early, and a grammar's text is withheld";

fn example(arguments: &str) -> String {
    format!("Example:\n  turnstile {arguments}")
}

/// A local inference engine whose output always fits a JSON Schema or a grammar
#[derive(Parser)]
#[command(name = "turnstile", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Generate a document that fits a schema, or a text that fits a grammar
    #[command(after_help = example(r#"generate --schema '{"enum": ["happy", "angry"]}' --prompt "The mood of: I love it!""#))]
    Generate(GenerateArgs),
    /// Generate a document for each row of a table or file in a folder, and resume if stopped
    #[command(after_help = example("batch --schema examples/schemas/mail.json examples/mails --out orders.csv"))]
    Batch(BatchArgs),
    /// Give each row of a table or file in a folder a label, with a probability for every label
    #[command(after_help = example("classify --labels billing,delivery,fault examples/tickets.jsonl --out labels.jsonl"))]
    Classify(ClassifyArgs),
    /// Write a page that shows each text beside its fields, the doubtful rows first
    #[command(after_help = example("review orders.csv"))]
    Review(ReviewArgs),
    /// Answer the clients of OpenAI and Ollama over HTTP
    #[command(after_help = example("serve --model smollm2-360m --port 8000"))]
    Serve(ServeArgs),
    /// List the models that have a short name, or download one
    #[command(after_help = example("models fetch smollm2-135m"))]
    Models(ModelsArgs),
    /// Check a document against a schema or a grammar
    #[command(after_help = example("validate --schema examples/schemas/ticket.json answer.json"))]
    Validate(ValidateArgs),
    /// Feed documents through the token masks, with no model
    #[command(after_help = example("replay --schema examples/schemas/ticket.json answer.json"))]
    Replay(ReplayArgs),
    /// Write random valid documents by walking the token masks, with no model
    #[command(after_help = example("sample --schema examples/schemas/ticket.json -n 3"))]
    Sample(SampleArgs),
    /// Time a schema's masks, and what they cost a model on a device. Its temperature is 0.7 unless you give one
    #[command(after_help = example("bench --schema examples/schemas/invoice.json --batch 1,8"))]
    Bench(BenchArgs),
    /// Score answers from anywhere against a schema and expected values
    #[command(after_help = example("score --schema examples/schemas/ticket.json answers.jsonl"))]
    Score(ScoreArgs),
    /// Compare masked and free decoding on a task, and write a report
    #[command(after_help = example("compare examples/tasks/orders --out results/orders --limit 8"))]
    Compare(CompareArgs),
    /// Turn a public benchmark into a task for compare
    #[command(subcommand, after_help = example("import gsm8k test.jsonl --out tasks/gsm8k"))]
    Import(ImportArgs),
    /// Say what in a schema will not work, or tends to give poor answers
    #[command(after_help = example("lint examples/schemas/reorder.json"))]
    Lint(LintArgs),
    /// Say what a change of schema does to the programs that read the output
    #[command(after_help = example("diff examples/schemas/reorder-bounded.json examples/schemas/reorder.json"))]
    Diff(DiffArgs),
    /// Print a schema in the form that OpenAI's strict mode takes
    #[command(after_help = example("strict examples/schemas/ticket.json"))]
    Strict(StrictArgs),
    /// Print the script that completes these commands in a shell
    #[command(after_help = example("completions bash > ~/.local/share/bash-completion/completions/turnstile"))]
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[derive(Args)]
#[command(allow_negative_numbers = true, mut_group(SHAPE, required))]
pub struct GenerateArgs {
    #[command(flatten)]
    pub shape: ShapeArgs,
    #[command(flatten)]
    pub prompt: PromptArgs,
    /// Print a record with the document, its verdict, usage and timing
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub contexts: ContextArgs,
    #[command(flatten)]
    pub request: RequestArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct BatchArgs {
    #[command(flatten)]
    pub shape: ShapeArgs,
    /// In a table, give each item of this array a row of its own
    #[arg(long, value_name = "FIELD")]
    pub explode: Option<String>,
    /// Split every text of more than N tokens, and merge the answers [default: only a text that does not fit]
    #[arg(long, value_name = "N")]
    pub chunk_tokens: Option<usize>,
    /// Run only every Nth row, from the Ith. Count shards from 1 or from 0: 0/N is N/N
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    pub shard: Shard,
    /// How many rows are decoded together
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub batch_size: u16,
    #[command(flatten)]
    pub contexts: ContextArgs,
    #[command(flatten)]
    pub input: RowsArgs,
    #[command(flatten)]
    pub request: RequestArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
pub struct ReviewArgs {
    /// What --out was, for batch or classify
    pub results: PathBuf,
    /// Where the page goes. - is standard output [default: RESULTS.html]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub contexts: ContextArgs,
}

#[derive(Args)]
pub struct ModelsArgs {
    #[command(subcommand)]
    pub action: Option<ModelsAction>,
    /// Print a JSON record for each model
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum ModelsAction {
    /// List the models that have a short name [default]
    #[command(after_help = example("models list --json"))]
    List,
    /// Download models, so that they then run with no network
    #[command(after_help = example("models fetch smollm2-135m smollm2-360m"))]
    Fetch {
        /// Names from the list, hub ids, or GGUF files on the hub as owner/name:Q4_K_M or owner/name/file.gguf
        #[arg(required = true)]
        models: Vec<String>,
    },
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
#[command(mut_group(SHAPE, required))]
pub struct ValidateArgs {
    #[command(flatten)]
    pub shape: ShapeArgs,
    /// The file to check, or - for standard input
    pub document: PathBuf,
    /// Check each line as a document of its own
    #[arg(long)]
    pub jsonl: bool,
    /// Look for the document inside prose or a Markdown fence
    #[arg(long)]
    pub extract: bool,
    /// Print each verdict as a JSON record
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reading: LenientArgs,
    #[command(flatten)]
    pub contexts: ContextArgs,
    #[command(flatten)]
    pub sources: SourcesArgs,
}

#[derive(Args)]
pub struct ReplayArgs {
    /// A file of cases, one a line; or with a schema or a grammar, one document, to learn where it is stopped. - is standard input
    #[arg(value_name = "CASES|DOCUMENT")]
    pub file: PathBuf,
    #[command(flatten)]
    pub shape: ShapeArgs,
    #[command(flatten)]
    pub reading: LenientArgs,
    #[command(flatten)]
    pub contexts: ContextArgs,
    #[command(flatten)]
    pub tokenizer: TokenizerArgs,
    #[command(flatten)]
    pub style: StyleArgs,
}

#[derive(Args)]
pub struct SampleArgs {
    /// A file of cases, one a line. - is standard input. With a schema or a grammar in its place, documents are printed as they are
    #[arg(required_unless_present = SHAPE, conflicts_with = SHAPE)]
    pub cases: Option<PathBuf>,
    #[command(flatten)]
    pub shape: ShapeArgs,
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
    pub reading: LenientArgs,
    #[command(flatten)]
    pub contexts: ContextArgs,
    #[command(flatten)]
    pub tokenizer: TokenizerArgs,
    #[command(flatten)]
    pub style: StyleArgs,
}

#[derive(Args)]
pub struct LintArgs {
    /// A JSON or YAML file, inline JSON, or - for standard input. A .jsonl or .jsonl.gz file holds cases, one a line
    pub schema: String,
    /// Print the findings as a JSON record
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reading: LenientArgs,
    #[command(flatten)]
    pub contexts: ContextArgs,
}

#[derive(Args)]
pub struct DiffArgs {
    /// The schema that the readers were written for: a JSON or YAML file, inline JSON, or - for standard input
    pub old: String,
    /// The schema that the output will fit
    pub new: String,
    /// Print the changes as a JSON record
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub contexts: ContextArgs,
}

#[derive(Args)]
pub struct StrictArgs {
    /// A JSON or YAML file, inline JSON, or - for standard input
    pub schema: String,
}
