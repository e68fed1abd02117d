//! Shares out what a prompt leaves of the model's context, between the answer and the reasoning.

use turnstile_mask::TokenId;

use crate::constraint::{Channels, ThinkingTokens};
use crate::engine::Loaded;
use crate::generation::Warnings;
use crate::{Error, ModelError, Options, Request};

/// The limits of one attempt, in tokens.
pub(super) struct Limits {
    pub answer: usize,
    /// If the model may think, how it does, and the limit on its reasoning.
    pub thinking: Option<(ThinkingTokens, usize)>,
    /// If its messages have headers.
    pub channels: Option<Channels>,
}

impl Limits {
    /// `is_enough` says whether a number of tokens can hold a valid reply. A `max_tokens` of `usize::MAX` asks for all the
    /// room that there is. If `prompt` opens reasoning for which there is no room, it gets the tokens that end it.
    /// `markup` is the most tokens around the answer.
    pub(super) fn after(
        prompt: &mut Vec<TokenId>,
        model: &Loaded,
        options: &Options,
        may_think: bool,
        markup: usize,
        is_enough: impl Fn(usize) -> bool,
        warnings: &mut Warnings,
    ) -> Result<Self, Error> {
        if prompt.is_empty() {
            return Err(ModelError::Template("it turns this prompt into no tokens at all".to_owned()).into());
        }
        let (context, thinking) =
            (model.config.context(), ThinkingTokens::after(prompt, &model.tokenizer).filter(|_| may_think));
        let channels = Channels::after(prompt, &model.tokenizer).filter(|_| may_think);
        let markup =
            markup + channels.as_ref().map_or(0, |channels| channels.of_reply.len() + channels.of_answer.len());
        let left =
            context.saturating_sub(prompt.len() + markup + thinking.as_ref().map_or(0, ThinkingTokens::overhead));
        if left == 0 || (left < options.max_tokens && !is_enough(left)) {
            return Err(Error::PromptTooLong { tokens: prompt.len(), context });
        }
        if thinking.is_none() && options.max_thinking_tokens > Some(0) {
            warnings.add(format!(
                "{}, so the thinking limit has no effect",
                if may_think { "this model does not think" } else { "the grammar has the reasoning in it" }
            ));
        }

        let mut fit = |name: &str, wanted: usize, room: usize| {
            if room < wanted {
                warnings.add(format!(
                    "the prompt leaves room for {room} tokens in the model's context of {context}, so that is the {name}, \
                     and not {wanted}"
                ));
            }
            wanted.min(room)
        };
        let thinking_limit = options.max_thinking_tokens.unwrap_or(Request::DEFAULT_MAX_THINKING_TOKENS);
        let answer = match options.max_tokens {
            usize::MAX if thinking.is_some() && is_enough(left.div_ceil(2)) => left - thinking_limit.min(left / 2),
            usize::MAX => left,
            max_tokens => fit("token limit", max_tokens, left),
        };
        let mut thinking = thinking.map(|tokens| (tokens, fit("thinking limit", thinking_limit, left - answer)));
        if let Some((tokens, _)) = thinking.take_if(|(_, limit)| *limit == 0)
            && tokens.is_open
        {
            prompt.extend(tokens.ending);
        }
        Ok(Self { answer, thinking, channels })
    }
}
