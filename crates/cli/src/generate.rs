//! `turnstile generate`.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use turnstile::{Engine, Error, Finish, Generation, OnLimit, Request, Schema};

use crate::Exit;
use crate::args::{GenerateArgs, PromptArgs};
use crate::input::{Reader, STDIN};
use crate::output::{Output, note};

/// How many steered values a message names. The record has them all.
const STEERED_SHOWN: usize = 8;

pub fn run(args: &GenerateArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let source = reader.schema(&args.schema)?;
    let schema = Schema::parse(&source.text).with_context(|| source.name.clone())?;
    let request = args.request.resolve(&schema, read_prompt(&args.prompt, &mut reader)?);
    request.validate()?;
    let engine = args.model.load()?;

    let mut output = Output::default();
    let streams = !args.json && io::stdout().is_terminal();
    let result = if streams { stream(&engine, &request, &mut output)? } else { engine.generate(&request) };
    let generation = match result {
        Ok(generation) => generation,
        Err(Error::TokenLimit(generation) | Error::Rejected(generation)) => *generation,
        Err(Error::Refused(refusal)) => return Err(refusal).context(source.name),
        Err(other) => return Err(other.into()),
    };

    if args.json {
        output.record(&generation)?;
    } else if !streams {
        output.line(&generation.text)?;
    }
    for warning in &generation.warnings {
        note(format_args!("warning: {warning}"));
    }
    if let Some(seed) = generation.seed.filter(|_| !args.json && args.request.sampling.seed.is_none()) {
        note(format_args!("repeat this run with --seed {seed}"));
    }
    Ok(verdict(&generation, args.request.on_limit.into()))
}

fn read_prompt(args: &PromptArgs, reader: &mut Reader) -> Result<String> {
    let path = match args.prompt.as_deref() {
        Some(text) if text != STDIN => return Ok(text.to_owned()),
        _ => args.prompt_file.as_deref().unwrap_or(Path::new(STDIN)),
    };
    let input = reader.file(path)?;
    ensure!(!input.text.trim().is_empty(), "{} holds no prompt", input.name);
    // How an editor ends lines and files should not change the prompt's tokens.
    Ok(input.text.replace("\r\n", "\n").trim_matches('\n').to_owned())
}

/// Prints the document as it is written. The outer error is a failure to print.
fn stream(engine: &Engine, request: &Request, output: &mut Output) -> Result<Result<Generation, Error>> {
    let mut printed = None;
    let result = engine.generate_streaming(request, |text| match printed.insert(output.text(text)) {
        Ok(()) => ControlFlow::Continue(()),
        Err(_) => ControlFlow::Break(()),
    });
    if printed.transpose()?.is_some() {
        output.line("")?;
    }
    Ok(result)
}

fn verdict(generation: &Generation, on_limit: OnLimit) -> Exit {
    if generation.finish == Finish::Length && (generation.valid || on_limit == OnLimit::Cut) {
        let shown: Vec<_> =
            generation.steered.iter().take(STEERED_SHOWN).map(|pointer| format!("{pointer:?}")).collect();
        let state = match generation.steered.len().saturating_sub(STEERED_SHOWN) {
            _ if !generation.valid => "is cut short and not valid".to_owned(),
            _ if shown.is_empty() => "is valid, but was cut short".to_owned(),
            0 => format!("is valid, but was closed early: the model did not choose {}", shown.join(", ")),
            more => {
                format!("is valid, but was closed early: the model did not choose {} and {more} more", shown.join(", "))
            }
        };
        note(format_args!(
            "error: the token limit was reached, and the document {state}; raise --max-tokens, or bound the schema with \
             maxLength and maxItems"
        ));
        return Exit::TokenLimit;
    }
    for violation in &generation.errors {
        note(format_args!("error: the door check rejected the document: {violation}"));
    }
    if generation.valid { Exit::Success } else { Exit::Invalid }
}
