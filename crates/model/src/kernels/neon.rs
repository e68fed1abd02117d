//! The vector operations in NEON, with the dot-product instructions of Armv8.2.
//!
//! One safety argument covers the file: a value of the type exists only after `detect` has found those instructions, a
//! transmute is between plain numbers and vectors of the same size, and the assembly reads and writes only its operands.
//! It is assembly where Rust has no stable intrinsic yet.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};
use std::mem::transmute;

use half::{bf16, f16};

use super::simd::{Kernel, LANES, Line, Simd, intrinsics};

/// Evaluates `$body` for each of four indices, such as those of a vector's registers.
macro_rules! four {
    ($at:ident => $body:expr) => {
        four!($at => $body; 0, 1, 2, 3)
    };
    ($at:ident => $body:expr; $($index:literal),*) => {
        [$({
            let $at: usize = $index;
            $body
        }),*]
    };
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon(());

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    pub(super) fn run(self, kernel: impl Kernel) {
        #[target_feature(enable = "dotprod")]
        fn enter(simd: Neon, kernel: impl Kernel) {
            kernel.run(simd);
        }
        // SAFETY: see the top of the file.
        unsafe { enter(self, kernel) }
    }
}

#[inline]
#[target_feature(enable = "dotprod")]
fn add_dots(mut dots: int32x4_t, codes: int32x4_t, inputs: int32x4_t) -> int32x4_t {
    // SAFETY: see the top of the file.
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) dots,
            in(vreg) codes,
            in(vreg) inputs,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    dots
}

impl Simd for Neon {
    const NAME: &str = "NEON";
    const PRODUCT_ROWS: usize = 4;
    const ATTENTION_ROWS: usize = 2;

    type Floats = [float32x4_t; 4];
    /// Pairs are two registers of `i16` with each lane's first, and two with its second.
    type Ints = [int32x4_t; 4];

    intrinsics! {
        fn splat(self, value: f32) -> Self::Floats { [vdupq_n_f32(value); 4] }
        fn load(self, values: &[f32; LANES]) -> Self::Floats { transmute::<[f32; LANES], Self::Floats>(*values) }
        fn load_f16(self, values: &[f16; LANES]) -> Self::Floats {
            let (words, mut floats) = (transmute::<[f16; LANES], [uint16x8_t; 2]>(*values), self.splat(0.0));
            for (words, [low, high]) in words.into_iter().zip(floats.as_chunks_mut().0) {
                asm!(
                    "fcvtl {0:v}.4s, {2:v}.4h",
                    "fcvtl2 {1:v}.4s, {2:v}.8h",
                    out(vreg) *low,
                    lateout(vreg) *high,
                    in(vreg) words,
                    options(pure, nomem, nostack),
                );
            }
            floats
        }
        fn load_bf16(self, values: &[bf16; LANES]) -> Self::Floats {
            let words = transmute::<[bf16; LANES], [uint16x4_t; 4]>(*values);
            four!(at => vreinterpretq_f32_u32(vshll_n_u16::<16>(words[at])))
        }
        fn store(self, values: Self::Floats) -> [f32; LANES] { transmute::<Self::Floats, [f32; LANES]>(values) }
        fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats { four!(at => vaddq_f32(a[at], b[at])) }
        fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats { four!(at => vmulq_f32(a[at], b[at])) }
        fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
            four!(at => vfmaq_f32(c[at], a[at], b[at]))
        }
        fn to_floats(self, sums: Self::Ints) -> Self::Floats { four!(at => vcvtq_f32_s32(sums[at])) }

        fn load_bytes(self, line: &Line) -> Self::Ints { transmute::<Line, Self::Ints>(*line) }
        fn bits(self, bytes: Self::Ints, shift: i32, mask: u8) -> Self::Ints {
            let (count, mask) = (vdupq_n_s8(-shift as i8), vdupq_n_u8(mask));
            four!(at => vreinterpretq_s32_u8(vandq_u8(vshlq_u8(vreinterpretq_u8_s32(bytes[at]), count), mask)))
        }
        fn or(self, a: Self::Ints, b: Self::Ints) -> Self::Ints { four!(at => vorrq_s32(a[at], b[at])) }
        fn look_up(self, table: &[i8; 16], codes: Self::Ints) -> Self::Ints {
            let table = transmute::<[i8; 16], int8x16_t>(*table);
            four!(at => vreinterpretq_s32_s8(vqtbl1q_s8(table, vreinterpretq_u8_s32(codes[at]))))
        }

        fn add_dots(self, dots: Self::Ints, codes: Self::Ints, inputs: [i8; 4]) -> Self::Ints {
            let inputs = vdupq_n_s32(transmute::<[i8; 4], i32>(inputs));
            four!(at => add_dots(dots[at], codes[at], inputs))
        }
        fn factors(self, bytes: Self::Ints) -> [Self::Ints; 4] {
            four!(index => four!(at => vshrq_n_s32::<24>(vshlq_s32(bytes[at], vdupq_n_s32(24 - 8 * index as i32)))))
        }
        fn add_scaled(self, sums: Self::Ints, dots: Self::Ints, factor: Self::Ints) -> Self::Ints {
            four!(at => vmlaq_s32(sums[at], dots[at], factor[at]))
        }

        fn pairs(self, bytes: Self::Ints) -> [Self::Ints; 2] {
            let [a, b, c, d] = transmute::<Self::Ints, [int16x8_t; 4]>(bytes);
            let words = [vuzp1q_s16(a, b), vuzp1q_s16(c, d), vuzp2q_s16(a, b), vuzp2q_s16(c, d)];
            [
                four!(at => vreinterpretq_s32_s16(vshrq_n_s16::<8>(vshlq_n_s16::<8>(words[at])))),
                four!(at => vreinterpretq_s32_s16(vshrq_n_s16::<8>(words[at]))),
            ]
        }
        fn add_products(self, sums: Self::Ints, pairs: Self::Ints, inputs: [i16; 2]) -> Self::Ints {
            let [first, second] = transmute::<Self::Ints, [[int16x4_t; 4]; 2]>(pairs);
            four!(at => vmlal_n_s16(vmlal_n_s16(sums[at], first[at], inputs[0]), second[at], inputs[1]))
        }

        fn prefetch(self, address: *const u8) {
            asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
        }
    }
}
