//! Products with the super-blocks of Q4_K, Q5_K and Q6_K.
//!
//! The inputs are rounded to 8 bits with one scale for the 256, as llama.cpp rounds them. A super-block then needs only whole
//! numbers until its end:
//!
//! ```text
//! input scale * (scale * Σ factor * (Σ code * input)  -  offset * Σ factor * (Σ input))
//! ```
//!
//! The outer sums are over its *parts*, which are the 32 or 16 weights that share a factor.

use bytemuck::Zeroable;

use super::narrow::{round_to_bytes, sum};
use super::{Ahead, Method, for_each_quad, quads_per_sum};
use crate::kernels::blocks::{BLOCK, SUPER};
use crate::kernels::codes::{QUADS, quad};
use crate::kernels::packed::{factor_bits, numbers};
use crate::kernels::simd::{Line, Simd};

#[derive(Clone, Copy)]
pub(super) struct Supers<const BITS: usize>;

#[derive(Clone, Copy, Zeroable)]
pub(super) struct Input {
    quads: [[[i8; 4]; QUADS]; SUPER],
    /// Minus the sum of each part: of every four, the first and third, and then the second and fourth.
    sums: [[[i16; 2]; 2]; 4],
    scale: f32,
}

impl<const BITS: usize> Supers<BITS> {
    const PARTS: usize = if BITS == 6 { 2 * SUPER } else { SUPER };
    /// The lines before the codes.
    const HEAD: usize = 1 + factor_bits(BITS) / 2;
}

impl<const BITS: usize> Method for Supers<BITS> {
    type Input = Input;
    const COLUMNS: usize = SUPER * BLOCK;

    #[inline(always)]
    fn round(values: &[f32], _row_scale: f32, input: &mut Input) {
        let numbers = input.quads.as_flattened_mut().as_flattened_mut();
        input.scale = round_to_bytes(values, numbers);
        for (part, numbers) in numbers.chunks_exact(Self::COLUMNS / Self::PARTS).enumerate() {
            input.sums[part / 4][part % 2][part % 4 / 2] = -sum(numbers);
        }
    }

    /// A super-block's sum is at most 256 × 63 × 127 × 128, which an `i32` holds.
    #[inline(always)]
    fn multiply<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        panel: &[Line],
        tile: &[[Input; ROWS]],
        mut ahead: Ahead,
    ) -> [S::Floats; ROWS] {
        let quads_per_part = QUADS * SUPER / Self::PARTS;
        let mut totals = [simd.splat(0.0); ROWS];
        for (group, inputs) in panel.chunks_exact(Self::HEAD + SUPER * BITS).zip(tile) {
            ahead.fetch(simd, Self::HEAD);
            let mut factors = [[simd.zeros(); 4]; 4];
            for (index, factors) in factors.iter_mut().enumerate().take(Self::PARTS / 4) {
                *factors = simd.factors(quad(simd, factor_bits(BITS), &group[1..], index));
            }

            let mut sums = [simd.zeros(); ROWS];
            for (block, lines) in group[Self::HEAD..].as_chunks::<BITS>().0.iter().enumerate() {
                let mut dots = [simd.zeros(); ROWS];
                for_each_quad!(at => {
                    ahead.fetch(simd, usize::from(at < BITS));
                    let codes = quad(simd, BITS, lines, at);
                    for row in 0..ROWS {
                        dots[row] = simd.add_dots(dots[row], codes, inputs[row].quads[block][at]);
                    }
                    if (at + 1).is_multiple_of(quads_per_part.min(quads_per_sum::<S>(BITS))) {
                        let factor = factors.as_flattened()[(block * QUADS + at) / quads_per_part];
                        for row in 0..ROWS {
                            (sums[row], dots[row]) = (simd.add_scaled(sums[row], dots[row], factor), simd.zeros());
                        }
                    }
                });
            }

            let mut offsets = [simd.zeros(); ROWS];
            for index in 0..Self::PARTS / 4 {
                let factors = quad(simd, factor_bits(BITS), &group[1..], 4 - Self::PARTS / 4 + index);
                for (which, pairs) in simd.pairs(factors).into_iter().enumerate() {
                    for row in 0..ROWS {
                        offsets[row] = simd.add_products(offsets[row], pairs, inputs[row].sums[index][which]);
                    }
                }
            }
            let (scale, offset) = (simd.load_f16(&numbers(group)[0]), simd.load_f16(&numbers(group)[1]));
            for row in 0..ROWS {
                let whole =
                    simd.mul_add(simd.to_floats(sums[row]), scale, simd.mul(simd.to_floats(offsets[row]), offset));
                totals[row] = simd.mul_add(whole, simd.splat(inputs[row].scale), totals[row]);
            }
        }
        totals
    }
}
