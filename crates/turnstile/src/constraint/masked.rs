//! What the constraints that follow a matcher have in common.

use turnstile_mask::Matcher;

use super::{Closing, ForcedText, field_between};
use crate::Error;

/// Tokenizers split text into words first, so what comes earlier than this has no say in how forced text is split.
const CONTEXT_BYTES: usize = 32;

pub(super) fn forced(matcher: &mut Matcher) -> ForcedText {
    let bytes = matcher.forced_bytes();
    if bytes.is_empty() {
        return ForcedText::default();
    }
    let settled = matcher.settled_bytes(&bytes);
    let recent = &matcher.text()[matcher.text().len().saturating_sub(CONTEXT_BYTES)..];
    let before = recent.utf8_chunks().last().map_or("", |chunk| chunk.valid()).to_owned();
    ForcedText { bytes, settled, before }
}

pub(super) fn close(matcher: &mut Matcher, max_tokens: usize) -> Result<Closing, Error> {
    let mut original = matcher.clone();
    // The request's limit was found large enough before the first token, so a refusal here is no fault of its own.
    let steered = matcher.close_within(max_tokens).map_err(|refusal| Error::Internal(refusal.to_string()))?;

    // Goes back to the last token that the closed document has in common with the original.
    let common_bytes = original.text().iter().zip(matcher.text()).take_while(|(a, b)| a == b).count();
    let (mut closed, mut ending) = (matcher.clone(), Vec::new());
    loop {
        original.rollback(original.token_count().saturating_sub(closed.token_count()))?;
        let end = closed.text().len();
        if closed.token_count() == original.token_count() && end == original.text().len() && end <= common_bytes {
            break;
        }
        let after = closed.pointer();
        closed.rollback(1)?;
        ending.push((matcher.text()[closed.text().len()..end].to_vec(), field_between(closed.pointer(), after)));
    }
    ending.reverse();
    Ok(Closing { kept: closed.token_count(), ending, steered })
}

/// The text, if closing within so many more tokens would keep all of it.
pub(super) fn stable_text(matcher: &mut Matcher, closes_within: Option<usize>) -> &[u8] {
    if closes_within.is_none_or(|tokens| matcher.completion(tokens).is_some()) { matcher.text() } else { &[] }
}
