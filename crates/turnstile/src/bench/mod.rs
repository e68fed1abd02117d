//! Measures what a schema's masks cost: by themselves, and in a model's decode step.

mod decoding;
mod masks;

use std::time::{Duration, Instant};

pub use decoding::{DecodeBench, DecodeTimes};
pub use masks::{MaskBench, MaskTimes};

fn microseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// In microseconds.
fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<f64, E> {
    let start = Instant::now();
    std::hint::black_box(work()?);
    Ok(microseconds(start.elapsed()))
}

/// The value that `share` of the others do not exceed. There must be at least one.
fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share).ceil() as usize).max(1) - 1]
}
