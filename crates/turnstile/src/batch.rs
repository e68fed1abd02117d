//! The decode loop, for one request or many: schedule, forward, mask, sample, advance.

use std::fmt;
use std::time::Instant;

use turnstile_mask::TokenId;
use turnstile_model::{Decoder, Query, Step};

use crate::job::Job;
use crate::prefixes::common_prefix;
use crate::{Engine, Error, Generation, ModelError, Request};

/// Long prompts go through the model in pieces, which bounds a pass's memory, and how long it holds up the others.
const MAX_PROMPT_TOKENS_PER_PASS: usize = 256;
/// A job with no more than this to read is in every pass, and does not wait for another to read it first.
const FEW_TOKENS: usize = 16;

/// Requests that share each pass through the model, each with its own schema, sampling and limits.
///
/// A request can join at any time, and leaves when it is done. Those whose prompts start the same way read that part
/// once. On a CPU, throughput grows up to about 8 at a time.
///
/// ```
/// use turnstile::{Engine, Request, Schema};
///
/// let engine = Engine::load("smollm2-135m")?;
/// let (yes_or_no, count) = (Schema::parse(r#"{"type": "boolean"}"#)?, Schema::parse(r#"{"enum": [2, 4, 6]}"#)?);
///
/// let mut batch = engine.batch();
/// let fish = batch.add(&Request::new(&yes_or_no, "Is a whale a fish?"))?;
/// batch.add(&Request::new(&count, "How many legs has a dog?"))?;
/// while let Some((id, result)) = batch.next_finished() {
///     assert_eq!(result?.value.is_boolean(), id == fish);
/// }
/// # Ok::<(), turnstile::Error>(())
/// ```
pub struct Batch<'e> {
    engine: &'e Engine,
    /// Oldest first.
    jobs: Vec<Job<'e>>,
    added: usize,
}

/// A job's part in a pass.
struct Turn<'j, 'e> {
    job: &'j mut Job<'e>,
    tokens: Vec<TokenId>,
    /// Whether these reach the end of what it has written, so that it has a choice to make.
    chooses: bool,
}

impl<'e> Batch<'e> {
    pub(crate) fn new(engine: &'e Engine) -> Self {
        Self { engine, jobs: Vec::new(), added: 0 }
    }

    /// Checks a request and lets it join. Its id is the number of requests that joined before it.
    pub fn add(&mut self, request: &Request) -> Result<usize, Error> {
        let job = Job::new(self.engine, request, self.added)?;
        self.engine.decoder()?;
        self.jobs.push(job);
        self.added += 1;
        Ok(self.added - 1)
    }

    /// The number of requests whose results have not been taken.
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    /// Whether every result has been taken.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Decodes until a request is done, and gives its id and result. `None` means that the batch is empty.
    pub fn next_finished(&mut self) -> Option<(usize, Result<Generation, Error>)> {
        while !self.is_empty() {
            if let Some(finished) = self.step() {
                return Some(finished);
            }
        }
        None
    }

    /// Takes a result if one is ready, and otherwise makes one pass.
    pub(crate) fn step(&mut self) -> Option<(usize, Result<Generation, Error>)> {
        if let Some(index) = self.jobs.iter().position(|job| job.outcome.is_some()) {
            let job = self.jobs.remove(index);
            return Some((job.id, job.outcome?));
        }
        if let Err(error) = self.engine.decoder().and_then(|decoder| self.pass(&decoder)) {
            let cause = match error {
                Error::Model(ModelError::Compute(cause)) => cause,
                other => other.to_string(),
            };
            self.jobs.iter_mut().for_each(|job| job.outcome = Some(Err(ModelError::Compute(cause.clone()).into())));
        }
        None
    }

    /// The text of a request that closing at the limit would not take back.
    pub(crate) fn lasting_text(&mut self, id: usize) -> &str {
        self.jobs
            .iter_mut()
            .find(|job| job.id == id && job.outcome.is_none())
            .map_or("", |job| job.sequence.lasting_text())
    }

    fn pass(&mut self, decoder: &Decoder) -> Result<(), Error> {
        let start = Instant::now();
        self.admit(decoder)?;
        let mut turns = self.schedule();

        let (mut steps, mut queries, mut rows) = (Vec::new(), Vec::new(), 0);
        for Turn { job: Job { sequence, cache, .. }, tokens, chooses } in &mut turns {
            rows += tokens.len();
            let masks = if *chooses { &sequence.masks[..] } else { &[] };
            let applied = masks.iter().map(|mask| sequence.tracer.is_none().then_some(&mask[..]));
            queries.extend(applied.zip(rows - masks.len()..).map(|(mask, row)| Query { row, mask }));
            steps.extend(cache.as_mut().map(|cache| Step { tokens, cache }));
        }
        let logits = decoder.logits(&decoder.forward(&mut steps)?, &queries)?;

        let (elapsed, mut logits) = (start.elapsed(), &logits[..]);
        for turn in turns {
            let count = if turn.chooses { turn.job.sequence.masks.len() } else { 0 };
            let share = elapsed.mul_f64(turn.tokens.len() as f64 / rows as f64);
            turn.job.take_turn(logits.split_off(..count).unwrap_or_default(), share);
        }
        Ok(())
    }

    /// Gives each new attempt a cache, with as much of its prompt as any other cache holds.
    fn admit(&mut self, decoder: &Decoder) -> Result<(), Error> {
        for index in 0..self.jobs.len() {
            let (earlier, Job { cache: None, sequence, .. }) = (&self.jobs[..index], &self.jobs[index]) else {
                continue;
            };
            // The last token has to be read afresh, for its logits.
            let prompt = &sequence.tokens[..sequence.tokens.len().saturating_sub(1)];
            let finished = self.engine.prefixes.lock();
            let running = self.jobs.iter().filter_map(|job| Some((&job.sequence.tokens, job.cache.as_ref()?)));
            let holders = running.chain(finished.iter().map(|(tokens, cache)| (tokens, cache)));
            let shares = holders.map(|(tokens, cache)| (common_prefix(&tokens[..cache.len()], prompt), cache));
            let best = shares.max_by_key(|(len, _)| *len);

            let at_hand = best.map_or(0, |(len, _)| len);
            if earlier.iter().all(|job| common_prefix(&job.sequence.tokens, prompt) <= at_hand + FEW_TOKENS) {
                let cache = best.map_or_else(|| Ok(decoder.new_cache()), |(len, cache)| cache.prefix(len))?;
                let job = &mut self.jobs[index];
                job.sequence.usage.cached_tokens = at_hand.min(job.sequence.usage.prompt_tokens);
                job.cache = Some(cache);
            }
        }
        Ok(())
    }

    fn schedule(&mut self) -> Vec<Turn<'_, 'e>> {
        let (mut turns, mut room) = (Vec::new(), MAX_PROMPT_TOKENS_PER_PASS);
        for job in &mut self.jobs {
            let Some(cache) = &job.cache else { continue };
            let unread = &job.sequence.tokens[cache.len()..];
            let count = if unread.len() <= FEW_TOKENS { unread.len() } else { unread.len().min(room) };
            room = room.saturating_sub(count);
            let chooses = count == unread.len();
            let tokens = [&unread[..count], if chooses { &job.sequence.guesses } else { &[] }].concat();
            if !tokens.is_empty() {
                turns.push(Turn { job, tokens, chooses });
            }
        }
        turns
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish_non_exhaustive()
    }
}
