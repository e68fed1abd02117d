//! The passages of a text, for `x-quote-of`.
//!
//! The text's suffixes are sorted once, in linear time. Those that go on as a string has so far are then a range, which
//! each character narrows by a binary search. A suffix from which no passage is long enough is left out, so no range is
//! a dead end.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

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
        let ((text, sorted), window) = (quote.source.suffixes(), Window { min, max, floor: quote.floor });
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
        (count > 0 && length < self.window.max).then_some(rest.start..rest.start + count)
    }

    /// The characters among `codes` with which some passage goes on, in order.
    pub fn next_characters(
        &self,
        mut among: Range<u32>,
        length: u64,
        codes: RangeInclusive<u32>,
    ) -> impl Iterator<Item = char> {
        let mut least = *codes.start();
        std::iter::from_fn(move || {
            among.start += self.before(&among, length, least);
            let next = self.text[self.starts[among.clone().next()? as usize] as usize + length as usize];
            least = u32::from(next) + 1;
            (length < self.window.max && codes.contains(&next.into())).then_some(next)
        })
    }

    /// Whether the string may end after `length` characters.
    pub fn is_match(&self, among: Range<u32>, length: u64) -> bool {
        length >= self.window.min
            && Quote::is_substantial(self.written(&among, length).iter().copied(), self.window.floor)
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
fn usable_starts(text: &[char], sorted: &[u32], Window { min, max, floor }: Window) -> Arc<[u32]> {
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
        min.max((end - start) as u64) <= max.min((text.len() - start) as u64)
    };
    sorted.iter().copied().filter(is_usable).collect()
}
