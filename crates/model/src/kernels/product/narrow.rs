//! Products with blocks, for inputs that are rounded to 8 bits with a scale for every 32, as llama.cpp rounds them.
//!
//! With weights `scale * code + minimum`, a block gives `scale * Σ code * input + minimum * Σ input`. So the codes are
//! multiplied as they are, and each block of the input brings its sum.

use bytemuck::Zeroable;

use super::{Ahead, Method, for_each_quad, inverse, quads_per_sum};
use crate::kernels::blocks::{BLOCK, Values};
use crate::kernels::codes::{QUADS, quad};
use crate::kernels::packed::{GROUP, numbers};
use crate::kernels::rows::{largest_magnitude, round};
use crate::kernels::simd::{Line, Simd};

#[derive(Clone, Copy)]
pub(super) struct Narrow<const BITS: usize, const IS_SIGNED: bool>(pub Values);

#[derive(Clone, Copy, Zeroable)]
pub(super) struct Input {
    quads: [[[i8; 4]; QUADS]; 2],
    scales: [f32; 2],
    /// Of the rounded values.
    sums: [f32; 2],
}

impl<const BITS: usize, const IS_SIGNED: bool> Method for Narrow<BITS, IS_SIGNED> {
    type Input = Input;
    const COLUMNS: usize = GROUP;

    #[inline(always)]
    fn round(values: &[f32], _row_scale: f32, input: &mut Input) {
        for (block, values) in values.chunks_exact(BLOCK).enumerate() {
            let numbers = input.quads[block].as_flattened_mut();
            input.scales[block] = round_to_bytes(values, numbers);
            input.sums[block] = input.scales[block] * f32::from(sum(numbers));
        }
    }

    #[inline(always)]
    fn multiply<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        panel: &[Line],
        tile: &[[Input; ROWS]],
        mut ahead: Ahead,
    ) -> [S::Floats; ROWS] {
        let (head, centre, table) = match self.0 {
            Values::FromMinimum => (2, 0.0, &[0; 16]),
            Values::Centred(centre) => (1, centre, &[0; 16]),
            Values::Table(table) => (1, 0.0, table),
            Values::Signed => (1, 0.0, &[0; 16]),
        };
        let (mut totals, [one, ..]) = ([simd.splat(0.0); ROWS], simd.factors(simd.load_bytes(&[1; _])));
        for (group, inputs) in panel.chunks_exact(head + 2 * BITS).zip(tile) {
            ahead.fetch(simd, head);
            for (block, lines) in group[head..].as_chunks::<BITS>().0.iter().enumerate() {
                let (mut sums, mut dots) = ([simd.zeros(); ROWS], [simd.zeros(); ROWS]);
                for_each_quad!(at => {
                    ahead.fetch(simd, usize::from(at < BITS));
                    let codes = quad(simd, BITS, lines, at);
                    let codes = if IS_SIGNED && BITS == 4 { simd.look_up(table, codes) } else { codes };
                    for row in 0..ROWS {
                        dots[row] = simd.add_dots(dots[row], codes, inputs[row].quads[block][at]);
                        if (at + 1).is_multiple_of(quads_per_sum::<S>(BITS)) {
                            (sums[row], dots[row]) = (simd.add_scaled(sums[row], dots[row], one), simd.zeros());
                        }
                    }
                });
                let scales = simd.load_f16(&numbers(group)[block]);
                let minimums = match head {
                    2 => simd.load_f16(&numbers(group)[2 + block]),
                    _ => simd.mul(scales, simd.splat(-centre)),
                };
                for row in 0..ROWS {
                    let scales = simd.mul(scales, simd.splat(inputs[row].scales[block]));
                    totals[row] = simd.mul_add(simd.to_floats(sums[row]), scales, totals[row]);
                    if !IS_SIGNED {
                        totals[row] = simd.mul_add(minimums, simd.splat(inputs[row].sums[block]), totals[row]);
                    }
                }
            }
        }
        totals
    }
}

/// Gives the scale. The value of the largest magnitude becomes 127 or -127.
#[inline(always)]
pub(super) fn round_to_bytes(values: &[f32], numbers: &mut [i8]) -> f32 {
    // Loops of a known length get unrolled and stay scalar.
    let values = &values[..std::hint::black_box(values.len())];
    let scale = largest_magnitude(values) / 127.0;
    let factor = inverse(scale);
    for (number, value) in numbers.iter_mut().zip(values) {
        *number = round(value * factor) as i8;
    }
    scale
}

#[inline(always)]
pub(super) fn sum(numbers: &[i8]) -> i16 {
    // Without a sign, they are summed by one instruction.
    let raised: u32 = numbers.iter().map(|&number| u32::from(number.cast_unsigned() ^ 128)).sum();
    (raised as i32 - 128 * numbers.len() as i32) as i16
}
