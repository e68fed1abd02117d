//! Takes any number of sequences through the model together, a step at a time.
//!
//! [`memory`] decides which sequences have a cache, [`budget`] how many tokens each of those brings to a step, and [`plans`] how
//! many more it may guess. None of them changes what a sequence writes. A request has several sequences only as [`particles`].

mod budget;
mod memory;
mod particles;
#[cfg(test)]
mod particles_tests;
mod plans;
mod prefixes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use turnstile_mask::TokenId;

use crate::Error;
use crate::draft::Guesser;
use crate::error::catch_bugs;
use crate::runner::{Cache, Choice, Input, Query, Runner};
use crate::sequence::{Plan, Sequence};
pub(crate) use budget::StepBudget;
use particles::Population;
pub(crate) use prefixes::PrefixCache;

/// Fewer take less time than to wake a thread for them.
const SEQUENCES_PER_THREAD: usize = 8;

pub(crate) struct Scheduler<R: Runner> {
    runner: Arc<R>,
    prefixes: Arc<PrefixCache<R::Cache>>,
    budget: StepBudget,
    /// The most memory for caches, in bytes.
    cache_memory: usize,
    /// How much of it these sequences have.
    claimed: usize,
    /// By id, which is oldest first.
    slots: Vec<Slot<R::Cache>>,
    /// By id, for each request that has particles.
    populations: BTreeMap<usize, Population>,
    pub host_time: HostTime,
}

/// The time that sequences have taken on the host, for their masks above all.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HostTime {
    /// While the model stood still, or may have.
    pub waited_for: Duration,
    /// While the model was at work.
    pub hidden: Duration,
}

/// The answers to one sequence's queries, and then to those of its plan or its twins.
struct Answers {
    own: Result<Vec<Choice>, Error>,
    others: Vec<Result<Choice, Error>>,
}

/// A sequence, with what the model has read of it.
struct Slot<C> {
    id: usize,
    sequence: Sequence,
    /// Holds the first of the sequence's tokens. There is none while it waits.
    cache: Option<C>,
    /// Starts with the tokens that the cache holds. The sequence may since have taken some back.
    read: Vec<TokenId>,
    guesser: Option<Guesser>,
    /// For the pass that is under way.
    plan: Plan,
    /// The particles that have the same tokens as the sequence.
    twins: Vec<Sequence>,
    /// Whether a pass has read all its tokens. A particle has a new slot in each stage.
    has_stepped: bool,
    /// Whether the memory for caches has room for it.
    has_memory: bool,
    /// Whether its cache alone has been larger than that memory.
    is_oversized: bool,
    /// Whether it is part way through a long prompt.
    is_long: bool,
    failure: Option<Error>,
}

/// A sequence that needs no more steps.
pub(crate) struct Finished {
    pub id: usize,
    pub sequence: Sequence,
    pub is_oversized: bool,
    pub failure: Option<Error>,
}

/// A slot's part in a step: the tokens of its sequence that are read.
struct Chunk {
    slot: usize,
    span: Range<usize>,
}

impl<R: Runner> Scheduler<R> {
    pub(crate) fn new(
        runner: Arc<R>,
        prefixes: Arc<PrefixCache<R::Cache>>,
        budget: StepBudget,
        cache_memory: usize,
    ) -> Self {
        Self {
            runner,
            prefixes,
            budget,
            cache_memory,
            claimed: 0,
            slots: Vec::new(),
            populations: BTreeMap::new(),
            host_time: HostTime::default(),
        }
    }

    /// A lower `id` is older, so a repair keeps the place of its request.
    pub(crate) fn add(&mut self, id: usize, mut sequence: Sequence) {
        sequence.defer_masks(self.runner.runs_ahead());
        let mut slot = Slot::new(id, sequence);
        if let Some(count) = slot.sequence.particles() {
            let (population, twins) = Population::start(&mut slot.sequence, count);
            slot.twins = twins;
            self.populations.insert(id, population);
        }
        self.slots.insert(self.slots.partition_point(|slot| slot.id < id), slot);
    }

    pub(crate) fn remove(&mut self, id: usize) -> Option<Sequence> {
        let slot = self.take_slot(self.slots.iter().position(|slot| slot.id == id)?);
        self.release_memory();
        Some(slot.sequence)
    }

    /// Any other particles of its request go too.
    fn take_slot(&mut self, index: usize) -> Slot<R::Cache> {
        let slot = self.slots.remove(index);
        if self.populations.remove(&slot.id).is_some() {
            self.slots.retain(|other| other.id != slot.id);
        }
        slot
    }

    pub(crate) fn sequence_mut(&mut self, id: usize) -> Option<&mut Sequence> {
        self.slots.iter_mut().find(|slot| slot.id == id).map(|slot| &mut slot.sequence)
    }

    pub(crate) fn sequences(&self) -> impl Iterator<Item = (usize, &Sequence)> {
        self.slots.iter().map(|slot| (slot.id, &slot.sequence))
    }

    /// How many requests wait for memory.
    pub(crate) fn waiting(&self) -> usize {
        self.slots.chunk_by(|a, b| a.id == b.id).filter(|own| own.iter().all(|slot| !slot.has_memory)).count()
    }

    /// Takes out the oldest sequence that is done, and leaves its cache to later prompts that start the same way.
    pub(crate) fn take_finished(&mut self) -> Option<Finished> {
        let index = self.slots.iter().position(Slot::is_done)?;
        let Slot { id, sequence, cache, read, is_oversized, failure, .. } = self.take_slot(index);
        if let (Some(mut cache), None) = (cache, &failure) {
            // The many replies that are scored after one prompt would crowd out every other.
            if sequence.is_only_scored() {
                cache.restore(cache.checkpoint(sequence.first_scored().unwrap_or(usize::MAX).min(cache.len())));
            }
            let bytes = self.runner.cache_bytes(cache.len());
            self.prefixes.keep(&read[..cache.len()], cache, bytes);
        }
        self.release_memory();
        Some(Finished { id, sequence, is_oversized, failure })
    }

    /// One decode step: schedule, run, advance.
    pub(crate) fn step(&mut self) {
        self.admit();
        let chunks = self.budget.share_out(&mut self.slots);

        let (start, before) = (Instant::now(), self.host_time.total());
        self.plan(&chunks);
        let choices = self.run(&chunks);
        let elapsed = start.elapsed().saturating_sub(self.host_time.total() - before);
        self.advance(&chunks, choices, elapsed);
        self.end_stages();
    }

    /// If a pass fails, each of its sequences has one of its own, so that none fails because of another.
    fn run(&mut self, chunks: &[Chunk]) -> Vec<Answers> {
        if chunks.is_empty() {
            return Vec::new();
        }
        match catch_bugs(|| self.pass(chunks)) {
            Ok(choices) => choices,
            Err(error) if chunks.len() == 1 => vec![Answers::failed(error)],
            Err(_) => {
                let alone = |chunk: &Chunk| {
                    if let Some(cache) = &mut self.slots[chunk.slot].cache {
                        cache.restore(cache.checkpoint(chunk.span.start));
                    }
                    catch_bugs(|| Ok(self.pass(std::slice::from_ref(chunk))?.remove(0))).unwrap_or_else(Answers::failed)
                };
                chunks.iter().map(alone).collect()
            }
        }
    }

    /// Starts the model, fills the masks that were left for while it works, and asks it for its choices.
    fn pass(&mut self, chunks: &[Chunk]) -> Result<Vec<Answers>, Error> {
        let inputs = taking_part(&mut self.slots, chunks).filter_map(|(slot, span)| slot.input(span));
        let mut inputs = Vec::from_iter(inputs);
        let hidden = self.runner.forward(&mut inputs)?;
        let lengths = Vec::from_iter(inputs.into_iter().map(|input| input.tokens.len()));

        let start = Instant::now();
        chunks.iter().try_for_each(|chunk| self.slots[chunk.slot].sequence.fill_deferred_masks())?;
        if self.runner.is_busy() {
            self.host_time.hidden += start.elapsed();
        } else {
            self.host_time.waited_for += start.elapsed();
        }

        let (mut queries, mut counts, mut first_row) = (Vec::new(), Vec::new(), 0);
        for (Chunk { slot, span }, length) in chunks.iter().zip(lengths) {
            let Slot { sequence, plan, twins, .. } = &self.slots[*slot];
            let (own, before) = (sequence.queries(span.clone()), queries.len());
            let own_count = own.len();
            let draws = twins.iter().flat_map(|twin| twin.queries_as_a_twin(span.clone()));
            queries.extend(own.into_iter().chain(draws).map(|query| Query { row: first_row + query.row, ..query }));
            queries.extend(plan.queries().map(|query| Query { row: first_row + query.row - span.start, ..query }));
            counts.push((own_count, queries.len() - before - own_count));
            first_row += length;
        }
        let mut answers = self.runner.choose(&hidden, &queries)?;
        let share =
            |(own, others)| Answers { own: answers.drain(..own).collect(), others: answers.drain(..others).collect() };
        Ok(counts.into_iter().map(share).collect())
    }

    /// `elapsed` is the time of the pass, which is shared out by tokens. A GPU stands still meanwhile, and the host's
    /// cores have nothing else to do.
    fn advance(&mut self, chunks: &[Chunk], choices: Vec<Answers>, elapsed: Duration) {
        let (start, tokens) = (Instant::now(), chunks.iter().map(|chunk| chunk.span.len()).sum::<usize>());
        let parts = Vec::from_iter(taking_part(&mut self.slots, chunks).zip(choices));
        let advance = |((slot, span), choices): ((&mut Slot<R::Cache>, Range<usize>), _)| {
            let share = elapsed.mul_f64(span.len() as f64 / tokens as f64);
            slot.advance(span, choices, share);
        };
        if self.runner.runs_ahead() {
            parts.into_par_iter().with_min_len(SEQUENCES_PER_THREAD).for_each(advance);
        } else {
            parts.into_iter().for_each(advance);
        }
        self.host_time.waited_for += start.elapsed();
    }
}

/// The chunks are in the order of the slots.
fn taking_part<'a, C>(
    slots: &'a mut [Slot<C>],
    chunks: &[Chunk],
) -> impl Iterator<Item = (&'a mut Slot<C>, Range<usize>)> {
    let mut rest = chunks.iter().peekable();
    let part = move |(index, slot)| Some((slot, rest.next_if(|chunk| chunk.slot == index)?.span.clone()));
    slots.iter_mut().enumerate().filter_map(part)
}

impl Answers {
    fn failed(error: Error) -> Self {
        Self { own: Err(error), others: Vec::new() }
    }
}

impl HostTime {
    fn total(self) -> Duration {
        self.waited_for + self.hidden
    }
}

impl<C: Cache> Slot<C> {
    fn new(id: usize, sequence: Sequence) -> Self {
        Self {
            id,
            guesser: sequence.new_guesser(),
            plan: Plan::default(),
            twins: Vec::new(),
            has_stepped: false,
            sequence,
            cache: None,
            read: Vec::new(),
            has_memory: true,
            is_oversized: false,
            is_long: false,
            failure: None,
        }
    }

    fn is_done(&self) -> bool {
        self.failure.is_some() || (self.sequence.finish().is_some() && self.sequence.particles().is_none())
    }

    /// How many of the tokens that the model has `read` its cache may keep.
    fn kept_of(&self, read: &[TokenId]) -> usize {
        let is_over = self.failure.is_some() || self.sequence.finish().is_some();
        common_prefix(self.sequence.tokens(), read).min(if is_over { usize::MAX } else { self.sequence.cacheable() })
    }

    /// The draft that a pass over `span` verifies.
    fn draft(&self, span: &Range<usize>) -> &[TokenId] {
        if span.end == self.sequence.tokens().len() { self.sequence.draft() } else { &[] }
    }

    /// All that a pass over `span` reads.
    fn tokens(&self, span: &Range<usize>) -> Vec<TokenId> {
        [&self.sequence.tokens()[span.clone()], self.draft(span), &self.plan.tokens].concat()
    }

    fn input(&mut self, span: Range<usize>) -> Option<Input<'_, C>> {
        Some(Input { tokens: self.tokens(&span), cache: self.cache.as_mut()? })
    }

    fn advance(&mut self, span: Range<usize>, Answers { own, others }: Answers, elapsed: Duration) {
        self.read.truncate(span.start);
        self.read.extend(self.tokens(&span));
        let plan = std::mem::take(&mut self.plan);
        self.has_stepped = span.end == self.sequence.tokens().len();
        self.failure = catch_bugs(|| {
            let (own, mut others) = (own?, others.into_iter());
            self.advance_twins(&span, &own, &mut others)?;
            self.sequence.advance(span, own, elapsed)?;
            self.sequence.follow(&plan, &self.read, &mut others)
        })
        .err();
        if let Some(guesser) = &mut self.guesser {
            guesser.learn(&plan.guesses, self.sequence.tokens());
        }
        // The model has to forget what it read and the sequence has not kept: a wrong draft, a probe or a mended value.
        // A twin may have kept more.
        let kept = if self.waits_for_its_stage() { usize::MAX } else { self.kept_of(&self.read) };
        if let Some(cache) = self.cache.as_mut().filter(|cache| kept < cache.len()) {
            cache.restore(cache.checkpoint(kept));
        }
    }
}

pub(crate) fn common_prefix(a: &[TokenId], b: &[TokenId]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
