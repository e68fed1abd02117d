//! The vector operations in AVX2 and AVX-512.
//!
//! One safety argument covers the file: a value of these types exists only after `detect` has found every feature that
//! its methods use, and a transmute is between plain numbers and vectors of the same size.

use std::arch::x86_64::*;
use std::mem::transmute;

use half::f16;

use super::simd::{Kernel, LANES, Simd};

/// Defines methods whose bodies are intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident($self:ident $(, $argument:ident: $type:ty)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name($self $(, $argument: $type)*) $(-> $result)? {
            // SAFETY: see the top of the file.
            unsafe { $body }
        }
    )*};
}

/// What the bytes' low halves stand for, and their high halves.
#[inline(always)]
unsafe fn fp4_values(bytes: &[i8; 2 * LANES]) -> [[i8; 2 * LANES]; 2] {
    // SAFETY: the caller has AVX2.
    unsafe {
        let (table, mask) = (transmute::<[[i8; 16]; 2], __m256i>([super::fp4::VALUES; 2]), _mm256_set1_epi8(15));
        let both = transmute::<[i8; 2 * LANES], __m256i>(*bytes);
        let (low, high) = (_mm256_and_si256(both, mask), _mm256_and_si256(_mm256_srli_epi16::<4>(both), mask));
        transmute::<[__m256i; 2], _>([_mm256_shuffle_epi8(table, low), _mm256_shuffle_epi8(table, high)])
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c"))
            .then_some(Self(()))
    }

    pub(super) fn run(self, kernel: impl Kernel) {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enter(simd: Avx2, kernel: impl Kernel) {
            kernel.run(simd);
        }
        // SAFETY: see the top of the file.
        unsafe { enter(self, kernel) }
    }
}

impl Simd for Avx2 {
    const PRODUCT_ROWS: usize = 4;
    const ATTENTION_ROWS: usize = 2;

    type Floats = [__m256; 2];
    type Sums = [__m256i; 2];
    type Pairs = [__m256i; 2];

    intrinsics! {
        fn splat(self, value: f32) -> Self::Floats { [_mm256_set1_ps(value); 2] }
        fn load(self, values: &[f32; LANES]) -> Self::Floats { transmute::<[f32; LANES], Self::Floats>(*values) }
        fn load_halves(self, values: [f16; LANES]) -> Self::Floats {
            let [low, high] = transmute::<[f16; LANES], [__m128i; 2]>(values);
            [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)]
        }
        fn store(self, values: Self::Floats) -> [f32; LANES] { transmute::<Self::Floats, [f32; LANES]>(values) }
        fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
            [_mm256_fmadd_ps(a[0], b[0], c[0]), _mm256_fmadd_ps(a[1], b[1], c[1])]
        }
        fn widen(self, bytes: &[i8; 2 * LANES]) -> Self::Pairs {
            let [low, high] = transmute::<[i8; 2 * LANES], [__m128i; 2]>(*bytes);
            [_mm256_cvtepi8_epi16(low), _mm256_cvtepi8_epi16(high)]
        }
        fn widen_nibbles(self, bytes: &[i8; 2 * LANES]) -> [Self::Pairs; 2] {
            let [a, b] = self.widen(bytes);
            let (a_low, b_low) = (_mm256_slli_epi16::<12>(a), _mm256_slli_epi16::<12>(b));
            [
                [_mm256_srai_epi16::<12>(a_low), _mm256_srai_epi16::<12>(b_low)],
                [_mm256_srai_epi16::<4>(a), _mm256_srai_epi16::<4>(b)],
            ]
        }
        fn widen_fp4(self, bytes: &[i8; 2 * LANES]) -> [Self::Pairs; 2] {
            let [low, high] = fp4_values(bytes);
            [self.widen(&low), self.widen(&high)]
        }
        fn no_sums(self) -> Self::Sums { [_mm256_setzero_si256(); 2] }
        fn add_products(self, sums: Self::Sums, pairs: Self::Pairs, pair: [i16; 2]) -> Self::Sums {
            let pair = _mm256_set1_epi32(transmute::<[i16; 2], i32>(pair));
            [
                _mm256_add_epi32(sums[0], _mm256_madd_epi16(pairs[0], pair)),
                _mm256_add_epi32(sums[1], _mm256_madd_epi16(pairs[1], pair)),
            ]
        }
        fn to_floats(self, sums: Self::Sums) -> Self::Floats {
            [_mm256_cvtepi32_ps(sums[0]), _mm256_cvtepi32_ps(sums[1])]
        }
        fn prefetch(self, address: *const i8) { _mm_prefetch::<_MM_HINT_T1>(address) }
    }
}

/// With `VNNI`, one instruction does the multiply and the add of [`Simd::add_products`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512<const VNNI: bool>(());

impl<const VNNI: bool> Avx512<VNNI> {
    pub(super) fn detect() -> Option<Self> {
        let has_base = Avx2::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl");
        (has_base && (!VNNI || is_x86_feature_detected!("avx512vnni"))).then_some(Self(()))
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
}

impl<const VNNI: bool> Simd for Avx512<VNNI> {
    const PRODUCT_ROWS: usize = 8;
    const ATTENTION_ROWS: usize = 8;

    type Floats = __m512;
    type Sums = __m512i;
    type Pairs = __m512i;

    intrinsics! {
        fn splat(self, value: f32) -> Self::Floats { _mm512_set1_ps(value) }
        fn load(self, values: &[f32; LANES]) -> Self::Floats { transmute::<[f32; LANES], __m512>(*values) }
        fn load_halves(self, values: [f16; LANES]) -> Self::Floats {
            _mm512_cvtph_ps(transmute::<[f16; LANES], __m256i>(values))
        }
        fn store(self, values: Self::Floats) -> [f32; LANES] { transmute::<__m512, [f32; LANES]>(values) }
        fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats { _mm512_fmadd_ps(a, b, c) }
        fn widen(self, bytes: &[i8; 2 * LANES]) -> Self::Pairs {
            _mm512_cvtepi8_epi16(transmute::<[i8; 2 * LANES], __m256i>(*bytes))
        }
        fn widen_nibbles(self, bytes: &[i8; 2 * LANES]) -> [Self::Pairs; 2] {
            let both = self.widen(bytes);
            [_mm512_srai_epi16::<12>(_mm512_slli_epi16::<12>(both)), _mm512_srai_epi16::<4>(both)]
        }
        fn widen_fp4(self, bytes: &[i8; 2 * LANES]) -> [Self::Pairs; 2] {
            let [low, high] = fp4_values(bytes);
            [self.widen(&low), self.widen(&high)]
        }
        fn no_sums(self) -> Self::Sums { _mm512_setzero_si512() }
        fn add_products(self, sums: Self::Sums, pairs: Self::Pairs, pair: [i16; 2]) -> Self::Sums {
            let pair = _mm512_set1_epi32(transmute::<[i16; 2], i32>(pair));
            if VNNI {
                _mm512_dpwssd_epi32(sums, pairs, pair)
            } else {
                _mm512_add_epi32(sums, _mm512_madd_epi16(pairs, pair))
            }
        }
        fn to_floats(self, sums: Self::Sums) -> Self::Floats { _mm512_cvtepi32_ps(sums) }
        fn prefetch(self, address: *const i8) { _mm_prefetch::<_MM_HINT_T1>(address) }
    }
}
