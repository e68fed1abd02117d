//! A matrix, laid out for the product.
//!
//! The numbers are those of the file, in about as many bits. The layout puts 16 rows side by side in a *panel*, a row to a
//! lane, so that a product needs no sums across lanes and reads memory in order. A panel is a run of *groups* of columns:
//!
//! | Weights | Columns | Lines of a group |
//! |---|---|---|
//! | Floats | 64 | The numbers, column by column |
//! | Blocks | 64 | The scales of two blocks, any minimums, and their [codes](super::codes) |
//! | Super-blocks | 256 | The scales and the offsets, the factors, and the codes |

use std::io;
use std::ops::Range;

use half::{bf16, f16};
use memmap2::MmapMut;
use rayon::prelude::*;

use super::blocks::{BLOCK, Block, BlockFormat, SUPER, SuperBlock, SuperFormat, Values};
use super::codes;
use super::rows::{largest_magnitude, round};
use super::simd::{Isa, LANES, Line};

/// The columns in a group of floats, or of blocks.
pub(super) const GROUP: usize = 2 * BLOCK;
/// Enough to make opening and reading a file cheap, and little enough to stay in the cache.
const WEIGHTS_PER_READ: usize = 1 << 17;

/// The formats that have kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    F32,
    F16,
    Bf16,
    Blocks(BlockFormat),
    Supers(SuperFormat),
}

impl Packing {
    fn group_columns(self) -> usize {
        if let Self::Supers(_) = self { SUPER * BLOCK } else { GROUP }
    }

    pub(super) fn group_lines(self) -> usize {
        match self {
            Self::F32 => GROUP,
            Self::F16 | Self::Bf16 => GROUP / 2,
            Self::Blocks(format) => 1 + usize::from(matches!(format.values(), Values::FromMinimum)) + 2 * format.bits(),
            Self::Supers(format) => 1 + factor_bits(format.bits()) / 2 + SUPER * format.bits(),
        }
    }
}

/// Those of a super-block whose codes have so many `bits`.
pub(super) const fn factor_bits(bits: usize) -> usize {
    if bits == 6 { 8 } else { 6 }
}

/// Whole rows of a matrix that is being packed.
pub(crate) enum Rows {
    /// Only floats, Q8_0 and Q4_0 can be made of these.
    Floats(Vec<f32>),
    /// In the matrix's own format, as a file stores it.
    Stored(Vec<u8>),
}

pub(crate) struct Packed {
    pub(super) isa: Isa,
    pub(super) packing: Packing,
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// Rows and columns are padded with zeros to whole panels and groups. A mapping is aligned, starts as zeros at no
    /// cost, and fails with an error when memory is short.
    memory: MmapMut,
}

impl Packed {
    pub(crate) fn zeros(isa: Isa, packing: Packing, rows: usize, columns: usize) -> io::Result<Self> {
        let lines = rows.div_ceil(LANES) * columns.div_ceil(packing.group_columns()) * packing.group_lines();
        let memory = MmapMut::map_anon(lines * size_of::<Line>())?;
        // Large pages only save time, so a system without them is no fault.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Self { isa, packing, rows, columns, memory })
    }

    /// Sets every row, in parallel, from what `read` gives for each range of them.
    pub(crate) fn fill<E: Send>(&mut self, read: impl Fn(Range<usize>) -> Result<Rows, E> + Sync) -> Result<(), E> {
        let (&Self { isa, packing, rows, columns, .. }, panel_lines) = (&*self, self.panel_lines());
        let panels_per_read = (WEIGHTS_PER_READ / (LANES * columns)).max(1);
        let lines: &mut [Line] = bytemuck::cast_slice_mut(&mut self.memory);
        lines.par_chunks_mut(panels_per_read * panel_lines).enumerate().try_for_each(|(index, panels)| {
            let first = index * panels_per_read * LANES;
            let count = (rows - first).min(panels_per_read * LANES);
            let source = read(first..first + count)?;
            for row in 0..count {
                let lane =
                    Lane { packing, panel: &mut panels[row / LANES * panel_lines..][..panel_lines], at: row % LANES };
                match &source {
                    Rows::Floats(weights) => lane.put_floats(isa, &weights[row * columns..][..columns]),
                    Rows::Stored(bytes) => lane.put_stored(&bytes[row * bytes.len() / count..][..bytes.len() / count]),
                }
            }
            Ok(())
        })
    }

    /// The weights of these rows, one after another.
    pub(crate) fn rows(&self, rows: &[u32]) -> Vec<f32> {
        let mut weights = Vec::with_capacity(rows.len() * self.columns + self.packing.group_columns());
        for (index, &row) in rows.iter().enumerate() {
            for group in self.panel(row as usize / LANES).chunks(self.packing.group_lines()) {
                get(self.packing, group, row as usize % LANES, &mut weights);
            }
            weights.truncate((index + 1) * self.columns);
        }
        weights
    }

    #[inline(always)]
    pub(super) fn panel(&self, index: usize) -> &[Line] {
        &bytemuck::cast_slice(&self.memory)[index * self.panel_lines()..][..self.panel_lines()]
    }

    #[inline(always)]
    pub(super) fn panel_lines(&self) -> usize {
        self.columns.div_ceil(self.packing.group_columns()) * self.packing.group_lines()
    }
}

/// One row's place in a panel.
struct Lane<'a> {
    packing: Packing,
    panel: &'a mut [Line],
    at: usize,
}

impl Lane<'_> {
    fn put_floats(mut self, isa: Isa, weights: &[f32]) {
        match self.packing {
            Packing::F16 => self.put_numbers(weights.iter().map(|&weight| f16::from_f32(weight).to_le_bytes())),
            Packing::Bf16 => self.put_numbers(weights.iter().map(|&weight| bf16::from_f32(weight).to_le_bytes())),
            Packing::F32 => self.put_numbers(weights.iter().map(|weight| weight.to_le_bytes())),
            Packing::Blocks(format @ (BlockFormat::Q8_0 | BlockFormat::Q4_0)) => {
                let (scales, codes) = quantise(isa, format, weights);
                for (index, (&scale, &codes)) in scales.iter().zip(codes.as_chunks().0).enumerate() {
                    self.put_block(format, index, Block { scale, minimum: f16::ZERO, codes });
                }
            }
            other => unreachable!("no weights are quantised to {other:?}"),
        }
    }

    fn put_stored(mut self, bytes: &[u8]) {
        let (mut indices, group_lines, lane) = (0.., self.packing.group_lines(), self.at % LANES);
        let mut next = || indices.next().unwrap_or_default();
        match self.packing {
            Packing::F32 => self.put_numbers::<4>(bytes.as_chunks().0.iter().copied()),
            Packing::F16 | Packing::Bf16 => self.put_numbers::<2>(bytes.as_chunks().0.iter().copied()),
            Packing::Blocks(format) => format.read(
                bytes,
                #[inline(always)]
                |block| self.put_block(format, next(), block),
            ),
            Packing::Supers(format) => format.read(
                bytes,
                #[inline(always)]
                |block| {
                    let (group, bits) = (&mut self.panel[next() * group_lines..][..group_lines], format.bits());
                    put_half(&mut group[0], 0, lane, block.scale);
                    put_half(&mut group[0], 1, lane, block.offset);
                    codes::put_factors(factor_bits(bits), &mut group[1..], lane, block.factors);
                    for (index, codes) in block.codes.iter().enumerate() {
                        codes::put(bits, &mut group[group_lines - (SUPER - index) * bits..], lane, codes);
                    }
                },
            ),
        }
    }

    fn put_numbers<const SIZE: usize>(&mut self, numbers: impl Iterator<Item = [u8; SIZE]>) {
        let columns = self.panel.as_flattened_mut().as_chunks_mut::<SIZE>().0.as_chunks_mut::<LANES>().0;
        for (column, number) in columns.iter_mut().zip(numbers) {
            column[self.at % LANES] = number;
        }
    }

    #[inline(always)]
    fn put_block(&mut self, format: BlockFormat, index: usize, block: Block) {
        let (lines, bits, lane) = (Packing::Blocks(format).group_lines(), format.bits(), self.at % LANES);
        let group = &mut self.panel[index / 2 * lines..][..lines];
        put_half(&mut group[0], index % 2, lane, block.scale);
        if let Values::FromMinimum = format.values() {
            put_half(&mut group[1], index % 2, lane, block.minimum);
        }
        codes::put(bits, &mut group[lines - (2 - index % 2) * bits..], lane, &block.codes);
    }
}

/// Adds what one lane of a group stands for to `weights`.
fn get(packing: Packing, group: &[Line], lane: usize, weights: &mut Vec<f32>) {
    let half = |line: usize, which: usize| numbers::<f16>(&group[line..])[which][lane];
    match packing {
        Packing::F32 => weights.extend(numbers::<f32>(group).iter().map(|column| column[lane])),
        Packing::F16 => weights.extend(numbers::<f16>(group).iter().map(|column| column[lane].to_f32())),
        Packing::Bf16 => weights.extend(numbers::<bf16>(group).iter().map(|column| column[lane].to_f32())),
        Packing::Blocks(format) => {
            for (index, lines) in group[group.len() - 2 * format.bits()..].chunks(format.bits()).enumerate() {
                let codes = codes::get(format.bits(), lines, lane);
                weights.extend(format.weights(Block { scale: half(0, index), minimum: half(1, index), codes }));
            }
        }
        Packing::Supers(format) => {
            let bits = format.bits();
            let codes =
                std::array::from_fn(|index| codes::get(bits, &group[group.len() - (SUPER - index) * bits..], lane));
            let factors = codes::get(factor_bits(bits), &group[1..], lane);
            weights.extend(format.weights(&SuperBlock { scale: half(0, 0), offset: half(0, 1), factors, codes }));
        }
    }
}

/// The lines of a panel as vectors of floats. Such lines are aligned, so it cannot panic.
#[inline(always)]
pub(super) fn numbers<T: bytemuck::Pod>(lines: &[Line]) -> &[[T; LANES]] {
    bytemuck::cast_slice(lines)
}

#[inline(always)]
fn put_half(line: &mut Line, which: usize, lane: usize, value: f16) {
    line.as_chunks_mut().0[which * LANES + lane] = value.to_le_bytes();
}

/// The scale of each block, and the codes. The weight of the largest magnitude becomes 127 or -127, or in Q4_0, -8.
fn quantise(isa: Isa, format: BlockFormat, weights: &[f32]) -> (Vec<f16>, Vec<u8>) {
    use half::slice::HalfFloatSliceExt;

    let (blocks, has_eight_bits) = (weights.len().div_ceil(BLOCK), format == BlockFormat::Q8_0);
    let (mut scales, mut codes) = (vec![0.0; blocks], vec![if has_eight_bits { 0 } else { 8 }; blocks * BLOCK]);
    isa.vectorise(
        #[inline(always)]
        || {
            // Loops of a known length get unrolled and stay scalar, which is seven times slower.
            let block = std::hint::black_box(BLOCK);
            for (scale, weights) in scales.iter_mut().zip(weights.chunks(block)) {
                let largest = largest_magnitude(weights);
                *scale = match has_eight_bits {
                    true => largest / 127.0,
                    false => weights.iter().find(|weight| weight.abs() == largest).unwrap_or(&largest) / -8.0,
                };
            }
            for ((codes, weights), scale) in codes.chunks_mut(block).zip(weights.chunks(block)).zip(&scales) {
                let inverse = if scale.is_normal() { scale.recip() } else { 0.0 };
                let pairs = codes.iter_mut().zip(weights);
                match has_eight_bits {
                    true => pairs.for_each(|(code, weight)| *code = round(weight * inverse) as u8),
                    // Ties go as in candle. With so few steps, another rule would give a GPU a noticeably different model.
                    false => pairs.for_each(|(code, weight)| *code = ((weight * inverse + 8.5) as u8).min(15)),
                }
            }
        },
    );
    let mut halves = vec![f16::ZERO; blocks];
    halves.convert_from_f32_slice(&scales);
    (halves, codes)
}
