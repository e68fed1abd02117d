//! Admission: which sequences have a cache, and which cache a new one starts from.
//!
//! Memory goes to the oldest sequences first. One that does not fit waits. If it had a cache it gives that up, and reads
//! its tokens again when its turn comes, which costs time and changes no token. The oldest always runs, so all get on.

use super::budget::DECODE_TOKENS;
use super::{Scheduler, Slot, common_prefix};
use crate::runner::{Cache, Runner};

impl<R: Runner> Scheduler<R> {
    pub(super) fn admit(&mut self) {
        let mut free = self.cache_memory;
        for index in 0..self.slots.len() {
            let needed = self.memory_needed(&self.slots[index]);
            let slot = &mut self.slots[index];
            slot.has_memory = index == 0 || needed <= free;
            if slot.has_memory {
                slot.is_oversized |= needed > self.cache_memory;
                free = free.saturating_sub(needed);
            } else {
                slot.cache = None;
            }
        }
        for index in 0..self.slots.len() {
            if matches!(&self.slots[index], Slot { cache: None, has_memory: true, failure: None, .. }) {
                self.start_cache(index);
            }
        }
        self.prefixes.shrink_to(free);
    }

    /// What the sequences that run leave of the memory.
    pub(super) fn free_memory(&self) -> usize {
        let running = self.slots.iter().filter(|slot| slot.cache.is_some());
        self.cache_memory.saturating_sub(running.map(|slot| self.memory_needed(slot)).sum())
    }

    /// Tokens that sequences share are counted for each, since any may outlive the others.
    fn memory_needed(&self, slot: &Slot<R::Cache>) -> usize {
        self.runner.cache_bytes(slot.sequence.tokens().len() + slot.sequence.draft().len())
    }

    /// Starts from the longest prefix that any running or kept cache holds. If an older sequence is about to read a longer
    /// one, it waits for that.
    fn start_cache(&mut self, index: usize) {
        let sequence = &self.slots[index].sequence;
        let wanted = &sequence.tokens()[..sequence.cacheable()];
        let kept = self.prefixes.lock();
        let running = self.slots.iter().filter_map(|slot| Some((&slot.read[..], slot.cache.as_ref()?)));
        let holders = running.chain(kept.iter().map(|prefix| (&prefix.tokens[..], &prefix.cache)));
        let shares = holders.map(|(tokens, cache)| (common_prefix(&tokens[..cache.len()], wanted), cache));
        let best = shares.max_by_key(|(shared, _)| *shared);

        let at_hand = best.map_or(0, |(shared, _)| shared);
        let mut older = self.slots[..index].iter().filter(|slot| slot.has_memory);
        let worth_a_step = if sequence.is_only_scored() { 0 } else { DECODE_TOKENS };
        if older.any(|slot| common_prefix(slot.sequence.tokens(), wanted) > at_hand + worth_a_step) {
            return;
        }
        let cache = match best {
            Some((shared, cache)) => cache.fork(cache.checkpoint(shared)),
            None => self.runner.new_cache(),
        };
        let usage = &mut self.slots[index].sequence.usage;
        if usage.forward_passes == 0 {
            usage.cached_tokens = cache.len().min(usage.prompt_tokens);
        }
        let slot = &mut self.slots[index];
        (slot.read, slot.cache) = (slot.sequence.tokens()[..cache.len()].to_vec(), Some(cache));
    }
}
