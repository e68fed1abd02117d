//! Runs every architecture in every weight format on the device, and on the CPU's own kernels.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use turnstile::{Engine, LoadOptions, Request, Schema};
use turnstile_model::{Decoder, Device, Dtype, Input, Query};
use turnstile_testkit::architectures;

use crate::load;

/// Each format, the CPU's format that it is compared with, and how far apart logits of about 1 may be.
const FORMATS: [(Dtype, Dtype, f32); 5] = [
    (Dtype::F32, Dtype::F32, 2e-3),
    (Dtype::F16, Dtype::F32, 0.05),
    (Dtype::Bf16, Dtype::F32, 0.4),
    (Dtype::Q8_0, Dtype::Q8_0, 0.4),
    (Dtype::Q4_0, Dtype::Q4_0, 0.4),
];
/// For 100 tokens: one mask for the dense head, and one for the sparse.
const MASKS: [[u32; 4]; 2] = [[0x5A5A_5A5A, 1, u32::MAX, 0b1001], [1 << 7, 0, 1 << 31, 0]];

/// Prints the largest difference of each run, and gives the number that failed.
pub fn check(device: Device) -> Result<usize> {
    let mut failures = 0;
    println!(
        "{:<44}{}",
        "largest difference in a logit",
        FORMATS.map(|(dtype, ..)| format!("{:>10}", format!("{dtype:?}"))).concat()
    );
    for architecture in architectures()? {
        let (folder, mut row, mut errors) = (architecture.write()?, String::new(), Vec::new());
        for (dtype, on_cpu, tolerance) in FORMATS {
            let difference = compare(folder.path(), &architecture.tokens, device, dtype, on_cpu);
            row += &difference.as_ref().map_or(format!("{:>10}", "error"), |difference| format!("{difference:>10.1e}"));
            let verdict = difference.and_then(|difference| {
                ensure!(difference <= tolerance, "the difference is over {tolerance}");
                generate(folder.path(), device, dtype)
            });
            errors.extend(verdict.err().map(|error| format!("  FAILED in {dtype:?}: {error:#}")));
        }
        println!("{:<44}{row}", architecture.name);
        errors.iter().for_each(|error| println!("{error}"));
        failures += errors.len();
    }
    Ok(failures)
}

fn compare(folder: &Path, tokens: &[u32], device: Device, dtype: Dtype, on_cpu: Dtype) -> Result<f32> {
    let found = logits(&load(folder, device, dtype, true)?, tokens)?;
    let expected = logits(&load(folder, Device::Cpu, on_cpu, false)?, tokens)?;
    let differences = found.iter().zip(expected).map(|(&a, b)| if a == b { 0.0 } else { (a - b).abs() });
    differences.max_by(f32::total_cmp).context("there are no logits")
}

/// A prefill; then in one batch, a step after a rollback and a chunk after a shared prefix; with and without masks.
fn logits(decoder: &Decoder, tokens: &[u32]) -> Result<Vec<f32>> {
    let mut first = decoder.new_cache();
    let prefill = decoder.forward(&mut [Input { tokens: &tokens[..40], cache: &mut first }])?;
    let mut second = first.fork(first.checkpoint(20))?;
    first.restore(first.checkpoint(35));
    let mut batch =
        [Input { tokens: &tokens[41..42], cache: &mut first }, Input { tokens: &tokens[..5], cache: &mut second }];
    let masked = |row, mask: usize| Query { row, mask: Some(&MASKS[mask]) };
    let later =
        decoder.logits(&decoder.forward(&mut batch)?, &[Query::all(0), masked(0, 1), masked(3, 0), masked(5, 1)])?;
    Ok([decoder.logits(&prefill, &[Query::all(39)])?, later].concat().concat())
}

fn generate(folder: &Path, device: Device, dtype: Dtype) -> Result<()> {
    let options = LoadOptions::new().device(device).dtype(dtype).stock_ops(true);
    let engine = Engine::load_with(&folder.to_string_lossy(), &options)?;
    let schema = Schema::parse(r#"{"type": "array", "items": {"type": "string", "maxLength": 3}, "minItems": 2}"#)?;
    engine.generate(&Request::new(&schema, "Hi").show_schema(false).max_tokens(20).max_thinking_tokens(2))?;
    Ok(())
}
