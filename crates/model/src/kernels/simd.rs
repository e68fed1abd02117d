//! The few vector operations that the kernels are written in, their portable form, and the choice of instruction set.

use std::array;

use half::f16;

#[cfg(target_arch = "x86_64")]
use super::x86::{Avx2, Avx512};

/// The numbers in a vector.
pub(super) const LANES: usize = 16;

/// Operations on vectors of 16 lanes. Holding a value of the type proves that the processor has its instructions.
///
/// Every method, and every function between it and [`Kernel::run`], is `#[inline(always)]`: only code inlined into the
/// entry point is compiled with those instructions.
pub(crate) trait Simd: Copy {
    /// How many rows of a product, and how many queries of attention, have their sums fit in registers at once.
    const PRODUCT_ROWS: usize;
    const ATTENTION_ROWS: usize;

    type Floats: Copy;
    /// An `i32` in each lane.
    type Sums: Copy;
    /// Two `i16` in each lane.
    type Pairs: Copy;

    fn splat(self, value: f32) -> Self::Floats;
    fn load(self, values: &[f32; LANES]) -> Self::Floats;
    fn load_halves(self, values: [f16; LANES]) -> Self::Floats;
    fn store(self, values: Self::Floats) -> [f32; LANES];
    /// `a * b + c`.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;

    /// Lane `i` gets bytes `2i` and `2i + 1`.
    fn widen(self, bytes: &[i8; 2 * LANES]) -> Self::Pairs;
    /// The same for the bytes' low halves, and then their high halves, each a signed 4-bit number.
    fn widen_nibbles(self, bytes: &[i8; 2 * LANES]) -> [Self::Pairs; 2];
    /// The same, with each half the code of one of [`VALUES`](super::fp4::VALUES).
    #[inline(always)]
    fn widen_fp4(self, bytes: &[i8; 2 * LANES]) -> [Self::Pairs; 2] {
        let values = |shift: u8| bytes.map(|byte| super::fp4::VALUES[(byte >> shift & 15) as usize]);
        [self.widen(&values(0)), self.widen(&values(4))]
    }
    fn no_sums(self) -> Self::Sums;
    /// Adds to each lane the dot product of its pair with `pair`.
    fn add_products(self, sums: Self::Sums, pairs: Self::Pairs, pair: [i16; 2]) -> Self::Sums;
    fn to_floats(self, sums: Self::Sums) -> Self::Floats;

    /// Hints that `address`, which need not be valid, will be read soon.
    #[inline(always)]
    fn prefetch(self, _address: *const i8) {}
}

/// Work that is compiled once for each instruction set.
pub(super) trait Kernel {
    fn run<S: Simd>(self, simd: S);
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(Avx512<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    Portable,
}

impl Isa {
    /// The fastest comes first.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let native = [
            Avx512::detect().map(Self::Avx512Vnni),
            Avx512::detect().map(Self::Avx512),
            Avx2::detect().map(Self::Avx2),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let native: [Option<Self>; 0] = [];
        native.into_iter().flatten().chain([Self::Portable])
    }

    pub(crate) fn name(self) -> &'static str {
        self.facts().0
    }

    pub(super) fn product_rows(self) -> usize {
        self.facts().1
    }

    pub(super) fn attention_rows(self) -> usize {
        self.facts().2
    }

    fn facts(self) -> (&'static str, usize, usize) {
        fn of<S: Simd>(name: &'static str, _: S) -> (&'static str, usize, usize) {
            (name, S::PRODUCT_ROWS, S::ATTENTION_ROWS)
        }
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni(simd) => of("AVX-512 VNNI", simd),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => of("AVX-512", simd),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => of("AVX2", simd),
            Self::Portable => of("portable", Portable),
        }
    }

    pub(super) fn run(self, kernel: impl Kernel) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni(simd) => simd.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => simd.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => simd.run(kernel),
            Self::Portable => kernel.run(Portable),
        }
    }

    /// Lets the compiler vectorise plain loops with this instruction set. Mark `work` `#[inline(always)]`.
    pub(super) fn vectorise(self, work: impl FnOnce()) {
        struct Plain<F>(F);
        impl<F: FnOnce()> Kernel for Plain<F> {
            #[inline(always)]
            fn run<S: Simd>(self, _: S) {
                self.0()
            }
        }
        self.run(Plain(work));
    }
}

/// Plain loops over arrays, in shapes that the compiler turns into NEON or SSE2.
#[derive(Clone, Copy)]
struct Portable;

impl Simd for Portable {
    const PRODUCT_ROWS: usize = 4;
    const ATTENTION_ROWS: usize = 2;

    type Floats = [f32; LANES];
    type Sums = [i32; LANES];
    /// The first of each pair, then the second.
    type Pairs = [[i16; LANES]; 2];

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Floats {
        [value; LANES]
    }

    #[inline(always)]
    fn load(self, values: &[f32; LANES]) -> Self::Floats {
        *values
    }

    /// `f16::to_f32` branches, which would keep the loop scalar.
    #[inline(always)]
    fn load_halves(self, values: [f16; LANES]) -> Self::Floats {
        const EXPONENT_SHIFT: f32 = (1u128 << (127 - 15)) as f32;
        array::from_fn(|lane| {
            let bits = u32::from(values[lane].to_bits());
            let (sign, magnitude) = ((bits & 0x8000) << 16, (bits & 0x7FFF) << 13);
            let not_finite = if magnitude >= 0x7C00 << 13 { 0x7F80_0000 } else { 0 };
            f32::from_bits((f32::from_bits(magnitude) * EXPONENT_SHIFT).to_bits() | sign | not_finite)
        })
    }

    #[inline(always)]
    fn store(self, values: Self::Floats) -> [f32; LANES] {
        values
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
        // Where the processor may lack it, a fused multiply-add is a call into the maths library.
        let fused = cfg!(any(target_arch = "aarch64", target_feature = "fma"));
        array::from_fn(|lane| if fused { a[lane].mul_add(b[lane], c[lane]) } else { a[lane] * b[lane] + c[lane] })
    }

    #[inline(always)]
    fn widen(self, bytes: &[i8; 2 * LANES]) -> Self::Pairs {
        let words = words(bytes);
        [array::from_fn(|lane| words[lane] << 8 >> 8), array::from_fn(|lane| words[lane] >> 8)]
    }

    #[inline(always)]
    fn widen_nibbles(self, bytes: &[i8; 2 * LANES]) -> [Self::Pairs; 2] {
        let words = words(bytes);
        [
            [array::from_fn(|lane| words[lane] << 12 >> 12), array::from_fn(|lane| words[lane] << 4 >> 12)],
            [array::from_fn(|lane| words[lane] << 8 >> 12), array::from_fn(|lane| words[lane] >> 12)],
        ]
    }

    #[inline(always)]
    fn no_sums(self) -> Self::Sums {
        [0; LANES]
    }

    #[inline(always)]
    fn add_products(self, sums: Self::Sums, pairs: Self::Pairs, pair: [i16; 2]) -> Self::Sums {
        let product = |half: usize, lane: usize| i32::from(pairs[half][lane]) * i32::from(pair[half]);
        array::from_fn(|lane| sums[lane] + product(0, lane) + product(1, lane))
    }

    #[inline(always)]
    fn to_floats(self, sums: Self::Sums) -> Self::Floats {
        array::from_fn(|lane| sums[lane] as f32)
    }
}

#[inline(always)]
fn words(bytes: &[i8; 2 * LANES]) -> [i16; LANES] {
    let words: [i16; LANES] = bytemuck::cast(*bytes);
    array::from_fn(|lane| i16::from_le(words[lane]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_portable_conversion_is_right_for_every_half() {
        for half in (0..=u16::MAX).map(f16::from_bits) {
            let (found, expected) = (Portable.load_halves([half; LANES])[0], half.to_f32());
            assert!(found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan()), "{half}");
        }
    }
}
