//! The queue, and the one thread that decodes. A request joins the batch as soon as another leaves it.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Instant;
use std::{io, thread};

use axum::http::StatusCode;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use turnstile::internal::{Job, Update};
use turnstile::{Batch, Engine, Error, Finish, Generation};

use crate::failure::{Failure, Result};
use crate::metrics::Metrics;
use crate::{STACK_BYTES, Settings};

/// What a request hears from the decoder about one of its choices. The pieces of each part join to that part of the reply.
pub(crate) enum Event {
    Piece(Part, String),
    /// The name of the first call, and a piece of its arguments.
    Arguments(String, String),
    Done(Box<std::result::Result<Generation, Error>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Reasoning,
    Text,
}

/// A request's right to be compiled, to wait and to be decoded.
pub(crate) type Place = OwnedSemaphorePermit;

pub(crate) struct Queue {
    places: Arc<Semaphore>,
    capacity: usize,
    jobs: mpsc::Sender<(Job, Client)>,
}

/// Whoever waits for a request's reply.
struct Client {
    /// Its receiver is dropped when the client disconnects. The token limit bounds what a slow reader lets pile up.
    events: UnboundedSender<(usize, Event)>,
    /// Which of the request's choices this is.
    choice: usize,
    arrived: Instant,
    place: Arc<Place>,
}

impl Queue {
    /// The thread ends when the queue is dropped and its work is done.
    pub(crate) fn start(engine: &Engine, settings: &Settings, metrics: &Arc<Metrics>) -> io::Result<Self> {
        let ((jobs, inbox), capacity) = (mpsc::channel(), settings.batch_size + settings.max_queue);
        let decoder = Decoder {
            engine: engine.clone(),
            metrics: Arc::clone(metrics),
            batch_size: settings.batch_size,
            waiting: VecDeque::new(),
            batch: engine.open_batch(),
            running: HashMap::new(),
        };
        thread::Builder::new().name("decoder".to_owned()).stack_size(STACK_BYTES).spawn(move || decoder.run(&inbox))?;
        Ok(Self { places: Arc::new(Semaphore::new(capacity)), capacity, jobs })
    }

    pub(crate) fn place(&self) -> Result<Place> {
        Arc::clone(&self.places).try_acquire_owned().map_err(|_| {
            let message =
                format!("the server has its limit of {} requests running or waiting; try again", self.capacity);
            Failure::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message)
        })
    }

    /// There is a job for each choice, and each event comes with its choice. Dropping the receiver cancels them all.
    pub(crate) fn submit(&self, jobs: Vec<Job>, place: Place) -> UnboundedReceiver<(usize, Event)> {
        let ((events, receiver), place) = (unbounded_channel(), Arc::new(place));
        let client =
            |choice| Client { events: events.clone(), choice, arrived: Instant::now(), place: Arc::clone(&place) };
        let clients = Vec::from_iter((0..jobs.len()).map(client));
        drop(place);
        for job_and_client in jobs.into_iter().zip(clients) {
            // Without a decoder the receiver finds its channel closed.
            let _ = self.jobs.send(job_and_client);
        }
        receiver
    }

    /// Waits until no request is being compiled, waiting or running.
    pub(crate) async fn emptied(&self) {
        let _ = self.places.acquire_many(self.capacity as u32).await;
    }
}

struct Decoder {
    engine: Engine,
    metrics: Arc<Metrics>,
    batch_size: usize,
    waiting: VecDeque<(Job, Client)>,
    batch: Batch,
    /// By their ids in the batch.
    running: HashMap<usize, Client>,
}

impl Decoder {
    fn run(mut self, inbox: &mpsc::Receiver<(Job, Client)>) {
        loop {
            self.waiting.extend(inbox.try_iter());
            self.drop_abandoned();
            self.fill_batch();
            self.metrics.waiting.set((self.waiting.len() + self.batch.waiting()) as i64);
            self.metrics.running.set((self.running.len() - self.batch.waiting()) as i64);

            if self.running.is_empty() {
                let Ok(arrival) = inbox.recv() else { return };
                self.waiting.push_back(arrival);
            } else if catch_unwind(AssertUnwindSafe(|| self.step())).is_err() {
                // A bug that the engine could not pin on one request costs this batch, whose channels close, and not the
                // server.
                for _ in self.running.drain() {
                    self.metrics.count_reply("error");
                }
                self.batch = self.engine.open_batch();
            }
        }
    }

    fn drop_abandoned(&mut self) {
        let waited = self.waiting.len();
        self.waiting.retain(|(_, client)| !client.events.is_closed());
        for _ in self.waiting.len()..waited {
            self.metrics.count_reply("cancelled");
        }
        for (id, _) in self.running.extract_if(|_, client| client.events.is_closed()) {
            self.metrics.count_work(self.batch.cancel(id).unwrap_or_default());
            self.metrics.count_reply("cancelled");
        }
    }

    fn fill_batch(&mut self) {
        while self.running.len() < self.batch_size
            && let Some((job, client)) = self.waiting.pop_front()
        {
            self.metrics.queue_seconds.inc_by(client.arrived.elapsed().as_secs_f64());
            match self.batch.add_job(job) {
                Ok(id) => _ = self.running.insert(id, client),
                Err(error) => self.reply(client, Err(error)),
            }
        }
    }

    fn step(&mut self) {
        for Update { id, reasoning, text, call, result, work } in self.batch.step() {
            for (part, piece) in [(Part::Reasoning, reasoning), (Part::Text, text)] {
                if let Some(client) = self.running.get(&id).filter(|_| !piece.is_empty()) {
                    let _ = client.events.send((client.choice, Event::Piece(part, piece)));
                }
            }
            if let Some(((name, piece), client)) = call.zip(self.running.get(&id)) {
                let _ = client.events.send((client.choice, Event::Arguments(name, piece)));
            }
            if let Some(result) = result
                && let Some(client) = self.running.remove(&id)
            {
                self.metrics.count_work(work);
                self.reply(client, result);
            }
        }
    }

    fn reply(&self, Client { events, choice, place, .. }: Client, result: std::result::Result<Generation, Error>) {
        self.metrics.count_reply(match &result {
            Ok(reply) if reply.finish == Finish::Stop => "stop",
            Ok(_) | Err(Error::TokenLimit(_)) => "length",
            Err(_) => "error",
        });
        // The client's next request may come at once, and must find the place free.
        drop(place);
        let _ = events.send((choice, Event::Done(Box::new(result))));
    }
}
