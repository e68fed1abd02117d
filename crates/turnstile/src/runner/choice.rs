//! Answers a query from what is known of one row of logits, wherever that was worked out.

use turnstile_mask::TokenId;
use turnstile_vocab::internal::is_allowed;

use super::{Choice, Query, Scores};
use crate::Error;

/// If the mask leaves the model this much of its probability, a first choice that it removed was not what the model meant,
/// but one of several things that it might have said.
const ENOUGH_MASS: f64 = 0.5;

/// Some of a row's tokens.
#[derive(Clone, Copy)]
pub(super) enum Among {
    /// Those that the query's mask allows.
    Masked,
    /// Those of free text. A control token that the mask offers, such as the one that opens a call, is a free choice too.
    Free,
    All,
}

/// A query's row of logits. One that is neither watched nor scored is asked only for the draw under its mask.
pub(super) trait Row {
    fn draw(&self, among: Among) -> Result<TokenId, Error>;

    fn most(&self, among: Among) -> f32;

    fn log_sum_exp(&self, among: Among) -> f64;

    /// With their logits.
    fn likeliest(&self, among: Among, count: usize) -> Vec<(TokenId, f32)>;

    /// That of the token that was given, or drawn under the mask.
    fn logit(&self, token: TokenId) -> f32;
}

pub(super) fn answer(query: &Query<'_>, row: &impl Row) -> Result<Choice, Error> {
    let token = query.given.map_or_else(|| row.draw(Among::Masked), Ok)?;
    let mut choice = Choice::of(token);
    let may_have_rival = query.is_watched && row.most(Among::All) > row.most(Among::Masked);
    if !may_have_rival && query.scores.is_none() {
        return Ok(choice);
    }

    let (first_choice, total) = (row.draw(Among::Free)?, row.log_sum_exp(Among::All));
    let allowed_mass = (row.log_sum_exp(Among::Masked) - total).exp();
    if may_have_rival && !is_allowed(query.mask, first_choice) && allowed_mass < ENOUGH_MASS {
        choice.rival = row.likeliest(Among::Free, 1).first().map(|(token, _)| *token);
    }
    let logprob = |logit: f32| (f64::from(logit) - total) as f32;
    let listed =
        |among, count| row.likeliest(among, count).into_iter().map(|(token, logit)| (token, logprob(logit))).collect();
    choice.scores = query.scores.map(|count| Scores {
        logprob: logprob(row.logit(token)),
        allowed_mass: (allowed_mass as f32).clamp(f32::MIN_POSITIVE, 1.0),
        first_choice,
        likeliest: listed(Among::All, count),
        likeliest_allowed: listed(Among::Masked, count),
    });
    Ok(choice)
}
