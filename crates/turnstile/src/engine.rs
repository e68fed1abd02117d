//! Loads a model, and takes each request from its checks through decoding to the door check.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;
use turnstile_mask::{Grammar, TokenId};
use turnstile_model::{ChatTemplate, Config, Decoder, Message, ModelError, Source};
use turnstile_vocab::tokenizer::Tokenizer;

use crate::decode::{OnText, Sequence};
use crate::generation::timed;
use crate::predictor::CachedDecoder;
use crate::sampler::Sampler;
use crate::{Error, Finish, Generation, LoadOptions, OnLimit, Request, Timing};

/// A loaded model. It keeps nothing between requests, and threads can share it.
pub struct Engine {
    source: Source,
    config: Config,
    tokenizer: Tokenizer,
    template: ChatTemplate,
    decoder: Mutex<Option<Arc<Decoder>>>,
}

impl Engine {
    /// Loads a model from a folder or by its hub id. Hub files are downloaded once, and then read from the cache.
    pub fn load(model: &str) -> Result<Self, Error> {
        Self::load_with(model, &LoadOptions::new())
    }

    /// Like [`load`](Self::load), with options.
    pub fn load_with(model: &str, options: &LoadOptions) -> Result<Self, Error> {
        let source = options.locate(model)?;
        let config = Config::load(&source)?;
        let tokenizer = source.tokenizer()?;
        // A tokenizer is wider than its model only when it had to add an end id, for which the model has no logit.
        if tokenizer.vocab().width() != config.vocab_size() {
            let reason = "none of its files names an end-of-sequence token".to_owned();
            return Err(ModelError::Unsupported { model: model.to_owned(), reason }.into());
        }
        let template = ChatTemplate::load(&source)?;
        let engine = Self { source, config, tokenizer, template, decoder: Mutex::new(None) };
        if !options.defer_weights {
            engine.decoder()?;
        }
        Ok(engine)
    }

    /// Generates a document that fits the request's schema.
    ///
    /// A valid document may still have been closed early: see [`Generation::finish`] and [`Generation::steered`].
    pub fn generate(&self, request: &Request) -> Result<Generation, Error> {
        self.run(request, None)
    }

    /// Like [`generate`](Self::generate), and hands `on_text` each new piece of the document, in whole characters.
    ///
    /// The pieces join to [`Generation::text`], but only the result says whether that text is valid. Near the
    /// token limit, text that closing might take back is held until it is sure.
    /// Returning [`ControlFlow::Break`] ends the generation with [`Error::Cancelled`].
    pub fn generate_streaming(
        &self,
        request: &Request,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Generation, Error> {
        self.run(request, Some(&mut on_text))
    }

    fn run(&self, request: &Request, on_text: Option<OnText>) -> Result<Generation, Error> {
        request.validate()?;
        let vocab = self.tokenizer.vocab();
        let mut compile = Duration::ZERO;
        let grammar = timed(&mut compile, || Grammar::new(&request.schema.compiled, vocab, request.style))?;
        let prompt = self.prompt(request)?;
        let budget = request.max_tokens.min(self.config.context() - prompt.len());
        timed(&mut compile, || grammar.check_budget(request.max_tokens))?;
        if budget < request.max_tokens && grammar.check_budget(budget).is_err() {
            return Err(Error::PromptTooLong { tokens: prompt.len(), context: self.config.context() });
        }

        let sampler = Sampler::new(request.sampling);
        let seed = sampler.seed();
        let mut sequence = Sequence::new(&grammar, vocab, prompt, sampler, budget, request.on_limit);
        let finish = sequence.decode(&mut CachedDecoder::new(&*self.decoder()?), on_text)?;

        let (value, errors) = match request.schema.door.check(sequence.text()) {
            Ok(value) => (value, Vec::new()),
            Err(errors) => (Value::Null, errors),
        };
        let generation = Generation {
            text: sequence.text().to_owned(),
            value,
            valid: errors.is_empty(),
            errors,
            finish,
            steered: std::mem::take(&mut sequence.steered),
            attempts: 1,
            seed,
            warnings: self.warnings(request, budget),
            usage: sequence.usage,
            timing: Timing { compile, ..sequence.timing },
        };
        match finish {
            _ if generation.valid => Ok(generation),
            Finish::Length if request.on_limit == OnLimit::Cut => Err(Error::TokenLimit(Box::new(generation))),
            _ => Err(Error::Rejected(Box::new(generation))),
        }
    }

    /// The prompt's tokens, which leave room for at least one more.
    fn prompt(&self, request: &Request) -> Result<Vec<TokenId>, Error> {
        let user = request.user_message();
        let system = request.system.as_deref().map(|content| Message { role: "system", content });
        let messages: Vec<_> = system.into_iter().chain([Message { role: "user", content: &user }]).collect();
        let tokens = self.template.encode(&self.tokenizer, &messages)?;
        if tokens.len() >= self.config.context() {
            return Err(Error::PromptTooLong { tokens: tokens.len(), context: self.config.context() });
        }
        Ok(tokens)
    }

    fn warnings(&self, request: &Request, budget: usize) -> Vec<String> {
        let mut warnings = Vec::new();
        if budget < request.max_tokens {
            let (context, wanted) = (self.config.context(), request.max_tokens);
            warnings.push(format!(
                "the prompt leaves room for {budget} tokens in the model's context of {context}, so that is the \
                 token limit, and not {wanted}"
            ));
        }
        if request.sampling.is_greedy() && request.sampling.has_filters() {
            warnings.push("top-k, top-p and min-p have no effect at temperature 0".to_owned());
        }
        warnings
    }

    fn decoder(&self) -> Result<Arc<Decoder>, Error> {
        let mut slot = self.decoder.lock().unwrap_or_else(PoisonError::into_inner);
        let decoder = match &*slot {
            Some(decoder) => decoder,
            None => slot.insert(Arc::new(Decoder::load(&self.source, &self.config)?)),
        };
        Ok(Arc::clone(decoder))
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("config", &self.config).finish_non_exhaustive()
    }
}
