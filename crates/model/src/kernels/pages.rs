//! One layer's keys and values for one sequence, in pages that sequences with a common prefix share.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::simd::{LANES, Simd};

/// The tokens in a page, which are also the numbers in a line.
pub(crate) const PAGE: usize = 2 * LANES;

/// How keys and values are stored.
pub(crate) trait Element: Copy + Default + Send + Sync {
    fn convert(values: &[f32], into: &mut [Self]);
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> S::Floats;
}

impl Element for f32 {
    fn convert(values: &[f32], into: &mut [Self]) {
        into.copy_from_slice(values);
    }

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> S::Floats {
        simd.load(values)
    }
}

impl Element for f16 {
    fn convert(values: &[f32], into: &mut [Self]) {
        into.convert_from_f32_slice(values);
    }

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> S::Floats {
        simd.load_halves(*values)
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

    /// Stores one token, which comes at most one after the last. `entry` is each head's key, then each head's value.
    pub(super) fn set(&mut self, position: usize, entry: &[f32]) {
        let (head_size, head_lines, slot) = (self.head_size, self.head_lines(), position % PAGE);
        if position / PAGE == self.pages.len() {
            self.pages.push(None);
        }
        let empty = || std::iter::repeat_n(Line::default(), self.heads * head_lines).collect();
        let page = Arc::make_mut(self.pages[position / PAGE].get_or_insert_with(empty));
        let (keys, values) = entry.split_at(self.heads * head_size);
        for (head, lines) in page.chunks_mut(head_lines).enumerate() {
            let (key_lines, value_lines) = lines.split_at_mut(head_size);
            for (key, lines) in keys[head * head_size..][..head_size].chunks(PAGE).zip(key_lines.chunks_mut(PAGE)) {
                let mut converted = [E::default(); PAGE];
                E::convert(key, &mut converted[..key.len()]);
                for (line, number) in lines.iter_mut().zip(converted) {
                    line.0.as_flattened_mut()[slot] = number;
                }
            }
            for (value, lines) in values[head * head_size..][..head_size].chunks(PAGE).zip(value_lines.chunks_mut(PAGE))
            {
                E::convert(value, &mut lines[slot].0.as_flattened_mut()[..value.len()]);
            }
        }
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

impl<E> fmt::Debug for Pages<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} pages", self.pages.len())
    }
}
