//! The vocabulary of the worked examples in `stretch` and `inner`, for their tests.

use super::Spot;
use crate::character::Partial;
use crate::prepared::Prepared;
use crate::{LeadingSpace, Schema, Style, Vocab};

/// A string with a pattern. The vocabulary has the examples' tokens, and enough others for bitsets to pay.
pub(super) fn grammar(pattern: &str) -> Prepared {
    let pairs = (b'a'..=b'z').flat_map(|first| (b'a'..=b'z').map(move |second| vec![first, second]));
    let named = ["abc", "abcd", "abc-", "abc-7", "ab-", "abc-x", "abc-7\","].map(Vec::from);
    let tokens = [vec![]].into_iter().chain((0..=255).map(|byte| vec![byte])).chain(pairs).chain(named);
    let vocab = Vocab::new(tokens.collect(), &[0], LeadingSpace::Kept).unwrap();
    let schema = Schema::new(serde_json::json!({"type": "string", "pattern": pattern})).unwrap();
    Prepared::new(&schema, &vocab, Style::default()).unwrap()
}

/// The place after the string's opening quote.
pub(super) fn start(grammar: &Prepared) -> Spot<'_> {
    let language = grammar.language(0).unwrap();
    Spot { language, state: language.dfa.start(), length: None, partial: Partial::None }
}
