//! How a matrix's numbers are stored: in one of candle's formats, or in MXFP4, which candle lacks.

use std::fmt;

use candle_core::quantized::GgmlDType;
use half::f16;

use crate::kernels::fp4::{self, BLOCK};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Ggml(GgmlDType),
    /// As in GGUF: a block is the exponent of its scale, then 16 bytes whose low halves are the first 16 weights.
    Mxfp4,
}

impl Format {
    pub(crate) fn block_size(self) -> usize {
        if let Self::Ggml(format) = self { format.block_size() } else { BLOCK }
    }

    /// The bytes of a row of so many weights.
    pub(crate) fn row_size(self, columns: usize) -> usize {
        let block = if let Self::Ggml(format) = self { format.type_size() } else { 1 + BLOCK / 2 };
        columns.div_ceil(self.block_size()) * block
    }

    pub(crate) fn is_quantised(self) -> bool {
        self.block_size() > 1
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ggml(format) => f.write_str(&format!("{format:?}").to_lowercase().replace('k', "_k")),
            Self::Mxfp4 => f.write_str("mxfp4"),
        }
    }
}

/// Each block's scale, and the whole numbers that it multiplies.
fn blocks(mxfp4: &[u8]) -> impl Iterator<Item = (f32, [i8; BLOCK])> {
    mxfp4.as_chunks::<{ 1 + BLOCK / 2 }>().0.iter().map(|block| {
        let code = |at: usize| block[1 + at % (BLOCK / 2)] >> (at / (BLOCK / 2) * 4) & 15;
        (fp4::scale(block[0]), std::array::from_fn(|at| fp4::VALUES[usize::from(code(at))]))
    })
}

pub(super) fn mxfp4_to_floats(mxfp4: &[u8]) -> Vec<f32> {
    blocks(mxfp4).flat_map(|(scale, numbers)| numbers.map(|number| f32::from(number) * scale)).collect()
}

/// The same weights, in twice the room.
pub(super) fn mxfp4_to_q8_0(mxfp4: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(2 * mxfp4.len());
    for (scale, numbers) in blocks(mxfp4) {
        bytes.extend(f16::from_f32(scale).to_le_bytes());
        bytes.extend(numbers.map(i8::cast_unsigned));
    }
    bytes
}

/// On the hub the exponents are a tensor of their own, and a byte holds two neighbours.
pub(super) fn join_mxfp4(exponents: &[u8], pairs: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(exponents.len() + pairs.len());
    for (&exponent, pairs) in exponents.iter().zip(pairs.as_chunks::<{ BLOCK / 2 }>().0) {
        bytes.push(exponent);
        for (first, second) in pairs[..BLOCK / 4].iter().zip(&pairs[BLOCK / 4..]) {
            bytes.extend([first & 15 | second << 4, first >> 4 | second & 0xF0]);
        }
    }
    bytes
}
