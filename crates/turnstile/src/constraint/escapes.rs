//! Takes needless `\u` escapes out of a mask.
//!
//! JSON can spell any character as one, so a date's mask allows a backslash: `\u0030` is a zero. A model that is refused
//! the `/` that it wants takes that way out. Only a control character needs such an escape.

use std::sync::{Arc, LazyLock};

use turnstile_mask::{Matcher, TokenId, Vocab};
use turnstile_vocab::internal::{is_allowed, tokens_in};

/// The tokens that hold an escape that is needless or unfinished.
#[derive(Clone)]
pub(crate) struct EscapeTokens(Arc<[TokenId]>);

impl EscapeTokens {
    pub(crate) fn new(vocab: &Vocab) -> Self {
        Self((0..vocab.width() as TokenId).filter(|&token| left_open(vocab.bytes(token)) != Some(&[])).collect())
    }

    /// It leaves the mask as it is if no token would be left, as where the vocabulary can only escape a character.
    pub(super) fn remove_needless(&self, mask: &mut [u32], matcher: &mut Matcher, vocab: &Vocab) {
        let open = open_escape(matcher.text()).to_vec();
        let mut needless = match open[..] {
            [] => Vec::from_iter(self.0.iter().copied().filter(|&token| is_allowed(mask, token))),
            _ => tokens_in(mask).collect(),
        };
        needless.retain(|&token| match left_open(&[&open, vocab.bytes(token)].concat()) {
            Some([]) => false,
            Some(escape) => !can_end_as_needed(matcher, vocab, token, escape),
            None => true,
        });
        if tokens_in(mask).nth(needless.len()).is_some() {
            for token in needless {
                mask[token as usize / 32] &= !(1 << (token % 32));
            }
        }
    }
}

/// The unfinished escape that `text` ends in.
pub(super) fn open_escape(text: &[u8]) -> &[u8] {
    let recent = text.len().saturating_sub(5);
    let Some(at) = text[recent..].iter().rposition(|&byte| byte == b'\\').map(|at| recent + at) else { return &[] };
    let is_escaped = text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    if !is_escaped && matches!(text[at + 1..], [] | [b'u', ..]) { &text[at..] } else { &[] }
}

/// The escape that `text` leaves unfinished. `None` if it has one that is needless.
fn left_open(mut text: &[u8]) -> Option<&[u8]> {
    while let Some(at) = text.iter().position(|&byte| byte == b'\\') {
        let length = if text.get(at + 1).is_none_or(|&byte| byte == b'u') { 6 } else { 2 };
        let escape = &text[at..text.len().min(at + length)];
        if length == 6 && !NEEDED.iter().any(|(_, needed)| starts_with(needed.as_bytes(), escape)) {
            return None;
        } else if escape.len() < length {
            return Some(escape);
        }
        text = &text[at + length..];
    }
    Some(&[])
}

/// Each character that has to have an escape, with its one escape.
pub(super) static NEEDED: LazyLock<Vec<(u8, String)>> = LazyLock::new(|| {
    let json =
        b"\"\\".iter().copied().chain(0..b' ').map(|byte| (byte, serde_json::json!(char::from(byte)).to_string()));
    json.map(|(byte, json)| (byte, json[1..json.len() - 1].to_owned())).collect()
});

pub(super) fn starts_with(escape: &[u8], start: &[u8]) -> bool {
    escape.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
}

fn can_end_as_needed(matcher: &mut Matcher, vocab: &Vocab, token: TokenId, open: &[u8]) -> bool {
    let before = matcher.token_count();
    NEEDED.iter().filter(|(_, needed)| starts_with(needed.as_bytes(), open)).any(|(_, needed)| {
        let rest = vocab.spell(&needed.as_bytes()[open.len()..]).unwrap_or_default();
        let is_taken = std::iter::once(token).chain(rest).all(|token| matcher.advance(token).is_ok());
        matcher.rollback(matcher.token_count() - before).is_ok() && is_taken
    })
}
