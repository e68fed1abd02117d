//! Holds the input of a custom tool to its grammar.
//!
//! A model writes such a call as it does any other, with the arguments `{"input": "..."}`. The JSON masks allow any string there,
//! and these narrow it to the texts of the grammar, each with the escapes that JSON needs.

use std::sync::Arc;

use turnstile_mask::{Grammar, Matcher, TokenId, Vocab};
use turnstile_vocab::internal::{allow, forbid, is_allowed, tokens_in};

use super::escapes::{NEEDED, starts_with};
use super::{ForcedText, masked};
use crate::Error;
use crate::outline::Outline;
use crate::request::INPUT_KEY;

/// The custom tools of a request.
pub(crate) struct InputGrammars {
    /// By the tool's name.
    grammars: Vec<(String, Grammar)>,
    /// Those of a call's name and of its arguments.
    keys: [String; 2],
    /// The tokens that have a quote or a backslash, and so do not stand for their own bytes.
    special: Vec<TokenId>,
}

#[derive(Clone)]
pub(super) struct Inputs {
    grammars: Arc<InputGrammars>,
    /// The tool that was called last, and a matcher that has some of its input.
    last: Option<(usize, Matcher)>,
}

/// How far the call at the end of a document has come.
enum Stage<'t> {
    /// It is no custom tool's, or has no name yet.
    Other,
    BeforeInput,
    /// The tool, and what follows its input's opening quote.
    Input(usize, &'t [u8]),
}

impl InputGrammars {
    pub(crate) fn new(grammars: Vec<(String, Grammar)>, (name, arguments): (&str, &str), vocab: &Vocab) -> Self {
        let special =
            (0..vocab.width() as TokenId).filter(|&token| vocab.bytes(token).iter().any(|byte| b"\"\\".contains(byte)));
        Self { grammars, keys: [name, arguments].map(str::to_owned), special: special.collect() }
    }

    fn stage<'t>(&self, document: &'t [u8]) -> Stage<'t> {
        let outline = Outline::of(document);
        let is_list = document.trim_ascii_start().starts_with(b"[");
        let last =
            (0..).map(|index| format!("/{index}")).take_while(|call| is_list && outline.find(call).is_some()).last();
        let member = |path: &str| outline.find(&format!("{}/{path}", last.as_deref().unwrap_or_default()));
        let name = member(&self.keys[0]).and_then(|name| serde_json::from_slice::<String>(outline.text_of(name)).ok());
        match (
            self.grammars.iter().position(|tool| Some(&tool.0) == name.as_ref()),
            member(&format!("{}/{INPUT_KEY}", self.keys[1])),
        ) {
            (None, _) => Stage::Other,
            (Some(_), None) => Stage::BeforeInput,
            (Some(tool), Some(input)) => Stage::Input(tool, &outline.text_of(input)[1..]),
        }
    }
}

impl Inputs {
    pub(super) fn new(grammars: Arc<InputGrammars>) -> Self {
        Self { grammars, last: None }
    }

    pub(super) fn is_custom_call(&self, document: &[u8]) -> bool {
        !matches!(self.grammars.stage(document), Stage::Other)
    }

    /// Whether the input that `document` ends in, if any, can be finished.
    pub(super) fn admit(&mut self, document: &[u8]) -> bool {
        match self.grammars.stage(document) {
            Stage::Input(tool, written) => {
                self.follow(tool, written).is_some_and(|(matcher, rest)| goes_on(matcher, rest))
            }
            _ => true,
        }
    }

    /// Takes out of the JSON's `mask` whatever the grammar does not allow after `document`.
    pub(super) fn narrow(&mut self, document: &[u8], mask: &mut [u32], vocab: &Vocab) -> Result<(), Error> {
        let grammars = Arc::clone(&self.grammars);
        let mut doubtful = Vec::from_iter(grammars.special.iter().copied().filter(|&token| is_allowed(mask, token)));
        let (matcher, rest) = match grammars.stage(document) {
            Stage::Input(tool, written) if let Some(open @ (_, [] | [b'\\', ..])) = self.follow(tool, written) => open,
            Stage::BeforeInput => {
                doubtful
                    .into_iter()
                    .filter(|&token| !self.admit(&[document, vocab.bytes(token)].concat()))
                    .for_each(|token| forbid(mask, token));
                return Ok(());
            }
            _ => return Ok(()),
        };
        let mut own = vec![0; mask.len()];
        if rest.is_empty() {
            matcher.fill_mask(&mut own)?;
        } else {
            doubtful = tokens_in(mask).collect();
        }
        for token in doubtful {
            if goes_on(matcher, &[rest, vocab.bytes(token)].concat()) {
                allow(&mut own, token)
            } else {
                forbid(&mut own, token)
            }
        }
        mask.iter_mut().zip(own).for_each(|(word, own)| *word &= own);
        Ok(())
    }

    /// Inside an input, what its grammar forces up to the first escape.
    pub(super) fn forced(&mut self, document: &[u8]) -> Option<ForcedText> {
        let Stage::Input(tool, written) = self.grammars.stage(document) else { return None };
        let (matcher, _) = self.follow(tool, written).filter(|(_, rest)| rest.is_empty())?;
        let mut forced = masked::forced(matcher);
        forced
            .bytes
            .truncate(forced.bytes.iter().take_while(|&&byte| byte >= b' ' && !b"\"\\".contains(&byte)).count());
        Some(forced)
    }

    /// The tool's matcher after the characters of `written`, and what is left of that: an unfinished escape, or the closing quote.
    fn follow<'t>(&mut self, tool: usize, written: &'t [u8]) -> Option<(&mut Matcher, &'t [u8])> {
        let (text, rest) = unescaped(written)?;
        self.last.take_if(|last| last.0 != tool);
        let (_, matcher) = self.last.get_or_insert_with(|| (tool, self.grammars.grammars[tool].1.matcher()));
        while !text.starts_with(matcher.text()) {
            matcher.rollback(1).ok()?;
        }
        let is_there = matcher.token_count() > 0 && matcher.text().len() == text.len();
        (is_there || matcher.advance_bytes(&text[matcher.text().len()..])).then_some((matcher, rest))
    }
}

/// The characters at the start of a string's inside, and the rest. `None` if it has an escape that JSON does not need.
fn unescaped(mut written: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut text = Vec::new();
    loop {
        let (plain, rest) = written.split_at(written.iter().take_while(|byte| !b"\"\\".contains(byte)).count());
        text.extend_from_slice(plain);
        let Some((byte, escape)) = NEEDED.iter().find(|needed| starts_with(rest, needed.1.as_bytes())) else {
            let is_open = NEEDED.iter().any(|needed| starts_with(needed.1.as_bytes(), rest));
            return (is_open || rest.starts_with(b"\"")).then_some((text, rest));
        };
        text.push(*byte);
        written = &rest[escape.len()..];
    }
}

/// Whether the input can be finished after `written`. It leaves the matcher as it was.
fn goes_on(matcher: &mut Matcher, written: &[u8]) -> bool {
    let Some((text, rest)) = unescaped(written) else { return false };
    let mut takes = |more: &[u8], must_end: bool| {
        matcher.advance_bytes(&[&text, more].concat())
            && (!must_end || matcher.is_complete()) & matcher.rollback(1).is_ok()
    };
    match rest {
        [] | [b'"', ..] => takes(&[], !rest.is_empty()),
        open => NEEDED.iter().any(|(byte, escape)| starts_with(escape.as_bytes(), open) && takes(&[*byte], false)),
    }
}
