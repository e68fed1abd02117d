//! Keeps a batch full with the requests of many documents.

use std::collections::{BTreeMap, HashMap};

use super::Document;
use crate::{Batch, Engine, Error, Generation};

/// Documents that are answered together. A request joins as soon as another leaves.
pub struct DocumentBatch {
    batch: Batch,
    size: usize,
    /// By the caller's id.
    open: BTreeMap<usize, Open>,
    /// The document and the place of each request in the batch.
    running: HashMap<usize, (usize, usize)>,
}

struct Open {
    document: Document,
    /// How many of its requests have joined.
    started: usize,
    answers: BTreeMap<usize, Generation>,
    failure: Option<Error>,
}

impl DocumentBatch {
    /// At most `size` requests are decoded together.
    pub fn new(engine: &Engine, size: usize) -> Self {
        Self { batch: engine.batch(), size, open: BTreeMap::new(), running: HashMap::new() }
    }

    /// Whether another document would start at once.
    pub fn has_room(&self) -> bool {
        self.running.len() < self.size && self.open.len() < self.size
    }

    /// Whether every result has been taken.
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Its result will have this `id`.
    pub fn add(&mut self, id: usize, document: Document) {
        self.open.insert(id, Open { document, started: 0, answers: BTreeMap::new(), failure: None });
        self.fill();
    }

    /// Gives the results of the documents that are done, after one decode step if there were none.
    pub fn step(&mut self) -> Vec<(usize, Result<Generation, Error>)> {
        if !self.open.values().any(Open::is_done) {
            for update in self.batch.step() {
                let Some(result) = update.result else { continue };
                let Some((id, index)) = self.running.remove(&update.id) else { continue };
                self.open.entry(id).and_modify(|open| open.take(index, result));
            }
        }
        let done = Vec::from_iter(self.open.extract_if(.., |_, open| open.is_done()));
        for (request, _) in self.running.extract_if(|_, (id, _)| !self.open.contains_key(id)) {
            self.batch.cancel(request);
        }
        self.fill();
        let result =
            |open: Open| open.failure.map_or_else(|| open.document.finish(open.answers.into_values().collect()), Err);
        done.into_iter().map(|(id, open)| (id, result(open))).collect()
    }

    fn fill(&mut self) {
        for (&id, open) in &mut self.open {
            while self.running.len() < self.size && open.started < open.document.requests() && open.failure.is_none() {
                match open.document.request(open.started).and_then(|request| self.batch.add(&request)) {
                    Ok(request) => _ = self.running.insert(request, (id, open.started)),
                    Err(error) => open.take(open.started, Err(error)),
                }
                open.started += 1;
            }
        }
    }
}

impl Open {
    fn take(&mut self, index: usize, result: Result<Generation, Error>) {
        match result {
            Ok(answer) => _ = self.answers.insert(index, answer),
            Err(error) => _ = self.failure.get_or_insert(self.document.failure(index, error)),
        }
    }

    fn is_done(&self) -> bool {
        self.failure.is_some() || self.answers.len() == self.document.requests()
    }
}
