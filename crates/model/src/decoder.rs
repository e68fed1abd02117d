//! The decoder: tokens to hidden states, and hidden states to logits.

use std::fmt;
use std::sync::{Arc, PoisonError};

use candle_core::{Tensor, bail};
use half::f16;
use turnstile_vocab::TokenId;

use crate::attention::{Pass, Span, View};
use crate::cache::{Entries, Layout, MOST_STATES, most_held};
use crate::config::AttentionKind;
use crate::head::Head;
use crate::kernels::{Isa, PAGE, Pages, pool};
use crate::layer::Layer;
use crate::layer_embedding::Embeddings;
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
    layout: Arc<Layout>,
    config: Config,
    /// Whether keys and values keep 32 bits, as all else does.
    is_exact: bool,
    inventory: Inventory,
    embedding: Arc<Matrix>,
    layer_embeddings: Option<Embeddings>,
    layers: Vec<Layer>,
    final_norm: Norm,
    head: Head,
    /// For each kind of attention. The CPU's kernels have none.
    pools: Option<Vec<Pool>>,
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
        let mut table = |name| weights.matrix(name, config.vocab_size, config.hidden_size).map(Arc::new);
        let embedding = table("model.embed_tokens")?;
        let head = if config.tied_head { embedding.clone() } else { table("lm_head")? };
        let layers = (0..config.layers.len()).map(|layer| Layer::load(&mut weights, config, layer));
        let layers = layers.collect::<Result<_, _>>()?;
        let layer_embeddings =
            config.layer_embedding.map(|size| Embeddings::load(&mut weights, config, size)).transpose()?;
        let cache_memory = placement.cache_memory().map_err(ModelError::compute)?;
        let pools = (!weights.ops.has_cpu_kernels()).then(|| Pool::for_each_kind(&weights.ops, config, cache_memory));
        Ok(Self {
            layout: Arc::new(Layout::new(config)),
            config: config.clone(),
            embedding,
            layer_embeddings,
            layers,
            final_norm: weights.norm("model.norm", config.hidden_size)?,
            head: Head::new(config, head),
            cache_memory: match &pools {
                Some(pools) if config.recurrent.is_none() => pools.iter().map(Pool::limit_bytes).sum(),
                _ => cache_memory,
            },
            pools,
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
        let entries = |&AttentionKind { kv_heads, head_size, stores, .. }| match self.pools {
            Some(_) => Entries::Pooled(PageTable::default()),
            None if self.is_exact => Entries::Floats((0..stores).map(|_| Pages::new(kv_heads, head_size)).collect()),
            None => Entries::Halves((0..stores).map(|_| Pages::new(kv_heads, head_size)).collect()),
        };
        KvCache::new(&self.layout, self.config.attention_kinds.iter().map(entries).collect())
    }

    /// The most memory that a cache of this many tokens takes, if it shares none.
    ///
    /// A pool never shrinks, so there a window's layers are counted as if they held every token, though they do not.
    pub fn cache_bytes(&self, tokens: usize) -> usize {
        let own = |&AttentionKind { kv_heads, head_size, stores, window, .. }| match most_held(tokens, window, PAGE) {
            held if self.is_exact => stores * Pages::<f32>::new(kv_heads, head_size).bytes(held),
            held => stores * Pages::<f16>::new(kv_heads, head_size).bytes(held),
        };
        let pages: usize = match &self.pools {
            Some(pools) => pools.iter().map(|pool| pool.bytes(tokens)).sum(),
            None => self.config.attention_kinds.iter().map(own).sum(),
        };
        let state = self.config.recurrent.map_or(0, |sizes| sizes.state_size() * size_of::<f32>());
        pages + state * self.config.recurrent_layers() * tokens.min(MOST_STATES)
    }

    /// The bytes that all caches together should stay within.
    pub fn cache_memory(&self) -> usize {
        self.cache_memory
    }

    /// The size that the pools of pages have grown to. The CPU's own kernels have none.
    pub fn pool_bytes(&self) -> Option<usize> {
        self.pools.as_ref().map(|pools| pools.iter().map(Pool::allocated_bytes).sum())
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

    /// About the number of rows at which a pass takes as long for its arithmetic as for reading the weights. Up to there,
    /// more rows cost little.
    pub fn cheap_rows(&self) -> f32 {
        let dense = match self.ops.kernels {
            Kernels::Cpu(Isa::Portable(_)) => 1.0,
            Kernels::Cpu(_) => 6.0,
            _ if self.ops.device.is_cpu() => 2.0,
            _ => 16.0,
        };
        // Each row brings experts of its own, and a recurrent layer reads the kept part of a draft again.
        match (self.config.experts, self.config.recurrent) {
            (Some(_), _) => dense / 4.0,
            (None, Some(_)) => dense / 2.0,
            (None, None) => dense,
        }
    }

    /// The length up to which a sequence of so many `tokens` can grow, with those read as they are now. Under LongRoPE, one that
    /// outgrows the original context is read afresh.
    pub fn reach(&self, tokens: usize) -> usize {
        let short_context = if tokens <= self.layout.short_context { self.layout.short_context } else { usize::MAX };
        self.config.context().min(short_context)
    }

    /// Whether `mask` allows so few tokens that only their logits are computed.
    pub fn is_sparse(&self, mask: &[u32]) -> bool {
        self.head.is_sparse(mask)
    }

    /// Runs the new tokens of every sequence in one pass. The sequences may differ in both past and new length.
    ///
    /// On a GPU it returns as soon as the work is queued.
    pub fn forward(&self, batch: &mut [Input<'_>]) -> Result<Hidden, ModelError> {
        self.ops.run(|| self.run(batch)).map(Hidden).map_err(ModelError::compute)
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
            let positions = input.cache.len()..input.cache.len() + input.tokens.len();
            let states = input.cache.stops(positions.end).into_iter().map(|stop| (stop, Vec::new())).collect();
            spans.push(Span { first_row: tokens.len(), positions, cache: input.cache, states });
            tokens.extend_from_slice(input.tokens);
        }
        if tokens.is_empty() {
            bail!("the batch is empty");
        }
        let storages = self.pools.iter().flatten().map(|pool| pool.make_room(&mut spans));
        let storages = storages.collect::<candle_core::Result<Vec<_>>>()?;
        let views = config.attention_kinds.iter().enumerate().map(|(index, kind)| View::new(ops, index, kind, &spans));
        let views = views.collect::<candle_core::Result<_>>()?;
        let pools = storages.iter().map(|storage| &storage.layers[..]).collect();
        let mut pass = Pass { ops, config, spans, views, pools };

        let mut states = self.embedding.rows(ops, &tokens)?;
        if let Some(scale) = config.embedding_scale {
            states = states.affine(scale.into(), 0.0)?;
        }
        let embeddings = self.layer_embeddings.as_ref().map_or(Ok(Vec::new()), |all| all.of(ops, &tokens, &states))?;
        let mut terms = (states, None);
        for (index, layer) in self.layers.iter().enumerate() {
            terms = layer.forward(&mut pass, terms, embeddings.get(index))?;
        }
        let (_, normed) = ops.add_norm(&terms.0, terms.1.as_ref(), &self.final_norm)?;
        for Span { positions, cache, states, .. } in pass.spans {
            cache.advance(positions.end, states);
        }
        Ok(normed)
    }

    fn check(&self, input: &Input<'_>) -> candle_core::Result<()> {
        let len = input.cache.len() + input.tokens.len();
        if input.tokens.is_empty() {
            bail!("a sequence has no new tokens");
        }
        if len > self.config.context() {
            bail!("a sequence of {len} tokens is longer than the context of {}", self.config.context());
        }
        if !Arc::ptr_eq(&input.cache.layout, &self.layout) {
            bail!("a cache belongs to another model");
        }
        if len > self.layout.short_context && !input.cache.is_long {
            bail!("a sequence of {len} tokens rotates otherwise than its cache, which was not told to expect it");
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
