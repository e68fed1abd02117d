//! Vocabularies, and ways to feed text to a matcher.

use std::sync::LazyLock;

use serde_json::Value;
use turnstile_mask::{
    Grammar, KeyOrder, LeadingSpace, Matcher, Schema, Style, TokenId, UndeclaredKeys, Vocab, Whitespace,
};

/// `tokens`, then a control token, two end ids and a padding id.
pub fn vocab_of(tokens: impl IntoIterator<Item = Vec<u8>>, leading_space: LeadingSpace) -> Vocab {
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    let ends = [tokens.len() as TokenId + 1, tokens.len() as TokenId + 2];
    tokens.resize(tokens.len() + 4, Vec::new());
    Vocab::new(tokens, &ends, leading_space).unwrap()
}

pub fn single_bytes() -> impl Iterator<Item = Vec<u8>> {
    (0..=255).map(|byte| vec![byte])
}

/// Token `i` is byte `i`.
pub static BYTES: LazyLock<Vocab> = LazyLock::new(|| vocab_of(single_bytes(), LeadingSpace::Kept));

pub static O200K: LazyLock<Vocab> = LazyLock::new(|| {
    let bpe = tiktoken_rs::o200k_base().unwrap();
    vocab_of((0..).map_while(|id| bpe.decode_bytes(&[id]).ok()), LeadingSpace::Kept)
});

pub fn styles() -> impl Iterator<Item = Style> {
    [KeyOrder::Declared, KeyOrder::Any].into_iter().flat_map(|key_order| {
        [Whitespace::Compact, Whitespace::Spaced, Whitespace::Flexible].into_iter().flat_map(move |whitespace| {
            [UndeclaredKeys::Omit, UndeclaredKeys::Allow].map(|undeclared_keys| {
                Style::default()
                    .with_key_order(key_order)
                    .with_whitespace(whitespace)
                    .with_undeclared_keys(undeclared_keys)
            })
        })
    })
}

#[track_caller]
pub fn grammar(schema: &Value, vocab: &Vocab, style: Style) -> Grammar {
    Grammar::new(&Schema::new(schema.clone()).unwrap_or_else(|refusal| panic!("{schema}: {refusal}")), vocab, style)
        .unwrap()
}

pub fn has(mask: &[u32], token: TokenId) -> bool {
    mask[token as usize / 32] >> (token % 32) & 1 == 1
}

pub fn mask_of(matcher: &mut Matcher, vocab: &Vocab) -> Vec<u32> {
    // Stale bits must not survive.
    let mut mask = vec![0xA5A5_A5A5; vocab.mask_words()];
    matcher.fill_mask(&mut mask).unwrap();
    mask
}

/// A matcher over [`BYTES`] after `text`, if each byte is in its mask.
pub fn after(grammar: &Grammar, text: &str) -> Option<Matcher> {
    let mut matcher = grammar.matcher();
    for byte in text.bytes() {
        has(&mask_of(&mut matcher, &BYTES), byte.into()).then(|| matcher.advance(byte.into()).unwrap())?;
    }
    Some(matcher)
}

pub fn admits(grammar: &Grammar, text: &str) -> bool {
    after(grammar, text).is_some_and(|matcher| matcher.is_complete())
}
