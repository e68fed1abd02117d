//! The CPU's own kernels, as candle custom ops.
//!
//! candle's quantised products are slow when the inner size is not a multiple of 256, and at the few rows that forced
//! text and batches bring. Its other ops spread over two thread pools, which spin against each other. These run on one.
//!
//! A row's result depends on that row alone, with its sums always in the same order. So batches, chunks, drafts and shared
//! prefixes give the same bits as stepping one token at a time.
#![allow(unsafe_code)]

pub(crate) mod attention;
mod blocks;
mod codes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod packed;
mod pages;
pub(crate) mod pool;
mod portable;
mod product;
pub(crate) mod recurrent;
pub(crate) mod rows;
mod simd;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::cell::Cell;

use candle_core::{CpuStorage, CustomOp1, Layout, Result, Shape, Storage, Tensor, bail};

pub(crate) use blocks::{BLOCK, BlockFormat, SuperFormat};
pub(crate) use packed::{Packed, Packing, Rows};
pub(crate) use pages::{PAGE, Pages};
pub(crate) use simd::Isa;

/// Runs `kernel` on the elements of an `f32` matrix. It gives as many rows, of `columns` each.
pub(crate) fn custom_op(
    name: &'static str,
    input: &Tensor,
    columns: usize,
    kernel: impl FnOnce(&[f32]) -> Vec<f32>,
) -> Result<Tensor> {
    input.contiguous()?.apply_op1_no_bwd(&Op { name, columns, kernel: Cell::new(Some(kernel)) })
}

impl Packed {
    /// `input` is `(count, columns)`. The result is `(count, rows)`, or has a column for each of the `only` rows, which
    /// are in ascending order.
    pub(crate) fn multiply(&self, input: &Tensor, only: Option<&[u32]>) -> Result<Tensor> {
        if input.dims2()?.1 != self.columns {
            bail!("cannot multiply shapes {:?} and {:?}", input.dims(), [self.columns, self.rows]);
        }
        match only {
            None => custom_op("product", input, self.rows, |input| self.times(input)),
            Some(only) => custom_op("sparse product", input, only.len(), |input| self.some_times(input, only)),
        }
    }
}

/// The elements of a contiguous `f32` tensor on the CPU.
fn floats<'a>(storage: &'a Storage, layout: &Layout) -> Result<&'a [f32]> {
    let (Storage::Cpu(storage), Some((start, end))) = (storage, layout.contiguous_offsets()) else {
        bail!("a kernel needs a contiguous tensor on the CPU");
    };
    Ok(&storage.as_slice::<f32>()?[start..end])
}

struct Op<F> {
    name: &'static str,
    columns: usize,
    kernel: Cell<Option<F>>,
}

impl<F: FnOnce(&[f32]) -> Vec<f32>> CustomOp1 for Op<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let (rows, _) = layout.shape().dims2()?;
        let (Some(kernel), Some((start, end))) = (self.kernel.take(), layout.contiguous_offsets()) else {
            bail!("{} runs once, on a contiguous input", self.name);
        };
        Ok((CpuStorage::F32(kernel(&storage.as_slice::<f32>()?[start..end])), (rows, self.columns).into()))
    }
}

/// Calls a function whose last const parameter is a number of rows, from 1 to `$most`, which is at most 8.
macro_rules! with_rows {
    ($rows:expr, $most:expr, $function:ident::<$($parameter:tt),*> $arguments:tt) => {
        match $rows {
            1 => $function::<$($parameter,)* 1> $arguments,
            2 => $function::<$($parameter,)* 2> $arguments,
            3 if const { $most >= 3 } => $function::<$($parameter,)* 3> $arguments,
            4 if const { $most >= 4 } => $function::<$($parameter,)* 4> $arguments,
            5 if const { $most >= 5 } => $function::<$($parameter,)* 5> $arguments,
            6 if const { $most >= 6 } => $function::<$($parameter,)* 6> $arguments,
            7 if const { $most >= 7 } => $function::<$($parameter,)* 7> $arguments,
            8 if const { $most >= 8 } => $function::<$($parameter,)* 8> $arguments,
            rows => unreachable!("a tile of {rows} rows"),
        }
    };
}
use with_rows;

#[cfg(test)]
pub(crate) fn random(count: usize, seed: u64) -> Vec<f32> {
    use rand::{Rng, SeedableRng};
    let mut rng = rand::rngs::StdRng::seed_from_u64(seed);
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}
