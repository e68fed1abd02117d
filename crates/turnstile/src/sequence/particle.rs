//! A sequence as a particle of the unbiased sampler.
//!
//! Under masks a token is drawn with its probability divided by the mass that the mask allowed. So a particle's weight is the
//! product of those masses, and of the probabilities of the tokens that were forced on it. Values are looked into, and a document
//! is closed, only in the particle that is drawn in the end.

use std::ops::Range;

use super::{Sequence, TokenRecord};
use crate::runner::{Query, Sampler};
use crate::{Error, Unbiased};

#[derive(Clone, Copy)]
pub(crate) struct Particles {
    pub count: usize,
    /// Whether the request asks for more of the scores than the allowed mass, which twins can share.
    pub need_own_scores: bool,
}

impl Sequence {
    /// How many there are, while it is one of them.
    pub(crate) fn particles(&self) -> Option<usize> {
        self.settings.particles.map(|particles| particles.count)
    }

    /// What it asks of a pass if another particle with the same tokens asks all the rest.
    pub(crate) fn queries_as_a_twin(&self, span: Range<usize>) -> impl Iterator<Item = Query<'_>> {
        let need_own_scores = self.settings.particles.is_some_and(|particles| particles.need_own_scores);
        let draws = self.queries(span).into_iter().filter(|query| query.given.is_none());
        draws.map(move |query| Query { is_watched: false, scores: query.scores.filter(|_| need_own_scores), ..query })
    }

    pub(crate) fn unbiased(&self) -> Option<Unbiased> {
        self.unbiased
    }

    /// It lacks the forced tokens that have yet to be scored.
    pub(crate) fn log_weight(&self) -> f64 {
        let of_token = |record: &TokenRecord| {
            let observation = record.observation.as_ref()?;
            let scores = observation.scores.as_ref()?;
            // Any of the ids that end an answer would have done.
            let is_any_allowed = observation.is_chosen || record.role.is_none();
            Some(if is_any_allowed { f64::from(scores.allowed_mass).ln() } else { f64::from(scores.logprob) })
        };
        self.weight_offset + self.records.iter().filter_map(of_token).sum::<f64>()
    }

    pub(crate) fn set_log_weight(&mut self, log_weight: f64) {
        self.weight_offset += log_weight - self.log_weight();
    }

    /// Gives it the noise of `stream`, at its own place.
    pub(crate) fn draw_from(&mut self, stream: Sampler) {
        self.sampler = self.sampler.with_noise_of(stream);
    }

    /// For two particles that were alike before the last pass.
    pub(crate) fn is_still_like(&self, other: &Self) -> bool {
        let start = self.usage.prompt_tokens;
        self.tokens[start..] == other.tokens[start..]
            && self.records.len() == other.records.len()
            && self.finish() == other.finish()
    }

    /// Makes it the answer.
    pub(crate) fn be_drawn(&mut self, unbiased: Unbiased) -> Result<(), Error> {
        (self.settings.particles, self.unbiased) = (None, Some(unbiased));
        self.look_back()
    }
}
