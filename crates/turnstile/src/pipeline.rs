//! The one path from a request to its result: prepare, then schedule until the sequence ends, then finish.

use std::collections::BTreeMap;
use std::fmt;

use crate::error::catch_bugs;
use crate::finish::{Attempts, Outcome, call_so_far};
use crate::prepare::Prepared;
use crate::runner::Runner;
use crate::scheduler::{Finished, Scheduler};
use crate::sequence::Sequence;
use crate::utf8::complete_text;
use crate::{Engine, Error, Finish, Generation, Request, Timing, Usage};

/// A request that has passed every check, and is ready for its first step.
pub struct Job {
    prepared: Prepared,
    sequence: Sequence,
    is_streamed: bool,
    streams_arguments: bool,
}

/// What a step did for one request. The pieces of each part join to that part of the result.
#[derive(Debug)]
pub struct Update {
    /// The request's id.
    pub id: usize,
    /// If it is streamed, the next piece of its reasoning, which may be empty.
    pub reasoning: String,
    /// The same of its text.
    pub text: String,
    /// The name of its first call, and the next piece of that call's arguments. These pieces are never the whole: the
    /// rest is in the result, if the call is finished and passes its checks.
    pub call: Option<(String, String)>,
    /// With the last pieces.
    pub result: Option<Result<Generation, Error>>,
    /// With the result, all the work that went into it.
    pub work: (Usage, Timing),
}

pub(crate) struct Pipeline<R: Runner> {
    scheduler: Scheduler<R>,
    requests: BTreeMap<usize, Running>,
}

struct Running {
    attempts: Attempts,
    /// If it is streamed.
    sent: Option<Sent>,
}

/// How many bytes of each part have been pieces.
#[derive(Default)]
struct Sent {
    reasoning: usize,
    text: usize,
    /// There is none unless they are streamed.
    arguments: Option<usize>,
}

impl Job {
    /// Compiles what the request needs and encodes its prompt. That takes no weights, and any thread can do it.
    pub fn new(engine: &Engine, request: &Request, is_streamed: bool) -> Result<Self, Error> {
        catch_bugs(|| {
            let mut prepared = Prepared::new(engine, request)?;
            Ok(Self { sequence: prepared.first_attempt()?, prepared, is_streamed, streams_arguments: false })
        })
    }

    /// If it is streamed, so are the arguments of its first call. That call is then never repaired.
    pub fn stream_arguments(&mut self) {
        self.streams_arguments = true;
    }

    pub(crate) fn skip_probes(&mut self) {
        self.sequence.skip_probes();
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.prepared.request).finish()
    }
}

impl<R: Runner> Pipeline<R> {
    pub(crate) fn new(scheduler: Scheduler<R>) -> Self {
        Self { scheduler, requests: BTreeMap::new() }
    }

    /// A lower `id` is older.
    pub(crate) fn add(&mut self, id: usize, Job { prepared, sequence, is_streamed, streams_arguments }: Job) {
        self.scheduler.add(id, sequence);
        let sent = is_streamed.then(|| Sent { arguments: streams_arguments.then_some(0), ..Sent::default() });
        self.requests.insert(id, Running { attempts: Attempts::new(prepared), sent });
    }

    /// Drops a request, and gives the work that went into it.
    pub(crate) fn cancel(&mut self, id: usize) -> Option<(Usage, Timing)> {
        let mut attempts = self.requests.remove(&id)?.attempts;
        attempts.count(&self.scheduler.remove(id)?);
        Some((attempts.usage, attempts.timing))
    }

    pub(crate) fn len(&self) -> usize {
        self.requests.len()
    }

    /// How many of the requests wait for memory.
    pub(crate) fn waiting(&self) -> usize {
        self.scheduler.waiting()
    }

    pub(crate) fn scheduler(&self) -> &Scheduler<R> {
        &self.scheduler
    }

    /// One decode step, unless a request has ended without needing one.
    pub(crate) fn step(&mut self) -> Vec<Update> {
        let mut updates = self.results();
        if updates.is_empty() {
            self.scheduler.step();
            updates = self.results();
        }
        updates.extend(self.pieces());
        updates
    }

    /// Judges each sequence that has ended, and starts the repairs that are due.
    fn results(&mut self) -> Vec<Update> {
        let mut updates = Vec::new();
        while let Some(finished) = self.scheduler.take_finished() {
            let id = finished.id;
            let Some(mut running) = self.requests.remove(&id) else { continue };
            match running.judge(finished) {
                Outcome::Done(result) => updates.push(running.last_update(id, result)),
                Outcome::Repair(sequence) => {
                    self.scheduler.add(id, *sequence);
                    self.requests.insert(id, running);
                }
            }
        }
        updates
    }

    /// What the streams have added. One whose attempt may yet fail, or that has particles, shows nothing until its end.
    fn pieces(&mut self) -> Vec<Update> {
        let mut updates = Vec::new();
        for (&id, Running { attempts, sent }) in &mut self.requests {
            let request = &attempts.prepared.request;
            if let Some(sent) = sent.as_mut().filter(|_| request.is_sure_to_pass() && request.particles().is_none())
                && let Some(sequence) = self.scheduler.sequence_mut(id)
            {
                let output = sequence.stable_output();
                let reasoning = attempts.said.0.clone() + &output.reasoning.unwrap_or_default();
                let mut update = sent.update(id, &reasoning, &(attempts.said.1.clone() + &complete_text(&output.text)));
                if let Some((sent, call)) =
                    sent.arguments.as_mut().and_then(|sent| Some((sent, sequence.stable_call()?)))
                {
                    let piece = call_so_far(&attempts.prepared, call).map(|(name, all)| (name, fresh(sent, &all)));
                    update.call = piece.filter(|(_, piece)| !piece.is_empty());
                    attempts.has_shown_a_call |= update.call.is_some();
                }
                updates.push(update);
            }
        }
        updates.retain(|update| !update.reasoning.is_empty() || !update.text.is_empty() || update.call.is_some());
        updates
    }
}

impl Running {
    fn judge(&mut self, Finished { sequence, is_oversized, failure, .. }: Finished) -> Outcome {
        self.attempts.count(&sequence);
        if is_oversized {
            let warning = "this request alone needs more than the memory for caches, so it ran by itself and went over";
            self.attempts.prepared.warnings.add(warning.to_owned());
        }
        match failure {
            Some(error) => Outcome::Done(Err(error)),
            None => self.attempts.judge(&sequence, sequence.finish().unwrap_or(Finish::Length)),
        }
    }

    fn last_update(self, id: usize, result: Result<Generation, Error>) -> Update {
        let Self { attempts, sent } = self;
        // A stream that was cut at the limit still shows its text as far as it got.
        let shown = match &result {
            Ok(generation) => Some(generation),
            Err(error) => error.generation().filter(|_| attempts.prepared.request.is_sure_to_pass()),
        };
        let pieces = match sent.zip(shown) {
            Some((mut sent, shown)) => sent.update(id, shown.reasoning.as_deref().unwrap_or_default(), &shown.text),
            None => Sent::default().update(id, "", ""),
        };
        Update { result: Some(result), work: (attempts.usage, attempts.timing), ..pieces }
    }
}

impl Sent {
    fn update(&mut self, id: usize, reasoning: &str, text: &str) -> Update {
        let (reasoning, text) = (fresh(&mut self.reasoning, reasoning), fresh(&mut self.text, text));
        Update { id, reasoning, text, call: None, result: None, work: Default::default() }
    }
}

/// What has not been `sent` of a part. That may be shorter than before, while something is held back.
fn fresh(sent: &mut usize, all: &str) -> String {
    let piece = all.get(*sent..).unwrap_or_default().to_owned();
    *sent += piece.len();
    piece
}
