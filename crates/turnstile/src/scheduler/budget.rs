//! How many tokens each sequence brings to a step.
//!
//! A step takes about as long as it has tokens, and everyone in it waits for the whole. So a long prompt is read in
//! chunks, which are small while another sequence is in the step. With one sequence decoding, a prompt of 40 tokens and
//! one of 2,000, a step reads 1 token of the first, all 40 of the second and a slice of the third.

use super::{Chunk, Slot};
use crate::runner::Cache;

/// A sequence with no more than this to read is decoding, and is in every step.
pub(super) const DECODE_TOKENS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct StepBudget {
    /// The most tokens of short prompts in a step, which bounds its memory. The oldest go first.
    prompt_tokens: usize,
    /// A prompt with more tokens than this to read is long.
    long_prompt: usize,
    /// The tokens that long prompts share equally, in a step with nothing else.
    long_chunk: usize,
    /// The tokens of each long prompt in any other step, and the fewest in any.
    long_slice: usize,
}

impl StepBudget {
    /// `is_open` says that a request may arrive during a step, and would have to wait for its end.
    pub(crate) fn new(is_open: bool, is_on_gpu: bool) -> Self {
        match (is_open, is_on_gpu) {
            // A GPU takes about as long for many tokens as for one.
            (_, true) => Self { prompt_tokens: 1024, long_prompt: 1024, long_chunk: 1024, long_slice: 256 },
            (false, false) => Self { prompt_tokens: 256, long_prompt: 256, long_chunk: 256, long_slice: 16 },
            (true, false) => Self { prompt_tokens: 256, long_prompt: 64, long_chunk: 32, long_slice: 16 },
        }
    }

    /// The chunks come in the order of the slots.
    pub(super) fn share_out<C: Cache>(&self, slots: &mut [Slot<C>]) -> Vec<Chunk> {
        let mut unread = Vec::new();
        for (index, slot) in
            slots.iter_mut().enumerate().filter(|(_, slot)| !slot.is_done() && !slot.waits_for_its_stage())
        {
            let Some(cache) = &slot.cache else { continue };
            let span = cache.len()..slot.sequence.tokens().len();
            slot.is_long = span.len() > self.long_prompt || (slot.is_long && span.len() > DECODE_TOKENS);
            unread.push((Chunk { slot: index, span }, slot.is_long));
        }
        let long_prompts = unread.iter().filter(|(_, is_long)| *is_long).count();
        let long_share = if long_prompts == unread.len() { self.long_chunk / long_prompts.max(1) } else { 0 };

        let (mut chunks, mut left) = (Vec::new(), self.prompt_tokens);
        for (Chunk { slot, span }, is_long) in unread {
            let most = match span.len() {
                _ if is_long => long_share.max(self.long_slice),
                ..=DECODE_TOKENS => DECODE_TOKENS,
                _ => left,
            };
            let tokens = span.len().min(most);
            if !is_long {
                left = left.saturating_sub(tokens);
            }
            if tokens > 0 {
                chunks.push(Chunk { slot, span: span.start..span.start + tokens });
            }
        }
        chunks
    }
}
