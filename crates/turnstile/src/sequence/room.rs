//! Shares out what a prompt leaves of the model's context, between the answer and the thinking.

use turnstile_mask::TokenId;

use crate::generation::Warnings;
use crate::thinking::Thinking;
use crate::{Engine, Error, ModelError, OnLimit, Request};

/// The limits that a request asks for.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    /// `usize::MAX` asks for all the room that there is.
    pub max_tokens: usize,
    pub max_thinking_tokens: Option<usize>,
    pub on_limit: OnLimit,
}

/// The limits of a sequence, in tokens.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub answer: usize,
    pub on_limit: OnLimit,
    pub context: usize,
}

/// What a sequence starts from.
pub(crate) struct Opening {
    pub prompt: Vec<TokenId>,
    pub thinking: Option<Thinking>,
    pub room: Room,
}

impl Wanted {
    pub(crate) fn thinks(self) -> bool {
        self.max_thinking_tokens != Some(0)
    }

    /// `fits` says whether a number of tokens is enough for a valid answer.
    pub(crate) fn after(
        self,
        mut prompt: Vec<TokenId>,
        engine: &Engine,
        fits: impl Fn(usize) -> bool,
        warnings: &mut Warnings,
    ) -> Result<Opening, Error> {
        if prompt.is_empty() {
            return Err(ModelError::Template("it turns this prompt into no tokens at all".to_owned()).into());
        }
        let (context, mut thinking) = (engine.0.config.context(), Thinking::after(&prompt, &engine.0.tokenizer));
        let left = context.saturating_sub(prompt.len() + thinking.as_ref().map_or(0, Thinking::overhead));
        if left == 0 || (left < self.max_tokens && !fits(left)) {
            return Err(Error::PromptTooLong { tokens: prompt.len(), context });
        }
        if thinking.is_none() && self.max_thinking_tokens > Some(0) {
            warnings.add("this model does not think, so the thinking limit has no effect".to_owned());
        }

        let mut fit = |limit: &str, wanted: usize, room: usize| {
            warnings.extend((room < wanted).then(|| {
                format!(
                    "the prompt leaves room for {room} tokens in the model's context of {context}, so that is the \
                     {limit}, and not {wanted}"
                )
            }));
            wanted.min(room)
        };
        let thinking_limit = self.max_thinking_tokens.unwrap_or(Request::DEFAULT_MAX_THINKING_TOKENS);
        let answer = match self.max_tokens {
            usize::MAX if thinking.is_some() && fits(left.div_ceil(2)) => left - thinking_limit.min(left / 2),
            usize::MAX => left,
            max_tokens => fit("token limit", max_tokens, left),
        };
        if let Some(thinking) = &mut thinking {
            thinking.begin(fit("thinking limit", thinking_limit, left - answer), &mut prompt);
        }
        Ok(Opening { prompt, thinking, room: Room { answer, on_limit: self.on_limit, context } })
    }
}
