//! Times a schema's masks alone, along random documents.

use std::time::Instant;

use serde::Serialize;
use turnstile_mask::apply_mask;

use super::{microseconds, percentile, timed};
use crate::constraint::Mask;
use crate::load::Tokenizer;
use crate::replay::Replay;
use crate::source::Source;
use crate::{Context, Error, Style};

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
    /// Each of its random documents takes at most `max_tokens` tokens.
    pub fn run(
        source: &Source,
        context: &Context,
        tokenizer: &Tokenizer,
        style: Style,
        max_tokens: usize,
    ) -> Result<Self, Error> {
        let (vocab, start) = (tokenizer.vocab(), Instant::now());
        turnstile_mask::prepare(vocab);
        let set_up_ms = microseconds(start.elapsed()) / 1e3;

        let (mut mask, start) = (vec![0; vocab.mask_words()], Instant::now());
        let grammar = source.masks(context)?.grammar(vocab, style)?;
        grammar.matcher().fill_mask(&mut mask)?;
        let first_mask_us = microseconds(start.elapsed());

        // The walks have a grammar of their own, so that they leave nothing in the caches of the one that is timed.
        let (walker, mut logits) = (Replay::of(&source.masks(context)?, tokenizer, style)?, vec![0.0; vocab.width()]);
        let (mut steps, mut applying, mut masks) = (Vec::new(), 0.0, Vec::new());
        for seed in 0.. {
            let mut matcher = grammar.matcher();
            let (tokens, _) = walker.spell_start(&walker.sample(max_tokens, seed)?);
            // The end id gives even an empty text a step.
            for token in tokens.into_iter().chain([vocab.end_ids()[0]]) {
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
