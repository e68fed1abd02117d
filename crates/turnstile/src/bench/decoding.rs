//! Times a model's decoding with a schema's masks and without them, through the pipeline that every request takes.

use std::time::{Duration, Instant};

use serde::Serialize;
use turnstile_model::{Decoder, Input, Pick};

use super::{MaskBench, microseconds, percentile, timed};
use crate::pipeline::{Job, Pipeline};
use crate::runner::ModelRunner;
use crate::scheduler::HostTime;
use crate::{Engine, Error, ErrorKind, Mode, Options, Request, Schema, Usage};

const WARM_UP_STEPS: usize = 4;
/// The two runs take turns of this many steps, so that a machine's changing speed falls on both.
const TURN: usize = 16;
const APPLY_ROUNDS: usize = 41;

/// What is decoded.
#[derive(Debug)]
pub struct DecodeBench<'a> {
    /// The model.
    pub engine: &'a Engine,
    /// The schema. The free run is shown it too.
    pub schema: &'a Schema,
    /// Its masks.
    pub masks: &'a MaskBench,
    /// Each sequence of a batch has it after a number of its own.
    pub prompt: &'a str,
    /// The settings of every request, but for its mode and seed.
    pub options: &'a Options,
    /// How many steps of each run are timed.
    pub steps: usize,
    /// Whether a value that the mask overruled is followed up with a probe, as it is outside a benchmark.
    pub probes: bool,
}

/// The figures for one size of batch. Times are means for a step of the whole batch.
#[derive(Clone, Debug, Serialize)]
pub struct DecodeTimes {
    /// The number of sequences.
    pub batch: usize,
    /// The tokens in a prompt.
    pub prompt_tokens: usize,
    /// Without masks.
    pub free_tokens_per_second: f64,
    /// With them. Forced text counts, and so does the time of probes.
    pub constrained_tokens_per_second: f64,
    /// A step without masks.
    pub free_step_us: f64,
    /// One with them, which may read several tokens of a sequence.
    pub constrained_step_us: f64,
    /// What masks and forced text add to the host's work, while the model waits.
    pub mask_us: f64,
    /// What they add while the model works, which costs no time.
    pub hidden_mask_us: f64,
    /// Applying the masks, where the logits are.
    pub apply_us: f64,
    /// `mask_us` and `apply_us` together, over `constrained_step_us`.
    pub mask_share: f64,
}

/// A batch that is kept full.
struct Run<'a> {
    bench: &'a DecodeBench<'a>,
    mode: Mode,
    batch: usize,
    pipeline: Pipeline<ModelRunner>,
    added: usize,
    /// Of the requests that have ended.
    tokens: usize,
    elapsed: Duration,
}

/// What a run has come to so far.
struct Reading {
    tokens: usize,
    elapsed: Duration,
    host_time: HostTime,
}

impl DecodeBench<'_> {
    /// Keeps `batch` requests running, and times their steps once the first prompts have been read.
    pub fn run(&self, batch: usize) -> Result<DecodeTimes, Error> {
        let mut runs = [Run::warm(self, Mode::Sign, batch)?, Run::warm(self, Mode::Turnstile, batch)?];
        let starts = runs.each_ref().map(Run::reading);
        for first in (0..self.steps).step_by(TURN) {
            for run in &mut runs {
                (first..self.steps.min(first + TURN)).try_for_each(|_| run.step())?;
            }
        }
        let [free, constrained] = [0, 1].map(|index| runs[index].reading().since(&starts[index]));
        let prompt_tokens =
            runs[1].pipeline.scheduler().sequences().next().map_or(0, |(_, one)| one.usage.prompt_tokens);

        let per_step = |time| microseconds(time) / self.steps as f64;
        let mask_us = per_step(constrained.host_time.waited_for.saturating_sub(free.host_time.waited_for));
        let apply_us = self.time_applying(&self.engine.runner()?.decoder, batch)?;
        Ok(DecodeTimes {
            batch,
            prompt_tokens,
            free_tokens_per_second: free.tokens as f64 / free.elapsed.as_secs_f64(),
            constrained_tokens_per_second: constrained.tokens as f64 / constrained.elapsed.as_secs_f64(),
            free_step_us: per_step(free.elapsed),
            constrained_step_us: per_step(constrained.elapsed),
            mask_us,
            hidden_mask_us: per_step(constrained.host_time.hidden.saturating_sub(free.host_time.hidden)),
            apply_us,
            mask_share: (mask_us + apply_us) / per_step(constrained.elapsed),
        })
    }

    /// On a device it is how much longer a choice takes with masks, which have to be sent there, than without.
    fn time_applying(&self, decoder: &Decoder, batch: usize) -> Result<f64, Error> {
        if !decoder.picks_on_device() {
            return Ok(self.masks.times.apply_us * batch as f64);
        }
        let hidden = decoder.forward(&mut [Input { tokens: &[0], cache: &mut decoder.new_cache() }])?;
        let logits = decoder.logits_on_device(&hidden, &vec![0; batch])?;
        let (mut masks, mut differences) = (self.masks.masks.iter().cycle(), Vec::new());
        for _ in 0..APPLY_ROUNDS {
            let free = Vec::from_iter((0..batch).map(|row| Pick { row, ..Pick::default() }));
            let with_mask =
                |pick: &Pick<'static>| Pick { masks: masks.next().map(|mask| [&mask[..]; 2]), ..pick.clone() };
            let masked = Vec::from_iter(free.iter().map(with_mask));
            differences.push(timed(|| decoder.pick(&logits, &masked))? - timed(|| decoder.pick(&logits, &free))?);
        }
        Ok(percentile(&mut differences, 0.5).max(0.0))
    }
}

impl<'a> Run<'a> {
    fn warm(bench: &'a DecodeBench<'a>, mode: Mode, batch: usize) -> Result<Self, Error> {
        let pipeline = Pipeline::new(bench.engine.scheduler(false)?);
        let mut run = Self { bench, mode, batch, pipeline, added: 0, tokens: 0, elapsed: Duration::ZERO };
        run.refill()?;
        while run.pipeline.scheduler().sequences().any(|(id, sequence)| id < batch && !sequence.has_chosen()) {
            run.step()?;
        }
        (0..WARM_UP_STEPS).try_for_each(|_| run.step())?;
        Ok(run)
    }

    fn refill(&mut self) -> Result<(), Error> {
        let DecodeBench { engine, schema, prompt, probes, .. } = *self.bench;
        while self.pipeline.len() < self.batch {
            let mut options = self.bench.options.clone();
            // Drafts, those that follow a loop too, would count as speed.
            (options.mode, options.repairs, options.stop_loops, options.drafts) = (self.mode, None, false, false);
            options.sampling.seed = Some(options.sampling.seed.unwrap_or(0).wrapping_add(self.added as u64));
            let request = Request::new(schema, format!("{}. {prompt}", self.added % self.batch + 1)).options(options);
            let mut job = Job::new(engine, &request, false)?;
            if !probes {
                job.skip_probes();
            }
            self.pipeline.add(self.added, job);
            self.added += 1;
        }
        Ok(())
    }

    /// An answer that is not valid, or not whole, took its time like any other.
    fn step(&mut self) -> Result<(), Error> {
        let start = Instant::now();
        let updates = self.pipeline.step();
        self.elapsed += start.elapsed();
        let expected = "small enough that two such batches fit in the memory for caches";
        Error::require(self.pipeline.waiting() == 0, "batch", expected, self.batch)?;
        for update in updates {
            self.tokens += written(&update.work.0);
            if let Some(Err(error)) = update.result
                && matches!(error.kind(), ErrorKind::Model | ErrorKind::Internal)
            {
                return Err(error);
            }
        }
        self.refill()
    }

    fn reading(&self) -> Reading {
        let scheduler = self.pipeline.scheduler();
        let running = scheduler.sequences().map(|(_, sequence)| written(&sequence.usage)).sum::<usize>();
        Reading { tokens: self.tokens + running, elapsed: self.elapsed, host_time: scheduler.host_time }
    }
}

impl Reading {
    fn since(&self, start: &Self) -> Self {
        let (now, then) = (self.host_time, start.host_time);
        Self {
            tokens: self.tokens.saturating_sub(start.tokens),
            elapsed: self.elapsed - start.elapsed,
            host_time: HostTime { waited_for: now.waited_for - then.waited_for, hidden: now.hidden - then.hidden },
        }
    }
}

fn written(usage: &Usage) -> usize {
    usage.completion_tokens + usage.reasoning_tokens
}
