//! Answers a query from one row of logits, on the host.

use turnstile_mask::{TokenId, apply_mask};
use turnstile_vocab::internal::is_allowed;

use super::{Choice, Query, Scores};
use crate::Error;

/// If the mask leaves the model this much of its probability, a first choice that it removed was not what the model meant,
/// but one of several things that it might have said.
const ENOUGH_MASS: f64 = 0.5;

/// It takes the logits under the query's mask, all the logits, or both. A rival and scores need all of them.
pub(super) fn choose(
    query: &Query<'_>,
    masked: Option<Vec<f32>>,
    all: Option<&[f32]>,
    free_mask: &[u32],
) -> Result<Choice, Error> {
    let under = |mask: &[u32]| {
        let mut logits = all.unwrap_or_default().to_vec();
        apply_mask(mask, &mut logits).map(|()| logits)
    };
    let masked = masked.map_or_else(|| under(query.mask), Ok)?;
    let token = query.given.map_or_else(|| query.draw.choose(&masked), Ok)?;
    let mut choice = Choice { token, rival: None, scores: None };
    let Some(all) = all else { return Ok(choice) };
    let may_have_rival = query.is_watched && most(all) > most(&masked);
    if !may_have_rival && query.scores.is_none() {
        return Ok(choice);
    }

    // A control token that the mask offers, such as the one that opens a call, is a free choice too.
    let free = under(&Vec::from_iter(free_mask.iter().zip(query.mask).map(|(free, allowed)| free | allowed)))?;
    let (first_choice, total) = (query.draw.choose(&free)?, log_sum_exp(all));
    let allowed_mass = (log_sum_exp(&masked) - total).exp();
    if may_have_rival && !is_allowed(query.mask, first_choice) && allowed_mass < ENOUGH_MASS {
        choice.rival = likeliest(&free, 1, total).first().map(|(token, _)| *token);
    }
    choice.scores = query.scores.map(|count| Scores {
        logprob: (f64::from(all[token as usize]) - total) as f32,
        allowed_mass: (allowed_mass as f32).clamp(f32::MIN_POSITIVE, 1.0),
        first_choice,
        likeliest: likeliest(all, count, total),
        likeliest_allowed: likeliest(&masked, count, total),
    });
    Ok(choice)
}

/// Several maxima at once, so that the loop is vectorised.
fn most(logits: &[f32]) -> f32 {
    let (chunks, rest) = logits.as_chunks::<16>();
    let mut lanes = [f32::NEG_INFINITY; 16];
    for chunk in chunks {
        for (lane, &logit) in lanes.iter_mut().zip(chunk) {
            *lane = if logit > *lane { logit } else { *lane };
        }
    }
    lanes.iter().chain(rest).copied().fold(f32::NEG_INFINITY, f32::max)
}

fn log_sum_exp(logits: &[f32]) -> f64 {
    let (most, finite) = (most(logits), logits.iter().filter(|logit| logit.is_finite()));
    f64::from(most) + finite.map(|logit| f64::from((logit - most).exp())).sum::<f64>().ln()
}

/// The `count` likeliest tokens, with their logits less `total`.
fn likeliest(logits: &[f32], count: usize, total: f64) -> Vec<(TokenId, f32)> {
    let (mut best, mut floor) = (Vec::<(TokenId, f32)>::new(), f32::NEG_INFINITY);
    for (token, &logit) in (0..).zip(logits).take_while(|_| count > 0) {
        if logit > floor {
            best.insert(best.partition_point(|(_, other)| *other >= logit), (token, logit));
            best.truncate(count);
            floor = best.get(count - 1).map_or(floor, |(_, least)| *least);
        }
    }
    best.into_iter().map(|(token, logit)| (token, (f64::from(logit) - total) as f32)).collect()
}
