//! The decode loop's one step, for any number of sequences: schedule, forward, mask, sample, advance.

use std::time::{Duration, Instant};

use turnstile_mask::TokenId;
use turnstile_model::{Decoder, KvCache, Query, Step};

use crate::prefixes::common_prefix;
use crate::sequence::Sequence;
use crate::{Engine, Error, ModelError};

/// Long prompts go through the model in pieces, which bounds a pass's memory, and how long it holds up the others.
const MAX_PROMPT_TOKENS_PER_PASS: usize = 256;
/// A lane with no more than this to read is in every pass, and does not wait for another to read it first.
const FEW_TOKENS: usize = 16;

/// A sequence, with what the model has read of it.
pub(crate) struct Lane {
    pub sequence: Sequence,
    pub failure: Option<Error>,
    /// Holds the first of the sequence's tokens. There is none until its first pass.
    cache: Option<KvCache>,
    has_chosen: bool,
}

/// A lane's part in a pass.
struct Part<'a> {
    lane: &'a mut Lane,
    tokens: Vec<TokenId>,
    /// Whether these reach the end of what it has written, so that it has a choice to make.
    chooses: bool,
}

impl Lane {
    pub(crate) fn new(sequence: Sequence) -> Self {
        Self { sequence, failure: None, cache: None, has_chosen: false }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.failure.is_some() || self.sequence.finish.is_some()
    }

    /// Leaves its cache to later prompts that start the same way.
    pub(crate) fn retire(&mut self, engine: &Engine) {
        if let Some(cache) = self.cache.take() {
            engine.0.prefixes.keep(&self.sequence.tokens, cache);
        }
    }

    /// Takes what a pass gave. There are no logits if it read only a piece of the prompt.
    pub(crate) fn take(&mut self, logits: &[Vec<f32>], elapsed: Duration) {
        let sequence = &mut self.sequence;
        *if self.has_chosen { &mut sequence.timing.decode } else { &mut sequence.timing.prefill } += elapsed;
        sequence.usage.forward_passes += 1;
        if logits.is_empty() {
            return;
        }
        self.has_chosen = true;
        let (known, guesses) = (sequence.tokens.len(), sequence.guesses.clone());
        self.failure = sequence.choose(logits).err();
        // The model has read the guesses, and has to forget those that were wrong.
        let right = common_prefix(&sequence.tokens[known..], &guesses);
        self.cache.iter_mut().for_each(|cache| cache.truncate(known + right));
    }
}

/// Takes the lanes that are not done through the model once. They come oldest first. If the pass fails, each of them does.
pub(crate) fn pass(engine: &Engine, mut lanes: Vec<&mut Lane>) {
    lanes.retain(|lane| !lane.is_done());
    if let Err(error) = if lanes.is_empty() { Ok(()) } else { forward(engine, &mut lanes) } {
        let cause = match error {
            Error::Model(ModelError::Compute(cause)) => cause,
            other => other.to_string(),
        };
        lanes.iter_mut().for_each(|lane| lane.failure = Some(ModelError::Compute(cause.clone()).into()));
    }
}

fn forward(engine: &Engine, lanes: &mut [&mut Lane]) -> Result<(), Error> {
    let (decoder, start) = (engine.decoder()?, Instant::now());
    admit(engine, &decoder, lanes)?;
    let mut parts = schedule(lanes);

    let (mut steps, mut queries, mut rows) = (Vec::new(), Vec::new(), 0);
    for Part { lane: Lane { sequence, cache, .. }, tokens, chooses } in &mut parts {
        rows += tokens.len();
        let masks = if *chooses { &sequence.masks[..] } else { &[] };
        let applied = masks.iter().map(|mask| sequence.tracer.is_none().then_some(&mask[..]));
        queries.extend(applied.zip(rows - masks.len()..).map(|(mask, row)| Query { row, mask }));
        steps.extend(cache.as_mut().map(|cache| Step { tokens, cache }));
    }
    let logits = decoder.logits(&decoder.forward(&mut steps)?, &queries)?;

    let (elapsed, mut logits) = (start.elapsed(), &logits[..]);
    for Part { lane, tokens, chooses } in parts {
        let count = if chooses { lane.sequence.masks.len() } else { 0 };
        lane.take(logits.split_off(..count).unwrap_or_default(), elapsed.mul_f64(tokens.len() as f64 / rows as f64));
    }
    Ok(())
}

/// Gives each new lane a cache, with as much of its prompt as any other cache holds.
fn admit(engine: &Engine, decoder: &Decoder, lanes: &mut [&mut Lane]) -> Result<(), Error> {
    for index in 0..lanes.len() {
        let (earlier, Lane { cache: None, sequence, .. }) = (&lanes[..index], &*lanes[index]) else { continue };
        // The last token has to be read afresh, for its logits.
        let prompt = &sequence.tokens[..sequence.tokens.len().saturating_sub(1)];
        let finished = engine.0.prefixes.lock();
        let running = lanes.iter().filter_map(|lane| Some((&lane.sequence.tokens, lane.cache.as_ref()?)));
        let holders = running.chain(finished.iter().map(|(tokens, cache)| (tokens, cache)));
        let shares = holders.map(|(tokens, cache)| (common_prefix(&tokens[..cache.len()], prompt), cache));
        let best = shares.max_by_key(|(len, _)| *len);

        let at_hand = best.map_or(0, |(len, _)| len);
        if earlier.iter().all(|lane| common_prefix(&lane.sequence.tokens, prompt) <= at_hand + FEW_TOKENS) {
            let cache = best.map_or_else(|| Ok(decoder.new_cache()), |(len, cache)| cache.prefix(len))?;
            let lane = &mut lanes[index];
            lane.sequence.usage.cached_tokens = at_hand.min(lane.sequence.usage.prompt_tokens);
            lane.cache = Some(cache);
        }
    }
    Ok(())
}

fn schedule<'a>(lanes: &'a mut [&mut Lane]) -> Vec<Part<'a>> {
    let (mut parts, mut room) = (Vec::new(), MAX_PROMPT_TOKENS_PER_PASS);
    for lane in lanes {
        let Some(cache) = &lane.cache else { continue };
        let unread = &lane.sequence.tokens[cache.len()..];
        let count = if unread.len() <= FEW_TOKENS { unread.len() } else { unread.len().min(room) };
        room = room.saturating_sub(count);
        let chooses = count == unread.len();
        let tokens = [&unread[..count], if chooses { &lane.sequence.guesses } else { &[] }].concat();
        if !tokens.is_empty() {
            parts.push(Part { lane, tokens, chooses });
        }
    }
    parts
}
