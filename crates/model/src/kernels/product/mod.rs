//! The product of `f32` rows with a packed matrix.
//!
//! This file shares the work out, and keeps memory busy. The arithmetic is a [`Method`]: it rounds the rows of the input, and
//! multiplies a *tile* of them, as many as have their sums fit in registers, by one panel.

mod floats;
mod narrow;
mod supers;
#[cfg(test)]
mod tests;
mod wide;

use std::ops::Range;

use bytemuck::Zeroable;
use half::{bf16, f16};

use super::blocks::{BlockFormat, SuperFormat, Values};
use super::packed::{Packed, Packing};
use super::pool::{Scattered, share};
use super::rows::for_each_part;
use super::simd::{HAS_SIGNED_DOTS, Isa, Kernel, LANES, Line, Simd};
use super::with_rows;
use floats::Floats;
use narrow::Narrow;
use supers::Supers;
use wide::Wide;

/// A large input is taken in parts of this size, each through this much of the matrix, so that both stay in the second-level cache.
const MATRIX_BYTES_PER_TURN: usize = 256 << 10;
const INPUT_BYTES_PER_TURN: usize = 256 << 10;
/// The processor's own prefetching stops at each page.
const PREFETCH_BYTES: usize = 6 << 10;

/// A way to multiply by matrices of one layout.
trait Method: Copy + Sync {
    /// What one row of the input has for a group of a panel.
    type Input: Zeroable + Copy + Send + Sync;
    const COLUMNS: usize;

    /// What a row is divided by before it is rounded, and its results are multiplied by.
    #[inline(always)]
    fn row_scale(_row: &[f32]) -> f32 {
        1.0
    }

    /// There are [`COLUMNS`](Self::COLUMNS) `values`.
    fn round(values: &[f32], row_scale: f32, input: &mut Self::Input);

    fn multiply<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        panel: &[Line],
        tile: &[[Self::Input; ROWS]],
        ahead: Ahead,
    ) -> [S::Floats; ROWS];

    fn run(isa: Isa, kernel: impl Kernel) {
        isa.run(kernel);
    }
}

/// The weights to fetch from memory while others are multiplied.
#[derive(Clone, Copy)]
struct Ahead {
    address: *const u8,
    /// For each line that is multiplied.
    step: usize,
}

impl Ahead {
    #[inline(always)]
    fn fetch(&mut self, simd: impl Simd, lines: usize) {
        for _ in 0..lines {
            simd.prefetch(self.address);
            self.address = self.address.wrapping_add(self.step);
        }
    }
}

/// The reciprocal of a scale, or 0. A scale that is NaN or infinite reaches the result by itself.
#[inline(always)]
fn inverse(scale: f32) -> f32 {
    if scale.is_normal() { scale.recip() } else { 0.0 }
}

impl Packed {
    /// A result for each row of the matrix, for each row of `input`.
    pub(super) fn times(&self, input: &[f32]) -> Vec<f32> {
        self.times_panels(input, self.rows, &|panel| panel)
    }

    /// The same for `only` some rows of the matrix, which are in ascending order.
    pub(super) fn some_times(&self, input: &[f32], only: &[u32]) -> Vec<f32> {
        let (mut panels, mut places) = (Vec::new(), Vec::new());
        for &row in only {
            if panels.last() != Some(&(row as usize / LANES)) {
                panels.push(row as usize / LANES);
            }
            places.push((panels.len() - 1) * LANES + row as usize % LANES);
        }
        let whole_panels = self.times_panels(input, panels.len() * LANES, &|index| panels[index]);
        whole_panels.chunks(panels.len() * LANES).flat_map(|row| places.iter().map(|&place| row[place])).collect()
    }

    /// `width` results for each input row, 16 at a time from the panels that `panel_at` names.
    fn times_panels(&self, input: &[f32], width: usize, panel_at: &(dyn Fn(usize) -> usize + Sync)) -> Vec<f32> {
        let job = Job { matrix: self, input, width, panel_at };
        match self.packing {
            Packing::F32 => job.run(Floats::<f32>::new()),
            Packing::F16 => job.run(Floats::<f16>::new()),
            Packing::Bf16 => job.run(Floats::<bf16>::new()),
            Packing::Supers(SuperFormat::Q4K) => job.run(Supers::<4>),
            Packing::Supers(SuperFormat::Q5K) => job.run(Supers::<5>),
            Packing::Supers(SuperFormat::Q6K) => job.run(Supers::<6>),
            Packing::Blocks(format) => match format.values() {
                values @ Values::Table(_) if const { HAS_SIGNED_DOTS } => job.run(Narrow::<4, true>(values)),
                values @ Values::Signed if const { HAS_SIGNED_DOTS } => job.run(Narrow::<8, true>(values)),
                Values::Table(table) => job.run(Wide::<4>(table)),
                Values::Signed => job.run(Wide::<8>(&[0; 16])),
                values if matches!(format, BlockFormat::Q4_0 | BlockFormat::Q4_1) => {
                    job.run(Narrow::<4, false>(values))
                }
                values => job.run(Narrow::<5, false>(values)),
            },
        }
    }
}

struct Job<'a> {
    matrix: &'a Packed,
    input: &'a [f32],
    width: usize,
    panel_at: &'a (dyn Fn(usize) -> usize + Sync),
}

/// The input in tiles. A tile holds what its rows have for the first group, then for the second.
struct Rounded<I> {
    inputs: Vec<I>,
    row_scales: Vec<f32>,
    /// Only the last tile may have fewer.
    tile_rows: usize,
    groups: usize,
}

impl<I> Rounded<I> {
    fn rows_at_once(&self) -> usize {
        (INPUT_BYTES_PER_TURN / (self.tile_rows * self.groups * size_of::<I>())).max(1) * self.tile_rows
    }
}

impl Job<'_> {
    fn run<M: Method>(&self, method: M) -> Vec<f32> {
        let rounded = self.round::<M>();
        let mut result = vec![0.0; rounded.row_scales.len() * self.width];
        let out = Scattered::new(&mut result);
        // Memory is read fastest in long runs.
        let longest = match rounded.row_scales.len() <= rounded.rows_at_once() {
            true => usize::MAX,
            false => MATRIX_BYTES_PER_TURN / (self.matrix.panel_lines() * size_of::<Line>()),
        };
        share(self.width.div_ceil(LANES), longest, |panels| {
            M::run(self.matrix.isa, Turn { job: self, method, rounded: &rounded, panels, out: &out });
        });
        result
    }

    fn round<M: Method>(&self) -> Rounded<M::Input> {
        let &Packed { isa, columns, .. } = self.matrix;
        let (count, groups) = (self.input.len() / columns, columns.div_ceil(M::COLUMNS));
        // A small tile waits for its own sums, so 9 rows are 5 and 4.
        let tile_rows = count.div_ceil(count.div_ceil(isa.product_rows()).max(1)).max(1);
        let (mut inputs, mut row_scales) = (vec![M::Input::zeroed(); count * groups], vec![0.0; count]);
        let tiles = inputs.chunks_mut(tile_rows * groups).zip(row_scales.chunks_mut(tile_rows));
        for_each_part(
            isa,
            self.input.len(),
            tiles.zip(self.input.chunks(tile_rows * columns)),
            #[inline(always)]
            |((inputs, row_scales), values)| {
                let (rows, mut padded) = (row_scales.len(), Vec::new());
                for (row, mut values) in values.chunks_exact(columns).enumerate() {
                    if columns % M::COLUMNS != 0 {
                        padded.resize(groups * M::COLUMNS, 0.0);
                        padded[..columns].copy_from_slice(values);
                        values = &padded;
                    }
                    row_scales[row] = M::row_scale(values);
                    for (group, values) in values.chunks_exact(M::COLUMNS).enumerate() {
                        M::round(values, row_scales[row], &mut inputs[group * rows + row]);
                    }
                }
            },
        );
        Rounded { inputs, row_scales, tile_rows, groups }
    }
}

/// Some panels times all of the input.
struct Turn<'a, M: Method> {
    job: &'a Job<'a>,
    method: M,
    rounded: &'a Rounded<M::Input>,
    panels: Range<usize>,
    out: &'a Scattered<'a>,
}

impl<M: Method> Kernel for Turn<'_, M> {
    /// While the tiles take turns at one panel, each fetches its share of the next. So up to the number of rows at which
    /// the arithmetic takes as long as the reading, further rows cost little.
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (tile_rows, count) = (self.rounded.tile_rows, self.rounded.row_scales.len());
        let rows_at_once = self.rounded.rows_at_once();
        for first in (0..count).step_by(rows_at_once) {
            let tiles = rows_at_once.min(count - first).div_ceil(tile_rows);
            for index in self.panels.clone() {
                let panel = self.job.matrix.panel((self.job.panel_at)(index));
                let (step, lead) = (size_of::<Line>().div_ceil(tiles), if tiles > 1 { size_of_val(panel) } else { 0 });
                for tile in 0..tiles {
                    let offset = lead + PREFETCH_BYTES + tile * size_of_val(panel) / tiles;
                    let ahead = Ahead { address: panel.as_ptr().cast::<u8>().wrapping_add(offset), step };
                    let (first, place) = (first + tile * tile_rows, (index, panel, ahead));
                    with_rows!(
                        tile_rows.min(count - first),
                        S::PRODUCT_ROWS,
                        multiply::<S, M>(simd, &self, first, place)
                    );
                }
            }
        }
    }
}

#[inline(always)]
fn multiply<S: Simd, M: Method, const ROWS: usize>(
    simd: S,
    &Turn { job, method, rounded, out, .. }: &Turn<'_, M>,
    first_row: usize,
    (index, panel, ahead): (usize, &[Line], Ahead),
) {
    let tile = rounded.inputs[first_row * rounded.groups..][..ROWS * rounded.groups].as_chunks::<ROWS>().0;
    for (row, totals) in (first_row..).zip(method.multiply(simd, panel, tile, ahead)) {
        let results = simd.store(simd.mul(totals, simd.splat(rounded.row_scales[row])));
        let (offset, left) = (row * job.width + index * LANES, job.width - index * LANES);
        // SAFETY: these columns belong to this panel, which `share` gives to one thread.
        unsafe { if left >= LANES { out.write(offset, &results) } else { out.write(offset, &results[..left]) } }
    }
}

/// Runs `$body` for each quad of a block, as a constant.
macro_rules! for_each_quad {
    ($quad:ident => $body:block) => {
        for_each_quad!($quad => $body; 0 1 2 3 4 5 6 7)
    };
    ($quad:ident => $body:block; $($index:literal)*) => {$({
        let $quad: usize = $index;
        $body
    })*};
}
use for_each_quad;

/// How many of a block's quads of codes with so many `bits` can be added to dots.
const fn quads_per_sum<S: Simd>(bits: usize) -> usize {
    if S::HAS_SHORT_DOTS { i16::MAX as usize / (2 * 127 * ((1 << bits) - 1)) } else { super::codes::QUADS }
}
