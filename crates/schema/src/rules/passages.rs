//! The passages of a text, for `x-quote-of`.
//!
//! The text's suffixes are sorted once, in linear time. Those that go on as a string has so far are then a range, which
//! each character narrows by a binary search. A suffix from which no passage is long enough is left out, so no range is
//! a dead end. With whole words, a passage starts and ends only at the edges of words, and a step is taken only if such an
//! end is still within reach.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use turnstile_input::internal::is_inside_a_word;

use super::{Dfa, Language, Tally};
use crate::pattern::{Quote, Source, Window};
use crate::string_set::StringSet;

/// The most strings that a search looks at, and the most characters that it gives in all.
const MAX_SEARCH: usize = 4_000_000;

/// The passages of one text that lie within a length window.
#[derive(Debug)]
pub struct Passages {
    text: Arc<[char]>,
    /// Offsets in the text, in the order of what follows them.
    starts: Arc<[u32]>,
    window: Window,
}

impl Passages {
    pub(crate) fn new(quote: &Quote, min: u64, max: u64) -> Self {
        let window = Window { min, max, floor: quote.floor, has_whole_words: quote.has_whole_words };
        let (text, sorted) = quote.source.suffixes();
        let starts = quote.source.starts.get(window, || {
            let starts = usable_starts(text, sorted, window);
            let bytes = size_of_val(&*starts);
            (starts, bytes)
        });
        Self { text: Arc::clone(text), starts, window }
    }

    /// The range before the first character.
    #[inline]
    pub fn all(&self) -> Range<u32> {
        0..self.starts.len() as u32
    }

    /// No passage has fewer characters than this.
    pub fn least(&self) -> u64 {
        self.window.min.max(self.window.floor as u64)
    }

    /// How many of a range's suffixes go on, after `length` characters, with nothing or with less than `code`.
    #[inline]
    fn before(&self, among: &Range<u32>, length: u64, code: u32) -> u32 {
        let is_less =
            |&start: &u32| self.text.get(start as usize + length as usize).is_none_or(|&c| u32::from(c) < code);
        self.starts[among.start as usize..among.end as usize].partition_point(is_less) as u32
    }

    /// The range after one more character, unless no passage goes on with it.
    #[inline]
    pub fn step(&self, among: Range<u32>, length: u64, character: char) -> Option<Range<u32>> {
        let rest = among.start + self.before(&among, length, character.into())..among.end;
        let count = self.before(&rest, length, u32::from(character) + 1);
        let among = rest.start..rest.start + count;
        (count > 0 && length < self.window.max && self.can_end_from(&among, length + 1)).then_some(among)
    }

    /// Whether some passage of a range ends after `length` characters or later.
    #[inline]
    fn can_end_from(&self, among: &Range<u32>, length: u64) -> bool {
        let can_end = |&start: &u32| has_a_word_end(&self.text, start as usize, length.max(1), self.window.max);
        !self.window.has_whole_words || self.starts[among.start as usize..among.end as usize].iter().any(can_end)
    }

    /// The characters among `codes` with which some passage goes on, in order.
    pub fn next_characters(
        &self,
        mut among: Range<u32>,
        length: u64,
        codes: RangeInclusive<u32>,
    ) -> impl Iterator<Item = char> {
        let (mut least, all) = (*codes.start(), among.clone());
        let characters = std::iter::from_fn(move || {
            among.start += self.before(&among, length, least);
            let next = self.text[self.starts[among.clone().next()? as usize] as usize + length as usize];
            least = u32::from(next) + 1;
            (length < self.window.max && codes.contains(&next.into())).then_some(next)
        });
        characters.filter(move |&next| !self.window.has_whole_words || self.step(all.clone(), length, next).is_some())
    }

    /// Whether the string may end after `length` characters.
    pub fn is_match(&self, among: Range<u32>, length: u64) -> bool {
        length >= self.window.min
            && Quote::is_substantial(self.written(&among, length).iter().copied(), self.window.floor)
            && (!self.window.has_whole_words || length == 0 || self.ends_a_word(among, length))
    }

    /// It looks at one suffix for each character that follows.
    fn ends_a_word(&self, mut among: Range<u32>, length: u64) -> bool {
        while let Some(first) = among.clone().next() {
            let end = self.starts[first as usize] as usize + length as usize;
            if is_a_word_end(&self.text, end) {
                return true;
            }
            among.start += self.before(&among, length, self.text.get(end).map_or(0, |&next| u32::from(next) + 1));
        }
        false
    }

    fn written(&self, among: &Range<u32>, length: u64) -> &[char] {
        &self.text[self.starts[among.start as usize] as usize..][..length as usize]
    }

    /// Counts the different passages, up to `cap`.
    pub(crate) fn count(&self, cap: u64) -> Tally {
        let mut at_least = 0;
        let exact = self.search(None, |_| {
            at_least += 1;
            at_least < cap
        });
        Tally { at_least, exact }
    }

    /// The different passages that are in `language`, unless they are too many to list. They are passages of `source`.
    pub(crate) fn within(&self, language: &Language, source: &Source) -> Option<StringSet> {
        source.listed.get((self.window, [language.dfa.id(), language.min, language.max]), || {
            let (mut found, mut characters) = (Vec::new(), 0);
            let is_whole = self.search(Some(language), |passage| {
                found.push(String::from_iter(passage));
                characters += passage.len();
                characters <= MAX_SEARCH
            });
            if !is_whole {
                return (None, 0);
            }
            found.sort_unstable();
            let listed = StringSet::shared(&Vec::from_iter(found.iter().map(String::as_str)));
            let bytes = listed.heap_size();
            (Some(listed), bytes)
        })
    }

    /// Hands over each different passage for as long as `wants_more`, and says whether that was all of them.
    fn search(&self, language: Option<&Language>, mut wants_more: impl FnMut(&[char]) -> bool) -> bool {
        let start = language.map_or(Dfa::DEAD, |language| language.dfa.start());
        let mut pending = Vec::from_iter((!self.starts.is_empty()).then(|| (self.all(), 0, start)));
        for _ in 0..MAX_SEARCH {
            let Some((among, length, state)) = pending.pop() else { return true };
            if language.is_none_or(|language| language.is_match(state, length))
                && self.is_match(among.clone(), length)
                && !wants_more(self.written(&among, length))
            {
                return false;
            }
            for character in self.next_characters(among.clone(), length, 0..=u32::MAX) {
                let next = language.map_or(state, |language| language.dfa.step(state, character));
                if language.is_none_or(|language| language.is_open(next, length + 1))
                    && let Some(among) = self.step(among.clone(), length, character)
                {
                    pending.push((among, length + 1, next));
                }
            }
        }
        false
    }

    pub(super) fn heap_size(&self) -> usize {
        size_of_val(&*self.text) + size_of_val(&*self.starts)
    }
}

/// Those of the `sorted` suffixes at which some passage within the window starts.
fn usable_starts(text: &[char], sorted: &[u32], Window { min, max, floor, has_whole_words }: Window) -> Arc<[u32]> {
    // The first character from each offset on that is not white space. Past the end there is none.
    let mut solid = vec![text.len(); text.len() + 2];
    for (offset, character) in text.iter().enumerate().rev() {
        solid[offset] = if character.is_whitespace() { solid[offset + 1] } else { offset };
    }
    let is_usable = |&start: &u32| {
        let (start, first) = (start as usize, solid[start as usize]);
        let second = solid[first + 1];
        let end = match floor {
            0 => start,
            1 => first + 1,
            3.. if second == first + 1 => solid[second + 1] + 1,
            _ => second + 1,
        };
        let least = min.max((end - start) as u64);
        let starts_a_word = || first == start && (start == 0 || !is_inside_a_word(text[start - 1], text[start]));
        least <= max.min((text.len() - start) as u64)
            && (!has_whole_words || (starts_a_word() && has_a_word_end(text, start, least.max(1), max)))
    };
    sorted.iter().copied().filter(is_usable).collect()
}

fn is_a_word_end(text: &[char], end: usize) -> bool {
    !text[end - 1].is_whitespace() && text.get(end).is_none_or(|&next| !is_inside_a_word(text[end - 1], next))
}

/// Whether a passage from `start` of `least` to `most` characters can end with a word.
fn has_a_word_end(text: &[char], start: usize, least: u64, most: u64) -> bool {
    (least..=most.min((text.len() - start) as u64)).any(|length| is_a_word_end(text, start + length as usize))
}
