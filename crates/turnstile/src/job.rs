//! Takes a request through its checks to a sequence, and the finished sequence through the door check.

use std::time::Duration;

use serde_json::Value;
use turnstile_mask::Grammar;
use turnstile_model::{KvCache, Message};

use crate::generation::timed;
use crate::prefixes::common_prefix;
use crate::sampler::Sampler;
use crate::sequence::{Room, Sequence};
use crate::thinking::Thinking;
use crate::{DoorCheck, Engine, Error, Finish, Generation, ModelError, OnLimit, Request};

/// A request that is being answered.
pub(crate) struct Job<'e> {
    pub id: usize,
    pub sequence: Sequence<'e>,
    /// Holds the first of the sequence's tokens. There is none until the job's first pass.
    pub cache: Option<KvCache>,
    pub failure: Option<Error>,
    has_chosen: bool,
    door: DoorCheck,
    on_limit: OnLimit,
    warnings: Vec<String>,
}

impl<'e> Job<'e> {
    /// Needs no weights.
    pub(crate) fn new(engine: &'e Engine, request: &Request, id: usize) -> Result<Self, Error> {
        request.validate()?;
        let (tokenizer, context) = (&engine.tokenizer, engine.config.context());
        let mut compile = Duration::ZERO;
        let grammar = timed(&mut compile, || Grammar::new(&request.schema.compiled, tokenizer.vocab(), request.style))?;

        let user = request.user_message();
        let system = request.system.as_deref().map(|content| Message { role: "system", content });
        let messages = Vec::from_iter(system.into_iter().chain([Message { role: "user", content: &user }]));
        let thinking_limit = request.max_thinking_tokens.unwrap_or(Request::DEFAULT_MAX_THINKING_TOKENS);
        let mut prompt = engine.template.encode(tokenizer, &messages, thinking_limit > 0)?;
        if prompt.is_empty() {
            return Err(ModelError::Template("it turns this prompt into no tokens at all".to_owned()).into());
        }
        let mut thinking = Thinking::after(&prompt, tokenizer);

        let too_long = Error::PromptTooLong { tokens: prompt.len(), context };
        let left = context.saturating_sub(prompt.len() + thinking.as_ref().map_or(0, Thinking::overhead));
        if left == 0 {
            return Err(too_long);
        }
        let room = Room { document: request.max_tokens.min(left), on_limit: request.on_limit, context };
        timed(&mut compile, || grammar.check_budget(request.max_tokens))?;
        if room.document < request.max_tokens && grammar.check_budget(room.document).is_err() {
            return Err(too_long);
        }

        let mut warnings = Vec::from_iter(engine.placement.fallback().map(str::to_owned));
        let mut fit = |limit: &str, wanted: usize, room: usize| {
            if room < wanted {
                warnings.push(format!(
                    "the prompt leaves room for {room} tokens in the model's context of {context}, so that is the \
                     {limit}, and not {wanted}"
                ));
            }
            wanted.min(room)
        };
        fit("token limit", request.max_tokens, left);
        match &mut thinking {
            Some(thinking) => thinking.begin(fit("thinking limit", thinking_limit, left - room.document), &mut prompt),
            None if request.max_thinking_tokens > Some(0) => {
                warnings.push("this model does not think, so the thinking limit has no effect".to_owned());
            }
            None => {}
        }
        if request.sampling.is_greedy() && request.sampling.has_filters() {
            warnings.push("top-k, top-p and min-p have no effect at temperature 0".to_owned());
        }

        let mut sequence = Sequence::new(&grammar, tokenizer, prompt, thinking, Sampler::new(request.sampling), room)?;
        sequence.timing.compile = compile;
        let (door, on_limit) = (request.schema.door.clone(), request.on_limit);
        Ok(Self { id, sequence, cache: None, failure: None, has_chosen: false, door, on_limit, warnings })
    }

    /// Takes what a pass gave. There are no logits if it read only a piece of the prompt.
    pub(crate) fn take_turn(&mut self, logits: &[Vec<f32>], elapsed: Duration) -> Result<(), Error> {
        let sequence = &mut self.sequence;
        *if self.has_chosen { &mut sequence.timing.decode } else { &mut sequence.timing.prefill } += elapsed;
        sequence.usage.forward_passes += 1;
        if logits.is_empty() {
            return Ok(());
        }
        self.has_chosen = true;
        let (known, guesses) = (sequence.tokens.len(), sequence.guesses.clone());
        let chosen = sequence.choose(logits);
        // The model has read the guesses, and has to forget those that were wrong.
        let right = common_prefix(&sequence.tokens[known..], &guesses);
        self.cache.iter_mut().for_each(|cache| cache.truncate(known + right));
        chosen
    }

    pub(crate) fn is_over(&self) -> bool {
        self.failure.is_some() || self.sequence.finish.is_some()
    }

    pub(crate) fn result(self, engine: &Engine) -> Result<Generation, Error> {
        let Self { sequence, failure, door, on_limit, mut warnings, .. } = self;
        let (None, Some(finish)) = (&failure, sequence.finish) else { return Err(failure.unwrap_or(Error::Cancelled)) };
        if let Some(Thinking { budget, .. }) = sequence.thinking.as_ref().filter(|thinking| thinking.was_cut) {
            warnings.push(format!("the reasoning was cut off at its limit of {budget} tokens"));
        }
        let (value, errors) = match door.check(sequence.text()) {
            Ok(value) => (value, Vec::new()),
            Err(errors) => (Value::Null, errors),
        };
        let generation = Generation {
            text: sequence.text().to_owned(),
            value,
            reasoning: sequence.thinking.as_ref().and_then(|thinking| thinking.text(engine.tokenizer.vocab())),
            valid: errors.is_empty(),
            errors,
            finish,
            attempts: 1,
            seed: sequence.sampler.seed(),
            steered: sequence.steered,
            warnings,
            usage: sequence.usage,
            timing: sequence.timing,
        };
        match finish {
            _ if generation.valid => Ok(generation),
            Finish::Length if on_limit == OnLimit::Cut => Err(Error::TokenLimit(Box::new(generation))),
            _ => Err(Error::Rejected(Box::new(generation))),
        }
    }
}
