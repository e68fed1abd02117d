//! Sets of tokens, and the bitmask layout: bit `i % 32` of word `i / 32` stands for token `i`.

use crate::TokenId;

/// A load is quicker than a shift by a variable on x86 without BMI2, and masks set hundreds of bits a step.
static BITS: [u32; 32] = {
    let mut bits = [1; 32];
    let mut i = 1;
    while i < bits.len() {
        bits[i] = bits[i - 1] << 1;
        i += 1;
    }
    bits
};

/// Sets a token's bit.
#[inline]
pub fn allow(mask: &mut [u32], token: TokenId) {
    mask[token as usize / 32] |= BITS[token as usize % 32];
}

/// Clears a token's bit.
#[inline]
pub fn forbid(mask: &mut [u32], token: TokenId) {
    mask[token as usize / 32] &= !(1 << (token % 32));
}

/// Whether a token's bit is set.
#[inline]
pub fn is_allowed(mask: &[u32], token: TokenId) -> bool {
    mask[token as usize / 32] >> (token % 32) & 1 == 1
}

/// The tokens whose bits are set, in ascending order.
pub fn tokens_in(mask: &[u32]) -> impl Iterator<Item = TokenId> {
    let (mut words, mut first, mut rest) = (mask.iter().zip((0..).step_by(32)), 0, 0u32);
    std::iter::from_fn(move || {
        if rest == 0 {
            (rest, first) = words.find(|(word, _)| **word != 0).map(|(&word, first)| (word, first))?;
        }
        let bit = rest.trailing_zeros();
        rest &= rest - 1;
        Some(first + bit)
    })
}

/// An immutable set of tokens, in whichever form is quicker to merge into a mask.
#[derive(Clone, Debug)]
pub enum TokenSet {
    /// A few tokens.
    List(Box<[TokenId]>),
    /// A whole mask.
    Bits(Box<[u32]>),
}

impl TokenSet {
    /// Merging a mask handles about this many words in the time that setting one listed token takes.
    const WORDS_PER_TOKEN: usize = 4;

    /// The set of `tokens`, for masks of `words` words.
    pub fn from_tokens(tokens: Vec<TokenId>, words: usize) -> Self {
        if tokens.len() * Self::WORDS_PER_TOKEN < words {
            return Self::List(tokens.into());
        }
        let mut mask = vec![0; words];
        tokens.into_iter().for_each(|token| allow(&mut mask, token));
        Self::Bits(mask.into())
    }

    /// The set of the tokens that a mask allows.
    pub fn from_mask(mask: Vec<u32>) -> Self {
        let is_dense = tokens_in(&mask).nth(mask.len() / Self::WORDS_PER_TOKEN).is_some();
        if is_dense { Self::Bits(mask.into()) } else { Self::List(tokens_in(&mask).collect()) }
    }

    /// The time that merging it takes, in that of a word.
    pub fn cost(&self) -> usize {
        match self {
            Self::List(tokens) => tokens.len() * Self::WORDS_PER_TOKEN,
            Self::Bits(bits) => bits.len(),
        }
    }

    /// The memory that it holds, in bytes.
    pub fn heap_size(&self) -> usize {
        let (Self::List(words) | Self::Bits(words)) = self;
        size_of::<Self>() + size_of_val(&**words)
    }

    /// Sets the bits of these tokens.
    #[inline]
    pub fn add_to(&self, mask: &mut [u32]) {
        match self {
            Self::List(tokens) => tokens.iter().for_each(|&token| allow(mask, token)),
            Self::Bits(bits) => mask.iter_mut().zip(bits).for_each(|(word, bits)| *word |= bits),
        }
    }

    /// Clears the bits of these tokens.
    pub fn remove_from(&self, mask: &mut [u32]) {
        match self {
            Self::List(tokens) => tokens.iter().for_each(|&token| forbid(mask, token)),
            Self::Bits(bits) => mask.iter_mut().zip(bits).for_each(|(word, bits)| *word &= !bits),
        }
    }
}
