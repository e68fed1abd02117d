//! The model as the decode loop sees it.

use turnstile_mask::TokenId;
use turnstile_model::{Decoder, KvCache, Step};

use crate::Error;

/// Predicts the next token of one sequence.
pub(crate) trait Predictor {
    /// Reads `tokens` in one pass, and gives the logits of what follows them.
    fn predict(&mut self, tokens: &[TokenId]) -> Result<Vec<f32>, Error>;
}

/// A decoder with the cache of one sequence.
pub(crate) struct CachedDecoder<'a> {
    decoder: &'a Decoder,
    cache: KvCache,
}

impl<'a> CachedDecoder<'a> {
    pub(crate) fn new(decoder: &'a Decoder) -> Self {
        Self { decoder, cache: decoder.new_cache() }
    }
}

impl Predictor for CachedDecoder<'_> {
    fn predict(&mut self, tokens: &[TokenId]) -> Result<Vec<f32>, Error> {
        let hidden = self.decoder.forward(&mut [Step { tokens, cache: &mut self.cache }])?;
        Ok(self.decoder.logits(&hidden, &[tokens.len() - 1])?.remove(0))
    }
}
