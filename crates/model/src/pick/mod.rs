//! Choosing tokens where the logits are, so that only a few numbers come back from a GPU.
//!
//! Sampling is Gumbel-max, with noise that depends only on a [stream](Draw::noise) and the token. So every device draws
//! the same token from the same logits, but for rounding.

mod filters;
mod stock;

use candle_core::{Result, Tensor, bail};
use turnstile_vocab::TokenId;

use crate::Config;
use crate::ops::Ops;

/// Asks about one row of logits.
#[derive(Clone, Debug, Default)]
pub struct Pick<'a> {
    /// Its place among the [`Logits`](crate::Logits).
    pub row: usize,
    /// Only the tokens that either mask allows take part. Without masks, all do.
    pub masks: Option<[&'a [u32]; 2]>,
    /// How the token is chosen.
    pub draw: Draw,
    /// The token, if it is known, and only its logit is wanted.
    pub given: Option<TokenId>,
    /// How many of the likeliest tokens to list.
    pub likeliest: usize,
}

/// How a token is chosen. The steps come in the order of the fields.
#[derive(Clone, Debug)]
pub struct Draw {
    /// At most one for each token.
    pub adjustments: Vec<Adjustment>,
    /// At 0 the likeliest token wins, and of several the lowest id.
    pub temperature: f32,
    /// Keeps this many of the likeliest tokens.
    pub top_k: Option<usize>,
    /// Keeps the fewest that have this share of the probability.
    pub top_p: f32,
    /// Keeps those with this share of the likeliest one's probability.
    pub min_p: f32,
    /// A token's noise comes from the bits that [`mix`] gives for this, with the token's id xored into it.
    pub noise: u64,
}

/// A change to one token's logit.
#[derive(Clone, Copy, Debug)]
pub struct Adjustment {
    /// The token.
    pub token: TokenId,
    /// A positive logit is divided by this, and a negative one multiplied.
    pub penalty: f32,
    /// Then this is added.
    pub bias: f32,
}

/// The answer to a [`Pick`]. Its logits are the model's own, with no adjustment.
#[derive(Clone, Debug)]
pub struct Picked {
    /// There is none if no token takes part, or one's logit is NaN or plus infinity.
    pub token: Option<TokenId>,
    /// That token's.
    pub logit: f32,
    /// The largest logit.
    pub most: f32,
    /// The logarithm of the sum of their exponentials.
    pub log_sum: f32,
    /// With their logits. The lower id wins a tie.
    pub likeliest: Vec<(TokenId, f32)>,
}

impl Default for Draw {
    fn default() -> Self {
        Self { adjustments: Vec::new(), temperature: 0.0, top_k: None, top_p: 1.0, min_p: 0.0, noise: 0 }
    }
}

/// One step of SplitMix64. A fixed function, unlike a library's generator, keeps seeds valid across releases.
#[inline]
pub fn mix(state: u64) -> u64 {
    let mut bits = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}

/// `logits` are not yet capped.
pub(crate) fn pick(ops: &Ops, config: &Config, logits: &Tensor, picks: &[Pick<'_>]) -> Result<Vec<Picked>> {
    let (rows, width) = logits.dims2()?;
    for Pick { row, masks, draw, given, .. } in picks {
        let mut tokens = draw.adjustments.iter().map(|adjustment| adjustment.token).chain(*given);
        let has_bad_mask = masks.iter().flatten().any(|mask| mask.len() != width.div_ceil(32));
        if *row >= rows || has_bad_mask || tokens.any(|token| token as usize >= width) {
            bail!(
                "a pick needs one of the {rows} rows of logits, and masks and tokens that fit their width of {width}"
            );
        }
    }
    let listed = picks.iter().map(|pick| pick.likeliest).max().unwrap_or(0);
    let table = match &ops.kernels {
        #[cfg(feature = "cuda")]
        crate::ops::Kernels::Cuda(kernels) => kernels.pick(logits, config.logit_cap, picks, listed)?,
        _ => stock::pick(&crate::head::capped(logits, config.logit_cap)?, picks, listed)?,
    };
    Ok(ops.fetch(&table)?.iter().zip(picks).map(|(row, pick)| Picked::read(row, pick.likeliest)).collect())
}

impl Picked {
    /// A device writes the fields in their order, as `f32`, which holds an id exactly.
    fn read(row: &[f32], likeliest: usize) -> Self {
        // On Metal the largest of several minus infinities is the lowest finite number.
        let listed = row[4..].chunks(2).take(likeliest).filter(|pair| pair[1] > f32::MIN);
        Self {
            token: row[3].is_finite().then_some(row[0] as TokenId),
            logit: row[1],
            most: row[2],
            log_sum: row[3],
            likeliest: listed.map(|pair| (pair[0] as TokenId, pair[1])).collect(),
        }
    }
}
