//! The vector operations in AVX2 and AVX-512, each with VNNI and without.
//!
//! With VNNI, one instruction multiplies and adds into an `i32`. Without it, the products of bytes are summed as `i16`.
//!
//! One safety argument covers the file: a value of these types exists only after `detect` has found every feature that
//! its methods use, a transmute is between plain numbers and vectors of the same size, and the assembly touches only its
//! operands.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use half::{bf16, f16};

use super::simd::{Kernel, LANES, Line, Simd, intrinsics};

/// Evaluates `$body` for each half of a vector.
macro_rules! halves {
    ($half:ident => $body:expr) => {
        [
            {
                let $half = 0;
                $body
            },
            {
                let $half = 1;
                $body
            },
        ]
    };
}

/// A shuffle that fills each of four lanes with the `i16` at this byte of it.
const fn twice(first: u8) -> [u8; 16] {
    let (mut places, mut at) = ([0; 16], 0);
    while at < 16 {
        places[at as usize] = at / 4 * 4 + first + at % 2;
        at += 1;
    }
    places
}

/// Defines a function whose first operand goes through a line of assembly, which may be empty.
///
/// The compiler keeps such lines in order. Left to itself it regroups a kernel's additions until the sums no longer fit in
/// registers, and splits `vpdpwssd` in two, which together cost more than half the speed.
macro_rules! in_order {
    ($name:ident($($operand:ident),*), $features:literal, $type:ty, $class:ident, $line:literal) => {
        #[inline]
        #[target_feature(enable = $features)]
        fn $name(mut sums: $type $(, $operand: $type)*) -> $type {
            // SAFETY: see the top of the file.
            unsafe { asm!($line, inout($class) sums $(, in($class) $operand)*, options(nomem, nostack, preserves_flags)) };
            sums
        }
    };
}
in_order!(kept_256(), "avx2", __m256i, ymm_reg, "/* {} */");
in_order!(kept_512(), "avx512f", __m512i, zmm_reg, "/* {} */");
in_order!(add_products_256(pairs, inputs), "avxvnni", __m256i, ymm_reg, "{{vex}} vpdpwssd {}, {}, {}");
in_order!(add_products_512(pairs, inputs), "avx512vnni", __m512i, zmm_reg, "vpdpwssd {}, {}, {}");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub(super) fn detect() -> Option<Self> {
        let has_base =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        (has_base && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(Self(()))
    }

    pub(super) fn without_vnni(self) -> Avx2<false> {
        Avx2(())
    }

    pub(super) fn run(self, kernel: impl Kernel) {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enter(simd: impl Simd, kernel: impl Kernel) {
            kernel.run(simd);
        }
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn enter_with_vnni(simd: impl Simd, kernel: impl Kernel) {
            kernel.run(simd);
        }
        // SAFETY: see the top of the file.
        unsafe { if VNNI { enter_with_vnni(self, kernel) } else { enter(self, kernel) } }
    }
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    /// Stored comparisons name their kernels, and are resumed only under the same name. Both give the same bits.
    const NAME: &str = "AVX2";
    const PRODUCT_ROWS: usize = 4;
    const ATTENTION_ROWS: usize = 2;
    const HAS_SHORT_DOTS: bool = !VNNI;

    type Floats = [__m256; 2];
    type Ints = [__m256i; 2];

    intrinsics! {
        fn splat(self, value: f32) -> Self::Floats { [_mm256_set1_ps(value); 2] }
        fn load(self, values: &[f32; LANES]) -> Self::Floats { transmute::<[f32; LANES], Self::Floats>(*values) }
        fn load_f16(self, values: &[f16; LANES]) -> Self::Floats {
            halves!(at => _mm256_cvtph_ps(transmute::<[f16; LANES], [__m128i; 2]>(*values)[at]))
        }
        fn load_bf16(self, values: &[bf16; LANES]) -> Self::Floats {
            let words = transmute::<[bf16; LANES], [__m128i; 2]>(*values);
            halves!(at => _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(words[at]))))
        }
        fn store(self, values: Self::Floats) -> [f32; LANES] { transmute::<Self::Floats, [f32; LANES]>(values) }
        fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats { halves!(at => _mm256_add_ps(a[at], b[at])) }
        fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats { halves!(at => _mm256_mul_ps(a[at], b[at])) }
        fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
            halves!(at => _mm256_fmadd_ps(a[at], b[at], c[at]))
        }
        fn to_floats(self, sums: Self::Ints) -> Self::Floats { halves!(at => _mm256_cvtepi32_ps(sums[at])) }

        fn load_bytes(self, line: &Line) -> Self::Ints { transmute::<Line, Self::Ints>(*line) }
        fn bits(self, bytes: Self::Ints, shift: i32, mask: u8) -> Self::Ints {
            let (count, mask) = (_mm_cvtsi32_si128(shift.abs()), _mm256_set1_epi8(mask as i8));
            halves!(at => match shift {
                ..0 => _mm256_and_si256(_mm256_sll_epi32(bytes[at], count), mask),
                0.. => _mm256_and_si256(_mm256_srl_epi32(bytes[at], count), mask),
            })
        }
        fn or(self, a: Self::Ints, b: Self::Ints) -> Self::Ints { halves!(at => _mm256_or_si256(a[at], b[at])) }
        fn look_up(self, table: &[i8; 16], codes: Self::Ints) -> Self::Ints {
            halves!(at => _mm256_shuffle_epi8(transmute::<[[i8; 16]; 2], __m256i>([*table; 2]), codes[at]))
        }

        fn add_dots(self, dots: Self::Ints, codes: Self::Ints, inputs: [i8; 4]) -> Self::Ints {
            let inputs = _mm256_set1_epi32(transmute::<[i8; 4], i32>(inputs));
            halves!(at => kept_256(match VNNI {
                true => _mm256_dpbusd_avx_epi32(dots[at], codes[at], inputs),
                false => _mm256_add_epi16(dots[at], _mm256_maddubs_epi16(codes[at], inputs)),
            }))
        }
        fn factors(self, bytes: Self::Ints) -> [Self::Ints; 4] {
            let [even, odd] = self.pairs(bytes);
            let [[first, third], [second, fourth]] = [self.split(even), self.split(odd)];
            [first, second, third, fourth]
        }
        fn add_scaled(self, sums: Self::Ints, dots: Self::Ints, factor: Self::Ints) -> Self::Ints {
            halves!(at => match VNNI {
                true => _mm256_add_epi32(sums[at], _mm256_mullo_epi32(dots[at], factor[at])),
                false => _mm256_add_epi32(sums[at], _mm256_madd_epi16(dots[at], factor[at])),
            })
        }

        fn pairs(self, bytes: Self::Ints) -> [Self::Ints; 2] {
            [
                halves!(at => _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(bytes[at]))),
                halves!(at => _mm256_srai_epi16::<8>(bytes[at])),
            ]
        }
        fn add_products(self, sums: Self::Ints, pairs: Self::Ints, inputs: [i16; 2]) -> Self::Ints {
            let inputs = _mm256_set1_epi32(transmute::<[i16; 2], i32>(inputs));
            halves!(at => match VNNI {
                true => add_products_256(sums[at], pairs[at], inputs),
                false => kept_256(_mm256_add_epi32(sums[at], _mm256_madd_epi16(pairs[at], inputs))),
            })
        }

        fn prefetch(self, address: *const u8) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }
}

impl<const VNNI: bool> Avx2<VNNI> {
    intrinsics! {
        fn split(self, pairs: [__m256i; 2]) -> [[__m256i; 2]; 2] {
            let places = transmute::<[[u8; 16]; 4], [__m256i; 2]>([twice(0), twice(0), twice(2), twice(2)]);
            halves!(which => halves!(at => match (VNNI, which) {
                (true, 0) => _mm256_srai_epi32::<16>(_mm256_slli_epi32::<16>(pairs[at])),
                (true, _) => _mm256_srai_epi32::<16>(pairs[at]),
                (false, _) => _mm256_shuffle_epi8(pairs[at], places[which]),
            }))
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512<const VNNI: bool>(());

impl<const VNNI: bool> Avx512<VNNI> {
    pub(super) fn detect() -> Option<Self> {
        let has_base = Avx2::<false>::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl");
        (has_base && (!VNNI || is_x86_feature_detected!("avx512vnni"))).then_some(Self(()))
    }

    pub(super) fn without_vnni(self) -> Avx512<false> {
        Avx512(())
    }

    pub(super) fn run(self, kernel: impl Kernel) {
        #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512vl")]
        fn enter(simd: impl Simd, kernel: impl Kernel) {
            kernel.run(simd);
        }
        #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512vl,avx512vnni")]
        fn enter_with_vnni(simd: impl Simd, kernel: impl Kernel) {
            kernel.run(simd);
        }
        // SAFETY: see the top of the file.
        unsafe { if VNNI { enter_with_vnni(self, kernel) } else { enter(self, kernel) } }
    }

    intrinsics! {
        fn split(self, pairs: __m512i) -> [__m512i; 2] {
            let places = transmute::<[[[u8; 16]; 4]; 2], [__m512i; 2]>([[twice(0); 4], [twice(2); 4]]);
            match VNNI {
                true => [_mm512_srai_epi32::<16>(_mm512_slli_epi32::<16>(pairs)), _mm512_srai_epi32::<16>(pairs)],
                false => halves!(which => _mm512_shuffle_epi8(pairs, places[which])),
            }
        }
    }
}

impl<const VNNI: bool> Simd for Avx512<VNNI> {
    const NAME: &str = if VNNI { "AVX-512 VNNI" } else { "AVX-512" };
    const PRODUCT_ROWS: usize = 8;
    const ATTENTION_ROWS: usize = 8;
    const HAS_SHORT_DOTS: bool = !VNNI;

    type Floats = __m512;
    type Ints = __m512i;

    intrinsics! {
        fn splat(self, value: f32) -> Self::Floats { _mm512_set1_ps(value) }
        fn load(self, values: &[f32; LANES]) -> Self::Floats { transmute::<[f32; LANES], __m512>(*values) }
        fn load_f16(self, values: &[f16; LANES]) -> Self::Floats {
            _mm512_cvtph_ps(transmute::<[f16; LANES], __m256i>(*values))
        }
        fn load_bf16(self, values: &[bf16; LANES]) -> Self::Floats {
            let words = _mm512_cvtepu16_epi32(transmute::<[bf16; LANES], __m256i>(*values));
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(words))
        }
        fn store(self, values: Self::Floats) -> [f32; LANES] { transmute::<__m512, [f32; LANES]>(values) }
        fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats { _mm512_add_ps(a, b) }
        fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats { _mm512_mul_ps(a, b) }
        fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats { _mm512_fmadd_ps(a, b, c) }
        fn to_floats(self, sums: Self::Ints) -> Self::Floats { _mm512_cvtepi32_ps(sums) }

        fn load_bytes(self, line: &Line) -> Self::Ints { transmute::<Line, __m512i>(*line) }
        fn bits(self, bytes: Self::Ints, shift: i32, mask: u8) -> Self::Ints {
            let count = _mm_cvtsi32_si128(shift.abs());
            let shifted = if shift < 0 { _mm512_sll_epi32(bytes, count) } else { _mm512_srl_epi32(bytes, count) };
            _mm512_and_si512(shifted, _mm512_set1_epi8(mask as i8))
        }
        fn or(self, a: Self::Ints, b: Self::Ints) -> Self::Ints { _mm512_or_si512(a, b) }
        fn look_up(self, table: &[i8; 16], codes: Self::Ints) -> Self::Ints {
            _mm512_shuffle_epi8(transmute::<[[i8; 16]; 4], __m512i>([*table; 4]), codes)
        }

        fn add_dots(self, dots: Self::Ints, codes: Self::Ints, inputs: [i8; 4]) -> Self::Ints {
            let inputs = _mm512_set1_epi32(transmute::<[i8; 4], i32>(inputs));
            kept_512(match VNNI {
                true => _mm512_dpbusd_epi32(dots, codes, inputs),
                false => _mm512_add_epi16(dots, _mm512_maddubs_epi16(codes, inputs)),
            })
        }
        fn factors(self, bytes: Self::Ints) -> [Self::Ints; 4] {
            let [even, odd] = self.pairs(bytes);
            let [[first, third], [second, fourth]] = [self.split(even), self.split(odd)];
            [first, second, third, fourth]
        }
        fn add_scaled(self, sums: Self::Ints, dots: Self::Ints, factor: Self::Ints) -> Self::Ints {
            _mm512_add_epi32(sums, if VNNI { _mm512_mullo_epi32(dots, factor) } else { _mm512_madd_epi16(dots, factor) })
        }

        fn pairs(self, bytes: Self::Ints) -> [Self::Ints; 2] {
            // Intel's processors shift 512 bits on one port only, which makes the multiplier the quicker way.
            let even = match VNNI {
                true => _mm512_srai_epi16::<8>(_mm512_slli_epi16::<8>(bytes)),
                false => _mm512_maddubs_epi16(_mm512_set1_epi16(1), bytes),
            };
            [even, _mm512_srai_epi16::<8>(bytes)]
        }
        fn add_products(self, sums: Self::Ints, pairs: Self::Ints, inputs: [i16; 2]) -> Self::Ints {
            let inputs = _mm512_set1_epi32(transmute::<[i16; 2], i32>(inputs));
            match VNNI {
                true => add_products_512(sums, pairs, inputs),
                false => kept_512(_mm512_add_epi32(sums, _mm512_madd_epi16(pairs, inputs))),
            }
        }

        fn prefetch(self, address: *const u8) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }
}
