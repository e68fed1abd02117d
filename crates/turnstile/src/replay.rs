//! Feeds a finished document through the real masks, to see whether a model could have written it.

use std::fmt;

use turnstile_mask::{Grammar, Matcher, TokenId};
use turnstile_vocab::internal::is_allowed;

use crate::load::Tokenizer;
use crate::source::{Masks, Source};
use crate::{Context, Error, Refusal, Style};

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
        Self::of(&Source::Schema(schema.to_owned()).masks(&Context::new())?, tokenizer, style)
    }

    /// Like [`new`](Self::new), for whatever has been compiled.
    pub fn of(masks: &Masks, tokenizer: &'a Tokenizer, style: Style) -> Result<Self, Refusal> {
        Ok(Self { grammar: masks.grammar(tokenizer.0.vocab(), style)?, tokenizer })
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
    pub(crate) fn spell_start(&self, document: &str) -> (Vec<TokenId>, bool) {
        let (tokenizer, controls, mut tokens, mut rest) =
            (&self.tokenizer.0, self.grammar.controls(), Vec::new(), document);
        loop {
            // The text of a control token that the grammar has stands for that token.
            let control = controls.iter().filter_map(|&(text, id)| Some((rest.find(text)?, text.len(), id))).min();
            let text = &rest[..control.map_or(rest.len(), |control| control.0)];
            let encode =
                |text| if tokens.is_empty() { tokenizer.encode(text) } else { tokenizer.encode_after("", text) };
            match (encode(text), control) {
                (Err(error), _) => {
                    return ([&tokens[..], &encode(&text[..error.offset]).unwrap_or_default()].concat(), true);
                }
                (Ok(more), None) => return ([tokens, more].concat(), false),
                (Ok(more), Some((at, length, id))) => {
                    tokens.extend(more.into_iter().chain([id]));
                    rest = &rest[at + length..];
                }
            }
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
