//! What all requests share.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use chrono::{DateTime, Utc};
use turnstile::Engine;
use turnstile::internal::Facts;
use turnstile_input::internal::visible;

use crate::Settings;
use crate::compilers::Compilers;
use crate::decoding::Queue;
use crate::metrics::Metrics;
use crate::openai::Store;
use crate::schemas::Schemas;

/// Past this many different warnings, they are only in the replies.
const MAX_WARNINGS_LOGGED: usize = 200;

pub(crate) struct Served {
    pub engine: Engine,
    pub facts: Facts,
    pub settings: Settings,
    pub started: DateTime<Utc>,
    pub metrics: Arc<Metrics>,
    pub compilers: Compilers,
    pub schemas: Schemas,
    pub store: Store,
    pub queue: Queue,
    logged: Mutex<HashSet<String>>,
}

impl Served {
    pub(crate) fn start(engine: &Engine, settings: Settings) -> io::Result<Self> {
        let metrics = Arc::new(Metrics::new().map_err(io::Error::other)?);
        let compilers = Compilers::start().map_err(io::Error::other)?;
        let queue = Queue::start(engine, &settings, &metrics)?;
        let (facts, logged) = (Facts::prepare(engine).map_err(io::Error::other)?, Mutex::default());
        let (engine, started, schemas) = (engine.clone(), Utc::now(), Schemas::new());
        let store = Store::new(settings.stores_responses);
        Ok(Self { store, engine, facts, settings, started, metrics, compilers, schemas, queue, logged })
    }

    /// Logs each warning the first time, since few clients show the ones in a reply.
    pub(crate) fn log_warnings(&self, warnings: &[String]) {
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        for warning in warnings {
            let line: String = visible(warning).chars().take(400).collect();
            if logged.len() < MAX_WARNINGS_LOGGED && logged.insert(line.clone()) {
                (self.settings.log)(&format!("warning: {line}"));
            }
        }
    }
}
