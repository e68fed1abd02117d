//! The lexer and the parser, as automata whose states are made when a text first reaches them.
//!
//! A state is a number that never changes, and equal states have equal numbers. So the second item of a list is read in the
//! states of the first, with no new work.

mod lexer;
mod parser;
mod stretch;

use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

pub use lexer::{End, GuardId, LexId};
pub use parser::ParseId;
pub use stretch::Stretch;

use crate::compile::Compiled;

/// What is known so far of one grammar's states.
pub struct Recognizer {
    compiled: Arc<Compiled>,
    lexer: lexer::Lexer,
    parser: parser::Parser,
    runs: stretch::Runs,
    /// Roughly what the parts that are not lists hold.
    bytes: usize,
}

impl Recognizer {
    /// One that knows no state yet.
    pub fn new(compiled: Arc<Compiled>) -> Self {
        Self {
            compiled,
            lexer: lexer::Lexer::new(),
            parser: parser::Parser::new(),
            runs: stretch::Runs::default(),
            bytes: 0,
        }
    }

    /// An estimate of the memory that it holds, in bytes.
    pub fn heap_size(&self) -> usize {
        self.bytes + self.lexer.states.bytes + self.parser.heap_size()
    }
}

/// Lists, each with a number.
struct Lists<T> {
    all: IndexSet<Arc<[T]>, FxBuildHasher>,
    bytes: usize,
}

impl<T: Copy + Eq + Hash> Lists<T> {
    /// What a list takes beside its items, with what is kept by its number.
    const OVERHEAD: usize = 96;

    fn new() -> Self {
        Self { all: IndexSet::default(), bytes: 0 }
    }

    fn number(&mut self, list: &[T]) -> u32 {
        self.all.get_index_of(list).unwrap_or_else(|| {
            self.bytes += size_of_val(list) + Self::OVERHEAD;
            self.all.insert_full(list.into()).0
        }) as u32
    }

    fn get(&self, number: u32) -> &Arc<[T]> {
        &self.all[number as usize]
    }
}

/// The place for what is kept about the state of that number.
fn slot<T: Default>(all: &mut Vec<T>, number: u32) -> &mut T {
    if all.len() <= number as usize {
        all.resize_with(number as usize + 1, T::default);
    }
    &mut all[number as usize]
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
