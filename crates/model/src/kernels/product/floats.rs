//! Products with weights in `f32`, `f16` or `bf16`. The inputs and the sums keep 32 bits.

use std::marker::PhantomData;

use super::{Ahead, Method};
use crate::kernels::packed::{GROUP, numbers};
use crate::kernels::simd::{Float, Isa, Kernel, Line, Simd};

/// The columns between prefetches.
const RUN: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Floats<F>(PhantomData<F>);

impl<F> Floats<F> {
    pub(super) fn new() -> Self {
        Self(PhantomData)
    }
}

impl<F: Float> Method for Floats<F> {
    type Input = [[f32; RUN]; GROUP / RUN];
    const COLUMNS: usize = GROUP;

    #[inline(always)]
    fn round(values: &[f32], _row_scale: f32, input: &mut Self::Input) {
        input.as_flattened_mut().copy_from_slice(values);
    }

    /// Each group has a sum of its own, so that a single row does not wait for one long chain of additions.
    #[inline(always)]
    fn multiply<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        panel: &[Line],
        tile: &[[Self::Input; ROWS]],
        mut ahead: Ahead,
    ) -> [S::Floats; ROWS] {
        let mut totals = [simd.splat(0.0); ROWS];
        for (group, inputs) in numbers::<F>(panel).as_chunks::<GROUP>().0.iter().zip(tile) {
            let mut sums = [simd.splat(0.0); ROWS];
            for (run, columns) in group.as_chunks::<RUN>().0.iter().enumerate() {
                ahead.fetch(simd, size_of_val(columns) / size_of::<Line>());
                for (at, column) in columns.iter().enumerate() {
                    let weights = F::load(simd, column);
                    for row in 0..ROWS {
                        sums[row] = simd.mul_add(weights, simd.splat(inputs[row][run][at]), sums[row]);
                    }
                }
            }
            for row in 0..ROWS {
                totals[row] = simd.add(totals[row], sums[row]);
            }
        }
        totals
    }

    fn run(isa: Isa, kernel: impl Kernel) {
        isa.run_floats(kernel);
    }
}
