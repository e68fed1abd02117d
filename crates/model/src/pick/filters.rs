//! Top-k, top-p and min-p on the stock ops.
//!
//! candle cannot sort a whole vocabulary on a GPU, so each cut is found by bisection: first the logit at which the tokens
//! above have enough weight, and then, since half precision makes many logits equal, the last id that is kept there.

use candle_core::{Result, Tensor};

use super::stock::{Picks, filled, without};

/// No noise lifts a token whose score is this far below the best.
const HOPELESS: f32 = 48.0;
/// Bisection looks no further below the best logit than this, whatever the temperature.
const WIDEST_GAP: f32 = 1000.0;
/// Enough to tell logits apart that differ by a hundred-thousandth.
const ROUNDS: u32 = 28;

/// `gaps` are the logits less their largest. It gives them over the temperature, for the tokens that are kept.
pub(super) fn apply(picks: &Picks<'_>, mut gaps: Tensor, temperatures: &Tensor) -> Result<Tensor> {
    let reach = temperatures.affine(HOPELESS.into(), 0.0)?.minimum(WIDEST_GAP)?;
    if picks.picks.iter().any(|pick| pick.draw.top_k.is_some()) {
        let wanted = picks.column(|pick| pick.draw.top_k.map_or(f32::MAX, |k| k as f32))?;
        gaps = keep_best(picks, &gaps, &gaps.ones_like()?, &wanted, &reach)?;
    }
    if picks.picks.iter().any(|pick| pick.draw.top_p < 1.0) {
        let weights = gaps.broadcast_div(temperatures)?.exp()?;
        let shares = picks.column(|pick| if pick.draw.top_p < 1.0 { pick.draw.top_p } else { 2.0 })?;
        gaps = keep_best(picks, &gaps, &weights, &(weights.sum_keepdim(1)? * shares)?, &reach)?;
    }
    let scores = gaps.broadcast_div(temperatures)?;
    without(&scores, &scores.broadcast_lt(&picks.column(|pick| pick.draw.min_p.ln())?)?)
}

/// Keeps the fewest of the best tokens whose weights add up to `wanted`.
fn keep_best(picks: &Picks<'_>, gaps: &Tensor, weights: &Tensor, wanted: &Tensor, reach: &Tensor) -> Result<Tensor> {
    let (low, high) = bisect(gaps, weights, wanted, (reach.neg()?, reach.clone()), ROUNDS)?;
    let among_equals = gaps.broadcast_ge(&high)?.where_cond(&filled(gaps, 1.0)?, &picks.ids.neg()?)?;
    let order = without(&among_equals, &gaps.broadcast_lt(&low)?)?;

    let span = (gaps.dim(1)? + 1).next_power_of_two();
    let bounds = (picks.column(|_| 1.0 - span as f32)?, picks.column(|_| 1.0)?);
    let (last, _) = bisect(&order, weights, wanted, bounds, span.ilog2())?;
    without(gaps, &order.broadcast_lt(&last)?)
}

/// Narrows the bounds, so that the values from the low one on have the wanted weight, and those from the high one do not.
fn bisect(
    values: &Tensor,
    weights: &Tensor,
    wanted: &Tensor,
    (mut low, mut high): (Tensor, Tensor),
    rounds: u32,
) -> Result<(Tensor, Tensor)> {
    let zeros = filled(values, 0.0)?;
    for _ in 0..rounds {
        let middle = (&low + &high)?.affine(0.5, 0.0)?;
        let is_enough = values.broadcast_ge(&middle)?.where_cond(weights, &zeros)?.sum_keepdim(1)?.ge(wanted)?;
        (low, high) = (is_enough.where_cond(&middle, &low)?, is_enough.where_cond(&high, &middle)?);
    }
    Ok((low, high))
}
