//! The output head: hidden states to masked logits.

use std::sync::Arc;

use candle_core::{DType, Result, Tensor, bail};
use turnstile_vocab::internal::{is_allowed, tokens_in};

use crate::Config;
use crate::linear::Matrix;
use crate::ops::Ops;

/// A mask is sparse if it allows at most one token in this many.
const SPARSE: usize = 32;

/// Asks for the logits that follow one row of a pass.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    /// The row.
    pub row: usize,
    /// Bit `i % 32` of word `i / 32` allows token `i`. The other tokens get minus infinity, and if few are allowed,
    /// only those are computed.
    pub mask: Option<&'a [u32]>,
}

impl Query<'_> {
    /// Asks for every logit.
    pub fn all(row: usize) -> Self {
        Self { row, mask: None }
    }
}

pub(crate) struct Head {
    weights: Arc<Matrix>,
    width: usize,
    cap: Option<f32>,
}

impl Head {
    pub(crate) fn new(config: &Config, weights: Arc<Matrix>) -> Self {
        Self { weights, width: config.vocab_size, cap: config.logit_cap }
    }

    pub(crate) fn is_sparse(&self, mask: &[u32]) -> bool {
        mask.iter().map(|word| word.count_ones() as usize).sum::<usize>() * SPARSE <= self.width
    }

    pub(crate) fn logits(&self, ops: &Ops, states: &Tensor, queries: &[Query<'_>]) -> Result<Vec<Vec<f32>>> {
        let (words, rows) = (self.width.div_ceil(32), states.dim(0)?);
        if queries.iter().any(|query| query.row >= rows || query.mask.is_some_and(|mask| mask.len() != words)) {
            bail!("logits need one of the {rows} rows of the pass, and a mask of {words} words");
        }
        let is_sparse = |at: &usize| queries[*at].mask.is_some_and(|mask| self.is_sparse(mask));
        let (sparse, dense): (Vec<usize>, Vec<usize>) = (0..queries.len()).partition(is_sparse);

        let mut logits = vec![Vec::new(); queries.len()];
        for (group, is_sparse) in [(sparse, true), (dense, false)].into_iter().filter(|(group, _)| !group.is_empty()) {
            let input = rows_of(states, group.iter().map(|&at| queries[at].row))?;
            let masks = Vec::from_iter(group.iter().map(|&at| queries[at].mask));
            let rows = if is_sparse { self.sparse(ops, &input, &masks)? } else { self.dense(ops, &input, &masks)? };
            group.into_iter().zip(rows).for_each(|(at, row)| logits[at] = row);
        }
        Ok(logits)
    }

    fn sparse(&self, ops: &Ops, input: &Tensor, masks: &[Option<&[u32]>]) -> Result<Vec<Vec<f32>>> {
        let union = (0..self.width.div_ceil(32)).map(|at| masks.iter().flatten().fold(0, |word, mask| word | mask[at]));
        let tokens = Vec::from_iter(tokens_in(&Vec::from_iter(union)).filter(|&token| (token as usize) < self.width));
        let mut rows = vec![vec![f32::NEG_INFINITY; self.width]; masks.len()];
        if !tokens.is_empty() {
            let computed = ops.fetch(&capped(&self.weights.multiply_some(ops, input, &tokens)?, self.cap)?)?;
            for ((row, computed), mask) in rows.iter_mut().zip(computed).zip(masks.iter().flatten()) {
                let allowed = tokens.iter().zip(computed).filter(|(token, _)| is_allowed(mask, **token));
                allowed.for_each(|(&token, logit)| row[token as usize] = logit);
            }
        }
        Ok(rows)
    }

    fn dense(&self, ops: &Ops, input: &Tensor, masks: &[Option<&[u32]>]) -> Result<Vec<Vec<f32>>> {
        let mut rows = ops.fetch(&capped(&self.weights.multiply(ops, input)?, self.cap)?)?;
        for (row, mask) in rows.iter_mut().zip(masks) {
            for (logits, &word) in row.chunks_mut(32).zip(mask.unwrap_or_default()) {
                logits.iter_mut().zip(0..32).for_each(|(logit, bit)| *logit += penalty(word, bit));
            }
        }
        Ok(rows)
    }

    /// The logits of these rows before any cap, on the device.
    pub(crate) fn uncapped(&self, ops: &Ops, states: &Tensor, rows: &[usize]) -> Result<Tensor> {
        let count = states.dim(0)?;
        if rows.iter().any(|&row| row >= count) {
            bail!("logits need one of the {count} rows of the pass");
        }
        self.weights.multiply(ops, &rows_of(states, rows.iter().copied())?)
    }
}

fn rows_of(states: &Tensor, rows: impl Iterator<Item = usize>) -> Result<Tensor> {
    states.embedding(&Tensor::from_iter(rows.map(|row| row as u32), states.device())?)
}

pub(crate) fn capped(logits: &Tensor, cap: Option<f32>) -> Result<Tensor> {
    let logits = logits.to_dtype(DType::F32)?;
    match cap.map(f64::from) {
        Some(cap) => (logits / cap)?.tanh()? * cap,
        None => Ok(logits),
    }
}

/// What a mask adds to a logit.
pub(crate) fn penalty(bits: u32, bit: u32) -> f32 {
    if bits & (1 << bit) == 0 { f32::NEG_INFINITY } else { 0.0 }
}
