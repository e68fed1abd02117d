//! `x-quote-of` as a condition on a string.
//!
//! Only literal passages are generated. The door check also takes those that differ in case or white space, so a
//! negation has to keep clear of them too.

use std::sync::{Arc, OnceLock};

/// A text that is quoted. What is derived from it is worked out once, when it is first needed.
pub(crate) struct Source {
    text: Arc<str>,
    loose: OnceLock<String>,
    suffixes: OnceLock<(Arc<[char]>, Vec<u32>)>,
}

#[derive(Clone)]
pub(crate) struct Quote {
    pub source: Arc<Source>,
    /// The fewest characters, at most 3, with a run of white space counted as one and none counted at the ends.
    pub floor: usize,
}

impl Source {
    pub(crate) fn new(text: Arc<str>) -> Self {
        Self { text, loose: OnceLock::new(), suffixes: OnceLock::new() }
    }

    /// The characters, and their offsets in the order of the suffixes that start there.
    pub(crate) fn suffixes(&self) -> &(Arc<[char]>, Vec<u32>) {
        self.suffixes.get_or_init(|| {
            // UTF-8 sorts as its characters do, so the suffixes that start inside a character are simply dropped.
            let mut by_byte = vec![None; self.text.len()];
            self.text.char_indices().zip(0..).for_each(|((byte, _), offset)| by_byte[byte] = Some(offset));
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
        } else if self.source.text.contains(text) {
            Some(true)
        } else {
            let source = self.source.loose.get_or_init(|| loose(&self.source.text));
            (!source.contains(&loose(text))).then_some(false)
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
