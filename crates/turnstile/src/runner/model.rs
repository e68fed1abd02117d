//! The runner of a real model. It chooses where the logits are: on a GPU, or on the [host].

use std::sync::Arc;

use turnstile_model::{self as model, Checkpoint, Decoder, Hidden, KvCache};

use super::{Cache, Choice, Input, Query, Runner, device, host};
use crate::Error;

pub(crate) struct ModelRunner {
    pub decoder: Decoder,
    /// What free text allows.
    pub free_mask: Arc<[u32]>,
}

impl Runner for ModelRunner {
    type Cache = KvCache;
    type Hidden = Hidden;

    fn new_cache(&self) -> KvCache {
        self.decoder.new_cache()
    }

    fn cache_bytes(&self, tokens: usize) -> usize {
        self.decoder.cache_bytes(tokens)
    }

    fn runs_ahead(&self) -> bool {
        self.decoder.picks_on_device()
    }

    fn cheap_rows(&self) -> f32 {
        self.decoder.cheap_rows()
    }

    fn reach(&self, tokens: usize) -> usize {
        self.decoder.reach(tokens)
    }

    fn is_busy(&self) -> bool {
        self.decoder.is_busy()
    }

    fn forward(&self, inputs: &mut [Input<'_, KvCache>]) -> Result<Hidden, Error> {
        let batch = inputs.iter_mut().map(|Input { tokens, cache }| model::Input { tokens, cache });
        Ok(self.decoder.forward(&mut Vec::from_iter(batch))?)
    }

    fn choose(&self, hidden: &Hidden, queries: &[Query<'_>]) -> Result<Vec<Result<Choice, Error>>, Error> {
        let choose_all = if self.decoder.picks_on_device() { device::choose_all } else { host::choose_all };
        choose_all(&self.decoder, hidden, queries, &self.free_mask)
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

    fn fork(&self, checkpoint: Checkpoint) -> Self {
        KvCache::fork(self, checkpoint)
    }

    fn expect(&mut self, tokens: usize, draft: usize) {
        KvCache::expect(self, tokens, draft);
    }

    fn pin(&mut self, points: [usize; 3]) {
        KvCache::pin(self, points);
    }
}
