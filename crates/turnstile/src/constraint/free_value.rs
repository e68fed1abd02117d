//! The rest of one value, with no mask. It shows what the model wanted where the mask overruled it.

use std::sync::Arc;

use turnstile_mask::{TokenId, Vocab};

use super::{Advance, Constraint, Next, Output, Role, nothing_to_roll_back};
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
    /// The length of the text before each token.
    trail: Vec<usize>,
}

impl FreeValue {
    pub(crate) fn new(vocab: &Vocab, mask: &Arc<[u32]>, text: &[u8], start: usize) -> Self {
        Self { vocab: vocab.clone(), mask: Arc::clone(mask), text: text.to_vec(), start, trail: Vec::new() }
    }

    fn value(&self) -> &[u8] {
        self.text.get(self.start..).unwrap_or_default()
    }
}

impl Constraint for FreeValue {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<Next, Error> {
        mask.copy_from_slice(&self.mask);
        // The rest of a copy of the schema would take many steps, and tell nothing.
        let is_copy = self.value().contains(&b':') && Wanted::read(self.value(), false).says_nothing();
        Ok(if is_copy || value_end(self.value()).is_some() { Next::Finished(Finish::Stop) } else { Next::Choice })
    }

    fn advance(&mut self, token: TokenId) -> Result<Advance, Error> {
        if self.vocab.bytes(token).is_empty() {
            return Ok(Advance::Finished(Finish::Stop));
        }
        self.trail.push(self.text.len());
        self.text.extend_from_slice(self.vocab.bytes(token));
        Ok(Advance::Wrote(token, Role::Answer))
    }

    fn rollback(&mut self, tokens: usize) -> Result<(), Error> {
        for _ in 0..tokens {
            self.text.truncate(self.trail.pop().ok_or_else(nothing_to_roll_back)?);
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
