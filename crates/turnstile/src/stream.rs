//! One request, a pass at a time, with the text that each pass adds.

use crate::{Batch, Engine, Error, Generation, Request};

/// What [`Engine::generate_streaming`] runs on, for a caller that wants to pull.
#[derive(Debug)]
pub struct Stream {
    batch: Batch,
    /// Whether the masks alone make the text valid.
    is_live: bool,
    streamed: usize,
}

impl Stream {
    /// Checks the request.
    pub fn new(engine: &Engine, request: &Request) -> Result<Self, Error> {
        let mut batch = engine.batch();
        batch.add(request)?;
        Ok(Self { batch, is_live: request.streams(), streamed: 0 })
    }

    /// The next piece of the document, which may be empty, and with the last piece the result.
    pub fn step(&mut self) -> (String, Option<Result<Generation, Error>>) {
        let result = self.batch.step().map(|(_, result)| result);
        let text = match &result {
            Some(Ok(generation)) => &generation.text,
            _ if !self.is_live => "",
            Some(Err(error)) => error.generation().map_or("", |generation| &generation.text),
            None => self.batch.lasting_text(0),
        };
        let piece = text.get(self.streamed..).unwrap_or_default().to_owned();
        self.streamed += piece.len();
        (piece, result)
    }
}
