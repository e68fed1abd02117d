//! What a sequence may write, token by token.
//!
//! There are three simple constraints, [`FreeText`], [`Json`] and [`GrammarText`], and others that are built from them:
//! [`Thinking`] puts reasoning before any constraint, [`Headed`] a header, and [`ToolCalls`] offers calls beside one. So a thinking
//! model with tools and a schema has `Thinking(ToolCalls(Json))`, and the sequence that follows it knows of none of the three.

mod calls;
mod dialect;
mod escapes;
mod free_value;
mod grammar_text;
mod headed;
mod inputs;
mod json;
mod masked;
#[cfg(test)]
mod tests;
mod text;
mod thinking;
mod wrapped;

use turnstile_mask::{Matcher, TokenId};

use crate::{Error, Finish};
pub(crate) use calls::{CallSyntax, NextCall, ToolCalls};
pub(crate) use dialect::{FreeReader, Spelling};
pub(crate) use escapes::EscapeTokens;
pub(crate) use free_value::FreeValue;
pub(crate) use grammar_text::GrammarText;
pub(crate) use headed::{Channels, Headed};
pub(crate) use inputs::InputGrammars;
pub(crate) use json::Json;
pub(crate) use text::{FreeMasks, FreeText};
pub(crate) use thinking::{Thinking, ThinkingTokens};
pub(crate) use wrapped::{WRAPPER_KEY, Wrapped};

/// Bit `i % 32` of word `i / 32` is set when token `i` is allowed.
pub(crate) type Mask = Vec<u32>;

pub(crate) trait Constraint: Send + Sync {
    /// Overwrites `mask` with the tokens that may come next.
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<Next, Error>;

    /// Whether the next mask is sure to leave a [choice](Next::Choice). It is asked in order to save time, so where the
    /// answer would take long, it is no. `forced` is the next token of forced text.
    fn offers_a_choice(&mut self, _forced: Option<TokenId>) -> bool {
        false
    }

    /// Takes a token that the mask allows. After an error, or a token that is not written, it is as it was.
    fn advance(&mut self, token: TokenId) -> Result<Advance, Error>;

    /// Takes back the last `tokens` tokens that were written.
    fn rollback(&mut self, tokens: usize) -> Result<(), Error>;

    /// The text that every continuation starts with.
    fn forced(&mut self) -> ForcedText {
        ForcedText::default()
    }

    /// Makes the answer whole with at most `max_tokens` tokens in all. `None` means that it can only be cut. Nothing is
    /// written or taken back afterwards.
    fn close(&mut self, _max_tokens: usize) -> Result<Option<Closing>, Error> {
        Ok(None)
    }

    /// A copy that goes its own way.
    fn fork(&self) -> Box<dyn Constraint>;

    /// The JSON that is being written. Free text has none.
    fn document(&self) -> Option<Document<'_>> {
        None
    }

    /// The matcher of the answer that is being written, if that is a grammar's text.
    fn grammar_text(&self) -> Option<&Matcher> {
        None
    }

    /// The matcher of either. Free text has none.
    fn matcher(&self) -> Option<&Matcher> {
        self.document().map(|document| document.json.matcher()).or(self.grammar_text())
    }

    /// The JSON pointer of the value being written. A grammar's text is one value.
    fn pointer(&self) -> Option<String> {
        let pointer = self.matcher()?.pointer();
        Some(self.document().map_or_else(String::new, |document| document.outside(&pointer)))
    }

    /// The tokens of the shortest ending.
    fn tokens_to_end(&self) -> Option<usize> {
        self.matcher()?.clone().completion(usize::MAX).map(|tokens| tokens.len())
    }

    /// What has been written.
    fn output(&self) -> Output;

    /// The part of that which no later token can take back. With `closes_within`, neither can closing with that many
    /// more tokens.
    fn stable_output(&mut self, closes_within: Option<usize>) -> Output;
}

impl Clone for Box<dyn Constraint> {
    fn clone(&self) -> Self {
        self.fork()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Document<'a> {
    pub json: &'a Json,
    /// Its place among the [`Output::call_documents`], unless it is the answer.
    pub call: Option<usize>,
    /// Whether the answer is only the one value in it.
    pub is_wrapped: bool,
}

impl Document<'_> {
    /// A pointer within the JSON as the caller sees it.
    pub(crate) fn outside(&self, pointer: &str) -> String {
        if self.is_wrapped { Wrapped::outside(pointer) } else { pointer.to_owned() }
    }
}

/// What a mask leaves open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// Several tokens.
    Choice,
    /// This token alone.
    Only(TokenId),
    /// The answer is whole, and nothing but white space could follow it.
    End,
    /// A token of the chat template, which the model is never asked about.
    Insert(TokenId),
    /// Nothing: a stop string was written, or the document nests too deep.
    Finished(Finish),
}

/// What became of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Advance {
    /// This token was written. It is another than the one given only where the thinking limit ends the reasoning.
    Wrote(TokenId, Role),
    /// It was not written, and the sequence ends.
    Finished(Finish),
}

/// Which limit a token counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The thinking limit.
    Reasoning,
    /// Neither. It opens or ends the reasoning, or wraps the answer.
    Markup,
    /// The token limit. Tool calls count as the answer.
    Answer,
}

#[derive(Debug, Default)]
pub(crate) struct ForcedText {
    /// It may end inside a character.
    pub bytes: Vec<u8>,
    /// How many of the bytes come before the first place where an allowed token could reach past their end.
    pub settled: usize,
    /// The end of the text before it, which has a say in how it is tokenized.
    pub before: String,
}

/// How a document was closed at the token limit.
#[derive(Clone, Debug)]
pub(crate) struct Closing {
    /// How many of the model's tokens are still in it.
    pub kept: usize,
    /// The bytes and the pointer of each token that was added.
    pub ending: Vec<(Vec<u8>, String)>,
    /// The values that were cut short or filled in.
    pub steered: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Output {
    /// `None` if the model did not think.
    pub reasoning: Option<String>,
    /// The thinking limit, if it ended the reasoning.
    pub reasoning_cut_at: Option<usize>,
    /// The answer, or the free text before the calls. It may end inside a character.
    pub text: Vec<u8>,
    /// The JSON of each call, or list of calls, that was begun. Only the last can be unfinished.
    pub call_documents: Vec<String>,
}

impl Output {
    fn of_text(text: &[u8]) -> Self {
        Self { text: text.to_vec(), ..Self::default() }
    }
}

/// The value that a token belongs to, from the pointers on each side of it. One that opens or closes a value belongs to
/// that value, and one that goes on to the next belongs to the first.
pub(crate) fn field_between(before: String, after: String) -> String {
    if after.matches('/').count() > before.matches('/').count() { after } else { before }
}

/// Leaves only a token of the chat template's.
fn insert(token: TokenId, mask: &mut [u32]) -> Next {
    mask.fill(0);
    turnstile_vocab::internal::allow(mask, token);
    Next::Insert(token)
}

fn nothing_to_roll_back() -> Error {
    Error::Internal("more tokens were taken back than were written".to_owned())
}
