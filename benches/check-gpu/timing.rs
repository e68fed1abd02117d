//! Takes `turnstile bench`'s figures on models of real sizes, beside the memory's bandwidth and the transformers library.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context as _, Result};
use candle_core::Tensor;
use serde_json::{Value, json};
use turnstile::internal::{DecodeBench, DecodeTimes, MaskBench, Source, Tokenizer};
use turnstile::{Context, Options, Request, Schema, Style};
use turnstile_model::{Device, Dtype};

use crate::models::{self, Size};
use crate::{engine, name};

/// Every value is short, so that even random weights move through keys, choices, numbers, dates and text.
const SCHEMA: &str = r#"{"type": "object", "required": ["lines"], "properties": {"lines": {
    "type": "array", "minItems": 12, "maxItems": 12, "items": {"type": "object",
    "required": ["description", "quantity", "unit", "delivered_on", "paid"], "properties": {
    "description": {"type": "string", "maxLength": 60}, "quantity": {"type": "integer", "minimum": 1, "maximum": 5000},
    "unit": {"enum": ["piece", "box", "pallet", "hour"]}, "delivered_on": {"type": "string", "format": "date"},
    "paid": {"type": "boolean"}}}}}}"#;
const SENTENCE: &str = "We delivered twelve boxes of paper on the sixth of March, and they are not paid for yet. ";
const MAX_TOKENS: usize = 1500;
const BATCHES: [usize; 3] = [1, 8, 64];

pub fn time(device: Device, sizes: &[Size], layers: Option<usize>) -> Result<Value> {
    let bandwidth = bandwidth(device)?;
    println!("\nA copy on the device reads and writes {:.0} GB/s", bandwidth / 1e9);
    let mut models = Vec::new();
    for &size in sizes {
        let folder = tempfile::tempdir()?;
        let bytes = models::write(folder.path(), size, layers)?;
        let mut record = time_model(folder.path(), device, size, bandwidth / bytes as f64)?;
        if device == Device::Cuda {
            record["transformers"] = transformers(folder.path())?;
        }
        models.push(record);
    }
    Ok(json!({"bytes_per_second": bandwidth, "models": models}))
}

/// `bound` is the steps a second in which the memory can deliver the weights.
fn time_model(folder: &Path, device: Device, size: Size, bound: f64) -> Result<Value> {
    let masks = MaskBench::run(
        &Source::Schema(SCHEMA.to_owned()),
        &Context::new(),
        &Tokenizer::load(name(folder)?)?,
        Style::default(),
        MAX_TOKENS,
    )?;
    let (start, is_cpu) = (Instant::now(), device == Device::Cpu);
    let engine = engine(folder, device, Dtype::Auto, is_cpu)?;
    println!("\nSize {size:?}: {}, loaded in {:.1?}. {:.1?}", engine.describe()?, start.elapsed(), masks.times);

    let mut options = Options::default();
    (options.max_tokens, options.max_thinking_tokens) = (MAX_TOKENS, Some(0));
    options.sampling = options.sampling.temperature(0.7);
    let (schema, prompt, steps) = (Schema::parse(SCHEMA)?, SENTENCE.repeat(4), if is_cpu { 2 } else { 128 });
    let bench = DecodeBench {
        engine: &engine,
        schema: &schema,
        masks: &masks,
        prompt: &prompt,
        options: &options,
        steps,
        probes: false,
    };
    let mut filtered = options.clone();
    filtered.sampling = filtered.sampling.top_k(20).top_p(0.8).repetition_penalty(1.05);
    let long_prompt = SENTENCE.repeat(if is_cpu { 20 } else { 380 });

    println!(
        "{:<22}batch  prompt  free tok/s  of bound  constrained  free step  with masks  masks  hidden  apply  share",
        ""
    );
    let mut rows = Vec::new();
    for (name, bench, batches) in [
        ("temperature 0.7", &bench, &BATCHES[..]),
        ("top-k, top-p, penalty", &DecodeBench { options: &filtered, ..bench }, &[1, 64]),
        ("a long prompt", &DecodeBench { prompt: &long_prompt, ..bench }, &[1]),
    ] {
        for &batch in batches.iter().filter(|&&batch| !is_cpu || batch < 64) {
            let times = bench.run(batch)?;
            print_row(name, &times, bound);
            rows.push(json!({"run": name, "times": times}));
        }
    }
    let read = engine.generate(&Request::text(format!("Read. {long_prompt}")).max_thinking_tokens(0).max_tokens(1))?;
    let prefill = (read.usage.prompt_tokens - read.usage.cached_tokens) as f64 / read.timing.prefill.as_secs_f64();
    println!("It reads that prompt at {prefill:.0} tokens a second");
    Ok(json!({"size": format!("{size:?}"), "bound": bound, "masks": masks.times, "decoding": rows, "prefill": prefill}))
}

fn print_row(name: &str, times: &DecodeTimes, bound: f64) {
    let &DecodeTimes {
        batch, prompt_tokens, free_step_us, constrained_step_us, mask_us, hidden_mask_us, apply_us, ..
    } = times;
    println!(
        "{name:<22}{batch:>5}{prompt_tokens:>8}{:>12.1}{:>9.0}%{:>13.1}{free_step_us:>9.0}µs{constrained_step_us:>10.0}µs\
         {mask_us:>5.0}µs{hidden_mask_us:>6.0}µs{apply_us:>5.0}µs{:>6.2}%",
        times.free_tokens_per_second,
        1e8 / free_step_us / bound,
        times.constrained_tokens_per_second,
        times.mask_share * 100.0,
    );
}

/// The bytes read and written in a second by the fastest of several large copies.
fn bandwidth(device: Device) -> Result<f64> {
    let (device, bytes) = match device {
        Device::Cuda => (candle_core::Device::new_cuda(0)?, 2usize << 30),
        Device::Metal => (candle_core::Device::new_metal(0)?, 1 << 30),
        _ => (candle_core::Device::Cpu, 1 << 27),
    };
    let from = Tensor::rand(0f32, 1f32, bytes / 4, &device)?;
    let mut fastest = f64::MAX;
    for _ in 0..5 {
        device.synchronize()?;
        let start = Instant::now();
        (0..4).try_for_each(|_| from.force_contiguous().map(drop))?;
        device.synchronize()?;
        fastest = fastest.min(start.elapsed().as_secs_f64() / 4.0);
    }
    Ok(2.0 * bytes as f64 / fastest)
}

/// Null where Python cannot run it.
fn transformers(folder: &Path) -> Result<Value> {
    let script = include_str!("../transformers_decode.py");
    let run = Command::new("python3")
        .args(["-c", script, name(folder)?])
        .args(BATCHES.map(|batch| batch.to_string()))
        .output();
    let cause = match run {
        Ok(output) if output.status.success() => {
            let speeds =
                serde_json::from_slice(&output.stdout).context("the script for transformers printed no JSON")?;
            println!("transformers, in tokens a second by batch: {speeds}");
            return Ok(speeds);
        }
        Ok(output) => String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or_default().to_owned(),
        Err(error) => error.to_string(),
    };
    println!("transformers is NOT compared: {cause}");
    Ok(Value::Null)
}
