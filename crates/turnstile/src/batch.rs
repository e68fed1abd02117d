//! Requests that are answered together.

use std::collections::VecDeque;
use std::fmt;

use crate::pipeline::{Job, Pipeline, Update};
use crate::runner::ModelRunner;
use crate::{Engine, Error, Generation, Request, Timing, Usage};

/// Requests that share each pass through the model, each with its own schema, sampling and limits.
///
/// A request can join at any time, and leaves when it is done. Those whose prompts start the same way read that part
/// once, and a long prompt is read a little at a time while others decode. On a CPU, throughput grows up to about 8 at
/// a time. Requests for which the [memory for caches](crate::LoadOptions::cache_memory) has no room wait their turn.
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
pub struct Batch {
    engine: Engine,
    /// Whether requests may arrive during a step.
    is_open: bool,
    /// There is none until the first request, which may have to load the weights.
    pipeline: Option<Pipeline<ModelRunner>>,
    finished: VecDeque<(usize, Result<Generation, Error>)>,
    added: usize,
}

impl Batch {
    pub(crate) fn new(engine: &Engine, is_open: bool) -> Self {
        Self { engine: engine.clone(), is_open, pipeline: None, finished: VecDeque::new(), added: 0 }
    }

    /// Checks a request and lets it join. Its id is the number of requests that joined before it.
    pub fn add(&mut self, request: &Request) -> Result<usize, Error> {
        self.add_job(Job::new(&self.engine, request, false)?)
    }

    /// The number of requests whose results have not been taken.
    pub fn len(&self) -> usize {
        self.finished.len() + self.pipeline.as_ref().map_or(0, Pipeline::len)
    }

    /// Whether every result has been taken.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Decodes until a request is done, and gives its id and result. `None` means that the batch is empty.
    pub fn next_finished(&mut self) -> Option<(usize, Result<Generation, Error>)> {
        while self.finished.is_empty() && !self.is_empty() {
            let updates = self.step();
            self.finished.extend(updates.into_iter().filter_map(|update| Some((update.id, update.result?))));
        }
        self.finished.pop_front()
    }
}

/// For a caller that takes it a step at a time. None of this is part of the stable interface.
#[doc(hidden)]
impl Batch {
    /// As [`add`](Self::add), for a request that was prepared for the same engine.
    pub fn add_job(&mut self, job: Job) -> Result<usize, Error> {
        let pipeline = match &mut self.pipeline {
            Some(pipeline) => pipeline,
            None => self.pipeline.insert(Pipeline::new(self.engine.scheduler(self.is_open)?)),
        };
        pipeline.add(self.added, job);
        self.added += 1;
        Ok(self.added - 1)
    }

    /// One decode step.
    pub fn step(&mut self) -> Vec<Update> {
        self.pipeline.as_mut().map(Pipeline::step).unwrap_or_default()
    }

    /// Drops a request that has no result yet, and gives the work that went into it.
    pub fn cancel(&mut self, id: usize) -> Option<(Usage, Timing)> {
        self.pipeline.as_mut()?.cancel(id)
    }

    /// How many of the requests wait for memory.
    pub fn waiting(&self) -> usize {
        self.pipeline.as_ref().map_or(0, Pipeline::waiting)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish_non_exhaustive()
    }
}
