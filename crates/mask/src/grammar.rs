//! The grammar: a schema or a syntax, with a vocabulary and a style, ready to make matchers.

use std::fmt;
use std::sync::Arc;

use turnstile_schema::{Refusal, Schema};
use turnstile_syntax::Syntax;
use turnstile_vocab::{TokenId, Vocab};

use crate::json_matcher::JsonMatcher;
use crate::matcher::Follower;
use crate::prepared::Prepared;
use crate::tables::Tables;
use crate::text::{TextGrammar, TextMatcher};
use crate::{Matcher, Style};

/// Builds the tables that all grammars of a vocabulary share. The first [`Grammar`] that needs them does this otherwise.
pub fn prepare(vocab: &Vocab) {
    Tables::of(vocab).columns(vocab);
}

/// A schema or a syntax, prepared for one vocabulary and style. Clones share their storage, also between threads.
#[derive(Clone)]
pub struct Grammar(pub(crate) Engine);

#[derive(Clone)]
pub(crate) enum Engine {
    Json(Arc<Prepared>),
    Text(Arc<TextGrammar>),
}

impl Grammar {
    /// Prepares `schema` for a vocabulary and a style.
    ///
    /// # Errors
    ///
    /// If the vocabulary has no token of its own for one of the bytes that JSON is made of.
    pub fn new(schema: &Schema, vocab: &Vocab, style: Style) -> Result<Self, Refusal> {
        Ok(Self(Engine::Json(Arc::new(Prepared::new(schema, vocab, style)?))))
    }

    /// Prepares a regular expression, a choice or a grammar for a vocabulary. `style` is that of any JSON in it.
    ///
    /// ```
    /// # use turnstile_mask::{Grammar, LeadingSpace, Notation, Style, Syntax, Vocab};
    /// # let vocab = Vocab::new((0..=255).map(|byte| vec![byte]).chain([vec![]]).collect(), &[256], LeadingSpace::Kept)?;
    /// let syntax = Syntax::new(&Notation::Gbnf(r#"root ::= "(" root ")" | "core""#.into()))?;
    /// let mut matcher = Grammar::of_syntax(&syntax, &vocab, Style::default())?.matcher();
    /// b"((c".iter().try_for_each(|&byte| matcher.advance(byte.into()))?;
    /// assert_eq!(matcher.forced_bytes(), b"ore))");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it names a control token that the vocabulary [does not have](Vocab::with_controls), or the vocabulary can spell none
    /// of its texts.
    pub fn of_syntax(syntax: &Syntax, vocab: &Vocab, style: Style) -> Result<Self, Refusal> {
        Ok(Self(Engine::Text(Arc::new(TextGrammar::new(syntax, vocab, style)?))))
    }

    /// A matcher at the start of a document.
    pub fn matcher(&self) -> Matcher {
        Matcher(match &self.0 {
            Engine::Json(grammar) => Follower::Json(JsonMatcher::new(Arc::clone(grammar))),
            Engine::Text(grammar) => Follower::Text(TextMatcher::new(Arc::clone(grammar))),
        })
    }

    /// The text and the id of each control token that it has.
    #[doc(hidden)]
    pub fn controls(&self) -> Vec<(&str, TokenId)> {
        if let Engine::Text(grammar) = &self.0 { grammar.controls().collect() } else { Vec::new() }
    }

    pub(crate) fn vocab(&self) -> &Vocab {
        match &self.0 {
            Engine::Json(grammar) => &grammar.vocab,
            Engine::Text(grammar) => &grammar.vocab,
        }
    }

    /// An estimate of the memory that it holds or may soon grow to.
    pub(crate) fn heap_size(&self) -> usize {
        match &self.0 {
            Engine::Json(grammar) => grammar.schema.heap_size() + grammar.memo.max_bytes,
            Engine::Text(grammar) => grammar.heap_size(),
        }
    }
}

impl fmt::Debug for Grammar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grammar").field("vocab", self.vocab()).finish_non_exhaustive()
    }
}
