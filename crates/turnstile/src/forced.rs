//! Text that the schema leaves no choice about, as the tokens that the model expects for it.

use turnstile_mask::{Matcher, TokenId};
use turnstile_vocab::tokenizer::Tokenizer;

/// Tokenizers split text into words first, so what comes earlier than this has no say.
const CONTEXT_BYTES: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Forced {
    /// Tokens that no allowed continuation would spell differently.
    pub settled: Vec<TokenId>,
    /// The usual tokens for the rest, which the model may yet join with what follows.
    pub likely: Vec<TokenId>,
}

impl Forced {
    /// There is none in the middle of a character, or where the tokenizer cannot spell the text. Masks settle those.
    pub(crate) fn find(matcher: &mut Matcher, tokenizer: &Tokenizer) -> Self {
        let bytes = matcher.forced_bytes();
        let text = whole_characters(&bytes);
        if text.is_empty() {
            return Self::default();
        }
        let recent = &matcher.text()[matcher.text().len().saturating_sub(CONTEXT_BYTES)..];
        let before = recent.utf8_chunks().last().map_or("", |chunk| chunk.valid());
        let mut settled = tokenizer.encode_after(before, text).unwrap_or_default();

        let mut left = Some(matcher.settled_bytes(&bytes));
        let first_unsettled = settled.iter().position(|&token| {
            left = left.and_then(|left| left.checked_sub(tokenizer.vocab().bytes(token).len()));
            left.is_none()
        });
        Self { likely: settled.split_off(first_unsettled.unwrap_or(settled.len())), settled }
    }
}

/// `bytes` less a last character that is not all there.
pub(crate) fn whole_characters(bytes: &[u8]) -> &str {
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// The same for free text, in which other bytes may not be UTF-8 either.
pub(crate) fn without_cut_character(bytes: &[u8]) -> &[u8] {
    let is_cut = |tail: &&[u8]| str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    let tail = bytes.utf8_chunks().last().map(|chunk| chunk.invalid()).filter(is_cut).map_or(0, <[u8]>::len);
    &bytes[..bytes.len() - tail]
}
