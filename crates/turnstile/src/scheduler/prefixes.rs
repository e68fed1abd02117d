//! The caches of finished sequences, kept for later prompts that start the same way.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};

use turnstile_mask::TokenId;

/// The newest is kept whatever its length, if there is memory for it. The others go once there are more, or more tokens,
/// than this.
const MAX_CACHES: usize = 32;
const MAX_TOKENS: usize = 4096;

/// All batches of an engine share it.
pub(crate) struct PrefixCache<C> {
    /// Oldest first.
    kept: Mutex<VecDeque<Prefix<C>>>,
    /// The memory that the running sequences of those batches have.
    pub(super) claimed: AtomicUsize,
}

pub(super) struct Prefix<C> {
    pub tokens: Vec<TokenId>,
    pub cache: C,
    bytes: usize,
}

impl<C> Default for PrefixCache<C> {
    fn default() -> Self {
        Self { kept: Mutex::default(), claimed: AtomicUsize::new(0) }
    }
}

impl<C> PrefixCache<C> {
    pub(super) fn lock(&self) -> MutexGuard<'_, VecDeque<Prefix<C>>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `cache` holds `tokens`, and takes `bytes` of memory.
    pub(super) fn keep(&self, tokens: &[TokenId], cache: C, bytes: usize) {
        let mut kept = self.lock();
        kept.retain(|older| !tokens.starts_with(&older.tokens));
        kept.push_back(Prefix { tokens: tokens.to_vec(), cache, bytes });
        while kept.len() > MAX_CACHES
            || (kept.len() > 1 && kept.iter().map(|prefix| prefix.tokens.len()).sum::<usize>() > MAX_TOKENS)
        {
            kept.pop_front();
        }
    }

    /// Drops the oldest, until the rest take no more than `bytes`.
    pub(super) fn shrink_to(&self, bytes: usize) {
        let mut kept = self.lock();
        while kept.iter().map(|prefix| prefix.bytes).sum::<usize>() > bytes {
            kept.pop_front();
        }
    }
}
