//! Keys and values in pools of pages on the device, and attention over them on the stock ops.

mod attention;
mod pool;
mod tiles;

use std::ops::Range;

use crate::attention::Span;
use crate::cache::Entries;
pub(crate) use attention::View;
pub(crate) use pool::{PageTable, Pool};

/// The tokens in a page.
pub(crate) const PAGE: usize = 16;

/// A sequence's share of a batch, once the pool has made room for it.
pub(crate) struct Placed<'a> {
    pub first_row: usize,
    pub positions: Range<usize>,
    pub table: &'a PageTable,
}

impl<'a> Placed<'a> {
    /// In the pool of this `kind` of attention.
    pub(crate) fn of(span: &'a Span<'_>, kind: usize) -> Option<Self> {
        let Entries::Pooled(table) = &span.cache.entries[kind] else { return None };
        Some(Self { first_row: span.first_row, positions: span.positions.clone(), table })
    }

    /// Where the entries of its new tokens go.
    pub(crate) fn new_slots(&self) -> impl Iterator<Item = u32> {
        self.positions.clone().map(|position| self.table.slot(position))
    }
}
