//! `turnstile sample`: random documents for a file of cases, or for one schema.

use anyhow::{Context, Result};
use serde_json::json;
use turnstile::internal::Replay;
use turnstile::{Refusal, Style, Whitespace};

use crate::args::SampleArgs;
use crate::input::Reader;
use crate::output::{Output, note};
use crate::shape::Shape;
use crate::{Exit, cases};

pub fn run(args: &SampleArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let shape = args.shape.read(&mut reader)?.map(|shape| shape.read_as(args.reading));
    let input = args.cases.as_deref().map(|path| reader.file(path)).transpose()?;
    let context = args.contexts.load(&mut reader)?;
    let tokenizer = args.tokenizer.load()?;
    let style = args.style.resolve()?.style_over(Style::PERMISSIVE.with_whitespace(Whitespace::Spaced));
    // Runs with neighbouring seeds share no walk.
    let seeds = || (0..args.count).map(|walk| args.seed.rotate_left(u32::BITS) ^ u64::from(walk));

    let compile = |shape: &Shape| Replay::of(&shape.source.masks(&context)?, &tokenizer, style);

    if let Some(shape) = shape {
        let (replay, mut output) = (shape.named(compile(&shape))?, Output::for_documents_of(&shape));
        for seed in seeds() {
            output.line(replay.sample(args.max_tokens, seed).context(shape.name.clone())?)?;
            if output.is_closed() {
                break;
            }
        }
        return Ok(Exit::Success);
    }

    let samples = |shape: &Shape| -> Result<Vec<String>, Refusal> {
        let replay = compile(shape)?;
        seeds().map(|seed| replay.sample(args.max_tokens, seed)).collect()
    };
    let mut refused = 0;
    let run = cases::each(&input.expect("clap requires the cases or a shape"), |case| {
        let samples = samples(&case.shape()?.read_as(args.reading)).inspect_err(|_| refused += 1);
        Ok(samples
            .map_or_else(|refusal| cases::refused(&refusal), |samples| json!({"refused": null, "samples": samples})))
    })?;
    if run.is_whole {
        let sampled = run.cases - refused - run.broken;
        note(format_args!("{sampled} of {} cases sampled: {refused} refused, {} could not run", run.cases, run.broken));
    }
    Ok(if run.broken > 0 { Exit::CouldNotRun } else { Exit::Success })
}
