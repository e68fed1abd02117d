//! Compares a device's picks with plain code that sorts the same logits.

use anyhow::{Result, ensure};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng, rngs::StdRng};
use turnstile_model::{Adjustment, Decoder, Draw, Input, Pick, Picked, Query, mix};

const ROWS: usize = 4;

/// Makes `count` random picks, in batches of several sizes. The first that differs is an error.
pub fn check_picks(decoder: &Decoder, count: usize) -> Result<()> {
    let hidden = decoder.forward(&mut [Input { tokens: &[5, 6, 7, 8], cache: &mut decoder.new_cache() }])?;
    let rows = decoder.logits(&hidden, &Vec::from_iter((0..ROWS).map(Query::all)))?;
    let logits = decoder.logits_on_device(&hidden, &Vec::from_iter(0..ROWS))?;

    let (mut rng, width) = (StdRng::seed_from_u64(1), rows[0].len());
    let masks = [0.0, 3.0 / width as f64, 0.1, 0.5, 0.99].map(|share| {
        let mut word = |_| (0..32).fold(0, |word, bit| word | u32::from(rng.random_bool(share)) << bit);
        Vec::from_iter((0..width.div_ceil(32)).map(&mut word))
    });
    let mut picks = Vec::from_iter((0..count).map(|_| random_pick(&mut rng, &rows, &masks)));
    while !picks.is_empty() {
        let batch = picks.split_off(picks.len().saturating_sub(*[1, 3, 40].choose(&mut rng).unwrap_or(&1)));
        for (pick, found) in batch.iter().zip(decoder.pick(&logits, &batch)?) {
            let (row, draw) = (&rows[pick.row], Draw { adjustments: Vec::new(), ..pick.draw.clone() });
            ensure!(
                agree(&found, &plain_pick(row, pick)),
                "{found:?} is not {:?}, for {draw:?}",
                plain_pick(row, pick)
            );
        }
    }
    Ok(())
}

fn random_pick<'a>(rng: &mut StdRng, rows: &[Vec<f32>], masks: &'a [Vec<u32>]) -> Pick<'a> {
    fn one_of<T: Copy>(rng: &mut StdRng, values: &[T]) -> T {
        values[rng.random_range(0..values.len())]
    }
    let (row, width) = (rng.random_range(0..ROWS), rows[0].len());
    // Penalties matter on the likeliest tokens.
    let (mut tokens, adjusted) =
        (ranked((0..).zip(rows[row].iter().map(|&logit| logit.into()))), one_of(rng, &[0, 0, 2, 60]));
    tokens.drain(adjusted..width - adjusted / 2);
    let adjust = |&(token, _): &(u32, f64)| Adjustment {
        token,
        penalty: one_of(rng, &[1.0, 2.0, 0.5]),
        bias: one_of(rng, &[0.0, -0.5, 0.25, 8.0, -1e6]),
    };
    let draw = Draw {
        adjustments: tokens.iter().map(adjust).collect(),
        temperature: one_of(rng, &[0.0, 1e-6, 0.3, 1.0, 1.0, 5.0]),
        top_k: one_of(rng, &[None, None, Some(1), Some(5), Some(40), Some(width + 1)]),
        top_p: one_of(rng, &[1.0, 1.0, 0.9, 0.3, 0.01]),
        min_p: one_of(rng, &[0.0, 0.0, 0.2, 1.0]),
        noise: rng.random(),
    };
    let mut mask = || &masks[rng.random_range(0..masks.len())][..];
    let masks = Some([mask(), mask()]).filter(|_| rng.random_bool(0.8));
    let given = rng.random_bool(0.1).then(|| rng.random_range(0..width as u32));
    Pick { row, masks, draw, given, likeliest: one_of(rng, &[0, 0, 1, 6]) }
}

fn ranked(tokens: impl Iterator<Item = (u32, f64)>) -> Vec<(u32, f64)> {
    let mut tokens = Vec::from_iter(tokens);
    tokens.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    tokens
}

fn plain_pick(logits: &[f32], pick: &Pick<'_>) -> Option<Picked> {
    let has = |mask: &&[u32], token: u32| mask[token as usize / 32] >> (token % 32) & 1 == 1;
    let is_allowed =
        |&(token, _): &(u32, f64)| pick.masks.is_none_or(|masks| masks.iter().any(|mask| has(mask, token)));
    let allowed = ranked((0..).zip(logits.iter().map(|&logit| f64::from(logit))).filter(is_allowed));
    let most = allowed.first()?.1;
    let token = pick.given.or_else(|| plain_draw(&allowed, &pick.draw))?;
    Some(Picked {
        token: Some(token),
        logit: logits[token as usize],
        most: most as f32,
        log_sum: (most + allowed.iter().map(|(_, logit)| (logit - most).exp()).sum::<f64>().ln()) as f32,
        likeliest: allowed.iter().take(pick.likeliest).map(|&(token, logit)| (token, logit as f32)).collect(),
    })
}

fn plain_draw(allowed: &[(u32, f64)], draw: &Draw) -> Option<u32> {
    let adjust = |&(token, logit): &(u32, f64)| match draw.adjustments.iter().find(|one| one.token == token) {
        Some(one) if logit > 0.0 => (token, f64::from(logit as f32 / one.penalty + one.bias)),
        Some(one) => (token, f64::from(logit as f32 * one.penalty + one.bias)),
        None => (token, logit),
    };
    let mut tokens = ranked(allowed.iter().map(adjust));
    let (best, most) = tokens[0];
    if draw.temperature == 0.0 {
        return Some(best);
    }
    let score = |logit: f64| (logit - most) / f64::from(draw.temperature);
    tokens.truncate(draw.top_k.unwrap_or(usize::MAX));
    let mut wanted = f64::from(draw.top_p) * tokens.iter().map(|&(_, logit)| score(logit).exp()).sum::<f64>();
    tokens.retain(|&(_, logit)| {
        let is_needed = wanted > 0.0 || draw.top_p == 1.0;
        wanted -= score(logit).exp();
        is_needed && score(logit) >= f64::from(draw.min_p).ln()
    });
    let uniform = |token: u32| ((mix(draw.noise ^ u64::from(token)) >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
    let noisy = ranked(tokens.iter().map(|&(token, logit)| (token, score(logit) - (-uniform(token).ln()).ln())));
    noisy.first().map(|(token, _)| *token)
}

fn agree(found: &Picked, expected: &Option<Picked>) -> bool {
    let Some(expected) = expected else { return found.token.is_none() && found.likeliest.is_empty() };
    let numbers = |one: &Picked| {
        Vec::from_iter(one.likeliest.iter().map(|(_, logit)| *logit).chain([one.logit, one.most, one.log_sum]))
    };
    let tokens = |one: &Picked| Vec::from_iter(one.likeliest.iter().map(|(token, _)| *token).chain(one.token));
    tokens(found) == tokens(expected) && numbers(found).iter().zip(numbers(expected)).all(|(a, b)| (a - b).abs() < 1e-3)
}
