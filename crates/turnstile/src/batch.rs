//! Requests that are answered together.

use std::fmt;

use crate::job::Job;
use crate::{Engine, Error, Generation, Request, lane};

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
pub struct Batch {
    engine: Engine,
    /// Oldest first.
    jobs: Vec<Job>,
    added: usize,
}

impl Batch {
    pub(crate) fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), jobs: Vec::new(), added: 0 }
    }

    /// Checks a request and lets it join. Its id is the number of requests that joined before it.
    pub fn add(&mut self, request: &Request) -> Result<usize, Error> {
        let job = Job::new(&self.engine, request, self.added)?;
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

    /// Takes a result if one is ready, and otherwise makes one pass. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn step(&mut self) -> Option<(usize, Result<Generation, Error>)> {
        if let Some(index) = self.jobs.iter().position(|job| job.outcome.is_some()) {
            let job = self.jobs.remove(index);
            return Some((job.id, job.outcome?));
        }
        lane::pass(&self.engine, self.jobs.iter_mut().map(|job| &mut job.lane).collect());
        self.jobs.iter_mut().for_each(Job::settle);
        None
    }

    /// The text of a request that closing at the limit would not take back.
    pub(crate) fn lasting_text(&mut self, id: usize) -> &str {
        self.jobs
            .iter_mut()
            .find(|job| job.id == id && job.outcome.is_none())
            .map_or("", |job| job.lane.sequence.lasting_text())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish_non_exhaustive()
    }
}
