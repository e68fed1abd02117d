//! Applies a mask to logits.
//!
//! A branch on each bit is dozens of times slower than a masked store, and `cargo install` builds for the oldest
//! processor of its kind, so the kernel is chosen at run time.

#![allow(unsafe_code)]

use crate::MatchError;

/// Sets the logit of every token that the mask does not allow to negative infinity, and leaves the others as they are.
///
/// ```
/// let mut logits = [0.5, 1.5, 2.5];
/// turnstile_mask::apply_mask(&[0b101], &mut logits)?;
/// assert_eq!(logits, [0.5, f32::NEG_INFINITY, 2.5]);
/// # Ok::<(), turnstile_mask::MatchError>(())
/// ```
pub fn apply_mask(mask: &[u32], logits: &mut [f32]) -> Result<(), MatchError> {
    let expected = logits.len().div_ceil(32);
    if mask.len() != expected {
        return Err(MatchError::MaskLength { expected, found: mask.len() });
    }
    let (blocks, rest) = logits.as_chunks_mut();
    apply_to_blocks(mask, blocks);
    if let Some(&word) = mask.get(blocks.len()) {
        portable(word, rest);
    }
    Ok(())
}

fn apply_to_blocks(mask: &[u32], blocks: &mut [[f32; 32]]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has AVX-512F.
        return unsafe { x86::avx512(mask, blocks) };
    } else if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { x86::avx2(mask, blocks) };
    }
    mask.iter().zip(blocks).for_each(|(&word, block)| portable(word, block));
}

/// A select with no branch, which the compiler turns into NEON or SSE2.
#[inline]
fn portable(word: u32, logits: &mut [f32]) {
    for (bit, logit) in logits.iter_mut().enumerate() {
        *logit = if word & (1 << bit) != 0 { *logit } else { f32::NEG_INFINITY };
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx512f")]
    pub(super) fn avx512(mask: &[u32], blocks: &mut [[f32; 32]]) {
        let forbidden = _mm512_set1_ps(f32::NEG_INFINITY);
        for (&word, block) in mask.iter().zip(blocks).filter(|(word, _)| **word != u32::MAX) {
            for (half, lanes) in block.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                // SAFETY: `lanes` is 16 floats that we may write, and the store needs no alignment.
                unsafe { _mm512_mask_storeu_ps(lanes.as_mut_ptr(), !(word >> (16 * half)) as u16, forbidden) };
            }
        }
    }

    #[target_feature(enable = "avx2")]
    pub(super) fn avx2(mask: &[u32], blocks: &mut [[f32; 32]]) {
        let forbidden = _mm256_set1_ps(f32::NEG_INFINITY);
        let to_sign = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
        for (&word, block) in mask.iter().zip(blocks).filter(|(word, _)| **word != u32::MAX) {
            for (quarter, lanes) in block.as_chunks_mut::<8>().0.iter_mut().enumerate() {
                let allowed =
                    _mm256_castsi256_ps(_mm256_sllv_epi32(_mm256_set1_epi32((word >> (8 * quarter)) as i32), to_sign));
                let lanes = lanes.as_mut_ptr();
                // SAFETY: `lanes` points to 8 floats that we may read and write, and neither access needs alignment.
                unsafe { _mm256_storeu_ps(lanes, _mm256_blendv_ps(forbidden, _mm256_loadu_ps(lanes), allowed)) };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// A mask, logits, and the bits of the masked logits.
    fn example(length: usize) -> (Vec<u32>, Vec<f32>, Vec<u32>) {
        let mut rng = StdRng::seed_from_u64(length as u64);
        let mask: Vec<u32> = (0..length.div_ceil(32)).map(|i| [rng.random(), 0, u32::MAX][i % 3]).collect();
        let logits: Vec<f32> = (0..length).map(|_| f32::from_bits(rng.random())).collect();
        let masked =
            |(i, logit): (usize, &f32)| if mask[i / 32] >> (i % 32) & 1 == 1 { *logit } else { f32::NEG_INFINITY };
        let expected = logits.iter().enumerate().map(masked).map(f32::to_bits).collect();
        (mask, logits, expected)
    }

    fn bits(logits: &[f32]) -> Vec<u32> {
        logits.iter().map(|logit| logit.to_bits()).collect()
    }

    #[test]
    fn logits_of_any_length_are_masked_bit_for_bit() {
        for length in [0, 1, 31, 32, 33, 100, 50_257] {
            let (mask, mut logits, expected) = example(length);
            apply_mask(&mask, &mut logits).unwrap();
            assert_eq!(bits(&logits), expected, "{length} logits");
        }
    }

    #[test]
    fn the_narrower_kernels_agree_too() {
        let (mask, logits, expected) = example(4096);
        let mut masked = logits.clone();
        mask.iter().zip(masked.chunks_mut(32)).for_each(|(&word, block)| portable(word, block));
        assert_eq!(bits(&masked), expected);
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            masked.clone_from(&logits);
            // SAFETY: the processor has AVX2.
            unsafe { x86::avx2(&mask, masked.as_chunks_mut().0) };
            assert_eq!(bits(&masked), expected);
        }
    }

    #[test]
    fn a_mask_of_the_wrong_length_is_an_error() {
        assert_eq!(apply_mask(&[0], &mut [0.0; 33]), Err(MatchError::MaskLength { expected: 2, found: 1 }));
    }
}
