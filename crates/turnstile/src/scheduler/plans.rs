//! Fills a pass that has room with the [planned](crate::sequence::Plan) steps of its sequences, the oldest first.

use super::{Chunk, Scheduler};
use crate::draft::RowBudget;
use crate::error::catch_bugs;
use crate::runner::Runner;

/// With more sequences than this in a pass, planning for them would hold up a GPU for longer than it saves.
const MOST_SEQUENCES: usize = 8;

impl<R: Runner> Scheduler<R> {
    pub(super) fn plan(&mut self, chunks: &[Chunk]) {
        let rows = chunks.iter().map(|Chunk { slot, span }| span.len() + self.slots[*slot].draft(span).len()).sum();
        let mut budget = RowBudget::new(self.runner.cheap_rows(), rows);
        for Chunk { slot: index, span } in chunks.iter().filter(|_| chunks.len() <= MOST_SEQUENCES) {
            let slot = &mut self.slots[*index];
            let Some(guesser) = slot.guesser.as_mut().filter(|_| span.end == slot.sequence.tokens().len()) else {
                continue;
            };
            let length = span.end + slot.sequence.draft().len();
            let sequence = &mut slot.sequence;
            // A fault of the masks is met again in the pass, and reported there.
            let Ok(plan) = catch_bugs(|| {
                sequence.fill_deferred_masks()?;
                Ok(sequence.plan(guesser, &mut budget, self.runner.reach(length)))
            }) else {
                slot.guesser = None;
                continue;
            };
            if self.claim_more(self.runner.cache_bytes(length + plan.tokens.len()) - self.runner.cache_bytes(length)) {
                self.slots[*index].plan = plan;
            }
        }
    }
}
