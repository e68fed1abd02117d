//! A context's list, as the compiler needs it. It is built once, and lives with the context.

use turnstile_input::internal::Packed;

use crate::string_set::StringSet;

pub(crate) struct List {
    pub entries: StringSet,
    /// For each of `entries`, where the list first has it.
    positions: Vec<u32>,
}

impl List {
    pub(crate) fn new(given: &Packed) -> Self {
        // Most comparisons would miss the cache, so the first bytes that can differ are kept beside each position.
        let first = given.get(0).as_bytes();
        let prefix = given.iter().fold(first.len(), |prefix, entry| {
            first[..prefix].iter().zip(entry.bytes()).take_while(|(a, b)| *a == b).count()
        });
        let head = |entry: &str| {
            u64::from_be_bytes(std::array::from_fn(|at| entry.as_bytes().get(prefix + at).copied().unwrap_or(0)))
        };
        let mut sorted: Vec<(u64, u32)> = given.iter().map(head).zip(0..).collect();
        let entry = |position: u32| given.get(position as usize);
        sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| (entry(a.1), a.1).cmp(&(entry(b.1), b.1))));
        sorted.dedup_by(|a, b| a.0 == b.0 && entry(a.1) == entry(b.1));

        let positions = Vec::from_iter(sorted.iter().map(|&(_, position)| position));
        drop(sorted);
        let entries = StringSet::shared(&Vec::from_iter(positions.iter().map(|&position| entry(position))));
        Self { entries, positions }
    }

    /// Where the list first has `entry`.
    pub(crate) fn position(&self, entry: &str) -> Option<u32> {
        Some(self.positions[self.entries.position(entry)?])
    }
}
