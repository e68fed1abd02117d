//! Feeds a finished document through the real masks, to see whether a model could have written it.

use std::fmt;

use turnstile_mask::{Grammar, Matcher, TokenId};
use turnstile_schema::internal::parse;
use turnstile_vocab::internal::is_allowed;

use crate::load::Tokenizer;
use crate::{Context, Error, Limits, Refusal, Style};

/// A schema's masks for one tokenizer. No weights are involved, and neither is the door check.
///
/// ```
/// use turnstile::Style;
/// use turnstile::internal::{Replay, Tokenizer};
///
/// let tokenizer = Tokenizer::load("HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let replay = Replay::new(r#"{"items": {"type": "integer"}}"#, &tokenizer, Style::PERMISSIVE)?;
/// assert_eq!(replay.first_stop("[1, 2]")?, None);
/// assert_eq!(replay.first_stop("[1, true]")?.map(|stop| stop.byte), Some(4));
/// # Ok::<(), turnstile::Error>(())
/// ```
pub struct Replay<'a> {
    grammar: Grammar,
    tokenizer: &'a Tokenizer,
}

/// Where the turnstile stops a document.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stop {
    /// The offset of the first character that does not get through, or the document's length if it ends too early.
    pub byte: usize,
    /// The JSON pointer of the value being written there.
    pub path: String,
    /// Why it stops.
    pub cause: StopCause,
}

/// Why the turnstile stops a document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopCause {
    /// No document that fits the schema and the style goes on this way.
    NotAllowed,
    /// The text ends before the document is complete.
    Incomplete,
    /// The vocabulary has no tokens for the character.
    Unspellable,
}

impl<'a> Replay<'a> {
    /// Compiles the schema in the JSON text `schema`.
    pub fn new(schema: &str, tokenizer: &'a Tokenizer, style: Style) -> Result<Self, Refusal> {
        Self::grounded(schema, &Context::new(), tokenizer, style)
    }

    /// Like [`new`](Self::new), for a schema whose `x-quote-of` and `x-one-of` name texts and lists in `context`.
    pub fn grounded(schema: &str, context: &Context, tokenizer: &'a Tokenizer, style: Style) -> Result<Self, Refusal> {
        let limits = Limits::default();
        let schema = turnstile_mask::Schema::grounded(parse(schema, &limits)?, context, &limits)?;
        Ok(Self { grammar: Grammar::new(&schema, tokenizer.0.vocab(), style)?, tokenizer })
    }

    /// `None` if the document is admitted: each of its tokens is in its mask, and so is an end id after the last.
    pub fn first_stop(&self, document: &str) -> Result<Option<Stop>, Error> {
        let vocab = self.tokenizer.0.vocab();
        let (tokens, unspellable) = self.spell_start(document);
        let mut matcher = self.grammar.matcher();
        let mut mask = vec![0; vocab.mask_words()];
        let stop = |matcher: &Matcher, cause| {
            Some(Stop { byte: document.floor_char_boundary(matcher.text().len()), path: matcher.pointer(), cause })
        };

        for token in tokens {
            matcher.fill_mask(&mut mask)?;
            if !is_allowed(&mask, token) {
                self.advance_within(token, &mut matcher);
                return Ok(stop(&matcher, StopCause::NotAllowed));
            }
            matcher.advance(token)?;
        }
        if unspellable {
            return Ok(stop(&matcher, StopCause::Unspellable));
        }
        matcher.fill_mask(&mut mask)?;
        let can_end = vocab.end_ids().iter().any(|&end| is_allowed(&mask, end));
        Ok(if can_end { None } else { stop(&matcher, StopCause::Incomplete) })
    }

    /// A random valid document of at most `max_tokens` tokens, from a walk through the masks.
    pub fn sample(&self, max_tokens: usize, seed: u64) -> Result<String, Refusal> {
        self.grammar.sample(max_tokens, seed)
    }

    /// The tokens of as much of the document as can be spelled, and whether any of it is left.
    fn spell_start(&self, document: &str) -> (Vec<TokenId>, bool) {
        match self.tokenizer.0.encode(document) {
            Ok(tokens) => (tokens, false),
            Err(error) => (self.tokenizer.0.encode(&document[..error.offset]).unwrap_or_default(), true),
        }
    }

    /// Takes as many bytes of a forbidden token as get through, so that the stop is exact.
    fn advance_within(&self, token: TokenId, matcher: &mut Matcher) {
        let vocab = self.tokenizer.0.vocab();
        for &byte in vocab.bytes(token) {
            match vocab.spell(&[byte]).as_deref() {
                Some(&[single]) if matcher.advance(single).is_ok() => {}
                _ => return,
            }
        }
    }
}

impl fmt::Debug for Replay<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("tokenizer", self.tokenizer).finish_non_exhaustive()
    }
}

impl fmt::Display for StopCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotAllowed => "no document that fits the schema and the style goes on this way",
            Self::Incomplete => "the text ends before the document is complete",
            Self::Unspellable => "the tokenizer has no tokens for this character",
        })
    }
}
