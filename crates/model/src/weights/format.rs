//! How a matrix's numbers are stored: in one of candle's formats, or in one with a table of values, which candle lacks.

use std::fmt;

use candle_core::quantized::GgmlDType;

use crate::kernels::{BLOCK, BlockFormat, Packing, SuperFormat};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Ggml(GgmlDType),
    /// As in GGUF: a block is the exponent of its scale, then 16 bytes whose low halves are the first 16 weights.
    Mxfp4,
    Iq4Nl,
    Iq4Xs,
}

impl Format {
    pub(crate) fn block_size(self) -> usize {
        self.block().0
    }

    /// The bytes of a row of so many weights.
    pub(crate) fn row_size(self, columns: usize) -> usize {
        columns.div_ceil(self.block_size()) * self.block().1
    }

    /// Its weights, and its bytes.
    fn block(self) -> (usize, usize) {
        match self {
            Self::Ggml(format) => (format.block_size(), format.type_size()),
            Self::Mxfp4 => (BLOCK, 17),
            Self::Iq4Nl => (BLOCK, 18),
            Self::Iq4Xs => (8 * BLOCK, 136),
        }
    }

    pub(crate) fn is_quantised(self) -> bool {
        self.block_size() > 1
    }

    /// `None` if the CPU has no kernel of ours for it.
    pub(crate) fn packing(self) -> Option<Packing> {
        Some(match self {
            Self::Ggml(GgmlDType::F32) => Packing::F32,
            Self::Ggml(GgmlDType::F16) => Packing::F16,
            Self::Ggml(GgmlDType::BF16) => Packing::Bf16,
            Self::Ggml(GgmlDType::Q4_0) => Packing::Blocks(BlockFormat::Q4_0),
            Self::Ggml(GgmlDType::Q4_1) => Packing::Blocks(BlockFormat::Q4_1),
            Self::Ggml(GgmlDType::Q5_0) => Packing::Blocks(BlockFormat::Q5_0),
            Self::Ggml(GgmlDType::Q5_1) => Packing::Blocks(BlockFormat::Q5_1),
            Self::Ggml(GgmlDType::Q8_0) => Packing::Blocks(BlockFormat::Q8_0),
            Self::Ggml(GgmlDType::Q4K) => Packing::Supers(SuperFormat::Q4K),
            Self::Ggml(GgmlDType::Q5K) => Packing::Supers(SuperFormat::Q5K),
            Self::Ggml(GgmlDType::Q6K) => Packing::Supers(SuperFormat::Q6K),
            Self::Ggml(_) => return None,
            Self::Mxfp4 => Packing::Blocks(BlockFormat::Mxfp4),
            Self::Iq4Nl => Packing::Blocks(BlockFormat::Iq4Nl),
            Self::Iq4Xs => Packing::Blocks(BlockFormat::Iq4Xs),
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ggml(format) => f.write_str(&format!("{format:?}").to_lowercase().replace('k', "_k")),
            Self::Mxfp4 => f.write_str("mxfp4"),
            Self::Iq4Nl => f.write_str("iq4_nl"),
            Self::Iq4Xs => f.write_str("iq4_xs"),
        }
    }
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
