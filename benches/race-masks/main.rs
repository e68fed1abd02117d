//! Races Turnstile's masks against other engines' on a case file. `docs/benchmarks.md` has the method.

mod cases;
mod engine;
mod glrmask;
#[cfg(feature = "llguidance")]
mod llguidance;
mod report;
mod turnstile;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use turnstile_benches::O200k;
use turnstile_mask::{KeyOrder, Style};

use crate::engine::{Contestant, Engine};

/// The engines take turns every so many cases, so that a drift in the machine's speed touches them alike.
const TURN: usize = 50;

/// Time token masks on the cases that every engine passes, with the o200k vocabulary
#[derive(Parser)]
#[command(name = "scripts/race-masks")]
struct Arguments {
    /// A case file, plain or gzipped
    cases: PathBuf,
    /// Race on a uniform sample of this many cases
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// The seed of the sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Time Turnstile alone, over every case that it passes
    #[arg(long, conflicts_with = "glrmask_library")]
    alone: bool,
    /// Leave out glrmask, which takes long to build and to compile schemas
    #[arg(long, conflicts_with = "glrmask_library")]
    without_glrmask: bool,
    /// The library built from `benches/glrmask`. The script supplies it
    #[arg(long, hide = true)]
    glrmask_library: Option<PathBuf>,
    /// Let Turnstile take keys in any order, as `turnstile replay` does
    #[arg(long)]
    any_key_order: bool,
    /// List Turnstile's slowest steps and first masks on standard error
    #[arg(long, value_name = "N", default_value_t = 0)]
    slowest: usize,
    /// Draw the distribution of step times to this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let o200k = O200k::load()?;
    let cases = cases::read(&arguments.cases, arguments.sample, arguments.seed, &o200k)?;
    let key_order = if arguments.any_key_order { KeyOrder::Any } else { KeyOrder::Declared };

    let mut contestants =
        vec![enter("turnstile", || turnstile::Turnstile::new(&o200k, Style::PERMISSIVE.with_key_order(key_order)))?];
    #[cfg(feature = "llguidance")]
    if !arguments.alone {
        contestants.push(enter("llguidance", || llguidance::Llguidance::new(&o200k))?);
    }
    if let Some(library) = &arguments.glrmask_library {
        contestants.push(enter("glrmask", || glrmask::Glrmask::new(library, &o200k))?);
    }

    // One pass both times the cases and finds those that pass, so that nothing is warmed up by a trial run.
    for turn in cases.chunks(TURN) {
        contestants.iter_mut().for_each(|contestant| contestant.run(turn));
        eprint!("\r{} of {} cases", contestants[0].runs.len(), cases.len());
    }
    eprintln!();
    let common: Vec<usize> =
        (0..cases.len()).filter(|&case| contestants.iter().all(|one| one.runs[case].is_some())).collect();
    ensure!(!common.is_empty(), "no case is passed by every engine");
    report::slowest(&contestants[0], &cases, &common, &o200k, arguments.slowest);
    if let Some(path) = &arguments.plot {
        std::fs::write(path, report::plot(&contestants, &common))?;
    }
    contestants.iter().for_each(|contestant| report::growth(contestant, &cases, &common));
    report::print(&contestants, &common);
    Ok(())
}

fn enter<E: Engine + 'static>(name: &'static str, set_up: impl FnOnce() -> Result<E>) -> Result<Contestant> {
    let start = Instant::now();
    let engine = set_up()?;
    Ok(Contestant::new(name, start.elapsed(), engine))
}
