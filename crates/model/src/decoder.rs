//! The decoder: tokens to hidden states, and hidden states to logits.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError};

use candle_core::{Tensor, bail};
use half::f16;
use turnstile_vocab::TokenId;

use crate::attention::{Pass, Span, View};
use crate::cache::Entries;
use crate::head::Head;
use crate::kernels::{Pages, pool};
use crate::layer::Layer;
use crate::linear::Matrix;
use crate::ops::{Fetched, Kernels, Norm, Ops};
use crate::paged::{PageTable, Pool};
use crate::pick::{Pick, Picked, pick};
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

/// Logits that stay on the device.
#[derive(Debug)]
pub struct Logits(Tensor);

/// A model's weights on a device. Threads can share it.
///
/// It displays as its weight formats, device and kernels: `q8_0 on cpu (AVX2)`.
pub struct Decoder {
    id: usize,
    config: Config,
    /// Whether keys and values keep 32 bits, as all else does.
    is_exact: bool,
    inventory: Inventory,
    embedding: Arc<Matrix>,
    layers: Vec<Layer>,
    final_norm: Norm,
    head: Head,
    /// The CPU's kernels have none.
    pool: Option<Pool>,
    cache_memory: usize,
    picks_on_device: bool,
    ops: Ops,
    /// It comes last, so that it is dropped after all that is on the device.
    #[cfg(feature = "cuda")]
    _memory: crate::cuda::Memory,
}

impl Decoder {
    /// Fetches the weights, converts them, and puts them on the device.
    pub fn load(source: &Source, config: &Config, placement: &Placement) -> Result<Self, ModelError> {
        let weights = Weights::open(source, config, placement)?;
        pool::install(|| Self::build(weights, config, placement)).map_err(ModelError::compute)?
    }

    fn build(mut weights: Weights<'_>, config: &Config, placement: &Placement) -> Result<Self, ModelError> {
        static LOADED: AtomicUsize = AtomicUsize::new(0);
        let mut table = |name| weights.matrix(name, config.vocab_size, config.hidden_size).map(Arc::new);
        let embedding = table("model.embed_tokens")?;
        let head = if config.tied_head { embedding.clone() } else { table("lm_head")? };
        let layers = (0..config.layers.len()).map(|layer| Layer::load(&mut weights, config, layer));
        let layers = layers.collect::<Result<_, _>>()?;
        let cache_memory = placement.cache_memory().map_err(ModelError::compute)?;
        let has_pool = !matches!(weights.ops.kernels, Kernels::Cpu(_));
        let pool = has_pool.then(|| Pool::new(&weights.ops, config, cache_memory));
        Ok(Self {
            id: LOADED.fetch_add(1, Ordering::Relaxed),
            config: config.clone(),
            embedding,
            layers,
            final_norm: weights.norm("model.norm", config.hidden_size)?,
            head: Head::new(config, head),
            cache_memory: pool.as_ref().map_or(cache_memory, Pool::limit_bytes),
            pool,
            picks_on_device: placement.picks_on_device(),
            ops: weights.ops.clone(),
            #[cfg(feature = "cuda")]
            _memory: crate::cuda::Memory(weights.ops.device.clone()),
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
        let &Config { kv_heads, head_size, .. } = &self.config;
        let entries = match self.pool {
            Some(_) => Entries::Pooled(PageTable::default()),
            None if self.is_exact => {
                Entries::Floats(self.layers.iter().map(|_| Pages::new(kv_heads, head_size)).collect())
            }
            None => Entries::Halves(self.layers.iter().map(|_| Pages::new(kv_heads, head_size)).collect()),
        };
        KvCache { owner: self.id, entries, len: 0 }
    }

    /// The memory that a cache of this many tokens takes, if it shares none.
    pub fn cache_bytes(&self, tokens: usize) -> usize {
        let &Config { kv_heads, head_size, .. } = &self.config;
        match &self.pool {
            Some(pool) => pool.bytes(tokens),
            None if self.is_exact => self.layers.len() * Pages::<f32>::new(kv_heads, head_size).bytes(tokens),
            None => self.layers.len() * Pages::<f16>::new(kv_heads, head_size).bytes(tokens),
        }
    }

    /// The bytes that all caches together should stay within.
    pub fn cache_memory(&self) -> usize {
        self.cache_memory
    }

    /// The size that the pool of pages has grown to. The CPU's own kernels have no pool.
    pub fn pool_bytes(&self) -> Option<usize> {
        self.pool.as_ref().map(Pool::allocated_bytes)
    }

    /// What has come back from the device so far.
    pub fn fetched(&self) -> Fetched {
        *self.ops.fetched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether tokens should come from [`pick`](Self::pick), and not from [`logits`](Self::logits).
    pub fn picks_on_device(&self) -> bool {
        self.picks_on_device
    }

    /// Whether the device is known to be still at work. Only CUDA can tell.
    pub fn is_busy(&self) -> bool {
        match &self.ops.device {
            #[cfg(feature = "cuda")]
            candle_core::Device::Cuda(device) => crate::cuda::is_busy(device),
            _ => false,
        }
    }

    /// Whether `mask` allows so few tokens that only their logits are computed.
    pub fn is_sparse(&self, mask: &[u32]) -> bool {
        self.head.is_sparse(mask)
    }

    /// Runs the new tokens of every sequence in one pass. The sequences may differ in both past and new length.
    ///
    /// On a GPU it returns as soon as the work is queued.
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

    /// All logits of these rows of a pass, for [`pick`](Self::pick). There must be at least one row.
    pub fn logits_on_device(&self, hidden: &Hidden, rows: &[usize]) -> Result<Logits, ModelError> {
        self.ops.run(|| self.head.uncapped(&self.ops, &hidden.0, rows)).map(Logits).map_err(ModelError::compute)
    }

    /// Answers each pick on the device, and waits for it.
    pub fn pick(&self, logits: &Logits, picks: &[Pick<'_>]) -> Result<Vec<Picked>, ModelError> {
        if picks.is_empty() {
            return Ok(Vec::new());
        }
        self.ops.run(|| pick(&self.ops, &self.config, &logits.0, picks)).map_err(ModelError::compute)
    }

    fn run(&self, batch: &mut [Input<'_>]) -> candle_core::Result<Tensor> {
        let (ops, config) = (&self.ops, &self.config);
        let (mut tokens, mut spans) = (Vec::new(), Vec::new());
        for input in batch {
            self.check(input)?;
            let positions = input.cache.len..input.cache.len + input.tokens.len();
            spans.push(Span { first_row: tokens.len(), positions, entries: &mut input.cache.entries });
            tokens.extend_from_slice(input.tokens);
        }
        if tokens.is_empty() {
            bail!("the batch is empty");
        }
        let storage = self.pool.as_ref().map(|pool| pool.make_room(&mut spans)).transpose()?;

        let views = config.attention_kinds.iter().map(|kind| View::new(ops, config, &kind.rope, kind.window, &spans));
        let views = views.collect::<candle_core::Result<Vec<_>>>()?;
        let mut pass = Pass { ops, config, spans, pool: storage.as_ref().map_or(&[], |storage| &storage.layers) };

        let (mut states, mut addend) = (self.embedding.rows(ops, &tokens)?, None);
        if let Some(scale) = config.embedding_scale {
            states = states.affine(scale.into(), 0.0)?;
        }
        for (layer, described) in self.layers.iter().zip(&config.layers) {
            let (sum, output) = layer.forward(&mut pass, &views[described.attention], &states, addend.as_ref())?;
            (states, addend) = (sum, Some(output));
        }
        Ok(ops.add_norm(&states, addend.as_ref(), &self.final_norm)?.1)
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
        write!(f, "{} on {device} ({})", self.inventory.formats, self.ops.kernels.name())
    }
}
