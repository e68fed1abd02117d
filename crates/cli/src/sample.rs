//! `turnstile sample`: random documents for a file of cases, or for one schema.

use anyhow::{Context, Result};
use serde_json::json;
use turnstile::internal::Replay;
use turnstile::{Refusal, Style, Whitespace};

use crate::args::{SampleArgs, suggest_lenient};
use crate::input::Reader;
use crate::output::{Output, note};
use crate::{Exit, cases};

pub fn run(args: &SampleArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let input = match (&args.cases, &args.schema) {
        (Some(path), _) => reader.file(path)?,
        (None, schema) => args.reading.read(reader.schema(schema.as_deref().unwrap_or_default())?),
    };
    let context = args.contexts.load(&mut reader)?;
    let tokenizer = args.tokenizer.load()?;
    let style = args.style.resolve()?.style_over(Style::PERMISSIVE.with_whitespace(Whitespace::Spaced));
    // Runs with neighbouring seeds share no walk.
    let seeds = || (0..args.count).map(|walk| args.seed.rotate_left(u32::BITS) ^ u64::from(walk));

    if args.cases.is_none() {
        let (replay, mut output) = (
            suggest_lenient(Replay::grounded(&input.text, &context, &tokenizer, style), &input.text)
                .context(input.name.clone())?,
            Output::default(),
        );
        for seed in seeds() {
            output.line(replay.sample(args.max_tokens, seed).context(input.name.clone())?)?;
            if output.is_closed() {
                break;
            }
        }
        return Ok(Exit::Success);
    }

    let samples = |schema: &str| -> Result<Vec<String>, Refusal> {
        let replay = Replay::grounded(schema, &context, &tokenizer, style)?;
        seeds().map(|seed| replay.sample(args.max_tokens, seed)).collect()
    };
    let mut refused = 0;
    let run = cases::each(&input, |case| {
        let samples = samples(&args.reading.read_case(case)).inspect_err(|_| refused += 1);
        Ok(samples
            .map_or_else(|refusal| cases::refused(&refusal), |samples| json!({"refused": null, "samples": samples})))
    })?;
    if run.is_whole {
        let sampled = run.cases - refused - run.broken;
        note(format_args!("{sampled} of {} cases sampled: {refused} refused, {} could not run", run.cases, run.broken));
    }
    Ok(if run.broken > 0 { Exit::CouldNotRun } else { Exit::Success })
}
