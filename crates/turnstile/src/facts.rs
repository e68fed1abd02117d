//! What a server tells its clients about its model, and what a check wants to know of its device.

use turnstile_model::{Fetched, Inventory};

use crate::{Engine, Error};

/// A loaded model, described.
#[derive(Clone, Debug)]
pub struct Facts {
    /// Such as `llama`.
    pub architecture: String,
    /// Their number, formats and size.
    pub weights: Inventory,
    /// The most tokens in a prompt and its reply.
    pub context: usize,
    /// No prompt with more bytes than this can fit the context.
    pub context_bytes: usize,
    /// Its chat template.
    pub template: String,
    /// Whether it has tokens for thinking.
    pub thinks: bool,
}

impl Facts {
    /// Also builds the tables that masks need, which the first request would otherwise wait for.
    pub fn prepare(engine: &Engine) -> Result<Self, Error> {
        let (context, tokenizer) = (engine.0.config.context(), &engine.0.tokenizer);
        turnstile_mask::prepare(tokenizer.vocab());
        Ok(Self {
            architecture: engine.0.config.architecture(),
            weights: engine.runner()?.decoder.inventory().clone(),
            context,
            context_bytes: context.saturating_mul(engine.0.longest_token),
            template: engine.0.template.source().to_owned(),
            thinks: tokenizer.thinking_ids().is_some(),
        })
    }
}

/// What an engine has asked of its device so far.
#[derive(Clone, Copy, Debug)]
pub struct DeviceUse {
    /// What came back.
    pub fetched: Fetched,
    /// The size of the pool of cache pages, if there is one.
    pub pool_bytes: Option<usize>,
}

impl DeviceUse {
    /// It loads the weights if they were deferred.
    pub fn of(engine: &Engine) -> Result<Self, Error> {
        let decoder = &engine.runner()?.decoder;
        Ok(Self { fetched: decoder.fetched(), pool_bytes: decoder.pool_bytes() })
    }
}
