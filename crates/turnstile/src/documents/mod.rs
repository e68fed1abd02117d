//! Takes the rows of a table to documents: a [`Recipe`] turns a row's cells into a [`Document`], which is one request, or one for
//! each chunk of a long text. Their answers are [merged](merge), and a [`Layout`] flattens the result into cells again.

mod batch;
mod fields;
mod layout;
mod merge;
mod recipe;
mod split;
mod template;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::prepare::Prepared;
use crate::{Engine, Error, Generation, Options, Request, Span};
pub use batch::DocumentBatch;
pub use layout::{Layout, Remarks};
pub use merge::Conflict;
pub use recipe::Recipe;
pub use template::{Template, is_blank, text_column, text_of};

/// A row's values, by column.
pub type Cells = Map<String, Value>;

/// What it takes to answer one row.
pub struct Document(Work);

enum Work {
    /// Its text is empty.
    Done(Box<Generation>),
    Whole(Box<Request>),
    Split(Box<Split>),
}

struct Split {
    recipe: Arc<Recipe>,
    cells: Cells,
    options: Options,
    /// The one that is split.
    column: String,
    /// In bytes.
    chunks: Vec<Range<usize>>,
}

impl From<Request> for Document {
    fn from(request: Request) -> Self {
        Self(Work::Whole(Box::new(request)))
    }
}

impl Document {
    /// How many requests it takes.
    pub fn requests(&self) -> usize {
        match &self.0 {
            Work::Done(_) => 0,
            Work::Whole(_) => 1,
            Work::Split(split) => split.chunks.len(),
        }
    }

    /// The prompt of one of those as the model would read it, and the number of its tokens.
    pub fn prompt(&self, engine: &Engine, index: usize) -> Result<(String, usize), Error> {
        let tokens = Prepared::new(engine, &self.request(index)?)?.first_attempt()?.prompt().to_vec();
        Ok((engine.0.tokenizer.decode_prompt(&tokens), tokens.len()))
    }

    fn request(&self, index: usize) -> Result<Request, Error> {
        match &self.0 {
            Work::Done(_) => Err(Error::Internal("an empty text needs no request".to_owned())),
            Work::Whole(request) => Ok((**request).clone()),
            Work::Split(split) => {
                let cells = recipe::with_text(&split.cells, &split.column, &split.text()[split.chunks[index].clone()]);
                split.recipe.request(&cells, &split.options)
            }
        }
    }

    /// Takes the answers to all its requests, in their order.
    fn finish(self, mut answers: Vec<Generation>) -> Result<Generation, Error> {
        match self.0 {
            Work::Done(generation) => Ok(*generation),
            Work::Whole(_) => answers.pop().ok_or_else(|| Error::Internal("a request had no answer".to_owned())),
            Work::Split(split) => {
                let (text, mut counted) = (split.text(), (0, 0));
                let chunk = |(bytes, answer): (&Range<usize>, Generation)| {
                    counted = (bytes.start, counted.1 + text[counted.0..bytes.start].chars().count());
                    let end = counted.1 + text[bytes.clone()].chars().count();
                    merge::Chunk {
                        span: Span { context: split.column.clone(), start: counted.1, end },
                        bytes: bytes.clone(),
                        answer,
                    }
                };
                let chunks = Vec::from_iter(split.chunks.iter().zip(answers).map(chunk));
                merge::merge(text, &chunks, &split.recipe.checks(&split.cells)?)
            }
        }
    }

    /// Says which chunk a failure is of.
    fn failure(&self, index: usize, error: Error) -> Error {
        match &self.0 {
            Work::Split(split) => Error::Chunk { number: index + 1, of: split.chunks.len(), cause: Box::new(error) },
            _ => error,
        }
    }
}

impl Split {
    fn text(&self) -> &str {
        self.cells[&self.column].as_str().unwrap_or_default()
    }
}
