//! Calls that a model writes in its family's own syntax, such as XML.
//!
//! A [`Reader`] turns each byte into the JSON that it stands for, and the matcher of the call's schema takes that or refuses it. So
//! arguments are held to every keyword exactly as JSON is, and all that comes later sees only JSON.

mod marks;
mod reader;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use turnstile_mask::{MatchError, Matcher, TokenId, Vocab};
use turnstile_model::Dialect;
use turnstile_vocab::internal::{NodeIndex, Trie, allow};
use turnstile_vocab::tokenizer::Tokenizer;

use super::inputs::Inputs;
use super::nothing_to_roll_back;
use crate::Error;
use marks::{FIRST_CONTROL, LAST_BYTES};
use reader::{Reader, Sink};

/// A dialect, with one model's tokens.
pub(crate) struct Spelling {
    dialect: Dialect,
    vocab: Vocab,
    /// Each with the byte that stands for it.
    controls: Vec<(TokenId, [u8; 1])>,
    /// The tokens that stand for their own bytes in a string, and can end no mark.
    plain: Vec<u32>,
    /// All others.
    special: Trie,
}

/// One call's place in a dialect. Its matcher has a token for each piece of JSON, and not for each of the model's.
#[derive(Clone)]
pub(super) struct Spelled {
    spelling: Arc<Spelling>,
    reader: Reader,
    /// The reader, and the count of the matcher's tokens, before each of the model's.
    trail: Vec<(Reader, usize)>,
}

/// Turns tokens into JSON with no schema, to learn what the model wanted.
#[derive(Clone)]
pub(crate) struct FreeReader(Arc<Spelling>, Reader);

/// What holds a call's JSON to its schema.
pub(super) struct Rules<'a> {
    pub matcher: &'a mut Matcher,
    /// There are none unless the tool is custom.
    pub inputs: Option<&'a mut Inputs>,
}

impl Spelling {
    /// `None` if the tokenizer lacks a control token that the dialect needs.
    pub(crate) fn new(dialect: Dialect, tokenizer: &Tokenizer) -> Option<Self> {
        let controls = marks::controls(dialect).map(|(byte, text)| Some((tokenizer.control_id(text)?, [byte])));
        let (controls, vocab) = (controls.collect::<Option<_>>()?, tokenizer.vocab());
        let is_special =
            |byte: &u8| !(b' '..FIRST_CONTROL).contains(byte) || b"\"\\".contains(byte) || LAST_BYTES.contains(byte);
        let (mut plain, mut special) = (vec![0; vocab.mask_words()], Vec::new());
        for token in 0..vocab.width() as TokenId {
            match vocab.bytes(token) {
                [] => {}
                bytes if bytes.iter().any(is_special) => special.push((bytes, token)),
                _ => allow(&mut plain, token),
            }
        }
        Some(Self { dialect, controls, plain, special: Trie::new(special), vocab: vocab.clone() })
    }

    pub(crate) fn allow_controls(&self, mask: &mut [u32]) {
        self.controls.iter().for_each(|&(token, _)| allow(mask, token));
    }

    /// What the reader gets for a token. It is nothing if the token can be no part of a call.
    fn bytes(&self, token: TokenId) -> &[u8] {
        match self.controls.iter().find(|control| control.0 == token) {
            Some((_, byte)) => byte,
            None => Some(self.vocab.bytes(token))
                .filter(|bytes| bytes.iter().all(|&byte| byte < FIRST_CONTROL))
                .unwrap_or_default(),
        }
    }
}

impl Spelled {
    pub(super) fn new(spelling: &Arc<Spelling>) -> Self {
        Self { spelling: Arc::clone(spelling), reader: Reader::new(spelling.dialect), trail: Vec::new() }
    }

    /// For the next call.
    pub(super) fn fresh(&self) -> Self {
        Self::new(&self.spelling)
    }

    pub(super) fn free_reader(&self) -> FreeReader {
        FreeReader(Arc::clone(&self.spelling), self.reader.clone())
    }

    /// In a string, the JSON's own mask settles the plain tokens, which are nearly all. The others are read byte by byte.
    pub(super) fn fill_mask(&self, rules: &mut Rules<'_>, mask: &mut [u32]) -> Result<(), Error> {
        let Spelling { vocab, controls, plain, special, .. } = &*self.spelling;
        if rules.matcher.is_complete() {
            mask.fill(0);
            vocab.end_ids().iter().for_each(|&end| allow(mask, end));
            return Ok(());
        }
        let of_text = rules.trying(|rules| self.reader.clone().enter_text(rules).then(|| rules.fill_mask(mask, vocab)));
        if of_text.transpose()?.is_some() {
            mask.iter_mut().zip(plain).for_each(|(word, plain)| *word &= plain);
            Walk { trie: special, goes_on: |_| true, rules, mask }.below(Trie::ROOT, &self.reader);
            Walk { trie: vocab.trie(), goes_on: Reader::is_holding, rules, mask }.below(Trie::ROOT, &self.reader);
        } else {
            mask.fill(0);
            Walk { trie: vocab.trie(), goes_on: |_| true, rules, mask }.below(Trie::ROOT, &self.reader);
        }
        for &(token, [byte]) in controls {
            if rules.trying(|rules| self.reader.clone().read(byte, rules)) {
                allow(mask, token);
            }
        }
        Ok(())
    }

    pub(super) fn advance(&mut self, rules: &mut Rules<'_>, token: TokenId) -> Result<(), Error> {
        let (bytes, point, mut reader) = (self.spelling.bytes(token), rules.point(), self.reader.clone());
        if bytes.is_empty() || !bytes.iter().all(|&byte| reader.read(byte, rules)) {
            rules.go_back(point);
            return Err(MatchError::NotAllowed { token, offset: rules.matcher.text().len() }.into());
        }
        self.trail.push((std::mem::replace(&mut self.reader, reader), point));
        Ok(())
    }

    pub(super) fn rollback(&mut self, matcher: &mut Matcher, tokens: usize) -> Result<(), Error> {
        let kept = self.trail.len().checked_sub(tokens).ok_or_else(nothing_to_roll_back)?;
        if let Some((reader, point)) = self.trail.drain(kept..).next() {
            self.reader = reader;
            matcher.rollback(matcher.token_count() - point)?;
        }
        Ok(())
    }
}

impl FreeReader {
    /// Whether `token` is text, or one of the dialect's control tokens.
    pub(crate) fn takes(&self, token: TokenId) -> bool {
        !self.0.bytes(token).is_empty()
    }

    /// Adds the JSON for `token`. A byte that has no place in the dialect is added as it is.
    pub(crate) fn read(&mut self, token: TokenId, json: &mut Vec<u8>) {
        for &byte in self.0.bytes(token) {
            if !self.1.read(byte, json) && byte < FIRST_CONTROL {
                json.push(byte);
            }
        }
    }

    /// Lets a `mask` of free text have the dialect's control tokens too.
    pub(crate) fn allow_controls(&self, mask: &mut [u32]) {
        self.0.allow_controls(mask);
    }
}

impl Rules<'_> {
    fn fill_mask(&mut self, mask: &mut [u32], vocab: &Vocab) -> Result<(), Error> {
        self.matcher.fill_mask(mask)?;
        self.inputs.as_mut().map_or(Ok(()), |inputs| inputs.narrow(self.matcher.text(), mask, vocab))
    }
}

impl Sink for Rules<'_> {
    const IS_FREE: bool = false;

    fn write(&mut self, json: &[u8]) -> bool {
        let point = self.point();
        let is_taken = self.matcher.advance_bytes(json)
            && self.inputs.as_mut().is_none_or(|inputs| inputs.admit(self.matcher.text()));
        if !is_taken {
            self.go_back(point);
        }
        is_taken
    }

    fn point(&self) -> usize {
        self.matcher.token_count()
    }

    fn go_back(&mut self, point: usize) {
        // It cannot fail, since it takes back no more than there is.
        _ = self.matcher.rollback(self.matcher.token_count().saturating_sub(point));
    }
}

/// Allows each token of a trie that can be read.
struct Walk<'a, 'r> {
    trie: &'a Trie,
    /// Whether longer tokens are to be looked at.
    goes_on: fn(&Reader) -> bool,
    rules: &'a mut Rules<'r>,
    mask: &'a mut [u32],
}

impl Walk<'_, '_> {
    fn below(&mut self, node: NodeIndex, reader: &Reader) {
        let trie = self.trie;
        for child in trie.child_range(node).filter(|&child| trie.label(child) < FIRST_CONTROL) {
            let (point, mut next) = (self.rules.point(), reader.clone());
            if next.read(trie.label(child), self.rules) {
                trie.tokens_at(child).iter().for_each(|&token| allow(self.mask, token));
                if (self.goes_on)(&next) {
                    self.below(child, &next);
                }
            }
            self.rules.go_back(point);
        }
    }
}
