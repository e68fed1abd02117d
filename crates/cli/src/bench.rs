//! `turnstile bench`.

use anyhow::{Result, ensure};
use serde_json::json;
use turnstile::internal::{DecodeBench, DecodeTimes, MaskBench, MaskTimes};
use turnstile::{Mode, Options, SchemaOptions, Style};

use crate::Exit;
use crate::args::{BenchArgs, load_tokenizer};
use crate::input::Reader;
use crate::output::{Output, note};
use crate::table::Table;

/// Greedy sequences with one prompt would all write the same, and share every mask.
const TEMPERATURE: f32 = 0.7;

pub fn run(args: &BenchArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let shape = args.shape.require(&mut reader)?.read_as(args.reading);
    let context = args.contexts.load(&mut reader)?;
    let mut options = Options::default();
    options.sampling = options.sampling.temperature(TEMPERATURE);
    let options = args.options.over(options)?;
    ensure!(options.mode == Mode::Turnstile, "bench runs both with masks and without, so it takes no --mode");

    let name = args.tokenizer.as_deref().unwrap_or(args.model.name());
    let tokenizer = load_tokenizer(name, args.split_pattern.as_deref())?;
    // This comes before any other use of the schema, which would leave its patterns compiled.
    let masks =
        MaskBench::run(&shape.source, &context, &tokenizer, options.style_over(Style::default()), options.max_tokens);
    let masks = shape.named(masks)?;
    let (mut output, mut record) = (Output::default(), json!({"version": 1, "tokenizer": name, "masks": masks.times}));
    if !args.json {
        output.text(&mask_table(&masks.times))?;
    }

    if args.tokenizer.is_none() {
        let schema = shape.compile(&SchemaOptions::new().context(context))?;
        let engine = args.model.load()?;
        if let Some(warning) = engine.fallback() {
            note(format_args!("warning: {warning}"));
        }
        let (prompt, steps) = (&args.prompt, args.steps as usize);
        let bench = DecodeBench {
            engine: &engine,
            schema: &schema,
            masks: &masks,
            prompt,
            options: &options,
            steps,
            probes: true,
        };
        let times = args.batch.iter().map(|&batch| bench.run(batch.into())).collect::<Result<Vec<_>, _>>()?;
        if !args.json {
            output.text(&format!("\n{name}: {}, {steps} steps\n{}", engine.describe()?, decode_table(&times)))?;
        }
        (record["model"], record["weights"]) = (json!(name), json!(engine.describe()?));
        (record["steps"], record["decoding"]) = (json!(steps), json!(times));
    }
    if args.json {
        output.record(&record)?;
    }
    Ok(Exit::Success)
}

fn mask_table(times: &MaskTimes) -> String {
    let mut table = Table::new(["set-up", "first mask", "step mean", "p50", "p90", "p99", "max", "applying"]);
    let &MaskTimes { step_mean_us, step_p50_us, step_p90_us, step_p99_us, step_max_us, .. } = times;
    let steps = [step_mean_us, step_p50_us, step_p90_us, step_p99_us, step_max_us];
    table.row([times.set_up_ms * 1e3, times.first_mask_us].into_iter().chain(steps).chain([times.apply_us]).map(time));
    format!("Masks of {} tokens on one core, over {} steps of random documents\n{table}", times.vocabulary, times.steps)
}

fn decode_table(all: &[DecodeTimes]) -> Table {
    let heading =
        ["batch", "free tok/s", "constrained tok/s", "free step", "constrained step", "masks", "applying", "share"];
    let mut table = Table::new(heading.into_iter().chain(["masks beside the model"]));
    for times in all {
        let speeds =
            [times.free_tokens_per_second, times.constrained_tokens_per_second].map(|speed| format!("{speed:.1}"));
        let costs = [times.free_step_us, times.constrained_step_us, times.mask_us, times.apply_us].map(time);
        let rest = [format!("{:.2}%", times.mask_share * 100.0), time(times.hidden_mask_us)];
        table.row([times.batch.to_string()].into_iter().chain(speeds).chain(costs).chain(rest));
    }
    table
}

fn time(microseconds: f64) -> String {
    if microseconds < 1000.0 { format!("{microseconds:.1} µs") } else { format!("{:.1} ms", microseconds / 1e3) }
}
