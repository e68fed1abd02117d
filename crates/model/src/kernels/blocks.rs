//! GGUF's quantised formats, each read into one of two plain forms.
//!
//! A [`Block`] is 32 weights with a scale. A [`SuperBlock`], which is what the K formats have, is 256 weights with a
//! scale, and with a small whole factor for every 16 or 32 of them.

use std::array::from_fn;

use half::f16;

/// The weights in a block.
pub(crate) const BLOCK: usize = 32;
/// The blocks in a super-block.
pub(super) const SUPER: usize = 8;

/// Twice the value of each code of MXFP4, which makes them whole.
const FP4_VALUES: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
const IQ4_VALUES: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// A code in each byte.
pub(super) type Codes = [u8; BLOCK];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockFormat {
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q8_0,
    Mxfp4,
    Iq4Nl,
    /// It has super-blocks, whose factors are multiplied out and rounded to `f16`, a hundredth of the step between codes.
    Iq4Xs,
}

/// What a block's codes stand for.
#[derive(Clone, Copy)]
pub(super) enum Values {
    /// `scale * (code - this)`.
    Centred(f32),
    /// `scale * code + minimum`.
    FromMinimum,
    /// `scale * code`, for a signed code.
    Signed,
    /// `scale * table[code]`.
    Table(&'static [i8; 16]),
}

#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub scale: f16,
    pub minimum: f16,
    pub codes: Codes,
}

impl BlockFormat {
    pub(super) fn bits(self) -> usize {
        match self {
            Self::Q5_0 | Self::Q5_1 => 5,
            Self::Q8_0 => 8,
            _ => 4,
        }
    }

    pub(super) fn values(self) -> Values {
        match self {
            Self::Q4_0 => Values::Centred(8.0),
            Self::Q5_0 => Values::Centred(16.0),
            Self::Q4_1 | Self::Q5_1 => Values::FromMinimum,
            Self::Q8_0 => Values::Signed,
            Self::Mxfp4 => Values::Table(&FP4_VALUES),
            Self::Iq4Nl | Self::Iq4Xs => Values::Table(&IQ4_VALUES),
        }
    }

    /// The blocks in some of a file's `bytes`.
    #[inline(always)]
    pub(super) fn read(self, bytes: &[u8], mut each: impl FnMut(Block)) {
        let mut plain = |scale, codes| each(Block { scale, minimum: f16::ZERO, codes });
        match self {
            Self::Q4_0 | Self::Iq4Nl => chunks::<18>(bytes).for_each(|it| plain(half(it, 0), nibbles(part(it, 2)))),
            Self::Q5_0 => chunks::<22>(bytes).for_each(|it| plain(half(it, 0), five_bits(part(it, 2)))),
            Self::Q8_0 => chunks::<34>(bytes).for_each(|it| plain(half(it, 0), part(it, 2))),
            Self::Mxfp4 => {
                chunks::<17>(bytes).for_each(|it| plain(f16::from_f32(fp4_scale(it[0])), nibbles(part(it, 1))))
            }
            Self::Iq4Xs => {
                for it in chunks::<136>(bytes) {
                    let (scale, high) = (half(it, 0).to_f32(), u16::from_le_bytes(part(it, 2)));
                    for index in 0..SUPER {
                        let low = (it[4 + index / 2] >> (index % 2 * 4)) & 15;
                        let factor = low + 16 * ((high >> (2 * index)) & 3) as u8;
                        plain(f16::from_f32(scale * (f32::from(factor) - 32.0)), nibbles(part(it, 8 + 16 * index)));
                    }
                }
            }
            Self::Q4_1 => chunks::<20>(bytes)
                .for_each(|it| each(Block { scale: half(it, 0), minimum: half(it, 2), codes: nibbles(part(it, 4)) })),
            Self::Q5_1 => chunks::<24>(bytes)
                .for_each(|it| each(Block { scale: half(it, 0), minimum: half(it, 2), codes: five_bits(part(it, 4)) })),
        }
    }

    pub(super) fn weights(self, Block { scale, minimum, codes }: Block) -> [f32; BLOCK] {
        let (scale, minimum) = (scale.to_f32(), minimum.to_f32());
        match self.values() {
            Values::Centred(centre) => codes.map(|code| scale * (f32::from(code) - centre)),
            Values::FromMinimum => codes.map(|code| scale * f32::from(code) + minimum),
            Values::Signed => codes.map(|code| scale * f32::from(code as i8)),
            Values::Table(table) => codes.map(|code| scale * f32::from(table[usize::from(code & 15)])),
        }
    }

    pub(crate) fn to_floats(self, bytes: &[u8]) -> Vec<f32> {
        let mut floats = Vec::with_capacity(2 * bytes.len());
        if self == Self::Mxfp4 {
            // Its scales reach further than `f16` does.
            let weights = |it: &[u8; 17]| {
                self.weights(Block { scale: f16::ONE, minimum: f16::ZERO, codes: nibbles(part(it, 1)) })
                    .map(|value| value * fp4_scale(it[0]))
            };
            floats.extend(chunks(bytes).flat_map(weights));
        } else {
            self.read(bytes, |block| floats.extend(self.weights(block)));
        }
        floats
    }

    /// The same weights in twice the room, for a format with a table, which candle lacks.
    pub(crate) fn to_q8_0(self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (Values::Table(table), mut q8_0) = (self.values(), Vec::with_capacity(2 * bytes.len())) else {
            return None;
        };
        self.read(bytes, |Block { scale, codes, .. }| {
            q8_0.extend(scale.to_le_bytes());
            q8_0.extend(codes.map(|code| table[usize::from(code)].cast_unsigned()));
        });
        Some(q8_0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SuperFormat {
    Q4K,
    Q5K,
    Q6K,
}

/// In Q4_K and Q5_K a weight of block `i` is `scale * factors[i] * code - offset * factors[8 + i]`, with factors of 6 bits.
///
/// In Q6_K there is a signed factor for every 16 weights, and a weight is `factor * (scale * code - offset)`.
#[derive(Clone, Copy)]
pub(super) struct SuperBlock {
    pub scale: f16,
    pub offset: f16,
    pub factors: [u8; 2 * SUPER],
    pub codes: [Codes; SUPER],
}

impl SuperFormat {
    pub(super) fn bits(self) -> usize {
        match self {
            Self::Q4K => 4,
            Self::Q5K => 5,
            Self::Q6K => 6,
        }
    }

    /// The super-blocks in some of a file's `bytes`.
    #[inline(always)]
    pub(super) fn read(self, bytes: &[u8], mut each: impl FnMut(&SuperBlock)) {
        let with_codes = |it: &[u8], codes| SuperBlock {
            scale: half(it, 0),
            offset: half(it, 2),
            factors: factors(part(it, 4)),
            codes,
        };
        let low = |it: &[u8], first: usize, index: usize| field(part(it, first + index / 2 * BLOCK), index % 2 * 4, 15);
        match self {
            Self::Q4K => chunks::<144>(bytes).for_each(|it| each(&with_codes(it, from_fn(|index| low(it, 16, index))))),
            Self::Q5K => chunks::<176>(bytes).for_each(|it| {
                each(&with_codes(it, from_fn(|index| joined(low(it, 48, index), field(part(it, 16), index, 1)))));
            }),
            Self::Q6K => chunks::<210>(bytes).for_each(|it| {
                let codes = from_fn(|index| {
                    let low = field(part(it, index / 4 * 64 + index % 2 * BLOCK), index % 4 / 2 * 4, 15);
                    joined(low, field(part(it, 128 + index / 4 * BLOCK), index % 4 * 2, 3))
                });
                let scale = half(it, 208);
                each(&SuperBlock { scale, offset: scale * f16::from_f32_const(32.0), factors: part(it, 192), codes });
            }),
        }
    }

    pub(super) fn weights(self, block: &SuperBlock) -> [f32; SUPER * BLOCK] {
        let (scale, offset, codes) = (block.scale.to_f32(), block.offset.to_f32(), block.codes.as_flattened());
        let factor = |index: usize| f32::from(block.factors[index] as i8);
        from_fn(|at| match self {
            Self::Q6K => scale * factor(at / 16) * (f32::from(codes[at]) - 32.0),
            _ => scale * factor(at / BLOCK) * f32::from(codes[at]) - offset * factor(SUPER + at / BLOCK),
        })
    }
}

#[inline(always)]
fn chunks<const N: usize>(bytes: &[u8]) -> impl Iterator<Item = &[u8; N]> {
    bytes.as_chunks().0.iter()
}

#[inline(always)]
fn part<const N: usize>(bytes: &[u8], first: usize) -> [u8; N] {
    let mut part = [0; N];
    part.copy_from_slice(&bytes[first..first + N]);
    part
}

#[inline(always)]
fn half(bytes: &[u8], first: usize) -> f16 {
    f16::from_le_bytes(part(bytes, first))
}

/// Some bits of every byte. It works on eight bytes at a time.
#[inline(always)]
fn field(bytes: Codes, shift: usize, mask: u8) -> Codes {
    let words: [u64; 4] = bytemuck::cast(bytes);
    bytemuck::cast::<[u64; 4], _>(from_fn(|at| words[at] >> shift & u64::from_ne_bytes([mask; 8])))
}

#[inline(always)]
fn joined(low: Codes, high: Codes) -> Codes {
    let [low, high]: [[u64; 4]; 2] = bytemuck::cast([low, high]);
    bytemuck::cast::<[u64; 4], _>(from_fn(|at| low[at] | high[at] << 4))
}

/// The low halves of the bytes are the first 16 codes.
#[inline(always)]
fn nibbles(bytes: [u8; 16]) -> Codes {
    let [a, b]: [u64; 2] = bytemuck::cast(bytes);
    field(bytemuck::cast([a, b, a >> 4, b >> 4]), 0, 15)
}

/// The codes' fifth bits in order, and then their nibbles.
#[inline(always)]
fn five_bits(bytes: [u8; 20]) -> Codes {
    // Each of eight bytes keeps its own bit of a copy, and the sum carries that into its highest.
    let spread =
        |bits: u8| (((u64::from(bits) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201) + !0 / 255 * 127).to_le();
    joined(nibbles(part(&bytes, 4)), field(bytemuck::cast::<[u64; 4], _>(from_fn(|at| spread(bytes[at]))), 7, 1))
}

/// Of the 12 bytes, the first 8 have the first four scales and offsets in their low 6 bits. The other four of each have
/// their low 4 bits in the last bytes, and their high 2 in what is left of the first.
#[inline(always)]
fn factors(bytes: [u8; 12]) -> [u8; 16] {
    let [scales, offsets, rest]: [u32; 3] = bytemuck::cast(bytes);
    let later = |low: u32, high: u32| low & 0x0F0F_0F0F | high >> 2 & 0x3030_3030;
    bytemuck::cast([scales & 0x3F3F_3F3F, later(rest, scales), offsets & 0x3F3F_3F3F, later(rest >> 4, offsets)])
}

/// Half the power of two that a block's first byte stands for.
#[inline(always)]
fn fp4_scale(exponent: u8) -> f32 {
    f32::from_bits(u32::from(exponent.saturating_sub(1)) << 23)
}
