//! The runner of a real model. It chooses on the host, from the logits that the decoder gives.

use std::sync::Arc;

use turnstile_model::{self as model, Checkpoint, Decoder, KvCache};

use super::choice::choose;
use super::{Cache, Choices, Input, Query, Runner};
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
    /// All of them, for a rival, or because a mask that allows many tokens has computed them anyway.
    All,
    /// Those under a sparse mask, and all of them afterwards.
    MaskedThenAll,
    /// All of them afterwards, and no choice.
    OnlyAll,
}

impl ModelRunner {
    fn needs(&self, query: &Query<'_>) -> Needs {
        match query {
            Query { is_watched: true, .. } => Needs::All,
            Query { given: Some(_), .. } => Needs::OnlyAll,
            Query { scores: None, .. } => Needs::Masked,
            _ if self.decoder.is_sparse(query.mask) => Needs::MaskedThenAll,
            _ => Needs::All,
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
