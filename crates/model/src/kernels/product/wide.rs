//! Products with blocks of signed codes on x86, which has no product of two signed bytes.
//!
//! The inputs are rounded to 16 bits, with one scale a row. Without VNNI, 8 bits would take as many instructions.

use super::{Ahead, Method, for_each_quad, inverse};
use crate::kernels::blocks::BLOCK;
use crate::kernels::codes::{QUADS, quad};
use crate::kernels::packed::{GROUP, numbers};
use crate::kernels::rows::{largest_magnitude, round};
use crate::kernels::simd::{Line, Simd};

/// Codes of 4 bits are looked up in the table.
#[derive(Clone, Copy)]
pub(super) struct Wide<const BITS: usize>(pub &'static [i8; 16]);

impl<const BITS: usize> Method for Wide<BITS> {
    /// For each block and quad, the first and third value, and then the second and fourth.
    type Input = [[[[i16; 2]; 2]; QUADS]; GROUP / BLOCK];
    const COLUMNS: usize = GROUP;

    #[inline(always)]
    fn row_scale(row: &[f32]) -> f32 {
        largest_magnitude(row) / f32::from(i16::MAX)
    }

    #[inline(always)]
    fn round(values: &[f32], row_scale: f32, input: &mut Self::Input) {
        let (factor, quads) = (inverse(row_scale), input.as_flattened_mut());
        for (number, value) in quads.as_flattened_mut().as_flattened_mut().iter_mut().zip(values) {
            *number = round(value * factor) as i16;
        }
        for [[_, second], [third, _]] in quads {
            std::mem::swap(second, third);
        }
    }

    /// A block's sum is at most 32 × 128 × 32,767, which an `i32` holds.
    #[inline(always)]
    fn multiply<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        panel: &[Line],
        tile: &[[Self::Input; ROWS]],
        mut ahead: Ahead,
    ) -> [S::Floats; ROWS] {
        let mut totals = [simd.splat(0.0); ROWS];
        for (group, inputs) in panel.chunks_exact(1 + 2 * BITS).zip(tile) {
            ahead.fetch(simd, 1);
            for (block, lines) in group[1..].as_chunks::<BITS>().0.iter().enumerate() {
                let mut sums = [simd.zeros(); ROWS];
                for_each_quad!(at => {
                    ahead.fetch(simd, usize::from(at.is_multiple_of(QUADS / BITS)));
                    let codes = quad(simd, BITS, lines, at);
                    let pairs = simd.pairs(if BITS == 4 { simd.look_up(self.0, codes) } else { codes });
                    for (which, pairs) in pairs.into_iter().enumerate() {
                        for row in 0..ROWS {
                            sums[row] = simd.add_products(sums[row], pairs, inputs[row][block][at][which]);
                        }
                    }
                });
                let scales = simd.load_f16(&numbers(group)[block]);
                for row in 0..ROWS {
                    totals[row] = simd.mul_add(simd.to_floats(sums[row]), scales, totals[row]);
                }
            }
        }
        totals
    }
}
