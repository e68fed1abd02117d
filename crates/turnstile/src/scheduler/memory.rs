//! Admission: which sequences have a cache, and which cache a new one starts from.
//!
//! Memory goes to the oldest sequences first. One that does not fit waits. If it had a cache it gives that up, and reads
//! its tokens again when its turn comes, which costs time and changes no token. The oldest always runs, so all get on.
//! The batches of one engine share the memory, and each has what the others have not claimed.

use std::sync::atomic::Ordering;

use super::budget::DECODE_TOKENS;
use super::{Scheduler, Slot, common_prefix};
use crate::runner::{Cache, Runner};

/// A template's opening of the reply is at most about this long. In the next turn it may be written otherwise.
const REPLY_OPENING: usize = 8;

impl<R: Runner> Scheduler<R> {
    pub(super) fn admit(&mut self) {
        let (mut free, mut claim) = (self.cache_memory.saturating_sub(self.claimed_by_others()), 0);
        let oldest = self.slots.iter().position(|slot| !slot.waits_for_its_stage());
        for index in 0..self.slots.len() {
            let needed = self.memory_needed(index);
            let slot = &mut self.slots[index];
            slot.has_memory = Some(index) == oldest || needed <= free;
            if slot.has_memory {
                slot.is_oversized |= needed > self.cache_memory;
                (free, claim) = (free.saturating_sub(needed), claim + needed);
            } else {
                slot.cache = None;
            }
        }
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            if matches!(slot, Slot { cache: None, has_memory: true, failure: None, .. }) && !slot.waits_for_its_stage()
            {
                self.start_cache(index);
            }
            if let Slot { cache: Some(cache), sequence, .. } = &mut self.slots[index] {
                cache.expect(sequence.tokens().len(), sequence.draft().len());
            }
        }
        self.claim(claim);
    }

    /// Gives up the memory of sequences that have left.
    pub(super) fn release_memory(&mut self) {
        let running = (0..self.slots.len()).filter(|&index| self.slots[index].cache.is_some());
        self.claim(running.map(|index| self.memory_needed(index)).sum());
    }

    /// Claims so many more `bytes` until the next step, if they are free.
    pub(super) fn claim_more(&mut self, bytes: usize) -> bool {
        let is_free = bytes == 0 || self.claimed + bytes <= self.cache_memory.saturating_sub(self.claimed_by_others());
        if is_free && bytes > 0 {
            self.claim(self.claimed + bytes);
        }
        is_free
    }

    /// Kept prefixes have what no batch has claimed.
    fn claim(&mut self, bytes: usize) {
        self.prefixes.claimed.fetch_add(bytes.wrapping_sub(self.claimed), Ordering::Relaxed);
        self.claimed = bytes;
        self.prefixes.shrink_to(self.cache_memory.saturating_sub(self.claimed_by_others() + bytes));
    }

    fn claimed_by_others(&self) -> usize {
        self.prefixes.claimed.load(Ordering::Relaxed) - self.claimed
    }

    /// Tokens that sequences share are counted for each, since any may outlive the others. Particles leave together, so their
    /// prompt counts once.
    fn memory_needed(&self, index: usize) -> usize {
        let Slot { id, sequence, .. } = &self.slots[index];
        let bytes = self.runner.cache_bytes(sequence.tokens().len() + sequence.draft().len());
        let shares_its_prompt = self.slots[..index].last().is_some_and(|before| before.id == *id && before.has_memory);
        let of_prompt = || self.runner.cache_bytes(sequence.prompt().len()) - self.runner.cache_bytes(1);
        if shares_its_prompt { bytes - of_prompt() } else { bytes }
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
        let at_hand = shares.clone().map(|(shared, _)| shared).max().unwrap_or(0);
        let best = shares.max_by_key(|(shared, cache)| cache.checkpoint(*shared));

        let mut older = self.slots[..index].iter().filter(|slot| slot.has_memory && !slot.waits_for_its_stage());
        let worth_a_step = if sequence.is_only_scored() { 0 } else { DECODE_TOKENS };
        if older.any(|slot| common_prefix(slot.sequence.tokens(), wanted) > at_hand + worth_a_step) {
            return;
        }
        let mut cache = match best {
            Some((shared, cache)) => cache.fork(cache.checkpoint(shared)),
            None => self.runner.new_cache(),
        };
        cache.expect(sequence.tokens().len(), sequence.draft().len());
        let with_next = self.slots.get(index + 1).map_or(0, |next| common_prefix(next.sequence.tokens(), wanted));
        let before_reply = sequence.prompt().len().saturating_sub(REPLY_OPENING);
        let of_its_own = if sequence.is_only_scored() { wanted.len() } else { before_reply };
        cache.pin([at_hand, with_next, of_its_own]);
        let usage = &mut self.slots[index].sequence.usage;
        if usage.forward_passes == 0 {
            usage.cached_tokens = cache.len().min(usage.prompt_tokens);
        }
        let slot = &mut self.slots[index];
        (slot.read, slot.cache) = (slot.sequence.tokens()[..cache.len()].to_vec(), Some(cache));
    }
}

impl<R: Runner> Drop for Scheduler<R> {
    fn drop(&mut self) {
        self.claim(0);
    }
}
