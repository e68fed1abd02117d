//! The queue, and the one thread that decodes. A request joins the batch as soon as another leaves it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Instant;
use std::{io, thread};

use axum::http::StatusCode;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use turnstile::internal::{Reply, Turn};
use turnstile::{Engine, Finish};

use crate::failure::{Failure, Result};
use crate::metrics::Metrics;
use crate::{STACK_BYTES, Settings};

/// What a request hears from the decoder. The pieces of each part join to that part of the reply.
pub(crate) enum Event {
    Piece(Part, String),
    Done(Result<Box<Reply>>),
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
    orders: mpsc::Sender<Order>,
}

struct Order {
    turn: Turn,
    /// Its receiver is dropped when the client disconnects. The token limit bounds what a slow reader lets pile up.
    events: UnboundedSender<Event>,
    /// For a stream, the bytes sent of each part.
    sent: Option<[usize; 2]>,
    arrived: Instant,
    place: Place,
}

impl Queue {
    /// The thread ends when the queue is dropped and its work is done.
    pub(crate) fn start(engine: &Engine, settings: &Settings, metrics: &Arc<Metrics>) -> io::Result<Self> {
        let ((orders, inbox), capacity) = (mpsc::channel(), settings.batch_size + settings.max_queue);
        let decoder = Decoder {
            engine: engine.clone(),
            metrics: Arc::clone(metrics),
            batch_size: settings.batch_size,
            waiting: VecDeque::new(),
            running: Vec::new(),
        };
        thread::Builder::new().name("decoder".to_owned()).stack_size(STACK_BYTES).spawn(move || decoder.run(&inbox))?;
        Ok(Self { places: Arc::new(Semaphore::new(capacity)), capacity, orders })
    }

    pub(crate) fn place(&self) -> Result<Place> {
        Arc::clone(&self.places).try_acquire_owned().map_err(|_| {
            let message =
                format!("the server has its limit of {} requests running or waiting; try again", self.capacity);
            Failure::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message)
        })
    }

    /// Dropping the receiver cancels the turn.
    pub(crate) fn submit(&self, turn: Turn, is_streamed: bool, place: Place) -> UnboundedReceiver<Event> {
        let (events, receiver) = unbounded_channel();
        // Without a decoder the receiver finds its channel closed.
        let _ = self.orders.send(Order {
            turn,
            events,
            sent: is_streamed.then_some([0; 2]),
            arrived: Instant::now(),
            place,
        });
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
    waiting: VecDeque<Order>,
    running: Vec<Order>,
}

impl Decoder {
    fn run(mut self, inbox: &mpsc::Receiver<Order>) {
        loop {
            self.waiting.extend(inbox.try_iter());
            self.drop_abandoned();
            while self.running.len() < self.batch_size
                && let Some(order) = self.waiting.pop_front()
            {
                self.metrics.queue_seconds.inc_by(order.arrived.elapsed().as_secs_f64());
                self.running.push(order);
            }
            self.metrics.waiting.set(self.waiting.len() as i64);
            self.metrics.running.set(self.running.len() as i64);

            if self.running.is_empty() {
                let Ok(order) = inbox.recv() else { return };
                self.waiting.push_back(order);
            } else if catch_unwind(AssertUnwindSafe(|| self.step())).is_err() {
                // A bug costs the requests in this batch, whose channels close, and not the server.
                self.running.drain(..).for_each(|_| self.metrics.count_reply("error"));
            }
        }
    }

    fn drop_abandoned(&mut self) {
        let waited = self.waiting.len();
        self.waiting.retain(|order| !order.events.is_closed());
        (self.waiting.len()..waited).for_each(|_| self.metrics.count_reply("cancelled"));
        for order in self.running.extract_if(.., |order| order.events.is_closed()) {
            self.metrics.count_work(order.turn.work());
            self.metrics.count_reply("cancelled");
        }
    }

    fn step(&mut self) {
        Turn::advance(&self.engine, self.running.iter_mut().map(|order| &mut order.turn));
        for Order { turn, events, mut sent, place, .. } in self.running.extract_if(.., |order| order.turn.is_done()) {
            self.metrics.count_work(turn.work());
            let result = turn.finish();
            self.metrics.count_reply(match &result {
                Ok(reply) if reply.finish == Finish::Stop => "stop",
                Ok(_) => "length",
                Err(_) => "error",
            });
            if let (Ok(reply), Some(sent)) = (&result, &mut sent) {
                send_fresh(&events, sent, [&reply.reasoning, &reply.text]);
            }
            // The client's next request may come at once, and must find the place free.
            drop(place);
            let _ = events.send(Event::Done(result.map(Box::new).map_err(Failure::from)));
        }
        for Order { turn, events, sent, .. } in &mut self.running {
            if let Some(sent) = sent {
                send_fresh(events, sent, [&turn.lasting_reasoning(), &turn.lasting_text()]);
            }
        }
    }
}

fn send_fresh(events: &UnboundedSender<Event>, sent: &mut [usize; 2], texts: [&str; 2]) {
    for ((part, text), sent) in [Part::Reasoning, Part::Text].into_iter().zip(texts).zip(sent) {
        if let Some(fresh) = text.get(*sent..).filter(|fresh| !fresh.is_empty()) {
            *sent = text.len();
            let _ = events.send(Event::Piece(part, fresh.to_owned()));
        }
    }
}
