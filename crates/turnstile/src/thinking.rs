//! The free text that a thinking model writes between `<think>` and `</think>`, before the document.

use turnstile_mask::{TokenId, Vocab};
use turnstile_vocab::internal::allow;
use turnstile_vocab::tokenizer::Tokenizer;

use crate::forced::without_cut_character;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The first token may open the thinking or the document. Some models have the tokens and never use them.
    Undecided,
    Open,
    Over,
}

pub(crate) struct Thinking {
    pub stage: Stage,
    pub budget: usize,
    /// Whether the budget ended it.
    pub was_cut: bool,
    open: TokenId,
    close: TokenId,
    /// A line break, the closing token, and the blank line that models are trained to expect after it.
    ending: Vec<TokenId>,
    /// `None` until it opens.
    written: Option<Vec<TokenId>>,
}

impl Thinking {
    /// `None` if the model cannot think, or its template has already closed the thinking.
    pub(crate) fn after(prompt: &[TokenId], tokenizer: &Tokenizer) -> Option<Self> {
        let [open, close] = tokenizer.thinking_ids()?;
        let is_space = |token: &&TokenId| matches!(tokenizer.vocab().bytes(**token), bytes @ [_, ..] if bytes.trim_ascii().is_empty());
        let stage = match prompt.iter().rfind(|token| !is_space(token)) {
            Some(&last) if last == close => return None,
            Some(&last) if last == open => Stage::Open,
            _ => Stage::Undecided,
        };
        let breaks = |text| tokenizer.encode_after("", text).unwrap_or_default();
        let ending = [breaks("\n"), vec![close], breaks("\n\n")].concat();
        Some(Self { stage, budget: 0, was_cut: false, open, close, ending, written: None })
    }

    /// The most tokens that it adds to the sequence, beyond its budget.
    pub(crate) fn overhead(&self) -> usize {
        1 + self.ending.len()
    }

    /// Ends the thinking at once if there is no budget for it.
    pub(crate) fn begin(&mut self, budget: usize, tokens: &mut Vec<TokenId>) {
        self.budget = budget;
        match (budget, self.stage) {
            (0, Stage::Open) => self.end(tokens),
            (0, _) => self.stage = Stage::Over,
            (_, stage) => self.written = (stage == Stage::Open).then(Vec::new),
        }
    }

    /// Adds the thinking's own token to the document's mask, or to the mask of all text.
    pub(crate) fn allow(&self, mask: &mut [u32]) {
        allow(mask, if self.stage == Stage::Open { self.close } else { self.open });
    }

    /// Adds `token` to `tokens`, and whatever has to follow it. It returns false for the document's first token.
    pub(crate) fn take(&mut self, token: TokenId, tokens: &mut Vec<TokenId>) -> bool {
        match &mut self.written {
            None if token == self.open => {
                (self.stage, self.written) = (Stage::Open, Some(Vec::new()));
                tokens.push(token);
            }
            None => {
                self.stage = Stage::Over;
                return false;
            }
            Some(_) if token == self.close => {
                self.stage = Stage::Over;
                tokens.extend(self.ending.iter().skip_while(|&&token| token != self.close));
            }
            Some(written) if written.len() == self.budget => {
                self.was_cut = true;
                self.end(tokens);
            }
            Some(written) => {
                written.push(token);
                tokens.push(token);
            }
        }
        true
    }

    pub(crate) fn token_count(&self) -> usize {
        self.written.as_ref().map_or(0, Vec::len)
    }

    pub(crate) fn text(&self, vocab: &Vocab) -> Option<String> {
        let bytes = vocab.joined(self.written.as_ref()?);
        Some(String::from_utf8_lossy(without_cut_character(&bytes)).trim().to_owned())
    }

    fn end(&mut self, tokens: &mut Vec<TokenId>) {
        self.stage = Stage::Over;
        tokens.extend(&self.ending);
    }
}

/// The mask of every token that is text. The end ids are not, so a model cannot stop before the document.
pub(crate) fn all_text(vocab: &Vocab) -> Vec<u32> {
    let mut mask = vec![0; vocab.mask_words()];
    (0..vocab.width() as TokenId)
        .filter(|&token| !vocab.bytes(token).is_empty())
        .for_each(|token| allow(&mut mask, token));
    mask
}
