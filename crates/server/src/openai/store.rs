//! Recent responses, for `previous_response_id` and `item_reference`. They are only in memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde_json::Value;

use crate::failure::{Failure, Result};

const MAX_BYTES: u64 = 64 << 20;
const LIFETIME: Duration = Duration::from_secs(60 * 60);
/// No entry counts as less.
const LEAST_BYTES: u64 = 1 << 10;

/// Under a response's id are its input and its output, and under an item's id that item. An id has 96 random bits.
#[derive(Clone)]
pub(crate) struct Store(Option<Arc<Cache<String, Entry, ByBytes>>>);

#[derive(Clone)]
struct Entry {
    /// A JSON array of items.
    items: Arc<str>,
    stored: Instant,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<String, Entry> for ByBytes {
    fn weight(&self, _: &String, entry: &Entry) -> u64 {
        LEAST_BYTES + entry.items.len() as u64
    }
}

impl Store {
    pub(crate) fn new(is_on: bool) -> Self {
        // So few expected entries make one shard, in which a long conversation has room.
        Self(is_on.then(|| Arc::new(Cache::with_weighter(32, MAX_BYTES, ByBytes))))
    }

    pub(super) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn keep(&self, response_id: &str, input: &[Value], output: &[Value]) {
        let Some(cache) = &self.0 else { return };
        cache.retain(|_, entry| entry.stored.elapsed() < LIFETIME);
        let insert = |id: &str, items: Value| {
            cache.insert(id.to_owned(), Entry { items: items.to_string().into(), stored: Instant::now() });
        };
        insert(response_id, [input, output].concat().into());
        for item in output {
            insert(item["id"].as_str().unwrap_or_default(), [item.clone()].into());
        }
    }

    /// `param` is the field that has the id.
    pub(super) fn items(&self, id: &str, param: &str) -> Result<Vec<Value>> {
        let entry = self.0.as_ref().and_then(|cache| cache.get(id)).filter(|entry| entry.stored.elapsed() < LIFETIME);
        let cause = if self.is_on() { "it is unknown, or has expired" } else { "this server stores nothing" };
        let entry = entry
            .ok_or_else(|| Failure::invalid(param, format!("{id:?}: {cause}; send the whole history as input")))?;
        serde_json::from_str(&entry.items).map_err(|error| Failure::internal(error.to_string()))
    }
}
