//! The pool of pages of one kind of attention, which all sequences of a decoder draw on.
//!
//! Each layer has one tensor, with a *slot* for each token: its keys, then its values. A page is 16 neighbouring slots, the
//! same in every layer. A fork shares its parent's pages, and a shared page is copied before it is written to. The pool
//! starts empty and doubles up to its limit, so a model takes no more of a GPU than its requests have needed.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Device, Result, Tensor, bail};

use super::PAGE;
use crate::Config;
use crate::attention::Span;
use crate::cache::Entries;
use crate::ops::Ops;

type FreeList = Arc<Mutex<Vec<u32>>>;

pub(crate) struct Pool {
    /// The place of its kind among the model's.
    kind: usize,
    device: Device,
    dtype: DType,
    layers: usize,
    /// The numbers in a slot.
    slot_size: usize,
    /// In pages. It grows past this only for a sequence that needs more by itself.
    limit: usize,
    storage: Mutex<Storage>,
    free: FreeList,
}

#[derive(Default)]
pub(crate) struct Storage {
    /// Each is `(slots, slot size)`.
    pub layers: Vec<Tensor>,
    pages: usize,
}

/// It goes back to the pool with the last sequence that holds it.
struct Page {
    index: u32,
    free: FreeList,
}

/// The pages of one sequence, in order. There are gaps where a window has moved on.
#[derive(Default)]
pub(crate) struct PageTable(Vec<Option<Arc<Page>>>);

impl Pool {
    /// All have room for the same number of tokens, within `limit_bytes` together.
    pub(crate) fn for_each_kind(ops: &Ops, config: &Config, limit_bytes: usize) -> Vec<Self> {
        let mut pools = Vec::from_iter(config.attention_kinds.iter().enumerate().map(|(index, kind)| Self {
            kind: index,
            device: ops.device.clone(),
            dtype: ops.activations,
            layers: kind.stores,
            slot_size: kind.slot_size(),
            limit: 0,
            storage: Mutex::default(),
            free: FreeList::default(),
        }));
        let pages = limit_bytes / pools.iter().map(|pool| pool.bytes(PAGE)).sum::<usize>().max(1);
        let limit = pools.iter().map(Self::most_pages).fold(pages, usize::min);
        for pool in &mut pools {
            pool.limit = limit;
        }
        pools
    }

    /// The memory of the pages for this many tokens.
    pub(crate) fn bytes(&self, tokens: usize) -> usize {
        tokens.next_multiple_of(PAGE) * self.layers * self.slot_size * self.dtype.size_in_bytes()
    }

    pub(crate) fn limit_bytes(&self) -> usize {
        self.bytes(self.limit * PAGE)
    }

    pub(crate) fn allocated_bytes(&self) -> usize {
        self.bytes(lock(&self.storage).pages * PAGE)
    }

    /// Gives each sequence pages of its own for its new tokens. One pass has the pool at a time.
    pub(crate) fn make_room(&self, spans: &mut [Span<'_>]) -> Result<MutexGuard<'_, Storage>> {
        let mut storage = lock(&self.storage);
        let (mut changes, mut leavers, mut needed) = (Vec::new(), HashMap::<u32, usize>::new(), 0);
        for Span { positions, cache, .. } in spans {
            let Entries::Pooled(table) = &mut cache.entries[self.kind] else {
                bail!("the pool needs a cache of its pages")
            };
            table.truncate(positions.start);
            // Of the sequences that hold a page, the last to write to it keeps it.
            let shared =
                table.0.last().and_then(Option::as_ref).filter(|_| !positions.start.is_multiple_of(PAGE)).and_then(
                    |page| {
                        let left = leavers.entry(page.index).or_default();
                        *left += 1;
                        (Arc::strong_count(page) > *left).then_some(page.index)
                    },
                );
            let kept = table.0.len() - usize::from(shared.is_some());
            let new = needed..needed + positions.end.div_ceil(PAGE) - kept;
            needed = new.end;
            changes.push((table, kept, shared, new));
        }

        let pages = self.take(&mut storage, needed)?;
        let copies = changes.iter().filter_map(|(_, _, shared, new)| Some(((*shared)?, pages[new.start].index)));
        self.copy(&storage, copies.unzip())?;
        for (table, kept, _, new) in changes {
            table.0.truncate(kept);
            table.0.extend(pages[new].iter().cloned().map(Some));
        }
        Ok(storage)
    }

    fn take(&self, storage: &mut Storage, count: usize) -> Result<Vec<Arc<Page>>> {
        let missing = count.saturating_sub(lock(&self.free).len());
        if missing > 0 {
            let least = storage.pages + missing;
            let roomy = if least <= self.limit { self.limit.min(2 * least) } else { least + least / 8 };
            self.grow(storage, roomy).or_else(|_| self.grow(storage, least))?;
        }
        let mut free = lock(&self.free);
        let first = free.len() - count;
        Ok(free.drain(first..).rev().map(|index| Arc::new(Page { index, free: Arc::clone(&self.free) })).collect())
    }

    /// A layer at a time, so that only one is ever held twice. After an error, some have more pages than are counted.
    fn grow(&self, storage: &mut Storage, pages: usize) -> Result<()> {
        if pages > self.most_pages() {
            bail!("the caches cannot hold more than {} tokens in all", self.most_pages() * PAGE);
        }
        for layer in 0..self.layers {
            let grown = Tensor::zeros((pages * PAGE, self.slot_size), self.dtype, &self.device)?;
            let Some(old) = storage.layers.get_mut(layer) else {
                storage.layers.push(grown);
                continue;
            };
            if storage.pages > 0 {
                grown.slice_set(&old.narrow(0, 0, storage.pages * PAGE)?, 0, 0)?;
            }
            *old = grown;
        }
        lock(&self.free).extend((storage.pages as u32..pages as u32).rev());
        storage.pages = pages;
        Ok(())
    }

    fn copy(&self, storage: &Storage, (from, to): (Vec<u32>, Vec<u32>)) -> Result<()> {
        if from.is_empty() {
            return Ok(());
        }
        let (shape, from) = ((to.len(), PAGE * self.slot_size), Tensor::new(from, &self.device)?);
        let to = Tensor::new(to, &self.device)?.unsqueeze(1)?.broadcast_as(shape)?.contiguous()?;
        storage.layers.iter().try_for_each(|layer| {
            let pages = layer.reshape(((), shape.1))?;
            pages.scatter_set(&to, &pages.index_select(&from, 0)?, 0)
        })
    }

    /// candle's GPU kernels index a tensor with 32 bits.
    fn most_pages(&self) -> usize {
        u32::MAX as usize / (PAGE * self.slot_size)
    }
}

impl PageTable {
    /// Lets go of the pages that the first `tokens` tokens do not need.
    pub(crate) fn truncate(&mut self, tokens: usize) {
        self.0.truncate(tokens.div_ceil(PAGE));
    }

    pub(crate) fn prefix(&self, tokens: usize) -> Self {
        Self(self.0[..tokens.div_ceil(PAGE)].to_vec())
    }

    /// Lets go of the pages whose tokens are not needed.
    pub(crate) fn retain(&mut self, is_needed: impl Fn(Range<usize>) -> bool) {
        for (index, page) in self.0.iter_mut().enumerate() {
            page.take_if(|_| !is_needed(index * PAGE..(index + 1) * PAGE));
        }
    }

    pub(crate) fn held_tokens(&self) -> usize {
        self.0.iter().flatten().count() * PAGE
    }

    /// A token that no window sees has one that nothing reads.
    pub(crate) fn slot(&self, position: usize) -> u32 {
        self.0[position / PAGE].as_ref().map_or(0, |page| page.index) * PAGE as u32 + (position % PAGE) as u32
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        lock(&self.free).push(self.index);
    }
}

impl fmt::Debug for PageTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} pages", self.0.len())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
