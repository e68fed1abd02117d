//! The matcher: one sequence's place in a grammar.

use std::borrow::BorrowMut;
use std::fmt;

use turnstile_vocab::internal::{NodeIndex, Trie, allow};
use turnstile_vocab::{LeadingSpace, TokenId};

use crate::machine::{At, Cursor, Kind, Machine, Marks, Phase, Store};
use crate::{Grammar, MatchError};

/// Offsets are 32 bits wide, and a byte of text can leave several entries in the store.
const MAX_DOCUMENT_BYTES: usize = 256 << 20;

/// Follows one document, token by token.
///
/// A clone goes its own way from the same place, and costs a copy of the document's record so far. Rolling back costs
/// no more than what it removes.
#[derive(Clone)]
pub struct Matcher {
    pub(crate) grammar: Grammar,
    store: Store,
    pub(crate) cursor: Cursor,
    /// The state before each token.
    trail: Vec<(Cursor, Marks)>,
    /// How many of the last tokens are end ids.
    ends: usize,
}

impl Matcher {
    pub(crate) fn new(grammar: Grammar) -> Self {
        Self { grammar, store: Store::new(), cursor: Cursor::START, trail: Vec::new(), ends: 0 }
    }

    pub(crate) fn machine(&mut self) -> Machine<'_> {
        Machine::new(&self.grammar.0, &mut self.store)
    }

    /// Overwrites `mask` with the tokens that may come next. There is always at least one.
    ///
    /// The end ids are allowed exactly when the document is complete, and after one of them nothing else is. Control
    /// tokens and padding ids never are.
    pub fn fill_mask(&mut self, mask: &mut [u32]) -> Result<(), MatchError> {
        let vocab = &self.grammar.0.vocab;
        if mask.len() != vocab.mask_words() {
            return Err(MatchError::MaskLength { expected: vocab.mask_words(), found: mask.len() });
        }
        if self.ends > 0 {
            mask.fill(0);
        } else {
            Machine::new(&self.grammar.0, &mut self.store).fill(self.cursor, mask);
        }
        if self.is_complete() {
            for &id in vocab.end_ids().iter() {
                allow(mask, id);
            }
        }
        Ok(())
    }

    /// Takes a token, which has to be one that the mask allows. No mask needs to have been filled.
    pub fn advance(&mut self, token: TokenId) -> Result<(), MatchError> {
        if self.store.text.len() > MAX_DOCUMENT_BYTES {
            return Err(MatchError::TooLong { limit: MAX_DOCUMENT_BYTES });
        }
        let (cursor, marks) = (self.cursor, self.store.marks());
        let bytes = self.grammar.0.vocab.bytes(token);
        if bytes.is_empty() && self.grammar.0.vocab.end_ids().contains(&token) && self.is_complete() {
            self.ends += 1;
        } else if !bytes.is_empty()
            && self.ends == 0
            && let Some(next) = Machine::new(&self.grammar.0, &mut self.store).take(cursor, bytes)
        {
            self.cursor = next;
        } else {
            self.store.truncate(marks);
            return Err(MatchError::NotAllowed { token, offset: self.text().len() });
        }
        self.trail.push((cursor, marks));
        Ok(())
    }

    /// Whether the text so far is a whole, valid document. A number at the top level may be complete and still go on.
    pub fn is_complete(&self) -> bool {
        self.store.is_complete(&self.grammar.0, &self.cursor)
    }

    /// The bytes that every continuation starts with. They may end inside a character.
    pub fn forced_bytes(&mut self) -> Vec<u8> {
        let (cursor, ended) = (self.cursor, self.ends > 0);
        if ended { Vec::new() } else { self.machine().forced_bytes(cursor) }
    }

    /// Whether two bytes can come next, of which neither starts an escape.
    #[doc(hidden)]
    pub fn offers_several_bytes(&mut self) -> bool {
        let cursor = self.cursor;
        self.machine().offers_several_bytes(cursor)
    }

    /// How many of the [`forced_bytes`](Self::forced_bytes) come before the first place where an allowed token could
    /// start and reach past their end.
    ///
    /// Only tokens within that many bytes should be taken unasked. The model may expect the rest to be part of a longer
    /// token, and splitting it there would give it a text that it never saw in training.
    #[doc(hidden)]
    pub fn settled_bytes(&mut self, forced: &[u8]) -> usize {
        let (grammar, cursor) = (self.grammar.clone(), self.cursor);
        let (trie, mut machine) = (grammar.0.vocab.trie(), self.machine());
        let marks = machine.store.marks();
        let settled = machine.read(cursor, forced).map_or(0, |end| {
            let mut starts = forced.len().saturating_sub(grammar.0.tables.longest_token)..forced.len();
            let reaches_past = |&start: &usize| {
                let node = trie.path(&forced[start..]).nth(forced.len() - start - 1);
                node.is_some_and(|node| goes_on(&mut machine, trie, node, end))
            };
            starts.find(reaches_past).unwrap_or(forced.len())
        });
        self.store.truncate(marks);
        settled
    }

    /// Whether the next token can have a say in a value: it starts one or is in one, or follows an item of an array, or
    /// follows a number and a comma, as in `12,480`.
    #[doc(hidden)]
    pub fn is_at_a_value(&self) -> bool {
        let mut outwards = std::iter::successors(Some(self.store.frame(&self.cursor)), |frame| {
            (frame.kind != Kind::Document).then(|| &self.store.frames[frame.parent as usize])
        });
        match self.cursor.phase {
            Phase::Value | Phase::FirstItem | Phase::InString | Phase::InNumber => true,
            Phase::AfterValue => outwards.any(|frame| frame.kind == Kind::Array),
            Phase::Key => matches!(self.text(), [.., b'0'..=b'9', b',']),
            _ => false,
        }
    }

    /// Whether each value that can start with the next byte is one of a list: an enum's, `true`, `false` or `null`.
    #[doc(hidden)]
    pub fn offers_only_choices(&mut self) -> bool {
        let (cursor, mut machine) = (self.cursor, self.machine());
        let marks = machine.store.marks();
        let is_choice = b"\"-0123456789[{".iter().all(|&byte| {
            let Some(next) = machine.step(cursor, byte) else { return true };
            let mut strands = machine.store.strands[next.strands.range()].iter();
            let is_choice = match next.phase {
                Phase::InString => strands.all(|strand| matches!(strand.at, At::Listed(..))),
                Phase::InNumber => strands.all(|strand| machine.rules.numbers[strand.rule as usize].is_list()),
                _ => false,
            };
            machine.store.truncate(marks);
            is_choice
        });
        self.store.truncate(marks);
        is_choice
    }

    /// Whether a string can start with the next byte, and every such string is a passage of a text.
    #[doc(hidden)]
    pub fn offers_quotes(&mut self) -> bool {
        let (cursor, mut machine) = (self.cursor, self.machine());
        let marks = machine.store.marks();
        let is_quote = machine.step(cursor, b'"').is_some_and(|next| {
            machine.store.strands[next.strands.range()].iter().all(|strand| matches!(strand.at, At::Quoted(..)))
        });
        self.store.truncate(marks);
        is_quote
    }

    /// Takes back the last `tokens` tokens.
    pub fn rollback(&mut self, tokens: usize) -> Result<(), MatchError> {
        let taken = self.trail.len();
        let kept = taken.checked_sub(tokens).ok_or(MatchError::RollbackTooFar { requested: tokens, taken })?;
        if let Some(&(cursor, marks)) = self.trail.get(kept) {
            self.cursor = cursor;
            self.store.truncate(marks);
            self.trail.truncate(kept);
            self.ends = self.ends.saturating_sub(tokens);
        }
        Ok(())
    }

    /// The number of tokens taken, end ids included.
    pub fn token_count(&self) -> usize {
        self.trail.len()
    }

    /// The document so far, without a leading space that is the tokenizer's own.
    pub fn text(&self) -> &[u8] {
        match (self.grammar.0.vocab.leading_space(), &self.store.text[..]) {
            (LeadingSpace::Stripped, [b' ', text @ ..]) | (_, text) => text,
        }
    }

    /// The JSON pointer of the value being written. Between values, and in a key, it is that of the array or object.
    pub fn pointer(&self) -> String {
        self.store.pointer(&self.cursor)
    }
}

/// Whether the machine can read the rest of some token below `node`.
fn goes_on(machine: &mut Machine<'_>, trie: &Trie, node: NodeIndex, cursor: Cursor) -> bool {
    trie.child_range(node).any(|child| {
        let marks = machine.store.marks();
        let next = machine.step(cursor, trie.label(child));
        let is_read = next.is_some_and(|next| !trie.tokens_at(child).is_empty() || goes_on(machine, trie, child, next));
        machine.store.truncate(marks);
        is_read
    })
}

/// Fills the masks of a batch: `masks` has one row for each matcher, in their order, as vLLM lays them out.
///
/// The matchers may have different grammars. If the rows do not add up to `masks`, nothing is written.
pub fn fill_masks<M: BorrowMut<Matcher>>(matchers: &mut [M], mut masks: &mut [u32]) -> Result<(), MatchError> {
    let words = |matcher: &M| matcher.borrow().grammar.0.vocab.mask_words();
    let expected = matchers.iter().map(words).sum();
    if masks.len() != expected {
        return Err(MatchError::MaskLength { expected, found: masks.len() });
    }
    matchers.iter_mut().try_for_each(|matcher| {
        let row = masks.split_off_mut(..words(matcher)).unwrap_or_default();
        matcher.borrow_mut().fill_mask(row)
    })
}

impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matcher").field("text", &String::from_utf8_lossy(self.text())).finish_non_exhaustive()
    }
}
