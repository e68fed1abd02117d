//! The last few things that were worked out from a list or a text, kept for the next schema that asks for them.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

/// The results together may be this many times as large as what they come from.
const MAX_MULTIPLE: usize = 8;
const MAX_RESULTS: usize = 64;

/// Results by key. Those that were used longest ago are dropped, which costs time and changes nothing else.
pub(crate) struct Recent<K, V> {
    max_bytes: usize,
    /// Each with its size, the latest first.
    results: Mutex<VecDeque<(K, V, usize)>>,
}

impl<K: PartialEq, V: Clone> Recent<K, V> {
    /// For results from something of this many bytes.
    pub(crate) fn new(bytes: usize) -> Self {
        Self { max_bytes: bytes.saturating_mul(MAX_MULTIPLE), results: Mutex::default() }
    }

    /// `build` also gives the result's size. It runs under the lock, so that threads do not repeat it.
    pub(crate) fn get(&self, key: K, build: impl FnOnce() -> (V, usize)) -> V {
        let mut results = self.results.lock().unwrap_or_else(PoisonError::into_inner);
        let known = results.iter().position(|result| result.0 == key).and_then(|index| results.remove(index));
        let (value, bytes) = match known {
            Some((_, value, bytes)) => (value, bytes),
            None => build(),
        };
        results.truncate(MAX_RESULTS - 1);
        while !results.is_empty() && bytes + results.iter().map(|result| result.2).sum::<usize>() > self.max_bytes {
            results.pop_back();
        }
        results.push_front((key, value.clone(), bytes));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_that_was_used_longest_ago_makes_room() {
        let (recent, mut built) = (Recent::new(1), String::new());
        for key in "abacab".chars() {
            recent.get(key, || (built.push(key), MAX_MULTIPLE / 2));
        }
        assert_eq!(built, "abcb");
    }
}
