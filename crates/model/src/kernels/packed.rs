//! A Q8_0, Q4_0 or MXFP4 matrix, laid out for the product.
//!
//! The numbers are GGUF's: each row is cut into blocks of 32 weights, with an `f16` scale each. The layout puts 16 rows
//! side by side in a *panel*, a row to a lane, so that a product needs no sums across lanes and reads memory in order.
//! A panel's block is a line of the 16 scales, and then lines with two bytes of each row.

use std::io;
use std::ops::Range;

use half::f16;
use memmap2::MmapMut;
use rayon::prelude::*;

use super::fp4;
use super::rows::{largest_magnitude, round};
use super::simd::{Isa, LANES};

/// The weights that share a scale.
pub(crate) const BLOCK: usize = 32;
/// Enough to make opening and reading a file cheap, and little enough to stay in the cache.
const WEIGHTS_PER_READ: usize = 1 << 15;

pub(super) type Line = [i8; 2 * LANES];

/// The size of a weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bits {
    Four,
    /// Four that are the code of one of [`fp4::VALUES`]. Only blocks of MXFP4 are packed so.
    FourAsFloat,
    Eight,
}

impl Bits {
    /// The lines of one block of a panel.
    pub(super) const fn lines(self) -> usize {
        if matches!(self, Self::Eight) { 17 } else { 9 }
    }
}

/// Whole rows of a matrix that is being packed.
pub(crate) enum Rows {
    Floats(Vec<f32>),
    /// Blocks of the same kind, as GGUF stores them.
    Blocks(Vec<u8>),
}

pub(crate) struct Packed {
    pub(super) isa: Isa,
    pub(super) bits: Bits,
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// Rows and columns are padded with zeros to whole panels and blocks. A mapping is aligned, starts as zeros at no
    /// cost, and fails with an error when memory is short.
    memory: MmapMut,
}

impl Packed {
    pub(crate) fn zeros(isa: Isa, bits: Bits, rows: usize, columns: usize) -> io::Result<Self> {
        let lines = rows.div_ceil(LANES) * columns.div_ceil(BLOCK) * bits.lines();
        let memory = MmapMut::map_anon(lines * size_of::<Line>())?;
        // Large pages only save time, so a system without them is no fault.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Self { isa, bits, rows, columns, memory })
    }

    /// Sets every row, in parallel, from what `read` gives for each range of them.
    pub(crate) fn fill<E: Send>(&mut self, read: impl Fn(Range<usize>) -> Result<Rows, E> + Sync) -> Result<(), E> {
        let (&Self { isa, bits, rows, columns, .. }, panel_lines) = (&*self, self.panel_lines());
        let panels_per_read = (WEIGHTS_PER_READ / (LANES * columns)).max(1);
        let lines: &mut [Line] = bytemuck::cast_slice_mut(&mut self.memory);
        lines.par_chunks_mut(panels_per_read * panel_lines).enumerate().try_for_each(|(index, panels)| {
            let first = index * panels_per_read * LANES;
            let range = first..rows.min(first + panels_per_read * LANES);
            let source = read(range.clone())?;
            let mut row =
                Row { scales: vec![0.0; columns.div_ceil(BLOCK)], quants: vec![0; columns.next_multiple_of(BLOCK)] };
            isa.vectorise(
                #[inline(always)]
                || {
                    for index in 0..range.len() {
                        match &source {
                            Rows::Floats(weights) => row.quantise(bits, &weights[index * columns..][..columns]),
                            Rows::Blocks(bytes) => row.read(bits, &bytes[index * bytes.len() / range.len()..]),
                        }
                        row.put(bits, &mut panels[index / LANES * panel_lines..][..panel_lines], index % LANES);
                    }
                },
            );
            Ok(())
        })
    }

    /// The weights of these rows, one after another.
    pub(crate) fn rows(&self, rows: &[u32]) -> Vec<f32> {
        let weights_of = |&row: &u32| {
            let (lane, blocks) = (row as usize % LANES, self.panel(row as usize / LANES).chunks(self.bits.lines()));
            blocks.flat_map(move |block| weights(self.bits, block, lane)).take(self.columns)
        };
        rows.iter().flat_map(weights_of).collect()
    }

    #[inline(always)]
    pub(super) fn panel(&self, index: usize) -> &[Line] {
        &bytemuck::cast_slice(&self.memory)[index * self.panel_lines()..][..self.panel_lines()]
    }

    #[inline(always)]
    pub(super) fn panel_lines(&self) -> usize {
        self.columns.div_ceil(BLOCK) * self.bits.lines()
    }
}

/// One row on its way into a panel.
struct Row {
    scales: Vec<f32>,
    quants: Vec<i8>,
}

impl Row {
    /// In each block the weight of the largest magnitude becomes 127 or -127, or with four bits, -8.
    #[inline(always)]
    fn quantise(&mut self, bits: Bits, weights: &[f32]) {
        // Loops of a known length get unrolled and stay scalar, which is seven times slower.
        let block = std::hint::black_box(BLOCK);
        for (scale, weights) in self.scales.iter_mut().zip(weights.chunks(block)) {
            let largest = largest_magnitude(weights);
            *scale = match bits {
                Bits::Eight => largest / 127.0,
                _ => weights.iter().find(|weight| weight.abs() == largest).unwrap_or(&largest) / -8.0,
            };
        }
        for ((quants, weights), scale) in self.quants.chunks_mut(block).zip(weights.chunks(block)).zip(&self.scales) {
            let inverse = if scale.is_normal() { scale.recip() } else { 0.0 };
            let pairs = quants.iter_mut().zip(weights);
            match bits {
                Bits::Eight => pairs.for_each(|(quant, weight)| *quant = round(weight * inverse) as i8),
                // Ties go as in candle. With so few steps, another rule would give a GPU a noticeably different model.
                _ => pairs.for_each(|(quant, weight)| *quant = ((weight * inverse + 8.5) as i8).clamp(0, 15) - 8),
            }
        }
    }

    /// In Q4_0 the low halves of a block's bytes come first, and each holds its number plus 8.
    #[inline(always)]
    fn read(&mut self, bits: Bits, bytes: &[u8]) {
        let (head, bias) = if bits == Bits::FourAsFloat { (1, 0) } else { (size_of::<f16>(), 8) };
        let blocks = bytes.chunks(head + if bits == Bits::Eight { BLOCK } else { BLOCK / 2 });
        for ((scale, quants), block) in self.scales.iter_mut().zip(self.quants.as_chunks_mut::<BLOCK>().0).zip(blocks) {
            *scale = if head == 1 { fp4::scale(block[0]) } else { f16::from_le_bytes([block[0], block[1]]).to_f32() };
            match bits {
                Bits::Eight => quants.copy_from_slice(bytemuck::cast_slice(&block[2..])),
                _ => {
                    let (low, high) = quants.split_at_mut(BLOCK / 2);
                    for ((low, high), byte) in low.iter_mut().zip(high).zip(&block[head..]) {
                        (*low, *high) = ((byte & 15) as i8 - bias, (byte >> 4) as i8 - bias);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn put(&self, bits: Bits, panel: &mut [Line], lane: usize) {
        let blocks = self.scales.iter().zip(self.quants.as_chunks::<BLOCK>().0);
        for (lines, (&scale, quants)) in panel.chunks_exact_mut(bits.lines()).zip(blocks) {
            lines[0].as_chunks_mut().0[lane] = bytemuck::cast::<f16, [i8; 2]>(f16::from_f32(scale));
            match bits {
                Bits::Eight => {
                    for (line, pair) in lines[1..=16].iter_mut().zip(quants.as_chunks::<2>().0) {
                        line.as_chunks_mut().0[lane] = *pair;
                    }
                }
                _ => {
                    for (line, [a, b, c, d]) in lines[1..=8].iter_mut().zip(quants.as_chunks().0) {
                        line.as_chunks_mut().0[lane] = [a & 15 | c << 4, b & 15 | d << 4];
                    }
                }
            }
        }
    }
}

/// What one lane of a block stands for.
fn weights(bits: Bits, block: &[Line], lane: usize) -> [f32; BLOCK] {
    let scale = bytemuck::cast::<[i8; 2], f16>(block[0].as_chunks().0[lane]).to_f32();
    let nibble = |at: usize| block[1 + at / 4][2 * lane + at % 2] << (if at % 4 < 2 { 4 } else { 0 }) >> 4;
    let quant = |at: usize| match bits {
        Bits::Eight => block[1 + at / 2][2 * lane + at % 2],
        Bits::Four => nibble(at),
        Bits::FourAsFloat => fp4::VALUES[(nibble(at) & 15) as usize],
    };
    std::array::from_fn(|at| f32::from(quant(at)) * scale)
}

#[cfg(test)]
impl Packed {
    pub(super) fn of(isa: Isa, bits: Bits, weights: &[f32], columns: usize) -> Self {
        let mut packed = Self::zeros(isa, bits, weights.len() / columns, columns).unwrap();
        packed
            .fill(|rows| Ok::<_, ()>(Rows::Floats(weights[rows.start * columns..rows.end * columns].into())))
            .unwrap();
        packed
    }
}

#[cfg(test)]
mod tests {
    use candle_core::quantized::{GgmlDType, QTensor};
    use candle_core::{Device, Result, Tensor};

    use super::*;
    use crate::kernels::random;

    #[test]
    fn quantising_and_repacking_both_give_the_weights_that_candle_gives() -> Result<()> {
        let (rows, columns) = (37, 8192);
        let (weights, all) = (random(rows * columns, 1), Vec::from_iter(0..rows as u32));
        for (bits, format) in [(Bits::Eight, GgmlDType::Q8_0), (Bits::Four, GgmlDType::Q4_0)] {
            let theirs = QTensor::quantize(&Tensor::from_slice(&weights, (rows, columns), &Device::Cpu)?, format)?;
            let (expected, bytes) = (theirs.dequantize(&Device::Cpu)?.flatten_all()?.to_vec1::<f32>()?, theirs.data()?);
            for isa in Isa::available() {
                let (mut repacked, size) = (Packed::zeros(isa, bits, rows, columns)?, bytes.len() / rows);
                repacked
                    .fill(|rows| Ok::<_, io::Error>(Rows::Blocks(bytes[rows.start * size..rows.end * size].into())))?;
                assert!(repacked.rows(&all) == expected, "{isa:?} {bits:?}");

                // With eight bits the two round a tie differently.
                let quantised = Packed::of(isa, bits, &weights, columns).rows(&all);
                let differing = quantised.iter().zip(&expected).filter(|(a, b)| a != b).count();
                assert!(differing < if bits == Bits::Eight { 5 } else { 1 }, "{isa:?} {bits:?}");
            }
        }
        Ok(())
    }
}
