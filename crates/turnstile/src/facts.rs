//! What a server tells its clients about its model.

use turnstile_model::Inventory;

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
