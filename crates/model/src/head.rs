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
    /// For each byte of a mask, what to add to its 8 logits.
    penalties: Tensor,
}

impl Head {
    pub(crate) fn new(ops: &Ops, config: &Config, weights: Arc<Matrix>) -> Result<Self> {
        let penalties = (0..256).flat_map(|byte| (0..8).map(move |bit| penalty(byte, bit)));
        let penalties = Tensor::from_iter(penalties, &ops.device)?.reshape((256, 8))?;
        Ok(Self { weights, width: config.vocab_size, cap: config.logit_cap, penalties })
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
            let input =
                states.embedding(&Tensor::from_iter(group.iter().map(|&at| queries[at].row as u32), &ops.device)?)?;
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
            let computed = self.capped(self.weights.multiply_some(ops, input, &tokens)?)?.to_vec2::<f32>()?;
            for ((row, computed), mask) in rows.iter_mut().zip(computed).zip(masks.iter().flatten()) {
                let allowed = tokens.iter().zip(computed).filter(|(token, _)| is_allowed(mask, **token));
                allowed.for_each(|(&token, logit)| row[token as usize] = logit);
            }
        }
        Ok(rows)
    }

    fn dense(&self, ops: &Ops, input: &Tensor, masks: &[Option<&[u32]>]) -> Result<Vec<Vec<f32>>> {
        let logits = self.capped(self.weights.multiply(ops, input)?)?;
        if masks.iter().all(Option::is_none) {
            return logits.to_vec2();
        }
        let word = |mask: &Option<&[u32]>, at: usize| mask.map_or(u32::MAX, |mask| mask[at]);
        if ops.kernels.is_some() {
            let mut rows = logits.to_vec2::<f32>()?;
            for (row, mask) in rows.iter_mut().zip(masks) {
                for (at, logits) in row.chunks_mut(32).enumerate() {
                    let word = word(mask, at);
                    logits.iter_mut().zip(0..32).for_each(|(logit, bit)| *logit += penalty(word, bit));
                }
            }
            return Ok(rows);
        }
        // Only the bits travel to the device, where a table widens them.
        let words = masks.iter().flat_map(|mask| (0..self.width.div_ceil(32)).map(move |at| word(mask, at)));
        let bytes = Tensor::from_iter(words.flat_map(u32::to_le_bytes), &ops.device)?.to_dtype(DType::U32)?;
        let penalties = self.penalties.index_select(&bytes, 0)?.reshape((masks.len(), ()))?.narrow(1, 0, self.width)?;
        (logits + penalties)?.to_vec2()
    }

    fn capped(&self, logits: Tensor) -> Result<Tensor> {
        let logits = logits.to_dtype(DType::F32)?;
        match self.cap.map(f64::from) {
            Some(cap) => (logits / cap)?.tanh()? * cap,
            None => Ok(logits),
        }
    }
}

fn penalty(bits: u32, bit: u32) -> f32 {
    if bits & (1 << bit) == 0 { f32::NEG_INFINITY } else { 0.0 }
}
