//! The `turnstile` command: arguments and printing, over the `turnstile` library.

mod advice;
mod args;
mod batch;
mod bench;
mod cases;
mod classify;
mod dry_run;
mod generate;
mod input;
mod journal;
mod lab;
mod models;
mod output;
mod progress;
mod replay;
mod results;
mod review;
mod rows;
mod sample;
mod serve;
mod shape;
mod table;
mod trace;
mod validate;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use args::{Cli, Command};

/// How a command ends, as its exit code.
#[derive(Clone, Copy)]
enum Exit {
    Success = 0,
    /// A document is invalid, a case or a row fails, or a schema change breaks readers.
    Invalid = 1,
    CouldNotRun = 2,
    TokenLimit = 3,
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Generate(args) => generate::run(&args),
        Command::Batch(args) => batch::run(&args),
        Command::Classify(args) => classify::run(&args),
        Command::Review(args) => review::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Models(args) => models::run(&args),
        Command::Validate(args) => validate::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Sample(args) => sample::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Score(args) => lab::score::run(&args),
        Command::Compare(args) => lab::compare::run(&args),
        Command::Import(args) => lab::folder::import(&args),
        Command::Lint(args) => advice::lint(&args),
        Command::Diff(args) => advice::diff(&args),
        Command::Strict(args) => advice::strict(&args),
        Command::Completions { shell } => completions(shell),
    };
    let exit = outcome.unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        Exit::CouldNotRun
    });
    ExitCode::from(exit as u8)
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "turnstile", &mut script);
    output::Output::default().text(str::from_utf8(&script)?).map(|()| Exit::Success)
}
