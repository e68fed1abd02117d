//! Causal attention over pages, for a ragged batch, from the projected rows to the mixed values.

use std::ops::Range;

use candle_core::{Result, Tensor};

use super::pages::{Element, Line, PAGE, Pages};
use super::pool::{Scattered, share};
use super::rows::{exp, for_each_part, normalise};
use super::simd::{Isa, Kernel, LANES, Simd};
use super::{custom_op, with_rows};
use crate::Config;
use crate::rope::Angles;

/// One layer's attention in one pass.
pub(crate) struct Attention<'a> {
    pub isa: Isa,
    pub config: &'a Config,
    pub window: Option<usize>,
    /// The weights of the norms on queries and on keys.
    pub norms: Option<[&'a [f32]; 2]>,
    pub angles: &'a Angles,
}

/// One sequence's share of the rows, and the positions that they take in its pages.
pub(crate) struct Sequence<'a, E> {
    pub first_row: usize,
    pub positions: Range<usize>,
    pub pages: &'a mut Pages<E>,
}

impl Attention<'_> {
    /// Each row of `projected` is its queries, keys and values. The keys and values are added to the pages.
    pub(crate) fn run<E: Element>(&self, projected: &Tensor, batch: &mut [Sequence<'_, E>]) -> Result<Tensor> {
        let &Config { heads, kv_heads, head_size, .. } = self.config;
        let (width, group) = ((heads + 2 * kv_heads) * head_size, heads / kv_heads);
        custom_op("attention", projected, heads * head_size, |projected| {
            let mut rows = projected.to_vec();
            for_each_part(
                self.isa,
                projected.len(),
                rows.chunks_mut(width).enumerate(),
                #[inline(always)]
                |(index, row)| self.prepare(index, row),
            );
            for sequence in &mut *batch {
                for (position, row) in sequence.positions.clone().zip(rows.chunks(width).skip(sequence.first_row)) {
                    sequence.pages.set(position, &row[heads * head_size..]);
                }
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
                self.isa.run(Turn { attention: self, rows: &rows, tiles: &tiles[some], out: &out });
            });
            result
        })
    }

    /// Norms and rotates a row's queries and keys.
    #[inline(always)]
    fn prepare(&self, index: usize, row: &mut [f32]) {
        let &Config { heads, kv_heads, head_size, norm_epsilon, .. } = self.config;
        let (cos, sin) = self.angles.of_row(index);
        for (head, values) in row.chunks_exact_mut(head_size).take(heads + kv_heads).enumerate() {
            if let Some(norms) = self.norms {
                normalise(values, norms[usize::from(head >= heads)], norm_epsilon);
            }
            let (firsts, seconds) = values.split_at_mut(cos.len());
            for ((a, b), (cos, sin)) in firsts.iter_mut().zip(seconds).zip(cos.iter().zip(sin)) {
                (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
            }
        }
    }

    #[inline(always)]
    fn seen_from(&self, position: usize) -> Range<usize> {
        self.window.map_or(0, |window| (position + 1).saturating_sub(window))..position + 1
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
    let &Config { heads, kv_heads, head_size, attention_scale, .. } = turn.attention.config;
    let (width, group) = ((heads + 2 * kv_heads) * head_size, heads / kv_heads);
    let (mut vectors, mut outputs, mut seen) = ([&[][..]; ROWS], [0; ROWS], [const { 0..0 }; ROWS]);
    for (at, query) in queries.clone().enumerate() {
        let (row, head) = (sequence.first_row + query / group, kv_head * group + query % group);
        vectors[at] = &turn.rows[row * width + head * head_size..][..head_size];
        outputs[at] = (row * heads + head) * head_size;
        seen[at] = turn.attention.seen_from(sequence.positions.start + query / group);
    }
    let end = seen[ROWS - 1].end;
    let pages = seen[0].start / PAGE..end.div_ceil(PAGE);

    scores.resize(ROWS * pages.len(), [0.0; PAGE]);
    for (index, page) in pages.clone().enumerate() {
        let mut sums = [[simd.splat(0.0); 2]; ROWS];
        add_lines(simd, &mut sums, vectors, sequence.pages.keys(page, kv_head));
        for at in 0..ROWS {
            scores[at * pages.len() + index] = store(simd, sums[at], attention_scale);
        }
    }

    let (mut totals, skipped) = ([0.0; ROWS], pages.start * PAGE);
    for (at, scores) in scores.chunks_exact_mut(pages.len()).enumerate() {
        totals[at] = exponentiate(scores, seen[at].start - skipped..seen[at].end - skipped);
    }

    for first in (0..head_size).step_by(PAGE) {
        let mut sums = [[simd.splat(0.0); 2]; ROWS];
        for (index, page) in pages.clone().enumerate() {
            for at in 0..ROWS {
                vectors[at] = &scores[at * pages.len() + index];
            }
            let lines = &sequence.pages.values(page, kv_head, first)[..PAGE.min(end - page * PAGE)];
            add_lines(simd, &mut sums, vectors, lines);
        }
        for at in 0..ROWS {
            let mixed = store(simd, sums[at], totals[at].recip());
            // SAFETY: a query is in one tile, which `share` gives to one thread.
            unsafe { turn.out.write(outputs[at] + first, &mixed[..PAGE.min(head_size - first)]) }
        }
    }
}

/// Adds to each row's sums every line, times that row's factor for the line.
#[inline(always)]
fn add_lines<S: Simd, E: Element, const ROWS: usize>(
    simd: S,
    sums: &mut [[S::Floats; 2]; ROWS],
    mut factors: [&[f32]; ROWS],
    lines: &[Line<E>],
) {
    for factors in &mut factors {
        *factors = &factors[..lines.len()];
    }
    for (index, Line([low, high])) in lines.iter().enumerate() {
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

/// Turns the scores in `seen` into weights, and the others into zeros. Gives their sum, which zeros leave unchanged.
#[inline(always)]
fn exponentiate(scores: &mut [[f32; PAGE]], seen: Range<usize>) -> f32 {
    scores.as_flattened_mut()[..seen.start].fill(f32::NEG_INFINITY);
    scores.as_flattened_mut()[seen.end..].fill(f32::NEG_INFINITY);
    // With the other bits of a negative float flipped, floats order as integers do, whose maximum vectorises.
    let flip = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let mut best = i32::MIN;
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
    sums.iter().sum()
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use half::f16;
    use serde_json::json;

    use super::*;
    use crate::kernels::random;

    const TOKENS: usize = 75;

    /// Attends to `projected` in chunks of `chunk` tokens.
    fn run<E: Element>(isa: Isa, config: &Config, window: Option<usize>, projected: &Tensor, chunk: usize) -> Vec<f32> {
        let mut pages = Pages::<E>::new(config.kv_heads, config.head_size);
        let attend = |start: usize| {
            let positions = start..TOKENS.min(start + chunk);
            let angles = config.attention_kinds[0].rope.at(positions.clone().map(|_| 0));
            let rows = projected.narrow(0, start, positions.len())?;
            let attention = Attention { isa, config, window, norms: None, angles: &angles };
            attention
                .run(&rows, &mut [Sequence { first_row: 0, positions, pages: &mut pages }])?
                .flatten_all()?
                .to_vec1()
        };
        (0..TOKENS).step_by(chunk).map(attend).collect::<Result<Vec<Vec<f32>>>>().unwrap().concat()
    }

    fn scalar(config: &Config, window: Option<usize>, projected: &[f32]) -> Vec<f32> {
        let &Config { heads, kv_heads, head_size, .. } = config;
        let vector = |token, head| &projected[(token * (heads + 2 * kv_heads) + head) * head_size..][..head_size];
        let attend = |(token, head): (usize, usize)| {
            let (kv_head, seen) =
                (heads + head * kv_heads / heads, (token + 1).saturating_sub(window.unwrap_or(TOKENS))..=token);
            let weight = move |key| {
                let score: f32 = vector(token, head).iter().zip(vector(key, kv_head)).map(|(a, b)| a * b).sum();
                (score * config.attention_scale).exp()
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
            let config = Config::read(&json!({
                "model_type": "llama", "vocab_size": 1, "hidden_size": 1, "intermediate_size": 1, "num_hidden_layers": 1,
                "num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": head_size,
            }));
            let (config, values) = (config.unwrap(), random(TOKENS * (heads + 2 * kv_heads) * head_size, 1));
            let (expected, projected) =
                (scalar(&config, window, &values), Tensor::from_vec(values, (TOKENS, ()), &Device::Cpu)?);
            for isa in Isa::available() {
                for (run, tolerance) in [(run::<f32> as fn(_, _, _, _, _) -> _, 1e-5), (run::<f16>, 1e-3)] {
                    let stepped: Vec<f32> = run(isa, &config, window, &projected, 1);
                    assert_eq!(stepped.len(), expected.len());
                    assert!(stepped.iter().zip(&expected).all(|(a, b)| (a - b).abs() < tolerance), "{isa:?}");
                    assert!(
                        [2, 7, TOKENS].iter().all(|&chunk| run(isa, &config, window, &projected, chunk) == stepped)
                    );
                }
            }
        }
        Ok(())
    }
}
