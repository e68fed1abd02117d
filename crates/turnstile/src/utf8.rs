//! Text from tokens, whose bytes may stop in the middle of a character.

use std::borrow::Cow;

/// `bytes` less a last character that is not all there.
pub(crate) fn without_cut_character(bytes: &[u8]) -> &[u8] {
    let is_cut = |tail: &&[u8]| str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    let tail = bytes.utf8_chunks().last().map(|chunk| chunk.invalid()).filter(is_cut).map_or(0, <[u8]>::len);
    &bytes[..bytes.len() - tail]
}

/// The same as text. Other bytes that are not UTF-8, which only free text can have, become U+FFFD.
pub(crate) fn complete_text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(without_cut_character(bytes))
}
