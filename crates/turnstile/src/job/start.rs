//! Starts an attempt: its prompt, its masks, and its share of the model's context.

use std::time::Duration;

use serde_json::{Value, json};
use turnstile_mask::Grammar;

use crate::conversation::Conversation;
use crate::engine::Loaded;
use crate::generation::{Warnings, timed};
use crate::sampler::Sampler;
use crate::sequence::{Sequence, Tracer, Wanted};
use crate::{Attempt, Engine, Error, Mode, Request};

pub(super) struct Start {
    pub engine: Engine,
    pub request: Request,
    pub warnings: Warnings,
    conversation: Conversation,
    /// Free decoding has none.
    grammar: Option<Grammar>,
    compile: Duration,
}

impl Start {
    pub(super) fn new(engine: Engine, request: Request, conversation: Conversation) -> Result<Self, Error> {
        let (vocab, mut compile) = (engine.0.tokenizer.vocab(), Duration::ZERO);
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
        let fallback = engine.0.placement.fallback().map(str::to_owned);
        let mut warnings = Warnings::default();
        warnings.extend(request.schema.warnings().iter().cloned().chain(fallback).chain(request.idle_settings()));
        Ok(Self { engine, request, warnings, conversation, grammar, compile })
    }

    /// Shows the model as many of the contexts as there is room for.
    pub(super) fn first(&mut self, sampler: Sampler) -> Result<Sequence, Error> {
        let Self { engine, request, warnings, conversation, grammar, .. } = self;
        let mut sequence = conversation.fitted(engine.0.config.context(), warnings, |conversation, warnings| {
            begin(engine, request, &conversation.messages(request, &[]), grammar.as_ref(), sampler.clone(), warnings)
        })?;
        sequence.timing.compile = self.compile;
        Ok(sequence)
    }

    /// The attempt that follows those that `failed`.
    pub(super) fn next(&mut self, failed: &[Attempt], sampler: Sampler) -> Result<Sequence, Error> {
        let messages = self.conversation.messages(&self.request, failed);
        begin(&self.engine, &self.request, &messages, self.grammar.as_ref(), sampler, &mut self.warnings)
    }
}

fn begin(
    engine: &Engine,
    request: &Request,
    messages: &[Value],
    grammar: Option<&Grammar>,
    sampler: Sampler,
    warnings: &mut Warnings,
) -> Result<Sequence, Error> {
    let Loaded { tokenizer, template, .. } = &*engine.0;
    let Request { max_tokens, max_thinking_tokens, on_limit, .. } = *request;
    let wanted = Wanted { max_tokens, max_thinking_tokens, on_limit: on_limit.unwrap_or_default() };
    let prompt = template.encode(tokenizer, messages, &[], wanted.thinks())?;
    let fits = |tokens| grammar.is_none_or(|grammar| grammar.check_budget(tokens).is_ok());

    let mut sequence = Sequence::new(grammar, tokenizer, wanted.after(prompt, engine, fits, warnings)?, sampler);
    sequence.tracer = request.trace.then(|| Tracer::new(tokenizer.vocab(), &sequence.tokens));
    sequence.choose(&[])?;
    Ok(sequence)
}
