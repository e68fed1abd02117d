//! Turnstile in the race.

use anyhow::Result;
use turnstile_benches::O200k;
use turnstile_mask::{Grammar, Matcher, Schema, Style, Syntax, TokenId, Vocab};

use crate::cases::Source;
use crate::engine::{Engine, has_bit};

pub struct Turnstile {
    vocab: Vocab,
    style: Style,
    mask: Vec<u32>,
}

impl Turnstile {
    pub fn new(o200k: &O200k, style: Style) -> Result<Self> {
        let vocab = o200k.vocab()?;
        Ok(Self { mask: vec![0; vocab.mask_words()], vocab, style })
    }
}

impl Engine for Turnstile {
    type Grammar = Grammar;
    type Matcher<'g> = Matcher;

    fn compile(&self, source: &Source) -> Option<Grammar> {
        match source {
            Source::Schema(schema) => Grammar::new(&Schema::parse(schema.get()).ok()?, &self.vocab, self.style).ok(),
            Source::Notation(notation) => {
                Grammar::of_syntax(&Syntax::new(notation).ok()?, &self.vocab, self.style).ok()
            }
        }
    }

    fn start(&self, grammar: &Grammar) -> Matcher {
        grammar.matcher()
    }

    fn mask_allows(&mut self, matcher: &mut Matcher, token: TokenId) -> bool {
        matcher.fill_mask(&mut self.mask).is_ok() && has_bit(&self.mask, token)
    }

    fn advance(&self, matcher: &mut Matcher, token: TokenId) -> bool {
        matcher.advance(token).is_ok()
    }
}
