//! `turnstile generate`.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use turnstile::internal::LOOP;
use turnstile::{Engine, Error, Finish, Generation, Message, OnLimit, Request};
use turnstile_input::internal::rounded_decimals;

use crate::Exit;
use crate::args::{GenerateArgs, PromptArgs};
use crate::input::{Reader, STDIN};
use crate::output::{Output, note};
use crate::shape::Shape;

/// How many steered values a message names. The record has them all.
const STEERED_SHOWN: usize = 8;

pub fn run(args: &GenerateArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let shape = args.shape.require(&mut reader)?;
    let (context, options) = (args.contexts.load(&mut reader)?, args.request.options.resolve()?);
    let schema = shape.compile(&args.request.schema_options(context, options.mode))?;
    let given = shape.schema().map(|schema| rounded_decimals(&schema.text)).unwrap_or_default();
    for warning in schema.warnings().iter().filter(|warning| !given.contains(warning)) {
        note(format_args!("warning: {}: {warning}", shape.name));
    }
    let cuts = options.on_limit == Some(OnLimit::Cut);
    let request = args.request.request(&schema, vec![Message::user(read_prompt(&args.prompt, &mut reader)?)], options);
    request.validate()?;
    let engine = args.model.load()?;

    let mut output = Output::for_documents_of(&shape);
    let streams = !args.json && io::stdout().is_terminal();
    let result = if streams { stream(&engine, &request, &mut output)? } else { engine.generate(&request) };
    let generation = match result {
        Ok(generation) => generation,
        Err(Error::TokenLimit(generation) | Error::Rejected(generation)) => *generation,
        Err(Error::Refused(refusal)) => return Err(refusal).context(shape.name),
        Err(other) => return Err(other.into()),
    };

    let is_cut = generation.finish == Finish::Length && cuts;
    if args.json {
        output.record(&generation)?;
    } else if !streams && (generation.valid || is_cut) {
        output.line(&generation.text)?;
    }
    if let Some(trace) = generation.trace.as_ref().filter(|_| !args.json) {
        note(crate::trace::tables(trace).trim_end());
    }
    for (pointer, probability) in generation.confidence.iter().flatten().filter(|_| !args.json) {
        note(format_args!("confidence of {pointer:?}: {probability:.2}"));
    }
    if let Some(found) = generation.unbiased.filter(|_| !args.json) {
        note(format_args!(
            "the model alone is valid with a probability of about {:.3e}; the effective sample size is {:.1} of {}",
            found.probability_valid, found.effective_sample_size, found.particles
        ));
    }
    if generation.logprobs.is_some() && !args.json {
        note("warning: logprobs are only in the record; add --json");
    }
    for warning in generation.warnings.iter().filter(|warning| !schema.warnings().contains(warning)) {
        note(format_args!("warning: {warning}"));
    }
    if !args.json && (!is_cut || generation.attempts > 1) {
        report_attempts(&generation);
    }
    if let Some(seed) = generation.seed.filter(|_| !args.json && !args.request.options.has("seed")) {
        note(format_args!("repeat this run with --seed {seed}"));
    }
    Ok(exit_of(&generation, &shape))
}

fn read_prompt(args: &PromptArgs, reader: &mut Reader) -> Result<String> {
    let path = match args.prompt.as_deref() {
        Some(text) if text != STDIN => return Ok(text.to_owned()),
        _ => args.prompt_file.as_deref().unwrap_or(Path::new(STDIN)),
    };
    let input = reader.file(path)?;
    ensure!(!input.text.trim().is_empty(), "{} holds no prompt", input.name);
    Ok(input.prompt())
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

/// A model's text is quoted, so that it cannot pass for a message or steer the terminal.
fn report_attempts(generation: &Generation) {
    for (number, attempt) in (1..).zip(&generation.failed_attempts) {
        note(format_args!("attempt {number} failed: {:?}", attempt.text));
        attempt.errors.iter().for_each(|error| note(format_args!("  {error} [{}]", error.keyword)));
    }
    if let Some(answer) = generation.extracted_from.as_ref().filter(|_| generation.valid) {
        note(format_args!("the document was extracted from this answer: {answer:?}"));
    }
}

fn exit_of(generation: &Generation, shape: &Shape) -> Exit {
    if generation.finish == Finish::Length {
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
        let (cause, remedy) = if generation.warnings.iter().any(|warning| warning.starts_with(LOOP)) {
            ("a loop would have run to the token limit", "try --repetition-penalty 1.1")
        } else {
            ("the token limit was reached", "raise --max-tokens")
        };
        note(match (shape.is_of_text(), generation.valid) {
            (false, _) => format!(
                "error: {cause}, and the document {state}; {remedy}, or bound the schema with maxLength and maxItems"
            ),
            (true, true) => {
                format!("error: {cause}; the text is valid, but was closed early and may mean something else; {remedy}")
            }
            (true, false) => format!(
                "error: {cause} before the text was finished; {remedy}, or take the shortest valid ending with --on-limit close"
            ),
        });
        return Exit::TokenLimit;
    }
    if generation.valid {
        return Exit::Success;
    }
    let attempts =
        if generation.attempts == 1 { "1 attempt".to_owned() } else { format!("{} attempts", generation.attempts) };
    note(format_args!(
        "error: there is no valid {} after {attempts}",
        if shape.is_of_text() { "text" } else { "document" }
    ));
    Exit::Invalid
}
