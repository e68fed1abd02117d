//! Tables for a terminal.

use std::fmt;

/// Rows of cells, of which the first is the heading. Each column is as wide as its widest cell.
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(heading: impl IntoIterator<Item: ToString>) -> Self {
        let mut table = Self(Vec::new());
        table.row(heading);
        table
    }

    /// A cell may hold a model's text, which must not steer the terminal.
    pub fn row(&mut self, cells: impl IntoIterator<Item: ToString>) {
        let shown = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
        self.0.push(cells.into_iter().map(|cell| cell.to_string().chars().map(shown).collect()).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            |column: usize| self.0.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
        let widths = Vec::from_iter((0..self.0[0].len()).map(width));
        self.0.iter().try_for_each(|row| {
            let padded = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count()));
            writeln!(f, "{}", String::from_iter(padded).trim_end())
        })
    }
}
