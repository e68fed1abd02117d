//! The rest of one value, with no mask. It shows what the model wanted where the mask overruled it.

use std::sync::Arc;

use turnstile_mask::{TokenId, Vocab};

use super::{Advance, Constraint, FreeReader, Next, Output, Role, nothing_to_roll_back};
use crate::meaning::{Wanted, value_end};
use crate::{Error, Finish};

#[derive(Clone)]
pub(crate) struct FreeValue {
    vocab: Vocab,
    mask: Arc<[u32]>,
    /// The document, from its start.
    text: Vec<u8>,
    /// Where the value starts. The first token may begin before that.
    start: usize,
    /// For a call in a dialect.
    reader: Option<FreeReader>,
    /// The length of the text, and the reader, before each token.
    trail: Vec<(usize, Option<FreeReader>)>,
}

impl FreeValue {
    pub(crate) fn new(vocab: &Vocab, mask: &Arc<[u32]>, text: &[u8], start: usize, reader: Option<FreeReader>) -> Self {
        Self { vocab: vocab.clone(), mask: Arc::clone(mask), text: text.to_vec(), start, reader, trail: Vec::new() }
    }

    fn value(&self) -> &[u8] {
        self.text.get(self.start..).unwrap_or_default()
    }
}

impl Constraint for FreeValue {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<Next, Error> {
        mask.copy_from_slice(&self.mask);
        self.reader.iter().for_each(|reader| reader.allow_controls(mask));
        // The rest of a copy of the schema would take many steps, and tell nothing.
        let is_copy = self.value().contains(&b':') && Wanted::read(self.value(), false).says_nothing();
        Ok(if is_copy || value_end(self.value()).is_some() { Next::Finished(Finish::Stop) } else { Next::Choice })
    }

    fn advance(&mut self, token: TokenId) -> Result<Advance, Error> {
        if self.reader.as_ref().map_or(self.vocab.bytes(token).is_empty(), |reader| !reader.takes(token)) {
            return Ok(Advance::Finished(Finish::Stop));
        }
        self.trail.push((self.text.len(), self.reader.clone()));
        match &mut self.reader {
            Some(reader) => reader.read(token, &mut self.text),
            None => self.text.extend_from_slice(self.vocab.bytes(token)),
        }
        Ok(Advance::Wrote(token, Role::Answer))
    }

    fn rollback(&mut self, tokens: usize) -> Result<(), Error> {
        for _ in 0..tokens {
            let (length, reader) = self.trail.pop().ok_or_else(nothing_to_roll_back)?;
            self.text.truncate(length);
            self.reader = reader;
        }
        Ok(())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }

    /// The value, and whatever its last token brought after it.
    fn output(&self) -> Output {
        Output::of_text(self.value())
    }

    fn stable_output(&mut self, _closes_within: Option<usize>) -> Output {
        Output::default()
    }
}
