//! The caches of finished requests, kept for later prompts that start the same way.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use turnstile_mask::TokenId;
use turnstile_model::KvCache;

/// The newest is kept whatever its length. The others go once there are more, or more tokens, than this.
const MAX_CACHES: usize = 32;
const MAX_TOKENS: usize = 4096;

/// Oldest first.
#[derive(Default)]
pub(crate) struct Prefixes(Mutex<VecDeque<(Vec<TokenId>, KvCache)>>);

impl Prefixes {
    pub(crate) fn lock(&self) -> MutexGuard<'_, VecDeque<(Vec<TokenId>, KvCache)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `cache` holds the first of `tokens`.
    pub(crate) fn keep(&self, tokens: &[TokenId], cache: KvCache) {
        let (tokens, mut kept) = (&tokens[..cache.len()], self.lock());
        kept.retain(|(older, _)| !tokens.starts_with(older));
        kept.push_back((tokens.to_vec(), cache));
        while kept.len() > MAX_CACHES
            || (kept.len() > 1 && kept.iter().map(|(tokens, _)| tokens.len()).sum::<usize>() > MAX_TOKENS)
        {
            kept.pop_front();
        }
    }
}

pub(crate) fn common_prefix(a: &[TokenId], b: &[TokenId]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
