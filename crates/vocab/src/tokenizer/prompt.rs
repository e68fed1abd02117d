//! Encodes prompts, in which only the chat template may write control tokens.
//!
//! A template mixes its own text with the user's, so afterwards nobody can tell whose `<|im_end|>` is whose. Each one
//! in the user's text is therefore swapped for a placeholder before rendering, and swapped back once the rendered
//! prompt has been cut at the control tokens that remain.

use super::{Tokenizer, Unspellable};
use crate::TokenId;

/// A token that a template can ask for by its text.
pub(super) struct ControlToken {
    pub id: TokenId,
    pub text: String,
    /// Whether the token swallows white space before it.
    pub trims_before: bool,
    /// Whether the token swallows white space after it.
    pub trims_after: bool,
}

/// Encodes one prompt: [`protect`](Self::protect) each message, render the template, then [`encode`](Self::encode).
#[derive(Debug)]
pub struct PromptWriter<'a> {
    tokenizer: &'a Tokenizer,
    /// Brackets a placeholder. It occurs in none of the prompt's texts.
    marker: String,
}

impl<'a> PromptWriter<'a> {
    pub(super) fn new<'t>(tokenizer: &'a Tokenizer, texts: impl IntoIterator<Item = &'t str>) -> Self {
        let texts: Vec<&str> = texts.into_iter().collect();
        // These two are noncharacters, which Unicode sets aside for use inside a program.
        let mut marker = String::from("\u{FDD0}\u{FDD1}");
        while texts.iter().any(|text| text.contains(&marker)) {
            marker += &"\u{FDD1}".repeat(marker.chars().count());
        }
        Self { tokenizer, marker }
    }

    /// `text` with whatever looks like a control token hidden, so that it is encoded as text.
    pub fn protect(&self, mut text: &str) -> String {
        let mut protected = String::new();
        while let Some((before, index, after)) = self.next_control(text) {
            protected += &format!("{before}{0}{index}{0}", self.marker);
            text = after;
        }
        protected + text
    }

    /// The tokens of a rendered template.
    pub fn encode(&self, mut rendered: &str) -> Result<Vec<TokenId>, Unspellable> {
        let mut tokens = Vec::new();
        while let Some((before, index, after)) = self.next_control(rendered) {
            let control = &self.tokenizer.controls[index];
            self.push_run(if control.trims_before { before.trim_end() } else { before }, &mut tokens)?;
            tokens.push(control.id);
            rendered = if control.trims_after { after.trim_start() } else { after };
        }
        self.push_run(rendered, &mut tokens)?;
        Ok(tokens)
    }

    fn push_run(&self, run: &str, tokens: &mut Vec<TokenId>) -> Result<(), Unspellable> {
        if !run.is_empty() {
            let preparation = &self.tokenizer.preparation;
            let text = preparation.normalize(self.restore(run));
            let spaced = preparation.adds_space(&text, tokens.is_empty());
            tokens.extend(self.tokenizer.encode_after_space(&text, spaced)?);
        }
        Ok(())
    }

    /// Undoes [`protect`](Self::protect): every second part between markers is the index of a control token.
    fn restore(&self, run: &str) -> String {
        let hidden = |part: &str| self.tokenizer.controls.get(part.parse::<usize>().ok()?);
        let parts = run.split(&self.marker).zip([false, true].into_iter().cycle());
        parts.map(|(part, inside)| hidden(part).filter(|_| inside).map_or(part, |control| &control.text)).collect()
    }

    /// Cuts `text` around its first control token, and gives that token's index.
    fn next_control<'t>(&self, text: &'t str) -> Option<(&'t str, usize, &'t str)> {
        let controls = &self.tokenizer.controls;
        text.char_indices().find_map(|(at, _)| {
            // They are in the order of their texts, so each byte narrows them to a range, whose first may end there.
            let (before, rest) = text.split_at(at);
            let (mut first, mut alike, mut longest) = (0, &controls[..], None);
            for (depth, byte) in rest.bytes().enumerate() {
                let byte_of = |control: &ControlToken| control.text.as_bytes().get(depth).copied();
                let start = alike.partition_point(|control| byte_of(control) < Some(byte));
                (first, alike) =
                    (first + start, &alike[start..alike.partition_point(|control| byte_of(control) <= Some(byte))]);
                match alike.first() {
                    Some(control) if control.text.len() == depth + 1 => {
                        longest = Some((before, first, &rest[depth + 1..]))
                    }
                    Some(_) => {}
                    None => break,
                }
            }
            longest
        })
    }
}

impl Tokenizer {
    /// The text of a prompt's tokens, with each control token as the template wrote it.
    pub fn decode_prompt(&self, tokens: &[TokenId]) -> String {
        let mut bytes = Vec::new();
        for &token in tokens {
            let control = || self.controls.iter().find(|control| control.id == token);
            bytes.extend_from_slice(match self.vocab.bytes(token) {
                [] => control().map_or(&[], |control| control.text.as_bytes()),
                text => text,
            });
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
