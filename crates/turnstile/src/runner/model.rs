//! The runner of a real model. It chooses on the host, from the logits that the decoder gives.

use std::sync::Arc;

use turnstile_mask::{TokenId, apply_mask};
use turnstile_model::{self as model, Checkpoint, Decoder, KvCache};

use super::{Cache, Choice, Choices, Input, Query, Runner, Scores, Wanted};
use crate::Error;

pub(crate) struct ModelRunner {
    pub decoder: Decoder,
    /// What free text allows.
    pub free_mask: Arc<[u32]>,
}

/// Which logits of a row a query needs. A choice always comes from the same computation, with scores or without, since
/// on some devices the sparse head rounds differently from the whole one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    /// Those under the mask.
    Masked,
    /// All of them, which a mask that allows many tokens has computed anyway.
    All,
    /// Those under a sparse mask, and all of them afterwards.
    MaskedThenAll,
    /// All of them afterwards, and no choice.
    OnlyAll,
}

impl ModelRunner {
    fn needs(&self, query: &Query<'_>) -> Needs {
        match query.wanted {
            Wanted::Token => Needs::Masked,
            Wanted::TokenAndScores if self.decoder.is_sparse(query.mask) => Needs::MaskedThenAll,
            Wanted::TokenAndScores => Needs::All,
            Wanted::ScoresOf(_) => Needs::OnlyAll,
        }
    }
}

impl Runner for ModelRunner {
    type Cache = KvCache;

    fn new_cache(&self) -> KvCache {
        self.decoder.new_cache()
    }

    fn cache_bytes(&self, tokens: usize) -> usize {
        self.decoder.cache_bytes(tokens)
    }

    fn run(&self, inputs: &mut [Input<'_, KvCache>]) -> Result<Vec<Choices>, Error> {
        let (mut batch, mut for_choices, mut for_scores, mut first_row) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for Input { tokens, cache, queries } in inputs.iter_mut() {
            for query in queries.iter() {
                let (row, needs) = (first_row + query.row, self.needs(query));
                if needs != Needs::OnlyAll {
                    for_choices.push(model::Query { row, mask: (needs != Needs::All).then_some(query.mask) });
                }
                if matches!(needs, Needs::MaskedThenAll | Needs::OnlyAll) {
                    for_scores.push(model::Query::all(row));
                }
            }
            first_row += tokens.len();
            batch.push(model::Input { tokens, cache });
        }
        let hidden = self.decoder.forward(&mut batch)?;
        let mut for_choices = self.decoder.logits(&hidden, &for_choices)?.into_iter();
        let mut for_scores = self.decoder.logits(&hidden, &for_scores)?.into_iter();

        let mut answer = |query: &Query<'_>| {
            let (masked, all) = match self.needs(query) {
                Needs::Masked => (for_choices.next(), None),
                Needs::All => (None, for_choices.next()),
                Needs::MaskedThenAll => (for_choices.next(), for_scores.next()),
                Needs::OnlyAll => (None, for_scores.next()),
            };
            choose(query, masked, all.as_deref(), &self.free_mask)
        };
        // Every query is answered before any error is looked at, so that the next input starts at its own logits.
        let answers = inputs.iter().map(|input| Vec::from_iter(input.queries.iter().map(&mut answer)));
        Ok(answers.map(|answers| answers.into_iter().collect()).collect())
    }
}

/// Answers a query from the logits under its mask, from all the logits, or from both. Scores need all of them.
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
    let token: TokenId = match query.wanted {
        Wanted::ScoresOf(token) => token,
        Wanted::Token | Wanted::TokenAndScores => query.draw.choose(&masked)?,
    };
    let Some(all) = all.filter(|_| query.wanted != Wanted::Token) else { return Ok(Choice { token, scores: None }) };

    // A control token that the mask offers, such as the one that opens a call, is a free choice too.
    let unmasked = Vec::from_iter(free_mask.iter().zip(query.mask).map(|(free, allowed)| free | allowed));
    let total = log_sum_exp(all);
    let scores = Scores {
        logprob: (f64::from(all[token as usize]) - total) as f32,
        allowed_mass: ((log_sum_exp(&masked) - total).exp() as f32).clamp(f32::MIN_POSITIVE, 1.0),
        first_choice: query.draw.choose(&under(&unmasked)?)?,
    };
    Ok(Choice { token, scores: Some(scores) })
}

fn log_sum_exp(logits: &[f32]) -> f64 {
    let most = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let finite = logits.iter().filter(|logit| logit.is_finite());
    f64::from(most) + finite.map(|logit| f64::from((logit - most).exp())).sum::<f64>().ln()
}

impl Cache for KvCache {
    type Checkpoint = Checkpoint;

    fn len(&self) -> usize {
        KvCache::len(self)
    }

    fn checkpoint(&self, tokens: usize) -> Checkpoint {
        KvCache::checkpoint(self, tokens)
    }

    fn restore(&mut self, checkpoint: Checkpoint) {
        KvCache::restore(self, checkpoint);
    }

    fn fork(&self, checkpoint: Checkpoint) -> Result<Self, Error> {
        Ok(KvCache::fork(self, checkpoint)?)
    }
}
