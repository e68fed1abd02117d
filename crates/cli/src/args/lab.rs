//! The flags of `score`, `compare` and `import`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use turnstile::Request;
use turnstile_lab::Arm;

use super::contract::pointer;
use super::example;
use super::{ContextArgs, ModelArgs, ShapeArgs};

#[derive(Args)]
pub struct ScoreArgs {
    /// An answer a line: {"text": "what the model wrote", "expected": {...}}, with any "schema" of its own. - is standard input
    pub answers: PathBuf,
    #[command(flatten)]
    pub shape: ShapeArgs,
    /// Score only this field, with * for every item, as in /rows/*/quantity. Repeatable
    #[arg(long, value_name = "POINTER", value_parser = pointer)]
    pub scored: Vec<String>,
    /// Compare strings without case, spaces and common punctuation
    #[arg(long)]
    pub loose_strings: bool,
    /// Print the rates as a JSON record
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub contexts: ContextArgs,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct CompareArgs {
    /// A folder with task.json, prompt.txt, cases.jsonl, and schema.json, grammar.lark or grammar.gbnf
    #[arg(value_name = "TASK_DIR")]
    pub task: PathBuf,
    /// Where runs.jsonl, summary.json and report.html go. Runs that it holds already are not made again
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// What to compare: sign, json, door, turnstile and draft, which are the default (less json, for a grammar), or mend, which adds mending to turnstile, or generate, which has all its defaults. An arm may end in :reversed, :any-order, :compact, :spaced or :flexible, as in turnstile:reversed,
    /// or in any option of generate, as in turnstile:repetition_penalty=1.2
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub arms: Vec<Arm>,
    /// Take only the first N cases
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
    /// 0 always takes the likeliest token. Above it, the arms of a case get the same noise
    #[arg(long, value_name = "T", default_value_t = 0.0)]
    pub temperature: f32,
    /// The seed of the first case's noise; each later case has the next
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The most tokens in an attempt or a draft [default: the task's, or 1024]
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<usize>,
    /// The most tokens in a thinking model's reasoning; 0 turns thinking off [default: 2048]
    #[arg(long, value_name = "N")]
    pub max_thinking_tokens: Option<usize>,
    /// The most repairs in the door arm
    #[arg(long, value_name = "N", default_value_t = Request::DEFAULT_REPAIRS)]
    pub repairs: usize,
    /// Do not record what the mask did. The answers are the same
    #[arg(long)]
    pub no_trace: bool,
    /// Decode as generate does, where forced text saves steps. The arms may then part before a token is overruled
    #[arg(long)]
    pub skip_forced: bool,
    /// How many runs are decoded together
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub batch_size: u16,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Subcommand)]
pub enum ImportArgs {
    /// Grade-school sums, with the reasoning before the answer
    #[command(after_help = example("import gsm8k test.jsonl --out tasks/gsm8k"))]
    Gsm8k {
        /// A file of GSM8K, such as test.jsonl
        file: PathBuf,
        /// The task's folder, which must not hold one already
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// The arguments of single function calls, from the Berkeley Function Calling Leaderboard
    #[command(after_help = example("import bfcl questions.json answers.json --out tasks/bfcl"))]
    Bfcl {
        /// The questions, such as BFCL_v4_simple_python.json
        questions: PathBuf,
        /// The file of the same name under possible_answer
        answers: PathBuf,
        /// The task's folder, which must not hold one already
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}
