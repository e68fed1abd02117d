//! llguidance in the race, with its default slices and limits.

use std::sync::Arc;

use anyhow::Result;
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use llguidance::{Matcher, ParserFactory};
use turnstile_benches::O200k;
use turnstile_mask::{Notation, TokenId};

use crate::cases::Source;
use crate::engine::{Engine, has_bit};

struct Tokens(TokTrie);

impl TokenizerEnv for Tokens {
    fn tok_trie(&self) -> &TokTrie {
        &self.0
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<TokenId> {
        self.0.greedy_tokenize(bytes)
    }

    /// Otherwise it allows only one tokenization of forced text, and its masks would not be the same sets as the others'.
    fn tokenize_is_canonical(&self) -> bool {
        false
    }
}

pub struct Llguidance(ParserFactory);

impl Llguidance {
    pub fn new(o200k: &O200k) -> Result<Self> {
        let mut tokens = o200k.tokens.clone();
        tokens[o200k.end() as usize] = [&[TokTrie::SPECIAL_TOKEN_MARKER][..], b"<|end|>"].concat();
        let tokens: TokEnv =
            Arc::new(Tokens(TokTrie::from(&TokRxInfo::new(tokens.len() as u32, o200k.end()), &tokens)));
        let mut factory = ParserFactory::new_simple(&tokens)?;
        factory.quiet();
        Ok(Self(factory))
    }
}

impl Engine for Llguidance {
    type Grammar = Matcher;
    type Matcher<'g> = Matcher;

    fn compile(&self, source: &Source) -> Option<Matcher> {
        let parser = self.0.create_parser(match source {
            Source::Schema(schema) => TopLevelGrammar::from_json_schema(serde_json::from_str(schema.get()).ok()?),
            Source::Notation(Notation::Regex(source)) => TopLevelGrammar::from_regex(source),
            other => TopLevelGrammar::from_lark(other.as_lark()?),
        });
        Some(Matcher::new(parser)).filter(|matcher| !matcher.is_error())
    }

    /// A shallow clone shares its lexer, so the documents of one schema profit from each other's work.
    fn start(&self, grammar: &Matcher) -> Matcher {
        grammar.clone()
    }

    fn mask_allows(&mut self, matcher: &mut Matcher, token: TokenId) -> bool {
        matcher.compute_mask_or_eos().is_ok_and(|mask| has_bit(mask.as_slice(), token))
    }

    fn advance(&self, matcher: &mut Matcher, token: TokenId) -> bool {
        matcher.consume_token(token).is_ok()
    }
}
