//! Finds the row that an earlier record answers, by its id and content. Among equal rows, their order decides.

use std::collections::HashSet;

use super::{Earlier, Key};
use crate::rows::Rows;

/// The key of each row, in the form that any records `of_version_1` have it.
pub(super) fn keys(rows: &Rows, of_version_1: Option<&[Earlier]>) -> Vec<Option<Key>> {
    let old = of_version_1.map(|records| HashSet::<Key>::from_iter(records.iter().map(|record| record.key)));
    let keys = rows.iter().map(|row| {
        old.as_ref().and_then(|old| row.key_with_a_mark().filter(|key| old.contains(key))).or_else(|| Some(row.key()))
    });
    keys.collect()
}

/// Gives the number of each record's row, if it has one. `open` has the key of each row that lacks a record, and loses those
/// that get one.
pub(super) fn assign<'a>(
    open: &mut [Option<Key>],
    records: impl Iterator<Item = Option<&'a Earlier>>,
) -> Vec<Option<usize>> {
    let (mut assigned, mut moved) = (Vec::new(), Vec::new());
    for (index, record) in records.enumerate() {
        let has_stayed = |record: &&Earlier| {
            open.get_mut(record.row.wrapping_sub(1)).and_then(|key| key.take_if(|key| *key == record.key)).is_some()
        };
        let row = record.filter(has_stayed).map(|record| record.row);
        moved.extend(record.filter(|_| row.is_none()).map(|record| (record.key, record.row, index)));
        assigned.push(row);
    }
    if moved.is_empty() {
        return assigned;
    }
    let mut waiting = Vec::from_iter((1..).zip(&*open).filter_map(|(row, key)| Some(((*key)?, row))));
    waiting.sort_unstable();
    moved.sort_unstable();
    let mut waiting = waiting.into_iter().peekable();
    for (key, _, index) in moved {
        while waiting.next_if(|(other, _)| *other < key).is_some() {}
        if let Some((_, row)) = waiting.next_if(|(other, _)| *other == key) {
            (assigned[index], open[row - 1]) = (Some(row), None);
        }
    }
    assigned
}
