//! How a block's 32 codes are packed into lines. Codes of `n` bits take `n` lines, of which a row has four bytes each.
//!
//! A *quad* is four neighbouring codes, a byte for each, which is what a dot-product instruction takes.
//!
//! | Bits | Quad `q` is in |
//! |---|---|
//! | 4 | Line `q % 4`: the low halves for the first four quads, the high halves for the rest |
//! | 5 | The same, and bit `q` of the fifth line |
//! | 6 | For each four quads, three lines. Their low 6 bits are three quads, and their high 2 make up the fourth |
//! | 8 | Line `q` |

use std::array::from_fn;

use super::blocks::{BLOCK, Codes};
use super::portable::{Portable, byte};
use super::simd::{Line, Simd};

/// The quads in a block.
pub(super) const QUADS: usize = BLOCK / 4;

/// `index` has to be a constant once loops are unrolled.
#[inline(always)]
pub(super) fn quad<S: Simd>(simd: S, bits: usize, lines: &[Line], index: usize) -> S::Ints {
    match bits {
        4 => simd.bits(simd.load_bytes(&lines[index % 4]), index as i32 / 4 * 4, 15),
        5 => {
            let low = simd.bits(simd.load_bytes(&lines[index % 4]), index as i32 / 4 * 4, 15);
            simd.or(low, simd.bits(simd.load_bytes(&lines[4]), index as i32 - 4, 16))
        }
        6 if index % 4 < 3 => simd.bits(simd.load_bytes(&lines[index / 4 * 3 + index % 4]), 0, 63),
        6 => {
            let lines = &lines[index / 4 * 3..];
            let (low, middle) = (simd.load_bytes(&lines[0]), simd.load_bytes(&lines[1]));
            let high = simd.bits(simd.load_bytes(&lines[2]), 2, 3 << 4);
            simd.or(simd.or(simd.bits(low, 6, 3), simd.bits(middle, 4, 3 << 2)), high)
        }
        _ => simd.load_bytes(&lines[index]),
    }
}

/// The first `N` codes of a lane.
pub(super) fn get<const N: usize>(bits: usize, lines: &[Line], lane: usize) -> [u8; N] {
    let mut codes = [0; N];
    for (index, codes) in codes.as_chunks_mut().0.iter_mut().enumerate() {
        let word = quad(Portable, bits, lines, index)[lane];
        *codes = from_fn::<_, 4, _>(|at| byte(word, at) as u8);
    }
    codes
}

#[inline(always)]
pub(super) fn put(bits: usize, lines: &mut [Line], lane: usize, codes: &Codes) {
    let quads: [u32; QUADS] = bytemuck::cast(*codes);
    let nibbles = || from_fn::<_, 4, _>(|at| quads[at] & 0x0F0F_0F0F | (quads[at + 4] & 0x0F0F_0F0F) << 4);
    match bits {
        4 => put_words(lines, lane, nibbles()),
        5 => {
            put_words(lines, lane, nibbles());
            put_words(
                &mut lines[4..],
                lane,
                [(0..QUADS).fold(0, |word, at| word | (quads[at] >> 4 & 0x0101_0101) << at)],
            );
        }
        6 => {
            put_words(lines, lane, six_bits(&quads[..4]));
            put_words(&mut lines[3..], lane, six_bits(&quads[4..]));
        }
        _ => put_words(lines, lane, quads),
    }
}

/// The 16 factors of a super-block, which are codes of 6 or 8 bits.
#[inline(always)]
pub(super) fn put_factors(bits: usize, lines: &mut [Line], lane: usize, factors: [u8; 16]) {
    let quads: [u32; 4] = bytemuck::cast(factors);
    if bits == 6 { put_words(lines, lane, six_bits(&quads)) } else { put_words(lines, lane, quads) }
}

#[inline(always)]
fn six_bits(quads: &[u32]) -> [u32; 3] {
    from_fn(|at| quads[at] | (quads[3] >> (2 * at) & 0x0303_0303) << 6)
}

#[inline(always)]
fn put_words<const N: usize>(lines: &mut [Line], lane: usize, words: [u32; N]) {
    for (line, word) in lines[..N].iter_mut().zip(words) {
        line.as_chunks_mut().0[lane] = word.to_ne_bytes();
    }
}
