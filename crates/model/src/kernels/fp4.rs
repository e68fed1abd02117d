//! The numbers of MXFP4: a weight is a float of four bits, and a block's scale is a power of two.

pub(crate) use super::packed::BLOCK;

/// Twice the value of each code, which makes them whole.
pub(crate) const VALUES: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// Half the scale that a block's first byte stands for.
#[inline(always)]
pub(crate) fn scale(exponent: u8) -> f32 {
    f32::from_bits(u32::from(exponent.saturating_sub(1)) << 23)
}
