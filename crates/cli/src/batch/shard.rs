//! `--shard I/N`.

use std::str::FromStr;

/// Every `count`th row. Shards numbered from 0 and from 1 both cover every row once, since 0 stands for the last.
#[derive(Clone, Copy)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// Rows count from 1.
    pub fn holds(self, row: usize) -> bool {
        row % self.count == self.index % self.count
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        match numbers {
            Some((index, count @ 1..)) if index <= count => Ok(Self { index, count }),
            _ => Err("a shard is I/N with I at most N, such as 1/4"),
        }
    }
}
