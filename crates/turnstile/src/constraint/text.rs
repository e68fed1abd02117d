//! Free text, which ends at an end id or before a stop string.

use std::sync::Arc;

use turnstile_mask::{LeadingSpace, TokenId, Vocab};
use turnstile_vocab::internal::allow;

use super::{Advance, Constraint, Next, Output, Role, nothing_to_roll_back};
use crate::{Error, Finish};

/// What a model may write with no schema. Control tokens are in neither mask.
#[derive(Clone)]
pub(crate) struct FreeMasks {
    pub text: Arc<[u32]>,
    pub text_or_end: Arc<[u32]>,
}

impl FreeMasks {
    pub(crate) fn new(vocab: &Vocab) -> Self {
        let mut mask = vec![0; vocab.mask_words()];
        for token in (0..vocab.width() as TokenId).filter(|&token| !vocab.bytes(token).is_empty()) {
            allow(&mut mask, token);
        }
        let text = mask.as_slice().into();
        for &end in vocab.end_ids() {
            allow(&mut mask, end);
        }
        Self { text, text_or_end: mask.into() }
    }
}

#[derive(Clone)]
pub(crate) struct FreeText {
    vocab: Vocab,
    mask: Arc<[u32]>,
    stop_strings: Arc<[String]>,
    /// Without a leading space that is the tokenizer's own.
    text: Vec<u8>,
    /// Where the first stop string starts.
    stop: Option<usize>,
    /// The length of the text, and `stop`, before each token.
    trail: Vec<(usize, Option<usize>)>,
}

impl FreeText {
    /// `mask` is [`FreeMasks::text_or_end`].
    pub(crate) fn new(vocab: &Vocab, mask: &Arc<[u32]>, stop_strings: &[String]) -> Self {
        Self {
            vocab: vocab.clone(),
            mask: Arc::clone(mask),
            stop_strings: stop_strings.into(),
            text: Vec::new(),
            stop: None,
            trail: Vec::new(),
        }
    }

    /// The start of the first stop string that reaches past the first `old` bytes.
    fn find_stop(&self, old: usize) -> Option<usize> {
        let find = |stop: &String| {
            let from = (old + 1).saturating_sub(stop.len());
            Some(from + self.text[from..].windows(stop.len()).position(|window| window == stop.as_bytes())?)
        };
        self.stop_strings.iter().filter_map(find).min()
    }

    /// The start of the longest ending that may yet grow into a stop string.
    fn find_partial_stop(&self) -> Option<usize> {
        let longest = self.stop_strings.iter().map(String::len).max()?;
        let may_grow = |at: &usize| self.stop_strings.iter().any(|stop| stop.as_bytes().starts_with(&self.text[*at..]));
        (self.text.len().saturating_sub(longest)..self.text.len()).find(may_grow)
    }
}

impl Constraint for FreeText {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<Next, Error> {
        mask.copy_from_slice(&self.mask);
        Ok(if self.stop.is_some() { Next::Finished(Finish::Stop) } else { Next::Choice })
    }

    fn advance(&mut self, token: TokenId) -> Result<Advance, Error> {
        if self.vocab.end_ids().contains(&token) {
            return Ok(Advance::Finished(Finish::Stop));
        }
        let mut bytes = self.vocab.bytes(token);
        if self.trail.is_empty() && self.vocab.leading_space() == LeadingSpace::Stripped {
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        }
        let old = self.text.len();
        self.trail.push((old, self.stop));
        self.text.extend_from_slice(bytes);
        self.stop = self.stop.or_else(|| self.find_stop(old));
        Ok(Advance::Wrote(token, Role::Answer))
    }

    fn rollback(&mut self, tokens: usize) -> Result<(), Error> {
        for _ in 0..tokens {
            let (length, stop) = self.trail.pop().ok_or_else(nothing_to_roll_back)?;
            self.text.truncate(length);
            self.stop = stop;
        }
        Ok(())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }

    fn output(&self) -> Output {
        Output::of_text(&self.text[..self.stop.unwrap_or(self.text.len())])
    }

    fn stable_output(&mut self, _closes_within: Option<usize>) -> Output {
        let end = self.stop.or_else(|| self.find_partial_stop());
        Output::of_text(&self.text[..end.unwrap_or(self.text.len())])
    }
}
