//! Whether more rows in a pass are worth their time.
//!
//! A pass reads the weights once, however many rows it has, and does arithmetic for each row. So its time is flat at first, and
//! then grows with the rows. Rows that may be thrown away pay if they raise the tokens that the pass is expected to give for
//! its time. In a large batch, or beside a prompt, no rows do.
//!
//! Nothing is timed, so a request takes the same passes on every run.

/// A row that is less likely than this to be kept does not pay on a machine whose arithmetic is slow beside its memory.
const LEAST_CHANCE: f32 = 0.3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct RowBudget {
    /// The rows at which the arithmetic takes as long as the reading.
    cheap_rows: f32,
    rows: f32,
    /// How many of them are expected to be kept.
    kept: f32,
}

impl RowBudget {
    /// For a pass that has `rows` already.
    pub(crate) fn new(cheap_rows: f32, rows: usize) -> Self {
        Self { cheap_rows, rows: rows as f32, kept: rows as f32 }
    }

    /// Whether `rows` more would pay, if they are kept with this `chance`.
    pub(crate) fn allows(&self, rows: usize, chance: f32) -> bool {
        let time = |rows: f32| rows.hypot(self.cheap_rows);
        let (more, kept) = (self.rows + rows as f32, self.kept + chance * rows as f32);
        chance >= LEAST_CHANCE && kept / time(more) > self.kept / time(self.rows)
    }

    pub(crate) fn take(&mut self, rows: usize, chance: f32) {
        self.rows += rows as f32;
        self.kept += chance * rows as f32;
    }
}
