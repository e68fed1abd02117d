//! The vector operations as plain loops over arrays: for any processor, and as the scalar twin of the others.

use std::array::from_fn;

use half::{bf16, f16};

use super::simd::{Kernel, LANES, Line, Simd};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable;

impl Portable {
    pub(super) fn run(self, kernel: impl Kernel) {
        kernel.run(self);
    }
}

impl Simd for Portable {
    const NAME: &str = "portable";
    const PRODUCT_ROWS: usize = 2;
    const ATTENTION_ROWS: usize = 2;

    type Floats = [f32; LANES];
    /// A pair is in the first byte and the third.
    type Ints = [i32; LANES];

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
    fn load_f16(self, values: &[f16; LANES]) -> Self::Floats {
        const EXPONENT_SHIFT: f32 = (1u128 << (127 - 15)) as f32;
        from_fn(|lane| {
            let bits = u32::from(values[lane].to_bits());
            let (sign, magnitude) = ((bits & 0x8000) << 16, (bits & 0x7FFF) << 13);
            let not_finite = if magnitude >= 0x7C00 << 13 { 0x7F80_0000 } else { 0 };
            f32::from_bits((f32::from_bits(magnitude) * EXPONENT_SHIFT).to_bits() | sign | not_finite)
        })
    }

    #[inline(always)]
    fn load_bf16(self, values: &[bf16; LANES]) -> Self::Floats {
        from_fn(|lane| f32::from_bits(u32::from(values[lane].to_bits()) << 16))
    }

    #[inline(always)]
    fn store(self, values: Self::Floats) -> [f32; LANES] {
        values
    }

    #[inline(always)]
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] + b[lane])
    }

    #[inline(always)]
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] * b[lane])
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
        // Where the processor may lack it, a fused multiply-add is a call into the maths library.
        let fused = cfg!(any(target_arch = "aarch64", target_feature = "fma"));
        from_fn(|lane| if fused { a[lane].mul_add(b[lane], c[lane]) } else { a[lane] * b[lane] + c[lane] })
    }

    #[inline(always)]
    fn to_floats(self, sums: Self::Ints) -> Self::Floats {
        from_fn(|lane| sums[lane] as f32)
    }

    #[inline(always)]
    fn load_bytes(self, line: &Line) -> Self::Ints {
        from_fn(|lane| i32::from_le_bytes(line.as_chunks().0[lane]))
    }

    #[inline(always)]
    fn bits(self, bytes: Self::Ints, shift: i32, mask: u8) -> Self::Ints {
        let mask = i32::from_le_bytes([mask; 4]);
        from_fn(|lane| if shift < 0 { bytes[lane] << -shift & mask } else { bytes[lane] >> shift & mask })
    }

    #[inline(always)]
    fn or(self, a: Self::Ints, b: Self::Ints) -> Self::Ints {
        from_fn(|lane| a[lane] | b[lane])
    }

    #[inline(always)]
    fn look_up(self, table: &[i8; 16], codes: Self::Ints) -> Self::Ints {
        bytemuck::cast(bytemuck::cast::<_, Line>(codes).map(|code| table[usize::from(code & 15)]))
    }

    #[inline(always)]
    fn add_dots(self, dots: Self::Ints, codes: Self::Ints, inputs: [i8; 4]) -> Self::Ints {
        let ([even, odd], [a, b, c, d]) = (self.pairs(codes), inputs.map(i16::from));
        self.add_products(self.add_products(dots, even, [a, c]), odd, [b, d])
    }

    #[inline(always)]
    fn factors(self, bytes: Self::Ints) -> [Self::Ints; 4] {
        from_fn(|index| from_fn(|lane| byte(bytes[lane], index)))
    }

    #[inline(always)]
    fn add_scaled(self, sums: Self::Ints, dots: Self::Ints, factor: Self::Ints) -> Self::Ints {
        from_fn(|lane| sums[lane] + dots[lane] * factor[lane])
    }

    #[inline(always)]
    fn pairs(self, bytes: Self::Ints) -> [Self::Ints; 2] {
        [bytes, from_fn(|lane| bytes[lane] >> 8)]
    }

    #[inline(always)]
    fn add_products(self, sums: Self::Ints, pairs: Self::Ints, inputs: [i16; 2]) -> Self::Ints {
        let [first, second] = inputs.map(i32::from);
        from_fn(|lane| sums[lane] + byte(pairs[lane], 0) * first + byte(pairs[lane], 2) * second)
    }
}

#[inline(always)]
pub(super) fn byte(lane: i32, index: usize) -> i32 {
    lane << (24 - 8 * index) >> 24
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_conversion_is_right_for_every_half() {
        for half in (0..=u16::MAX).map(f16::from_bits) {
            let (found, expected) = (Portable.load_f16(&[half; LANES])[0], half.to_f32());
            assert!(found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan()), "{half}");
        }
    }
}
