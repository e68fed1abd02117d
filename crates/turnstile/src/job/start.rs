//! Starts an attempt: its prompt, its masks, and its share of the model's context.

use std::time::Duration;

use serde_json::json;
use turnstile_mask::Grammar;

use crate::conversation::Conversation;
use crate::generation::timed;
use crate::sampler::Sampler;
use crate::sequence::{Room, Sequence, Tracer};
use crate::thinking::Thinking;
use crate::{Attempt, Engine, Error, Mode, ModelError, Request};

/// Text with more bytes than this for each token of the context cannot fit, and is not worth tokenizing.
const MOST_BYTES_PER_TOKEN: usize = 16;

pub(super) struct Start<'e> {
    pub engine: &'e Engine,
    pub request: Request,
    pub warnings: Vec<String>,
    conversation: Conversation,
    /// Free decoding has none.
    grammar: Option<Grammar>,
    /// The time that no sequence has been charged with yet.
    compile: Duration,
}

impl<'e> Start<'e> {
    pub(super) fn new(engine: &'e Engine, request: Request, conversation: Conversation) -> Result<Self, Error> {
        let (vocab, mut compile) = (engine.tokenizer.vocab(), Duration::ZERO);
        let grammar = timed(&mut compile, || {
            let grammar = match request.mode {
                Mode::Sign | Mode::Door => return Ok(None),
                Mode::Json => Grammar::new(
                    &turnstile_mask::Schema::new(json!({"type": "object"}))?,
                    vocab,
                    request.chosen_style(),
                )?,
                Mode::Turnstile => request.schema.grammar(vocab, request.chosen_style())?,
            };
            grammar.check_budget(request.max_tokens).map(|()| Some(grammar))
        })?;
        let fallback = engine.placement.fallback().map(str::to_owned);
        let warnings =
            request.schema.warnings().iter().cloned().chain(fallback).chain(request.idle_settings()).collect();
        Ok(Self { engine, request, warnings, conversation, grammar, compile })
    }

    /// Shows the model as many of the contexts as there is room for.
    pub(super) fn first(&mut self, sampler: Sampler) -> Result<Sequence<'e>, Error> {
        let context = self.engine.config.context();
        loop {
            let bytes = self.conversation.context_bytes();
            let attempt = (bytes / MOST_BYTES_PER_TOKEN <= context).then(|| self.next(&[], sampler.clone()));
            match attempt {
                Some(attempt) if bytes == 0 || !matches!(attempt, Err(Error::PromptTooLong { .. })) => return attempt,
                _ => {}
            }
            let name = self.conversation.shorten().unwrap_or_default();
            self.warn(format!(
                "the context {name:?} does not fit in the model's context of {context} tokens, so it is enforced but not \
                 shown; put the part that matters in the prompt"
            ));
        }
    }

    /// The attempt that follows those that `failed`.
    pub(super) fn next(&mut self, failed: &[Attempt], sampler: Sampler) -> Result<Sequence<'e>, Error> {
        let Engine { tokenizer, template, config, .. } = self.engine;
        let Request { max_tokens, max_thinking_tokens, on_limit, .. } = self.request;
        let (context, thinking_limit) =
            (config.context(), max_thinking_tokens.unwrap_or(Request::DEFAULT_MAX_THINKING_TOKENS));
        let mut prompt = self.conversation.with_messages(&self.request, failed, |messages| {
            template.encode(tokenizer, messages, thinking_limit > 0)
        })?;
        if prompt.is_empty() {
            return Err(ModelError::Template("it turns this prompt into no tokens at all".to_owned()).into());
        }
        let mut thinking = Thinking::after(&prompt, tokenizer);

        let left = context.saturating_sub(prompt.len() + thinking.as_ref().map_or(0, Thinking::overhead));
        if left == 0 || (left < max_tokens && self.grammar.iter().any(|grammar| grammar.check_budget(left).is_err())) {
            return Err(Error::PromptTooLong { tokens: prompt.len(), context });
        }
        let room = Room {
            document: self.fit("token limit", max_tokens, left),
            on_limit: on_limit.unwrap_or_default(),
            context,
        };
        match &mut thinking {
            Some(thinking) => {
                thinking.begin(self.fit("thinking limit", thinking_limit, left - room.document), &mut prompt)
            }
            None if max_thinking_tokens > Some(0) => {
                self.warn("this model does not think, so the thinking limit has no effect".to_owned());
            }
            None => {}
        }
        let tracer = self.request.trace.then(|| Tracer::new(tokenizer.vocab(), &prompt));
        let mut sequence = Sequence::new(self.grammar.as_ref(), tokenizer, prompt, thinking, sampler, room, tracer)?;
        sequence.timing.compile = std::mem::take(&mut self.compile);
        Ok(sequence)
    }

    pub(super) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn fit(&mut self, limit: &str, wanted: usize, room: usize) -> usize {
        if room < wanted {
            let context = self.engine.config.context();
            self.warn(format!(
                "the prompt leaves room for {room} tokens in the model's context of {context}, so that is the {limit}, \
                 and not {wanted}"
            ));
        }
        wanted.min(room)
    }
}
