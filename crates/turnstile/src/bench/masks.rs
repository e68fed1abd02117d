//! Times a schema's masks alone, along random documents.

use std::time::Instant;

use serde::Serialize;
use turnstile_mask::{Grammar, apply_mask};
use turnstile_schema::internal::parse;

use super::{microseconds, percentile, timed};
use crate::constraint::Mask;
use crate::load::Tokenizer;
use crate::{Context, Error, Limits, ModelError, Refusal, Style};

/// Documents are walked until there are this many steps.
const STEPS: usize = 4096;
const KEPT_MASKS: usize = 256;

/// A schema's masks for one tokenizer, once they have been timed.
#[derive(Debug)]
pub struct MaskBench {
    /// The figures.
    pub times: MaskTimes,
    /// Some of the masks that were met.
    pub(super) masks: Vec<Mask>,
}

/// What masks cost on one core.
#[derive(Clone, Debug, Serialize)]
pub struct MaskTimes {
    /// The number of tokens.
    pub vocabulary: usize,
    /// Building the tables that all schemas share.
    pub set_up_ms: f64,
    /// From the schema's text to its first mask.
    pub first_mask_us: f64,
    /// How many steps were timed. A step takes a token and fills the next mask.
    pub steps: usize,
    /// Their mean.
    pub step_mean_us: f64,
    /// Their median.
    pub step_p50_us: f64,
    /// Their 90th percentile.
    pub step_p90_us: f64,
    /// Their 99th.
    pub step_p99_us: f64,
    /// The slowest.
    pub step_max_us: f64,
    /// The mean time to apply a mask to a row of logits, on the CPU.
    pub apply_us: f64,
}

impl MaskBench {
    /// `schema` is JSON text, and each of its random documents takes at most `max_tokens` tokens.
    pub fn run(
        schema: &str,
        context: &Context,
        tokenizer: &Tokenizer,
        style: Style,
        max_tokens: usize,
    ) -> Result<Self, Error> {
        let (vocab, limits, start) = (tokenizer.vocab(), Limits::default(), Instant::now());
        turnstile_mask::prepare(vocab);
        let set_up_ms = microseconds(start.elapsed()) / 1e3;

        let compile = || -> Result<Grammar, Refusal> {
            Grammar::new(&turnstile_mask::Schema::grounded(parse(schema, &limits)?, context, &limits)?, vocab, style)
        };
        let (mut mask, start) = (vec![0; vocab.mask_words()], Instant::now());
        let grammar = compile()?;
        grammar.matcher().fill_mask(&mut mask)?;
        let first_mask_us = microseconds(start.elapsed());

        // The walks have a grammar of their own, so that they leave nothing in the caches of the one that is timed.
        let (walker, mut logits) = (compile()?, vec![0.0; vocab.width()]);
        let (mut steps, mut applying, mut masks) = (Vec::new(), 0.0, Vec::new());
        for seed in 0.. {
            let mut matcher = grammar.matcher();
            for token in tokenizer.0.encode(&walker.sample(max_tokens, seed)?).map_err(ModelError::Prompt)? {
                steps.push(timed(|| matcher.advance(token).and_then(|()| matcher.fill_mask(&mut mask)))?);
                applying += timed(|| apply_mask(&mask, std::hint::black_box(&mut logits)))?;
                if steps.len() % (STEPS / KEPT_MASKS) == 1 {
                    masks.push(mask.clone());
                }
            }
            if steps.len() >= STEPS {
                break;
            }
        }
        let times = MaskTimes {
            vocabulary: vocab.width(),
            set_up_ms,
            first_mask_us,
            steps: steps.len(),
            step_mean_us: steps.iter().sum::<f64>() / steps.len() as f64,
            step_p50_us: percentile(&mut steps, 0.5),
            step_p90_us: percentile(&mut steps, 0.9),
            step_p99_us: percentile(&mut steps, 0.99),
            step_max_us: percentile(&mut steps, 1.0),
            apply_us: applying / steps.len() as f64,
        };
        Ok(Self { times, masks })
    }
}
