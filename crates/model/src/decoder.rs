//! The decoder: tokens to hidden states, and hidden states to logits.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_core::{Tensor, bail};
use turnstile_vocab::TokenId;

use crate::attention::{Span, View};
use crate::cache::{Buffer, LayerCache};
use crate::head::Head;
use crate::kernels::{Pages, pool};
use crate::layer::Layer;
use crate::linear::Matrix;
use crate::ops::{Norm, Ops};
use crate::weights::{Inventory, Weights};
use crate::{Config, KvCache, ModelError, Placement, Query, Source};

/// One sequence's part in a forward pass.
#[derive(Debug)]
pub struct Input<'a> {
    /// The tokens that follow those in the cache. There must be at least one.
    pub tokens: &'a [TokenId],
    /// The sequence's cache, which the pass extends. It is left as it was if the pass fails.
    pub cache: &'a mut KvCache,
}

/// The final states of a pass: a row for each new token, with the sequences in order.
#[derive(Debug)]
pub struct Hidden(Tensor);

/// A model's weights on a device. It holds no state of any sequence, so threads can share it.
///
/// It displays as its weight formats, device and kernels: `q8_0 on cpu (AVX2)`.
pub struct Decoder {
    id: usize,
    config: Config,
    ops: Ops,
    /// Whether keys and values keep 32 bits, as all else does.
    is_exact: bool,
    inventory: Inventory,
    embedding: Arc<Matrix>,
    layers: Vec<Layer>,
    final_norm: Norm,
    head: Head,
}

impl Decoder {
    /// Fetches the weights, converts them, and puts them on the device.
    pub fn load(source: &Source, config: &Config, placement: &Placement) -> Result<Self, ModelError> {
        let weights = Weights::open(source, config, placement)?;
        pool::install(|| Self::build(weights, config)).map_err(ModelError::compute)?
    }

    fn build(mut weights: Weights<'_>, config: &Config) -> Result<Self, ModelError> {
        static LOADED: AtomicUsize = AtomicUsize::new(0);
        let mut table = |name| weights.matrix(name, config.vocab_size, config.hidden_size).map(Arc::new);
        let embedding = table("model.embed_tokens")?;
        let head = if config.tied_head { embedding.clone() } else { table("lm_head")? };
        let layers = (0..config.slides.len()).map(|layer| Layer::load(&mut weights, config, layer));
        Ok(Self {
            id: LOADED.fetch_add(1, Ordering::Relaxed),
            config: config.clone(),
            embedding,
            layers: layers.collect::<Result<_, _>>()?,
            final_norm: weights.norm("model.norm", config.hidden_size)?,
            head: Head::new(&weights.ops, config, head).map_err(ModelError::compute)?,
            ops: weights.ops.clone(),
            is_exact: weights.formats.is_exact(),
            inventory: weights.finish()?,
        })
    }

    /// What its weights come to.
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// An empty cache, for a new sequence.
    pub fn new_cache(&self) -> KvCache {
        KvCache { owner: self.id, layers: self.layers.iter().map(|_| self.layer_cache()).collect(), len: 0 }
    }

    /// The memory that a cache of this many tokens takes, if it shares none.
    pub fn cache_bytes(&self, tokens: usize) -> usize {
        let token_bytes = 2 * self.config.kv_heads * self.config.head_size * self.ops.activations.size_in_bytes();
        let layer_bytes = match self.layer_cache() {
            LayerCache::HalfPages(pages) => pages.bytes(tokens),
            LayerCache::Pages(pages) => pages.bytes(tokens),
            LayerCache::Tensors(_) => Buffer::capacity(tokens) * token_bytes,
        };
        self.layers.len() * layer_bytes
    }

    fn layer_cache(&self) -> LayerCache {
        let &Config { kv_heads, head_size, .. } = &self.config;
        match self.ops.kernels {
            Some(_) if self.is_exact => LayerCache::Pages(Pages::new(kv_heads, head_size)),
            Some(_) => LayerCache::HalfPages(Pages::new(kv_heads, head_size)),
            None => LayerCache::Tensors(Default::default()),
        }
    }

    /// Whether `mask` allows so few tokens that only their logits are computed.
    pub fn is_sparse(&self, mask: &[u32]) -> bool {
        self.head.is_sparse(mask)
    }

    /// Runs the new tokens of every sequence in one pass. The sequences may differ in both past and new length.
    pub fn forward(&self, batch: &mut [Input<'_>]) -> Result<Hidden, ModelError> {
        let states = self.ops.run(|| self.run(batch)).map_err(ModelError::compute)?;
        for input in batch {
            input.cache.len += input.tokens.len();
        }
        Ok(Hidden(states))
    }

    /// The logits of each query, as wide as the vocabulary.
    pub fn logits(&self, hidden: &Hidden, queries: &[Query<'_>]) -> Result<Vec<Vec<f32>>, ModelError> {
        if queries.is_empty() {
            return Ok(Vec::new());
        }
        self.ops.run(|| self.head.logits(&self.ops, &hidden.0, queries)).map_err(ModelError::compute)
    }

    fn run(&self, batch: &mut [Input<'_>]) -> candle_core::Result<Tensor> {
        let (ops, config) = (&self.ops, &self.config);
        let (mut tokens, mut spans) = (Vec::new(), Vec::new());
        for input in batch {
            self.check(input)?;
            let positions = input.cache.len..input.cache.len + input.tokens.len();
            spans.push(Span { first_row: tokens.len(), positions, caches: &mut input.cache.layers });
            tokens.extend_from_slice(input.tokens);
        }
        if tokens.is_empty() {
            bail!("the batch is empty");
        }

        let full = View::new(ops, &config.rope, None, &spans)?;
        let sliding_rope = config.sliding_rope.as_ref().unwrap_or(&config.rope);
        let sliding = config.window.map(|window| View::new(ops, sliding_rope, Some(window), &spans)).transpose()?;

        let mut states = self.embedding.rows(ops, &tokens)?;
        if let Some(scale) = config.embedding_scale {
            states = states.affine(scale.into(), 0.0)?;
        }
        for (layer, &slides) in self.layers.iter().zip(&config.slides) {
            let view = sliding.as_ref().filter(|_| slides).unwrap_or(&full);
            states = layer.forward(ops, config, view, &states, &mut spans)?;
        }
        ops.norm(&states, &self.final_norm)
    }

    fn check(&self, input: &Input<'_>) -> candle_core::Result<()> {
        let len = input.cache.len + input.tokens.len();
        if input.tokens.is_empty() {
            bail!("a sequence has no new tokens");
        }
        if len > self.config.context() {
            bail!("a sequence of {len} tokens is longer than the context of {}", self.config.context());
        }
        if input.cache.owner != self.id {
            bail!("a cache belongs to another model");
        }
        match input.tokens.iter().find(|&&token| token as usize >= self.config.vocab_size) {
            Some(token) => bail!("token {token} is outside the vocabulary of {}", self.config.vocab_size),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = match &self.ops.device {
            candle_core::Device::Cpu => "cpu",
            candle_core::Device::Cuda(_) => "cuda",
            candle_core::Device::Metal(_) => "metal",
        };
        write!(f, "{} on {device} ({})", self.inventory.formats, self.ops.kernels.map_or("stock ops", |isa| isa.name()))
    }
}
