//! Causal attention over pages, for a ragged batch, from the projected rows to the mixed values.

use std::ops::Range;

use candle_core::{Result, Tensor};

use super::pages::{Element, Line, PAGE, Pages};
use super::pool::{Scattered, share};
use super::rows::{exp, for_each_part, normalise};
use super::simd::{Isa, Kernel, LANES, Simd};
use super::{custom_op, with_rows};
use crate::attention::Extras;
use crate::config::AttentionKind;
use crate::rope::Angles;

/// Pages lie anywhere in memory, so the processor cannot tell by itself what is read next.
const KEY_PAGES_AHEAD: usize = 2;
const VALUE_PAGES_AHEAD: usize = 4;

/// One layer's attention in one pass.
pub(crate) struct Attention<'a> {
    pub isa: Isa,
    pub kind: &'a AttentionKind,
    pub extras: &'a Extras,
    pub angles: &'a Angles,
}

/// One sequence's share of the rows, and the positions that they take in its pages.
pub(crate) struct Sequence<'a, E> {
    pub first_row: usize,
    pub positions: Range<usize>,
    pub pages: &'a mut Pages<E>,
}

impl Attention<'_> {
    /// Each row of `projected` is its queries, and then any keys and values, which are added to the pages.
    pub(crate) fn run<E: Element>(&self, projected: &Tensor, batch: &mut [Sequence<'_, E>]) -> Result<Tensor> {
        let &AttentionKind { heads, kv_heads, head_size, .. } = self.kind;
        let (width, group) = (projected.dim(1)?, heads / kv_heads);
        custom_op("attention", projected, heads * head_size, |projected| {
            let mut rows = projected.to_vec();
            for_each_part(
                self.isa,
                projected.len(),
                rows.chunks_mut(width).enumerate(),
                #[inline(always)]
                |(index, row)| self.prepare(index, row),
            );
            if width > heads * head_size {
                self.store(&rows, width, batch);
            }

            // The heads that share a key-value head are neighbours in a tile, so that its pages are read once for all.
            let (mut tiles, most) = (Vec::new(), self.isa.attention_rows());
            for (sequence, kv_head) in batch.iter().flat_map(|sequence| (0..kv_heads).map(move |head| (sequence, head)))
            {
                let count = sequence.positions.len() * group;
                let starts = (0..count).step_by(most);
                tiles.extend(starts.map(|first| Tile { sequence, kv_head, queries: first..count.min(first + most) }));
            }
            let mut result = vec![0.0; rows.len() / width * heads * head_size];
            let out = Scattered::new(&mut result);
            share(tiles.len(), 4, |some| {
                self.isa.run_floats(Turn { attention: self, rows: &rows, width, tiles: &tiles[some], out: &out });
            });
            result
        })
    }

    /// Adds the keys and values of `rows` to their pages.
    fn store<E: Element>(&self, rows: &[f32], width: usize, batch: &mut [Sequence<'_, E>]) {
        let &AttentionKind { heads, kv_heads, head_size, .. } = self.kind;
        let parts = batch.iter_mut().flat_map(|Sequence { first_row, positions, pages }| {
            let (rows, first) = (&rows[*first_row * width..], positions.start);
            pages.slots(positions.clone()).map(move |slots| (rows, first, slots))
        });
        // Each number of a key goes to a line of its own, which takes as long as some dozens of sums.
        for_each_part(self.isa, 8 * rows.len(), parts, |(rows, first, mut slots)| {
            for position in slots.positions.clone() {
                let head = |index: usize| &rows[(position - first) * width + index * head_size..][..head_size];
                slots.set(position, head(heads + slots.head), head(heads + kv_heads + slots.head));
            }
        });
    }

    /// Norms a row's heads, and rotates those of its queries and keys.
    #[inline(always)]
    fn prepare(&self, index: usize, row: &mut [f32]) {
        let &AttentionKind { heads, kv_heads, head_size, .. } = self.kind;
        let (cos, sin) = self.angles.of_row(index);
        for (head, values) in row.chunks_exact_mut(head_size).enumerate() {
            let part = usize::from(head >= heads) + usize::from(head >= heads + kv_heads);
            if let Some(norm) = &self.extras.norms[part] {
                normalise(values, &norm.values, norm.epsilon);
            }
            match (part, self.angles.query_scales.get(index)) {
                (0, Some(scale)) => values.iter_mut().for_each(|value| *value *= scale),
                (2, _) => continue,
                _ => {}
            }
            let (firsts, seconds) = values.split_at_mut(cos.len());
            for ((a, b), (cos, sin)) in firsts.iter_mut().zip(seconds).zip(cos.iter().zip(sin)) {
                (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
            }
        }
    }

    #[inline(always)]
    fn seen_from(&self, position: usize) -> Range<usize> {
        self.kind.window.map_or(0, |window| (position + 1).saturating_sub(window))..position + 1
    }
}

/// Queries that share a key-value head, counted by token and then by head.
struct Tile<'a, E> {
    sequence: &'a Sequence<'a, E>,
    kv_head: usize,
    queries: Range<usize>,
}

struct Turn<'a, E> {
    attention: &'a Attention<'a>,
    rows: &'a [f32],
    width: usize,
    tiles: &'a [Tile<'a, E>],
    out: &'a Scattered<'a>,
}

impl<E: Element> Kernel for Turn<'_, E> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let mut scores = Vec::new();
        for tile in self.tiles {
            with_rows!(tile.queries.len(), S::ATTENTION_ROWS, attend::<S, E>(simd, &self, tile, &mut scores));
        }
    }
}

#[inline(always)]
fn attend<S: Simd, E: Element, const ROWS: usize>(
    simd: S,
    turn: &Turn<'_, E>,
    &Tile { sequence, kv_head, ref queries }: &Tile<'_, E>,
    scores: &mut Vec<[f32; PAGE]>,
) {
    let &AttentionKind { heads, kv_heads, head_size, scale, .. } = turn.attention.kind;
    let (width, group, mut sinks) = (turn.width, heads / kv_heads, [f32::NEG_INFINITY; ROWS]);
    let (mut vectors, mut outputs, mut seen) = ([&[][..]; ROWS], [0; ROWS], [const { 0..0 }; ROWS]);
    for (at, query) in queries.clone().enumerate() {
        let (row, head) = (sequence.first_row + query / group, kv_head * group + query % group);
        vectors[at] = &turn.rows[row * width + head * head_size..][..head_size];
        outputs[at] = (row * heads + head) * head_size;
        if let Some((of_heads, _)) = &turn.attention.extras.sinks {
            sinks[at] = of_heads[head];
        }
        seen[at] = turn.attention.seen_from(sequence.positions.start + query / group);
    }
    let end = seen[ROWS - 1].end;
    let pages = seen[0].start / PAGE..end.div_ceil(PAGE);

    scores.resize(ROWS * pages.len(), [0.0; PAGE]);
    for (index, page) in pages.clone().enumerate() {
        let mut sums = [[simd.splat(0.0); 2]; ROWS];
        let later = match page + KEY_PAGES_AHEAD {
            later if later < pages.end => sequence.pages.keys(later, kv_head),
            later => sequence.pages.values((later - pages.len()).min(pages.end - 1), kv_head, 0),
        };
        add_lines(simd, &mut sums, vectors, sequence.pages.keys(page, kv_head), later);
        for at in 0..ROWS {
            scores[at * pages.len() + index] = store(simd, sums[at], scale);
        }
    }

    let (mut totals, skipped) = ([0.0; ROWS], pages.start * PAGE);
    for (at, scores) in scores.chunks_exact_mut(pages.len()).enumerate() {
        totals[at] = exponentiate(scores, seen[at].start - skipped..seen[at].end - skipped, sinks[at]);
    }

    for first in (0..head_size).step_by(PAGE) {
        let mut sums = [[simd.splat(0.0); 2]; ROWS];
        for (index, page) in pages.clone().enumerate() {
            for at in 0..ROWS {
                vectors[at] = &scores[at * pages.len() + index];
            }
            let lines = &sequence.pages.values(page, kv_head, first)[..PAGE.min(end - page * PAGE)];
            let later = match page + VALUE_PAGES_AHEAD {
                later if later < pages.end => sequence.pages.values(later, kv_head, first),
                later if first + PAGE < head_size => {
                    sequence.pages.values((later - pages.len()).min(pages.end - 1), kv_head, first + PAGE)
                }
                _ => lines,
            };
            add_lines(simd, &mut sums, vectors, lines, later);
        }
        for at in 0..ROWS {
            let mixed = store(simd, sums[at], totals[at].recip());
            // SAFETY: a query is in one tile, which `share` gives to one thread.
            unsafe { turn.out.write(outputs[at] + first, &mixed[..PAGE.min(head_size - first)]) }
        }
    }
}

/// Adds to each row's sums every line, times that row's factor for the line. It fetches as many `later` lines meanwhile.
#[inline(always)]
fn add_lines<S: Simd, E: Element, const ROWS: usize>(
    simd: S,
    sums: &mut [[S::Floats; 2]; ROWS],
    mut factors: [&[f32]; ROWS],
    lines: &[Line<E>],
    later: &[Line<E>],
) {
    for factors in &mut factors {
        *factors = &factors[..lines.len()];
    }
    for (index, Line([low, high])) in lines.iter().enumerate() {
        simd.prefetch(later.as_ptr().wrapping_add(index).cast());
        let (low, high) = (E::load(simd, low), E::load(simd, high));
        for at in 0..ROWS {
            let factor = simd.splat(factors[at][index]);
            sums[at] = [simd.mul_add(factor, low, sums[at][0]), simd.mul_add(factor, high, sums[at][1])];
        }
    }
}

#[inline(always)]
fn store<S: Simd>(simd: S, [low, high]: [S::Floats; 2], scale: f32) -> [f32; PAGE] {
    let (scale, zero) = (simd.splat(scale), simd.splat(0.0));
    let halves = [simd.store(simd.mul_add(low, scale, zero)), simd.store(simd.mul_add(high, scale, zero))];
    bytemuck::cast::<[[f32; LANES]; 2], _>(halves)
}

/// Turns the scores in `seen` into weights, and the others into zeros. Gives their sum, which zeros leave unchanged,
/// with the weight of the `sink`.
#[inline(always)]
fn exponentiate(scores: &mut [[f32; PAGE]], seen: Range<usize>, sink: f32) -> f32 {
    scores.as_flattened_mut()[..seen.start].fill(f32::NEG_INFINITY);
    scores.as_flattened_mut()[seen.end..].fill(f32::NEG_INFINITY);
    // With the other bits of a negative float flipped, floats order as integers do, whose maximum vectorises.
    let flip = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let mut best = flip(sink.to_bits() as i32);
    for score in scores.as_flattened() {
        best = flip(score.to_bits() as i32).max(best);
    }
    let best = f32::from_bits(flip(best) as u32);
    for score in scores.as_flattened_mut() {
        *score = exp(*score - best);
    }
    let mut sums = [0.0; LANES];
    for weights in scores.as_flattened().as_chunks::<LANES>().0 {
        for (sum, weight) in sums.iter_mut().zip(weights) {
            *sum += weight;
        }
    }
    sums.iter().sum::<f32>() + exp(sink - best)
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use half::f16;

    use super::*;
    use crate::kernels::random;
    use crate::rope::Rope;

    const TOKENS: usize = 75;

    /// Attends to `projected` in chunks of `chunk` tokens.
    fn run<E: Element>(isa: Isa, kind: &AttentionKind, projected: &Tensor, chunk: usize) -> Vec<f32> {
        let mut pages = Pages::<E>::new(kind.kv_heads, kind.head_size);
        let attend = |start: usize| {
            let positions = start..TOKENS.min(start + chunk);
            let angles = kind.rope.at(positions.clone().map(|_| (0, false)));
            let rows = projected.narrow(0, start, positions.len())?;
            let attention = Attention { isa, kind, extras: &Extras::default(), angles: &angles };
            attention
                .run(&rows, &mut [Sequence { first_row: 0, positions, pages: &mut pages }])?
                .flatten_all()?
                .to_vec1()
        };
        (0..TOKENS).step_by(chunk).map(attend).collect::<Result<Vec<Vec<f32>>>>().unwrap().concat()
    }

    fn scalar(kind: &AttentionKind, projected: &[f32]) -> Vec<f32> {
        let &AttentionKind { heads, kv_heads, head_size, scale, window, .. } = kind;
        let vector = |token, head| &projected[(token * (heads + 2 * kv_heads) + head) * head_size..][..head_size];
        let attend = |(token, head): (usize, usize)| {
            let (kv_head, seen) =
                (heads + head * kv_heads / heads, (token + 1).saturating_sub(window.unwrap_or(TOKENS))..=token);
            let weight = move |key| {
                let score: f32 = vector(token, head).iter().zip(vector(key, kv_head)).map(|(a, b)| a * b).sum();
                (score * scale).exp()
            };
            let total: f32 = seen.clone().map(weight).sum();
            (0..head_size).map(move |at| {
                seen.clone().map(|key| weight(key) * vector(key, kv_head + kv_heads)[at]).sum::<f32>() / total
            })
        };
        (0..TOKENS).flat_map(|token| (0..heads).map(move |head| (token, head))).flat_map(attend).collect()
    }

    #[test]
    fn every_kernel_equals_scalar_attention_in_chunks_of_any_size() -> Result<()> {
        for (heads, kv_heads, head_size, window) in [(6, 2, 40, None), (1, 1, 2, Some(1)), (5, 1, 64, Some(33))] {
            let (scale, rope) = ((head_size as f32).sqrt().recip(), Rope::new(1e4, head_size));
            let kind = AttentionKind { heads, kv_heads, head_size, scale, rope, window, stores: 1 };
            let values = random(TOKENS * (heads + 2 * kv_heads) * head_size, 1);
            let (expected, projected) = (scalar(&kind, &values), Tensor::from_vec(values, (TOKENS, ()), &Device::Cpu)?);
            for isa in Isa::available() {
                for (run, tolerance) in [(run::<f32> as fn(_, _, _, _) -> _, 1e-5), (run::<f16>, 1e-3)] {
                    let stepped: Vec<f32> = run(isa, &kind, &projected, 1);
                    assert_eq!(stepped.len(), expected.len());
                    assert!(stepped.iter().zip(&expected).all(|(a, b)| (a - b).abs() < tolerance), "{isa:?}");
                    assert!([2, 7, TOKENS].iter().all(|&chunk| run(isa, &kind, &projected, chunk) == stepped));
                }
            }
        }
        Ok(())
    }
}
