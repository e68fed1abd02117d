//! `x-quote-of` as a condition on a string.
//!
//! Only literal passages are generated. The door check also takes those that differ in case or white space, so a
//! negation has to keep clear of them too.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use turnstile_input::internal::{is_of_whole_words, occurrences};

use crate::recent::Recent;
use crate::string_set::StringSet;

/// A text that is quoted. It lives with its context, and what is derived from it is worked out when it is first needed.
pub(crate) struct Source {
    /// A number that no other text of this process has.
    pub id: u64,
    text: Arc<str>,
    loose: OnceLock<String>,
    suffixes: OnceLock<(Arc<[char]>, Vec<u32>)>,
    /// The sorted suffixes at which some passage within a window starts.
    pub starts: Recent<Window, Arc<[u32]>>,
    /// The passages within a window that are in a language, unless they are too many. The language is known by its
    /// automaton, and its fewest and most characters.
    pub listed: Recent<(Window, [u64; 3]), Option<StringSet>>,
}

/// The bounds on a passage's characters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Window {
    pub min: u64,
    pub max: u64,
    /// As [`Quote::floor`].
    pub floor: usize,
    pub has_whole_words: bool,
}

#[derive(Clone)]
pub(crate) struct Quote {
    pub source: Arc<Source>,
    /// The fewest characters, at most 3, with a run of white space counted as one and none counted at the ends.
    pub floor: usize,
    /// Whether it starts and ends neither inside a word nor with white space.
    pub has_whole_words: bool,
}

impl Source {
    pub(crate) fn new(text: &Arc<str>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let suffix_bytes = text.len() * size_of::<u32>();
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            text: Arc::clone(text),
            loose: OnceLock::new(),
            suffixes: OnceLock::new(),
            starts: Recent::new(suffix_bytes),
            listed: Recent::new(suffix_bytes),
        }
    }

    /// The characters, and their offsets in the order of the suffixes that start there.
    pub(crate) fn suffixes(&self) -> &(Arc<[char]>, Vec<u32>) {
        self.suffixes.get_or_init(|| {
            // UTF-8 sorts as its characters do, so the suffixes that start inside a character are simply dropped.
            let mut by_byte = vec![None; self.text.len()];
            for ((byte, _), offset) in self.text.char_indices().zip(0..) {
                by_byte[byte] = Some(offset);
            }
            let sorted = suffix::SuffixTable::new(&*self.text);
            (self.text.chars().collect(), sorted.table().iter().filter_map(|&byte| by_byte[byte as usize]).collect())
        })
    }
}

impl Quote {
    /// `None` for a passage that is not literal.
    pub(crate) fn holds(&self, text: &str) -> Option<bool> {
        if !Self::is_substantial(text.chars(), self.floor) {
            Some(false)
        } else if self.is_literal(text) {
            Some(true)
        } else {
            let source = self.source.loose.get_or_init(|| loose(&self.source.text));
            (!source.contains(&loose(text))).then_some(false)
        }
    }

    fn is_literal(&self, text: &str) -> bool {
        let source = &*self.source.text;
        match self.has_whole_words {
            true => text.trim() == text && occurrences(source, text).any(|bytes| is_of_whole_words(source, &bytes)),
            false => source.contains(text),
        }
    }

    /// Whether a text reaches a floor.
    pub(crate) fn is_substantial(text: impl Iterator<Item = char>, floor: usize) -> bool {
        // A gap between two other characters makes three, however wide it is.
        let mut body = text.skip_while(|character| character.is_whitespace());
        floor == 0 || body.by_ref().skip(floor - 1).any(|character| !character.is_whitespace())
    }
}

fn loose(text: &str) -> String {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    words.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}
