//! The keys and values of one sequence.

use half::f16;

use crate::kernels::Pages;
use crate::paged::PageTable;

/// What the decoder remembers of one sequence.
#[derive(Debug)]
pub struct KvCache {
    /// Tells decoders apart.
    pub(crate) owner: usize,
    pub(crate) entries: Entries,
    /// Advanced only once a whole pass has succeeded. Whatever the entries hold beyond it is stale.
    pub(crate) len: usize,
}

#[derive(Debug)]
pub(crate) enum Entries {
    /// For each layer, as the CPU's kernels hold them.
    Halves(Vec<Pages<f16>>),
    Floats(Vec<Pages<f32>>),
    /// In the decoder's pool.
    Pooled(PageTable),
}

/// A point in a [`KvCache`] that it can go back to.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint {
    len: usize,
}

impl KvCache {
    /// The number of tokens held.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no token is held.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The latest point that it can go back to, at or before `tokens` tokens. Attention can go back to any, at no cost, but
    /// callers should not count on that: a recurrent layer keeps only some of its states.
    pub fn checkpoint(&self, tokens: usize) -> Checkpoint {
        Checkpoint { len: self.len.min(tokens) }
    }

    /// Forgets all that came after `checkpoint`.
    pub fn restore(&mut self, checkpoint: Checkpoint) {
        self.len = self.len.min(checkpoint.len);
        if let Entries::Pooled(table) = &mut self.entries {
            table.truncate(self.len);
        }
    }

    /// A cache that starts from `checkpoint`, and goes its own way. The two share the memory of those tokens.
    pub fn fork(&self, checkpoint: Checkpoint) -> Self {
        let len = self.len.min(checkpoint.len);
        let entries = match &self.entries {
            Entries::Halves(layers) => Entries::Halves(layers.iter().map(|pages| pages.prefix(len)).collect()),
            Entries::Floats(layers) => Entries::Floats(layers.iter().map(|pages| pages.prefix(len)).collect()),
            Entries::Pooled(table) => Entries::Pooled(table.prefix(len)),
        };
        Self { owner: self.owner, entries, len }
    }
}
