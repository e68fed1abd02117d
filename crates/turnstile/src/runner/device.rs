//! Chooses on the device. Whatever a query may need is asked for at once, so that a step waits for it only once.

use turnstile_mask::TokenId;
use turnstile_model::{Decoder, Hidden, Pick, Picked};

use super::choice::{Among, Row, answer};
use super::{Choice, Query};
use crate::Error;

pub(super) fn choose_all(
    decoder: &Decoder,
    hidden: &Hidden,
    queries: &[Query<'_>],
    free_mask: &[u32],
) -> Result<Vec<Result<Choice, Error>>, Error> {
    if queries.is_empty() {
        return Ok(Vec::new());
    }
    let logits = decoder.logits_on_device(hidden, &Vec::from_iter(queries.iter().map(|query| query.row)))?;
    let (mut picks, mut spans) = (Vec::new(), Vec::new());
    for (row, query) in queries.iter().enumerate() {
        let (first, draw, likeliest) = (picks.len(), query.draw.for_device(), query.scores.unwrap_or(0));
        picks.push(Pick { row, masks: Some([query.mask; 2]), draw: draw.clone(), given: query.given, likeliest });
        if query.is_watched || query.scores.is_some() {
            picks.push(Pick { row, masks: Some([query.mask, free_mask]), draw, given: None, likeliest: 1 });
            picks.push(Pick { row, likeliest, ..Pick::default() });
        }
        spans.push(first..picks.len());
    }
    let picked = decoder.pick(&logits, &picks)?;
    Ok(queries.iter().zip(spans).map(|(query, span)| answer(query, &Answers(&picked[span]))).collect())
}

/// In the order of [`Among`].
struct Answers<'a>(&'a [Picked]);

impl Row for Answers<'_> {
    fn draw(&self, among: Among) -> Result<TokenId, Error> {
        self.0[among as usize].token.ok_or(Error::BadLogits)
    }

    fn most(&self, among: Among) -> f32 {
        self.0[among as usize].most
    }

    fn log_sum_exp(&self, among: Among) -> f64 {
        self.0[among as usize].log_sum.into()
    }

    fn likeliest(&self, among: Among, _count: usize) -> Vec<(TokenId, f32)> {
        self.0[among as usize].likeliest.clone()
    }

    fn logit(&self, _token: TokenId) -> f32 {
        self.0[Among::Masked as usize].logit
    }
}
