//! Runs every architecture in every weight format on the device, and on the CPU's own kernels.

use std::path::Path;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use turnstile::{Request, Sampling, Schema};
use turnstile_model::{Config, Decoder, Device, Dtype, Input, Placement, Query, Source};
use turnstile_testkit::{GgmlDType, architectures, check_picks, llama, write_gguf, write_model};

use crate::{engine, name};

/// A format, the CPU's format that it is compared with, and how far apart logits of about 1 may be.
type Format = (Dtype, Dtype, f32);

const FORMATS: [Format; 5] = [
    (Dtype::F32, Dtype::F32, 2e-3),
    (Dtype::F16, Dtype::F32, 0.05),
    (Dtype::Bf16, Dtype::F32, 0.4),
    (Dtype::Q8_0, Dtype::Q8_0, 0.4),
    (Dtype::Q4_0, Dtype::Q4_0, 0.4),
];
const AS_STORED: Format = (Dtype::Auto, Dtype::F32, 0.4);
const GGUF_FORMATS: [GgmlDType; 10] = {
    use GgmlDType::*;
    [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2K, Q3K, Q4K, Q5K, Q6K]
};
/// The heads of real models: for queries, for keys, and their size.
const HEADS: [[usize; 3]; 5] = [[9, 3, 64], [4, 4, 96], [8, 2, 128], [7, 1, 128], [4, 2, 256]];

struct Case {
    name: String,
    config: Value,
    shapes: Value,
    /// The most tokens that a sequence gains in a pass.
    longest: usize,
    gguf: Option<GgmlDType>,
    has_experts: bool,
    /// What the tolerances are multiplied by.
    slack: f32,
}

/// Prints the largest difference of each run, and gives the number that failed.
pub fn check(device: Device) -> Result<usize> {
    let heading = FORMATS.map(|(dtype, ..)| format!("{:>17}", format!("{dtype:?}"))).concat();
    println!("The largest difference in a logit, by default and then on the stock ops\n{:<56}{heading}", "");
    let mut failures = 0;
    for cases in cases()?.chunks(thread::available_parallelism()?.get()) {
        let rows = thread::scope(|scope| {
            let threads = Vec::from_iter(cases.iter().map(|case| scope.spawn(|| case.run(device))));
            Vec::from_iter(threads.into_iter().map(|thread| thread.join()))
        });
        for (case, row) in cases.iter().zip(rows) {
            let (row, errors) = row.map_err(|_| anyhow!("{} panicked", case.name))??;
            println!("{:<56}{row}", case.name);
            errors.iter().for_each(|error| println!("  FAILED {error}"));
            failures += errors.len();
        }
    }
    Ok(failures + picks(device)?)
}

fn cases() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for one in architectures()? {
        let (has_experts, slack) = (one.has_experts(), one.slack());
        cases.push(Case {
            name: one.name,
            config: one.config,
            shapes: one.tensors,
            longest: 19,
            gguf: None,
            has_experts,
            slack,
        });
    }
    for heads in HEADS {
        let (mut config, shapes) = llama(100, 2, 576, 960, heads);
        if heads[2] == 256 {
            (config["model_type"], config["sliding_window"]) = (json!("mistral"), json!(100));
        }
        let name = format!("{} heads of {} over {}, long", heads[0], heads[2], heads[1]);
        // The worst of many more logits is larger, on the CPU too.
        cases.push(Case { name, config, shapes, longest: 333, gguf: None, has_experts: false, slack: 2.0 });
    }
    for format in GGUF_FORMATS {
        let (mut config, shapes) = llama(100, 2, 256, 512, [4, 2, 64]);
        config["eos_token_id"] = json!(99);
        cases.push(Case {
            name: format!("GGUF in {format:?}, as stored"),
            config,
            shapes,
            longest: 19,
            gguf: Some(format),
            has_experts: false,
            slack: 1.0,
        });
    }
    Ok(cases)
}

impl Case {
    /// Its row of the table, and its failures.
    fn run(&self, device: Device) -> Result<(String, Vec<String>)> {
        let folder = tempfile::tempdir()?;
        write_model(folder.path(), &self.config, &self.shapes)?;
        let file = folder.path().join("model.gguf");
        let (path, formats) = match self.gguf {
            Some(format) => write_gguf(folder.path(), &file, |_| format, &[]).map(|()| (&*file, &[AS_STORED][..]))?,
            None => (folder.path(), &FORMATS[..]),
        };
        let (mut row, mut errors) = (String::new(), Vec::new());
        for &(dtype, on_cpu, tolerance) in formats {
            let tolerance = self.slack * tolerance;
            let expected = self.logits(&load(path, Device::Cpu, on_cpu, false)?)?;
            row.push(' ');
            for stock_ops in [false, true] {
                let found = load(path, device, dtype, stock_ops).and_then(|decoder| self.logits(&decoder));
                let difference =
                    found.and_then(|found| difference(&found, &expected, self.has_experts && dtype != Dtype::F32));
                row +=
                    &difference.as_ref().map_or(format!("{:>8}", "error"), |difference| format!("{difference:>8.1e}"));
                let verdict = difference.and_then(|difference| {
                    ensure!(difference <= tolerance, "the difference is over {tolerance}");
                    if self.gguf.is_none() && dtype == Dtype::Bf16 { generate(path, device, stock_ops) } else { Ok(()) }
                });
                errors.extend(verdict.err().map(|error| format!("in {dtype:?} with stock_ops {stock_ops}: {error:#}")));
            }
        }
        Ok((row, errors))
    }

    /// Batches of prompts and single steps, with forks and rollbacks between them.
    fn logits(&self, decoder: &Decoder) -> Result<Vec<f32>> {
        let (mut rng, mut logits) = (StdRng::seed_from_u64(1), Vec::new());
        let mut caches = [(); 4].map(|()| decoder.new_cache());
        for (size, longest) in [(1, self.longest), (4, self.longest), (4, 1), (4, 5), (3, self.longest), (1, 1), (4, 2)]
        {
            let (from, to) = (rng.random_range(0..4), rng.random_range(0..4));
            let len = caches[from].len();
            caches[to] = caches[from].fork(caches[from].checkpoint(rng.random_range(len * 3 / 4..=len)));

            let lengths = [longest, rng.random_range(1..=longest), 1, rng.random_range(1..=longest)];
            let tokens = lengths.map(|length| Vec::from_iter((0..length).map(|_| rng.random_range(0..100))));
            for (cache, tokens) in caches.iter_mut().zip(&tokens) {
                cache.expect(cache.len() + tokens.len(), 0);
            }
            let batch = caches.iter_mut().zip(&tokens).take(size).map(|(cache, tokens)| Input { tokens, cache });
            let queries = Vec::from_iter((0..lengths[..size].iter().sum()).map(Query::all));
            logits.extend(decoder.logits(&decoder.forward(&mut Vec::from_iter(batch))?, &queries)?.concat());
        }
        Ok(logits)
    }
}

/// The largest, which a NaN is. Rounding can send a row to other experts, so with `is_rough` the largest fifth are left out.
fn difference(found: &[f32], expected: &[f32], is_rough: bool) -> Result<f32> {
    let mut all = Vec::from_iter(found.iter().zip(expected).map(|(a, b)| (a - b).abs()));
    all.sort_by(f32::total_cmp);
    let left_out = if is_rough && all.iter().all(|one| one.is_finite()) { all.len() / 5 } else { 0 };
    all.into_iter().nth_back(left_out).context("there are no logits")
}

fn generate(folder: &Path, device: Device, stock_ops: bool) -> Result<()> {
    let schema = Schema::parse(r#"{"type": "array", "items": {"type": "string", "maxLength": 3}, "minItems": 2}"#)?;
    let request = Request::new(&schema, "Hi").show_schema(false).max_tokens(20).max_thinking_tokens(2).confidence(true);
    let mut batch = engine(folder, device, Dtype::Bf16, stock_ops)?.batch();
    for seed in 0..3 {
        batch.add(&request.clone().sampling(Sampling::new().temperature(seed as f32).seed(seed)))?;
    }
    std::iter::from_fn(|| batch.next_finished()).try_for_each(|(_, result)| Ok(result.map(|_| ())?))
}

fn picks(device: Device) -> Result<usize> {
    let ((config, shapes), folder) = (llama(50_257, 1, 64, 64, [4, 2, 16]), tempfile::tempdir()?);
    write_model(folder.path(), &config, &shapes)?;
    let mut failures = 0;
    for (dtype, stock_ops, count) in [(Dtype::Bf16, false, 400), (Dtype::F16, false, 100), (Dtype::Bf16, true, 100)] {
        let decoder = load(folder.path(), device, dtype, stock_ops)?;
        let verdict = check_picks(&decoder, count).inspect_err(|_| failures += 1);
        println!(
            "{count} picks, {decoder}: {}",
            verdict.map_or_else(|error| format!("FAILED {error:#}"), |()| "the same".to_owned())
        );
    }
    Ok(failures)
}

fn load(path: &Path, device: Device, dtype: Dtype, stock_ops: bool) -> Result<Decoder> {
    let source = Source::locate(name(path)?, None)?;
    Ok(Decoder::load(&source, &Config::load(&source)?, &Placement::new(device, dtype, stock_ops)?)?)
}
