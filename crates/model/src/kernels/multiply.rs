//! The product of `f32` rows with a packed matrix.
//!
//! Inputs are rounded to 16 bits with one scale a row, where llama.cpp rounds them to 8 with a scale a block. x86 has no
//! product of two signed bytes, so 8 bits cost as many instructions without VNNI, and they lose more.

use std::ops::Range;

use candle_core::{Result, Tensor, bail};
use half::f16;

use super::packed::{BLOCK, Bits, Line, Packed};
use super::pool::{Scattered, share};
use super::rows::{for_each_part, largest_magnitude, round};
use super::simd::{Kernel, LANES, Simd};
use super::{custom_op, with_rows};

/// A thread takes this much of the matrix through all rows of the input, so it has to stay in the second-level cache.
const BYTES_PER_TURN: usize = 192 << 10;
/// The processor's own prefetching stops at each page.
const PREFETCH_BYTES: usize = 4096;

/// One block of one input row.
type Pairs = [[i16; 2]; BLOCK / 2];

impl Packed {
    /// `input` is `(count, columns)`. The result is `(count, rows)`, or has a column for each of the `only` rows, which
    /// are in ascending order.
    pub(crate) fn multiply(&self, input: &Tensor, only: Option<&[u32]>) -> Result<Tensor> {
        if input.dims2()?.1 != self.columns {
            bail!("cannot multiply shapes {:?} and {:?}", input.dims(), [self.columns, self.rows]);
        }
        let Some(only) = only else {
            return custom_op("product", input, self.rows, |input| self.product(input, self.rows, |panel| panel));
        };
        let (mut panels, mut places) = (Vec::new(), Vec::new());
        for &row in only {
            if panels.last() != Some(&(row as usize / LANES)) {
                panels.push(row as usize / LANES);
            }
            places.push((panels.len() - 1) * LANES + row as usize % LANES);
        }
        custom_op("sparse product", input, only.len(), |input| {
            let whole_panels = self.product(input, panels.len() * LANES, |index| panels[index]);
            whole_panels.chunks(panels.len() * LANES).flat_map(|row| places.iter().map(|&place| row[place])).collect()
        })
    }

    /// `width` results for each input row, 16 at a time from the panels that `panel_at` names.
    fn product(&self, input: &[f32], width: usize, panel_at: impl Fn(usize) -> usize + Sync) -> Vec<f32> {
        let rounded = self.round_inputs(input);
        let mut result = vec![0.0; rounded.scales.len() * width];
        let out = Scattered::new(&mut result);
        let longest = BYTES_PER_TURN / (self.panel_lines() * size_of::<Line>());
        share(width.div_ceil(LANES), longest, |panels| {
            self.isa.run(Turn { matrix: self, rounded: &rounded, panels, panel_at: &panel_at, out: &out, width });
        });
        result
    }

    fn round_inputs(&self, input: &[f32]) -> Rounded {
        let (columns, blocks, tile_rows) = (self.columns, self.columns.div_ceil(BLOCK), self.isa.product_rows());
        let count = input.len() / columns;
        let mut rounded = Rounded { pairs: vec![Pairs::default(); count * blocks], scales: vec![0.0; count] };
        let tiles = rounded.pairs.chunks_mut(tile_rows * blocks).zip(rounded.scales.chunks_mut(tile_rows));
        for_each_part(
            self.isa,
            input.len(),
            tiles.zip(input.chunks(tile_rows * columns)),
            #[inline(always)]
            |((pairs, scales), input)| {
                let rows = scales.len();
                for (row, input) in input.chunks_exact(columns).enumerate() {
                    // A NaN makes the scale NaN, and so reaches the result.
                    scales[row] = largest_magnitude(input) / f32::from(i16::MAX);
                    let inverse = if scales[row].is_normal() { scales[row].recip() } else { 0.0 };
                    let (whole, rest) = input.as_chunks::<BLOCK>();
                    for (block, input) in whole.iter().enumerate() {
                        round_block(input, inverse, &mut pairs[block * rows + row]);
                    }
                    if !rest.is_empty() {
                        round_block(rest, inverse, &mut pairs[whole.len() * rows + row]);
                    }
                }
            },
        );
        rounded
    }
}

#[inline(always)]
fn round_block(input: &[f32], factor: f32, pairs: &mut Pairs) {
    for (number, value) in pairs.as_flattened_mut().iter_mut().zip(input) {
        *number = round(value * factor) as i16;
    }
}

/// The input, in tiles of as many rows as fit in registers. A tile holds its rows' first blocks, then their second.
struct Rounded {
    pairs: Vec<Pairs>,
    scales: Vec<f32>,
}

/// Some panels times all of the input.
struct Turn<'a> {
    matrix: &'a Packed,
    rounded: &'a Rounded,
    panels: Range<usize>,
    panel_at: &'a dyn Fn(usize) -> usize,
    out: &'a Scattered<'a>,
    width: usize,
}

impl Kernel for Turn<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        const FOUR: usize = Bits::Four.lines();
        const EIGHT: usize = Bits::Eight.lines();
        let count = self.rounded.scales.len();
        for first in (0..count).step_by(S::PRODUCT_ROWS) {
            let rows = S::PRODUCT_ROWS.min(count - first);
            match self.matrix.bits {
                Bits::Four => with_rows!(rows, S::PRODUCT_ROWS, tile::<S, FOUR, false>(simd, &self, first)),
                Bits::FourAsFloat => with_rows!(rows, S::PRODUCT_ROWS, tile::<S, FOUR, true>(simd, &self, first)),
                Bits::Eight => with_rows!(rows, S::PRODUCT_ROWS, tile::<S, EIGHT, false>(simd, &self, first)),
            }
        }
    }
}

#[inline(always)]
fn tile<S: Simd, const LINES: usize, const IS_FP4: bool, const ROWS: usize>(
    simd: S,
    turn: &Turn<'_>,
    first_row: usize,
) {
    let blocks = turn.matrix.columns.div_ceil(BLOCK);
    let inputs = turn.rounded.pairs[first_row * blocks..][..ROWS * blocks].as_chunks::<ROWS>().0;
    for index in turn.panels.clone() {
        let panel = turn.matrix.panel((turn.panel_at)(index)).as_chunks::<LINES>().0;
        let totals = panel_times::<S, LINES, IS_FP4, ROWS>(simd, panel, inputs);
        for (row, totals) in (first_row..).zip(totals) {
            let results = simd.store(simd.mul_add(totals, simd.splat(turn.rounded.scales[row]), simd.splat(0.0)));
            let (offset, left) = (row * turn.width + index * LANES, turn.width - index * LANES);
            // SAFETY: these columns belong to this panel, which `share` gives to one thread.
            unsafe {
                if left >= LANES { turn.out.write(offset, &results) } else { turn.out.write(offset, &results[..left]) }
            }
        }
    }
}

/// A block's sum is at most 32 × 128 × 32,767, which an `i32` holds.
#[inline(always)]
fn panel_times<S: Simd, const LINES: usize, const IS_FP4: bool, const ROWS: usize>(
    simd: S,
    panel: &[[Line; LINES]],
    inputs: &[[Pairs; ROWS]],
) -> [S::Floats; ROWS] {
    let mut totals = [simd.splat(0.0); ROWS];
    for (block, inputs) in panel.iter().zip(inputs) {
        let mut sums = [simd.no_sums(); ROWS];
        simd.prefetch(block[0].as_ptr().wrapping_add(PREFETCH_BYTES));
        for (index, lines) in block[1..].as_chunks::<2>().0.iter().enumerate() {
            simd.prefetch(lines[1].as_ptr().wrapping_add(PREFETCH_BYTES));
            for (half, line) in lines.iter().enumerate() {
                let line_index = 2 * index + half;
                if LINES == Bits::Eight.lines() {
                    add_column(simd, &mut sums, simd.widen(line), inputs, line_index);
                } else {
                    let [low, high] = if IS_FP4 { simd.widen_fp4(line) } else { simd.widen_nibbles(line) };
                    add_column(simd, &mut sums, low, inputs, 2 * line_index);
                    add_column(simd, &mut sums, high, inputs, 2 * line_index + 1);
                }
            }
        }
        let scales = simd.load_halves(bytemuck::cast::<Line, [f16; LANES]>(block[0]));
        for row in 0..ROWS {
            totals[row] = simd.mul_add(simd.to_floats(sums[row]), scales, totals[row]);
        }
    }
    totals
}

#[inline(always)]
fn add_column<S: Simd, const ROWS: usize>(
    simd: S,
    sums: &mut [S::Sums; ROWS],
    weights: S::Pairs,
    inputs: &[Pairs; ROWS],
    pair: usize,
) {
    for row in 0..ROWS {
        sums[row] = simd.add_products(sums[row], weights, inputs[row][pair]);
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::kernels::{Isa, random};

    fn multiply(matrix: &Packed, input: &[f32], only: Option<&[u32]>) -> Vec<Vec<f32>> {
        let input = Tensor::from_slice(input, (input.len() / matrix.columns, matrix.columns), &Device::Cpu).unwrap();
        matrix.multiply(&input, only).unwrap().to_vec2().unwrap()
    }

    fn kernels() -> impl Iterator<Item = (Isa, Bits)> {
        Isa::available().flat_map(|isa| [(isa, Bits::Eight), (isa, Bits::Four)])
    }

    #[test]
    fn every_kernel_equals_the_scalar_product_whatever_the_other_rows() {
        for ((isa, bits), (rows, columns)) in kernels()
            .chain(Isa::available().map(|isa| (isa, Bits::FourAsFloat)))
            .flat_map(|k| [(k, (1, 1)), (k, (35, 70)), (k, (208, 576))])
        {
            let matrix = Packed::of(isa, bits, &random(rows * columns, 1), columns);
            let (weights, inputs) = (matrix.rows(&Vec::from_iter(0..rows as u32)), random(67 * columns, 2));
            let all = multiply(&matrix, &inputs, None);
            for (input, results) in inputs.chunks(columns).zip(&all) {
                for (weights, result) in weights.chunks(columns).zip(results) {
                    let expected: f32 = weights.iter().zip(input).map(|(a, b)| a * b).sum();
                    assert!((result - expected).abs() < 1e-3, "{isa:?} {bits:?}: {result} for {expected}");
                }
            }
            for count in 1..=9 {
                assert_eq!(multiply(&matrix, &inputs[columns..][..count * columns], None), all[1..=count], "{isa:?}");
            }
            let only = Vec::from_iter((0..rows as u32).filter(|row| row % 34 < 2));
            let picked = all.iter().map(|results| Vec::from_iter(only.iter().map(|&row| results[row as usize])));
            assert_eq!(multiply(&matrix, &inputs, Some(&only)), Vec::from_iter(picked), "{isa:?}");
        }
    }

    #[test]
    fn extreme_inputs_neither_overflow_nor_vanish() {
        for (isa, bits) in kernels() {
            let matrix = Packed::of(isa, bits, &[-1.0; 64], 64);
            let product = |input: [f32; 64]| multiply(&matrix, &input, None)[0][0];
            assert!((product([1e30; 64]) / -64e30 - 1.0).abs() < 1e-3, "{isa:?} {bits:?}");
            assert_eq!(product([0.0; 64]), 0.0);
            for bad in [f32::NAN, f32::INFINITY] {
                assert!(!product(std::array::from_fn(|at| if at == 40 { bad } else { 1.0 })).is_finite());
                assert!(!multiply(&Packed::of(isa, bits, &[1.0, bad], 2), &[1.0; 2], None)[0][0].is_finite());
            }
        }
    }
}
