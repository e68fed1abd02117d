//! Picks on the stock ops, all of a batch at once. Each tensor here has a row for each pick.

use candle_core::{DType, Device, Result, Tensor};
use rayon::prelude::*;

use super::{Adjustment, Pick, filters, mix};
use crate::head::penalty;

/// The most logits that are worked on at a time.
const MOST_LOGITS: usize = 1 << 25;

/// Gives the rows that [`Picked`](super::Picked) is read from, each with `listed` of the likeliest tokens.
pub(super) fn pick(logits: &Tensor, picks: &[Pick<'_>], listed: usize) -> Result<Tensor> {
    let ids = Tensor::arange(0, logits.dim(1)? as u32, logits.device())?.to_dtype(DType::F32)?.unsqueeze(0)?;
    let parts = picks.chunks(MOST_LOGITS.div_ceil(ids.elem_count())).map(|picks| {
        let rows = Tensor::from_iter(picks.iter().map(|pick| pick.row as u32), logits.device())?;
        let ids = ids.broadcast_as((picks.len(), ids.elem_count()))?;
        Picks { picks, ids, device: logits.device() }.answer(&logits.index_select(&rows, 0)?, listed)
    });
    Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)
}

pub(super) struct Picks<'a> {
    pub picks: &'a [Pick<'a>],
    /// Each token's id.
    pub ids: Tensor,
    device: &'a Device,
}

impl Picks<'_> {
    fn answer(&self, logits: &Tensor, listed: usize) -> Result<Tensor> {
        let masked = self.masked(logits)?;
        let most = masked.max_keepdim(1)?;
        let log_sum = (masked.broadcast_sub(&most)?.exp()?.sum_keepdim(1)?.log()? + &most)?;

        let drawn = self.best(&self.with_noise(self.adjusted(&masked)?)?)?.0;
        let given = self.column(|pick| pick.given.map_or(-1.0, |token| token as f32))?;
        let token = given.ge(0f32)?.where_cond(&given, &drawn)?;
        let logit = logits.gather(&token.to_dtype(DType::U32)?, 1)?;

        let (mut columns, mut rest) = (vec![token, logit, most, log_sum], masked);
        for _ in 0..listed {
            let (token, logit) = self.best(&rest)?;
            rest = without(&rest, &self.ids.broadcast_eq(&token)?)?;
            columns.extend([token, logit]);
        }
        Tensor::cat(&columns, 1)
    }

    pub(super) fn column(&self, value: impl Fn(&Pick<'_>) -> f32) -> Result<Tensor> {
        Tensor::from_iter(self.picks.iter().map(value), self.device)?.unsqueeze(1)
    }

    /// The lowest id with the best score, and that score. `argmax` would break a tie in each device's own way. Even
    /// among NaNs the id is a token's, so that a lookup with it is safe.
    fn best(&self, scores: &Tensor) -> Result<(Tensor, Tensor)> {
        let (most, last) = (scores.max_keepdim(1)?, filled(scores, (scores.dim(1)? - 1) as f32)?);
        Ok((scores.broadcast_eq(&most)?.where_cond(&self.ids, &last)?.min_keepdim(1)?, most))
    }

    /// Only the bits travel to the device, where a table widens them.
    fn masked(&self, logits: &Tensor) -> Result<Tensor> {
        let (rows, width) = logits.dims2()?;
        let word = |pick: &Pick<'_>, at: usize| pick.masks.map_or(u32::MAX, |[first, second]| first[at] | second[at]);
        let words = self.picks.iter().flat_map(|pick| (0..width.div_ceil(32)).map(move |at| word(pick, at)));
        let bytes = Tensor::from_iter(words.flat_map(u32::to_le_bytes), self.device)?.to_dtype(DType::U32)?;
        let table =
            Tensor::from_iter((0..256).flat_map(|byte| (0..8).map(move |bit| penalty(byte, bit))), self.device)?;
        logits + table.reshape((256, 8))?.index_select(&bytes, 0)?.reshape((rows, ()))?.narrow(1, 0, width)?
    }

    fn adjusted(&self, masked: &Tensor) -> Result<Tensor> {
        let longest = self.picks.iter().map(|pick| pick.draw.adjustments.len()).max().unwrap_or(0);
        if longest == 0 {
            return Ok(masked.clone());
        }
        // A shorter list repeats itself, which writes the same numbers again.
        let nothing = [Adjustment { token: 0, penalty: 1.0, bias: 0.0 }];
        let lists = self.picks.iter().map(|pick| &pick.draw.adjustments[..]);
        let all = lists.flat_map(|list| if list.is_empty() { &nothing } else { list }.iter().cycle().take(longest));
        let shape = (self.picks.len(), longest);
        let tokens = Tensor::from_iter(all.clone().map(|one| one.token), self.device)?.reshape(shape)?;
        let penalties = Tensor::from_iter(all.clone().map(|one| one.penalty), self.device)?.reshape(shape)?;
        let biases = Tensor::from_iter(all.map(|one| one.bias), self.device)?.reshape(shape)?;

        let old = masked.gather(&tokens, 1)?;
        let new = (old.gt(0f32)?.where_cond(&(&old / &penalties)?, &(&old * &penalties)?)? + biases)?;
        masked.scatter(&tokens, &without(&new.clamp(f32::MIN, f32::MAX)?, &old.eq(f32::NEG_INFINITY)?)?, 1)
    }

    /// The scores of which the best wins.
    fn with_noise(&self, adjusted: Tensor) -> Result<Tensor> {
        let is_sampled = |pick: &Pick<'_>| pick.draw.temperature > 0.0;
        let mut streams = Vec::from_iter(self.picks.iter().filter(|pick| is_sampled(pick)).map(|pick| pick.draw.noise));
        if streams.is_empty() {
            return Ok(adjusted);
        }
        streams.sort_unstable();
        streams.dedup();
        let rows = self.picks.iter().map(|pick| streams.binary_search(&pick.draw.noise).unwrap_or(0) as u32);
        let noise = self.gumbel(&streams)?.index_select(&Tensor::from_iter(rows, self.device)?, 0)?;

        let gaps = adjusted.broadcast_sub(&adjusted.max_keepdim(1)?)?;
        let temperatures = self.column(|pick| if is_sampled(pick) { pick.draw.temperature } else { 1.0 })?;
        let scores = filters::apply(self, gaps, &temperatures)?;
        scores + noise.broadcast_mul(&self.column(|pick| f32::from(is_sampled(pick)))?)?
    }

    /// The stock ops cannot hash, so the uniform numbers are made here, while the device is still at the pass.
    fn gumbel(&self, streams: &[u64]) -> Result<Tensor> {
        let width = self.ids.dim(1)?;
        let mut rests = vec![0f32; streams.len() * width];
        // The tokens that win have a uniform number near 1, so it is sent as its distance from 1.
        rests.par_chunks_mut(width).zip(streams).for_each(|(rests, stream)| {
            for (rest, token) in rests.iter_mut().zip(0..) {
                *rest = (((!mix(stream ^ token) >> 12) as f32 + 0.5) / (1u64 << 52) as f32).min(1.0 - f32::EPSILON);
            }
        });
        let rests = Tensor::from_vec(rests, (streams.len(), width), self.device)?;
        let series = (&rests + rests.sqr()?.affine(0.5, 0.0)?)?;
        rests.lt(3e-3f32)?.where_cond(&series, &rests.affine(-1.0, 1.0)?.log()?.neg()?)?.log()?.neg()
    }
}

pub(super) fn filled(like: &Tensor, value: f32) -> Result<Tensor> {
    Tensor::new(value, like.device())?.broadcast_as(like.shape())
}

pub(super) fn without(scores: &Tensor, is_removed: &Tensor) -> Result<Tensor> {
    is_removed.where_cond(&filled(scores, f32::NEG_INFINITY)?, scores)
}
