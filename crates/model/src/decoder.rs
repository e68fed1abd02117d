//! The decoder: tokens to hidden states, and hidden states to logits.

use candle_core::{Device, Tensor, bail};
use turnstile_vocab::TokenId;

use crate::attention::causal_bias;
use crate::layer::{Layer, Span};
use crate::linear::{Dense, Linear};
use crate::rope::Rope;
use crate::weights::Weights;
use crate::{Config, KvCache, ModelError, Source};

/// One sequence's part in a forward pass.
#[derive(Debug)]
pub struct Step<'a> {
    /// The tokens that follow those in the cache. There must be at least one.
    pub tokens: &'a [TokenId],
    /// The sequence's cache, which the pass extends. It is left as it was if the pass fails.
    pub cache: &'a mut KvCache,
}

/// The final states of a pass: a row for each new token, with the sequences in order.
#[derive(Debug)]
pub struct Hidden(Tensor);

/// A Llama-family decoder. It holds no state of any sequence, so threads can share it.
pub struct Decoder {
    config: Config,
    device: Device,
    embedding: Tensor,
    rope: Rope,
    layers: Vec<Layer>,
    final_norm: Tensor,
    head: Box<dyn Linear>,
}

impl Decoder {
    /// Fetches the weights and loads them onto the CPU as `f32`.
    pub fn load(source: &Source, config: &Config) -> Result<Self, ModelError> {
        let device = Device::Cpu;
        let mut weights = Weights::read(source, &device)?;
        let embedding = weights.tensor("model.embed_tokens.weight", &[config.vocab_size, config.hidden_size])?;
        let layers =
            (0..config.layers).map(|index| Layer::load(&mut weights, config, index)).collect::<Result<_, _>>()?;
        let final_norm = weights.tensor("model.norm.weight", &[config.hidden_size])?;
        let head: Box<dyn Linear> = if config.tied_head {
            Box::new(Dense::new(embedding.clone()))
        } else {
            weights.linear(&[("lm_head".to_owned(), config.vocab_size)], config.hidden_size)?
        };
        weights.finish()?;
        Ok(Self { config: config.clone(), device, embedding, rope: Rope::new(config), layers, final_norm, head })
    }

    /// An empty cache, for a new sequence.
    pub fn new_cache(&self) -> KvCache {
        KvCache::new(self.layers.len())
    }

    /// Runs the new tokens of every sequence in one pass. The sequences may differ in both past and new length.
    pub fn forward(&self, batch: &mut [Step<'_>]) -> Result<Hidden, ModelError> {
        // Inside the device's context every parallel section runs on one pool, whose threads stay warm.
        let states = self.device.with_context(|| self.run(batch)).map_err(ModelError::compute)?;
        for step in batch {
            step.cache.len += step.tokens.len();
        }
        Ok(Hidden(states))
    }

    /// The logits that follow each of the chosen `rows` of a pass.
    pub fn logits(&self, hidden: &Hidden, rows: &[usize]) -> Result<Vec<Vec<f32>>, ModelError> {
        let project = || {
            let rows = rows.iter().map(|&row| hidden.0.narrow(0, row, 1)).collect::<Result<Vec<_>, _>>()?;
            self.head.forward(&Tensor::cat(&rows, 0)?)?.to_vec2()
        };
        self.device.with_context(project).map_err(ModelError::compute)
    }

    fn run(&self, batch: &mut [Step<'_>]) -> candle_core::Result<Tensor> {
        let mut tokens = Vec::new();
        let mut spans = Vec::new();
        for step in batch {
            self.check(step)?;
            let (past, rows) = (step.cache.len, step.tokens.len());
            let bias = causal_bias(past, rows, &self.device)?;
            spans.push(Span { first_row: tokens.len(), rows, past, bias, caches: &mut step.cache.layers });
            tokens.extend_from_slice(step.tokens);
        }
        if tokens.is_empty() {
            bail!("the batch is empty");
        }

        let rotation = self.rope.at(spans.iter().flat_map(|span| span.past..span.past + span.rows), &self.device)?;
        let mut states = self.embedding.embedding(&Tensor::new(tokens, &self.device)?)?;
        for layer in &self.layers {
            states = layer.forward(&states, &self.config, &rotation, &mut spans)?;
        }
        candle_nn::ops::rms_norm(&states, &self.final_norm, self.config.norm_epsilon)
    }

    fn check(&self, step: &Step<'_>) -> candle_core::Result<()> {
        let len = step.cache.len + step.tokens.len();
        if step.tokens.is_empty() {
            bail!("a sequence has no new tokens");
        }
        if len > self.config.context {
            bail!("a sequence of {len} tokens is longer than the context of {}", self.config.context);
        }
        if step.cache.layers.len() != self.layers.len() {
            bail!("a cache belongs to another model");
        }
        match step.tokens.iter().find(|&&token| token as usize >= self.config.vocab_size) {
            Some(token) => bail!("token {token} is outside the vocabulary of {}", self.config.vocab_size),
            None => Ok(()),
        }
    }
}
