//! The product with an `f32` matrix.
//!
//! It calls the same `gemm` kernels as candle's `matmul`, directly, for two reasons. `matmul` counts the machine's cores
//! afresh at every call unless `RAYON_NUM_THREADS` is set, which a library cannot do for its host. And it leaves a
//! product with few rows, which is every step of decoding, on one thread.

use candle_core::{CpuStorage, CustomOp2, Layout, Result, Shape, Tensor, bail};
use gemm::Parallelism;
use rayon::prelude::*;

/// Up to this many rows, reading the weights once costs more than the arithmetic, and packing them does not pay.
const FEW_ROWS: usize = 8;
/// `gemm` computes a result of up to this many elements straight from its operands, with no packing.
const TILE_ELEMENTS: usize = 256;

/// `(rows, depth)` times `(depth, columns)`, with any strides.
pub(crate) fn product(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    left.apply_op2_no_bwd(right, &CpuProduct)
}

struct CpuProduct;

impl CustomOp2 for CpuProduct {
    fn name(&self) -> &'static str {
        "product"
    }

    fn cpu_fwd(
        &self,
        left: &CpuStorage,
        at_left: &Layout,
        right: &CpuStorage,
        at_right: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let (left, right) = (Matrix::new(left, at_left)?, Matrix::new(right, at_right)?);
        if left.columns != right.rows || [left.rows, left.columns, right.columns].contains(&0) {
            bail!("cannot multiply shapes {:?} and {:?}", at_left.dims(), at_right.dims());
        }
        let mut out = vec![0.0; left.rows * right.columns];
        if left.rows <= FEW_ROWS {
            multiply_in_tiles(&mut out, left, right);
        } else {
            multiply(&mut out, left, right, Parallelism::Rayon(0));
        }
        Ok((CpuStorage::F32(out), (left.rows, right.columns).into()))
    }
}

/// A strided view that starts at `data[0]`.
#[derive(Clone, Copy)]
struct Matrix<'a> {
    data: &'a [f32],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Matrix<'a> {
    fn new(storage: &'a CpuStorage, layout: &Layout) -> Result<Self> {
        let ((rows, columns), strides) = (layout.shape().dims2()?, layout.stride());
        let data = &storage.as_slice::<f32>()?[layout.start_offset()..];
        Ok(Self { data, rows, columns, row_stride: strides[0], column_stride: strides[1] })
    }

    fn columns(self, first: usize, columns: usize) -> Self {
        Self { data: &self.data[first * self.column_stride..], columns, ..self }
    }

    fn is_within_data(&self) -> bool {
        let reach = |count: usize, stride: usize| count.checked_sub(1)?.checked_mul(stride);
        let last = reach(self.rows, self.row_stride).zip(reach(self.columns, self.column_stride));
        last.and_then(|(down, across)| down.checked_add(across)).is_some_and(|last| last < self.data.len())
    }
}

/// Shares the columns out among the threads, a tile at a time.
fn multiply_in_tiles(out: &mut [f32], left: Matrix<'_>, right: Matrix<'_>) {
    let (rows, width) = (left.rows, TILE_ELEMENTS / FEW_ROWS);
    let mut tiles = vec![0.0; out.len()];
    tiles.par_chunks_mut(rows * width).enumerate().for_each(|(index, tile)| {
        let columns = right.columns(index * width, tile.len() / rows);
        multiply(tile, left, columns, Parallelism::None);
    });
    for (index, tile) in tiles.chunks(rows * width).enumerate() {
        for (out_row, tile_row) in out.chunks_mut(right.columns).zip(tile.chunks(tile.len() / rows)) {
            out_row[index * width..][..tile_row.len()].copy_from_slice(tile_row);
        }
    }
}

/// Writes `left * right` to `out`, row by row.
fn multiply(out: &mut [f32], left: Matrix<'_>, right: Matrix<'_>, threads: Parallelism) {
    assert!(left.is_within_data() && right.is_within_data());
    assert!(left.columns == right.rows && Some(out.len()) == left.rows.checked_mul(right.columns));
    // SAFETY: by the assertions, every element that these sizes and strides reach lies within its slice. `out` is
    // borrowed exclusively, so it overlaps neither operand, and its strides give each element a place of its own.
    unsafe {
        gemm::gemm(
            left.rows,
            right.columns,
            left.columns,
            out.as_mut_ptr(),
            1,
            right.columns as isize,
            false,
            left.data.as_ptr(),
            left.column_stride as isize,
            left.row_stride as isize,
            right.data.as_ptr(),
            right.column_stride as isize,
            right.row_stride as isize,
            0.0,
            1.0,
            false,
            false,
            false,
            threads,
        );
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    /// Small integers, whose sums are exact in any order.
    fn integers(rows: usize, columns: usize) -> Result<Tensor> {
        let values = (0..rows * columns).map(|index| (index * 7919 % 13) as f32 - 6.0);
        Tensor::from_iter(values, &Device::Cpu)?.reshape((rows, columns))
    }

    #[test]
    fn every_path_equals_the_scalar_product() -> Result<()> {
        for (rows, depth, columns) in [(1, 1, 1), (1, 70, 300), (8, 33, 65), (9, 5, 40), (40, 64, 90)] {
            let left = integers(rows + 1, depth)?.narrow(0, 1, rows)?;
            for right in [integers(depth, columns)?, integers(columns + 2, depth)?.narrow(0, 1, columns)?.t()?] {
                let expected = left.unsqueeze(2)?.broadcast_mul(&right.unsqueeze(0)?)?.sum(1)?;
                assert_eq!(product(&left, &right)?.to_vec2::<f32>()?, expected.to_vec2::<f32>()?);
            }
        }
        assert!(product(&integers(2, 3)?, &integers(4, 2)?).is_err());
        Ok(())
    }
}
