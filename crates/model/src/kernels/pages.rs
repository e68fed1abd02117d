//! One layer's keys and values for one sequence, in pages that sequences with a common prefix share.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::simd::{Float, LANES};

/// The tokens in a page, which are also the numbers in a line.
pub(crate) const PAGE: usize = 2 * LANES;

/// How keys and values are stored.
pub(crate) trait Element: Float {
    fn convert(values: &[f32], into: &mut [Self]);
}

impl Element for f32 {
    fn convert(values: &[f32], into: &mut [Self]) {
        into.copy_from_slice(values);
    }
}

impl Element for f16 {
    fn convert(values: &[f32], into: &mut [Self]) {
        into.convert_from_f32_slice(values);
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Line<E>(pub [[E; LANES]; 2]);

/// In a page, each head has a line of keys for each dimension, with a token to a lane. Its values follow: for each 32
/// dimensions, a line for each token. Both halves of attention are then sums of whole lines.
pub(crate) struct Pages<E> {
    heads: usize,
    head_size: usize,
    /// There are gaps where a window has moved on.
    pages: Vec<Option<Arc<[Line<E>]>>>,
}

impl<E: Element> Pages<E> {
    pub(crate) fn new(heads: usize, head_size: usize) -> Self {
        Self { heads, head_size, pages: Vec::new() }
    }

    /// The memory of the pages for `len` tokens.
    pub(crate) fn bytes(&self, len: usize) -> usize {
        len.div_ceil(PAGE) * self.heads * self.head_lines() * size_of::<Line<E>>()
    }

    /// The first `len` tokens. Nothing is copied until one of the two writes to a page that both hold.
    pub(crate) fn prefix(&self, len: usize) -> Self {
        Self { pages: self.pages[..len.div_ceil(PAGE)].to_vec(), ..*self }
    }

    /// Lets go of the pages whose tokens are not needed.
    pub(crate) fn retain(&mut self, is_needed: impl Fn(Range<usize>) -> bool) {
        for (index, page) in self.pages.iter_mut().enumerate() {
            page.take_if(|_| !is_needed(index * PAGE..(index + 1) * PAGE));
        }
    }

    pub(crate) fn held_tokens(&self) -> usize {
        self.pages.iter().flatten().count() * PAGE
    }

    /// The places for the tokens at `positions`, which start at most one after the last, by page and by head.
    pub(super) fn slots(&mut self, positions: Range<usize>) -> impl Iterator<Item = Slots<'_, E>> {
        let (&Self { heads, head_size, .. }, head_lines) = (&*self, self.head_lines());
        let pages = positions.start / PAGE..positions.end.div_ceil(PAGE);
        self.pages.resize(self.pages.len().max(pages.end), None);
        self.pages[pages.clone()].iter_mut().zip(pages).flat_map(move |(page, index)| {
            let empty = || std::iter::repeat_n(Line::default(), heads * head_lines).collect();
            let positions = positions.start.max(index * PAGE)..positions.end.min((index + 1) * PAGE);
            Arc::make_mut(page.get_or_insert_with(empty)).chunks_mut(head_lines).enumerate().map(
                move |(head, lines)| {
                    let (keys, values) = lines.split_at_mut(head_size);
                    Slots { head, positions: positions.clone(), keys, values }
                },
            )
        })
    }

    #[inline(always)]
    pub(super) fn keys(&self, page: usize, head: usize) -> &[Line<E>] {
        &self.pages[page].as_deref().unwrap_or_default()[head * self.head_lines()..][..self.head_size]
    }

    /// The dimensions from `first`, a multiple of 32.
    #[inline(always)]
    pub(super) fn values(&self, page: usize, head: usize, first: usize) -> &[Line<E>] {
        &self.pages[page].as_deref().unwrap_or_default()[head * self.head_lines() + self.head_size + first..][..PAGE]
    }

    #[inline(always)]
    fn head_lines(&self) -> usize {
        self.head_size + self.head_size.next_multiple_of(PAGE)
    }
}

/// The places of some tokens in one head of one page.
pub(super) struct Slots<'a, E> {
    pub head: usize,
    pub positions: Range<usize>,
    keys: &'a mut [Line<E>],
    values: &'a mut [Line<E>],
}

impl<E: Element> Slots<'_, E> {
    pub(super) fn set(&mut self, position: usize, key: &[f32], value: &[f32]) {
        let slot = position % PAGE;
        for (key, lines) in key.chunks(PAGE).zip(self.keys.chunks_mut(PAGE)) {
            let mut converted = [E::default(); PAGE];
            E::convert(key, &mut converted[..key.len()]);
            for (line, number) in lines.iter_mut().zip(converted) {
                line.0.as_flattened_mut()[slot] = number;
            }
        }
        for (value, lines) in value.chunks(PAGE).zip(self.values.chunks_mut(PAGE)) {
            E::convert(value, &mut lines[slot].0.as_flattened_mut()[..value.len()]);
        }
    }
}

impl<E> fmt::Debug for Pages<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} pages", self.pages.len())
    }
}
