//! One sequence's place in a syntax. [`Matcher`](crate::Matcher) documents its methods.

use std::sync::{Arc, Mutex};

use turnstile_vocab::TokenId;
use turnstile_vocab::internal::allow;

use super::reader::{Place, Reader};
use super::{Learned, TextGrammar, lock};
use crate::MatchError;
use crate::budget::MAX_NESTING;
use crate::machine::Store;
use crate::matcher::{MAX_DOCUMENT_BYTES, first_crossing};

/// The most memory for the states of one grammar, which only a long text in a very ambiguous one comes near.
const MAX_STATE_BYTES: usize = 1 << 30;
/// A grammar can force a very long text.
const MAX_FORCED_BYTES: usize = 1 << 16;

#[derive(Clone)]
pub(crate) struct TextMatcher {
    pub grammar: Arc<TextGrammar>,
    learned: Arc<Mutex<Learned>>,
    stores: Vec<Store>,
    text: Vec<u8>,
    /// The state at the start, and after each token.
    trail: Vec<Step>,
}

#[derive(Clone)]
struct Step {
    place: Place,
    text_length: usize,
    is_complete: bool,
    has_ended: bool,
}

impl TextMatcher {
    pub(crate) fn new(grammar: Arc<TextGrammar>) -> Self {
        let (learned, mut stores) = (grammar.learned(), Vec::new());
        let mut reader = Reader { grammar: &grammar, learned: lock(&learned), stores: &mut stores };
        let place = reader.start();
        let trail = vec![Step { is_complete: reader.is_complete(&place), place, text_length: 0, has_ended: false }];
        drop(reader);
        Self { grammar, learned, stores, text: Vec::new(), trail }
    }

    fn now(&self) -> &Step {
        &self.trail[self.trail.len() - 1]
    }

    /// With the current state.
    fn reader(&mut self) -> (Reader<'_>, &Step) {
        (
            Reader { grammar: &self.grammar, learned: lock(&self.learned), stores: &mut self.stores },
            &self.trail[self.trail.len() - 1],
        )
    }

    pub(crate) fn fill_mask(&mut self, mask: &mut [u32]) {
        let (mut reader, now) = self.reader();
        if now.has_ended {
            mask.fill(0);
        } else {
            reader.fill(&now.place, mask);
        }
        if now.is_complete {
            reader.grammar.vocab.end_ids().iter().for_each(|&id| allow(mask, id));
        }
    }

    pub(crate) fn advance(&mut self, token: TokenId) -> Result<(), MatchError> {
        if self.now().is_complete && self.grammar.vocab.end_ids().contains(&token) {
            self.trail.push(Step { has_ended: true, ..self.now().clone() });
            return Ok(());
        } else if self.text.len() > MAX_DOCUMENT_BYTES {
            return Err(MatchError::TooLong { limit: MAX_DOCUMENT_BYTES });
        }
        let mut reader = Reader { grammar: &self.grammar, learned: lock(&self.learned), stores: &mut self.stores };
        if reader.learned.recognizer.heap_size() > MAX_STATE_BYTES {
            return Err(MatchError::TooAmbiguous { limit: MAX_STATE_BYTES });
        }
        let now = &self.trail[self.trail.len() - 1];
        let taken = if now.has_ended { None } else { reader.take(&now.place, token) };
        let (place, text) = taken.ok_or(MatchError::NotAllowed { token, offset: self.text.len() })?;
        self.text.extend_from_slice(text);
        self.trail.push(Step {
            is_complete: reader.is_complete(&place),
            place,
            text_length: self.text.len(),
            has_ended: false,
        });
        Ok(())
    }

    pub(crate) fn advance_bytes(&mut self, bytes: &[u8]) -> bool {
        let (mut reader, now) = self.reader();
        let Some(place) = reader.read(&now.place, bytes).and_then(|place| reader.settle(place)) else { return false };
        let step = Step {
            is_complete: reader.is_complete(&place),
            place,
            text_length: now.text_length + bytes.len(),
            has_ended: false,
        };
        drop(reader);
        self.text.extend_from_slice(bytes);
        self.trail.push(step);
        true
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.now().is_complete
    }

    pub(crate) fn is_too_deep(&self) -> bool {
        self.now().place.json.iter().any(|strand| strand.cursor.deepest > MAX_NESTING)
    }

    /// Whether anything but an end id can come next.
    pub(crate) fn can_go_on(&mut self) -> bool {
        let (mut reader, now) = self.reader();
        !now.has_ended && (reader.takes_a_control(&now.place) || reader.two_next_bytes(&now.place)[0].is_some())
    }

    pub(crate) fn offers_several_bytes(&mut self) -> bool {
        let (mut reader, now) = self.reader();
        reader.two_next_bytes(&now.place)[1].is_some()
    }

    pub(crate) fn forced_bytes(&mut self) -> Vec<u8> {
        let (mut reader, now) = self.reader();
        let (mut place, mut forced) = (now.place.clone(), Vec::new());
        while forced.len() < MAX_FORCED_BYTES
            && !reader.is_complete(&place)
            && !reader.takes_a_control(&place)
            && let [Some(byte), None] = reader.two_next_bytes(&place)
            && !(place.strips_space && byte == b' ')
            && let Some(next) = reader.step(&place, byte)
        {
            forced.push(byte);
            place = next;
        }
        forced
    }

    pub(crate) fn settled_bytes(&mut self, forced: &[u8]) -> usize {
        let (mut reader, now) = self.reader();
        let (trie, end) = (reader.grammar.vocab.trie(), reader.read(&now.place, forced));
        end.map_or(0, |end| first_crossing(trie, forced, |node| !reader.try_below(node, &end, &mut |_| false)))
    }

    pub(crate) fn completion(&mut self, max_bytes: usize) -> Option<Vec<TokenId>> {
        let (mut reader, now) = self.reader();
        if now.is_complete { Some(Vec::new()) } else { reader.completion(&now.place, max_bytes) }
    }

    /// Goes back to when it had `kept` tokens.
    pub(crate) fn keep(&mut self, kept: usize) {
        self.trail.truncate(kept + 1);
        self.text.truncate(self.now().text_length);
    }

    pub(crate) fn token_count(&self) -> usize {
        self.trail.len() - 1
    }

    pub(crate) fn text(&self) -> &[u8] {
        &self.text
    }
}

impl Reader<'_> {
    /// The first two of the bytes that can come next.
    fn two_next_bytes(&mut self, place: &Place) -> [Option<u8>; 2] {
        let mut bytes = self
            .next_bytes(place)
            .iter()
            .filter(|&byte| self.step(place, byte).and_then(|next| self.settle(next)).is_some());
        [bytes.next(), bytes.next()]
    }

    fn takes_a_control(&mut self, place: &Place) -> bool {
        self.grammar.controls.iter().any(|control| self.take(place, control.id).is_some())
    }
}
