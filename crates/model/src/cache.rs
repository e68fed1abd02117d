//! The keys and values of one sequence.

use candle_core::{Result, Tensor};
use half::f16;

use crate::ModelError;
use crate::kernels::Pages;

const MIN_CAPACITY: usize = 256;

/// What the decoder remembers of one sequence.
#[derive(Debug)]
pub struct KvCache {
    /// Tells decoders apart.
    pub(crate) owner: usize,
    pub(crate) layers: Vec<LayerCache>,
    /// Advanced only once a whole pass has succeeded. Whatever the layers hold beyond it is stale.
    pub(crate) len: usize,
}

/// A point in a [`KvCache`] that it can go back to.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint {
    len: usize,
}

impl KvCache {
    /// The number of tokens held.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no token is held.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The latest point that it can go back to, at or before `tokens` tokens. Attention can go back to any, at no cost, but
    /// callers should not count on that: a recurrent layer keeps only some of its states.
    pub fn checkpoint(&self, tokens: usize) -> Checkpoint {
        Checkpoint { len: self.len.min(tokens) }
    }

    /// Forgets all that came after `checkpoint`.
    pub fn restore(&mut self, checkpoint: Checkpoint) {
        self.len = self.len.min(checkpoint.len);
    }

    /// A cache that starts from `checkpoint`, and goes its own way. With the CPU's own kernels the two share the memory
    /// of those tokens; otherwise they are copied.
    pub fn fork(&self, checkpoint: Checkpoint) -> std::result::Result<Self, ModelError> {
        let len = self.len.min(checkpoint.len);
        let prefix = |layer: &LayerCache| {
            Ok(match layer {
                LayerCache::HalfPages(pages) => LayerCache::HalfPages(pages.prefix(len)),
                LayerCache::Pages(pages) => LayerCache::Pages(pages.prefix(len)),
                LayerCache::Tensors([keys, values]) => LayerCache::Tensors([keys.prefix(len)?, values.prefix(len)?]),
            })
        };
        let layers = self.layers.iter().map(prefix).collect::<Result<_>>().map_err(ModelError::compute)?;
        Ok(Self { owner: self.owner, layers, len })
    }
}

#[derive(Debug)]
pub(crate) enum LayerCache {
    HalfPages(Pages<f16>),
    Pages(Pages<f32>),
    /// The keys and the values, for the stock ops.
    Tensors([Buffer; 2]),
}

/// A tensor of shape `(heads, capacity, head size)` that grows by doubling.
#[derive(Debug, Default)]
pub(crate) struct Buffer(Option<Tensor>);

impl Buffer {
    /// The tokens that it has room for once it holds `len`.
    pub(crate) fn capacity(len: usize) -> usize {
        len.next_power_of_two().max(MIN_CAPACITY)
    }

    /// Writes `new`, of shape `(tokens, heads, head size)`, after the first `past` tokens, and returns all of them.
    pub(crate) fn append(&mut self, past: usize, new: &Tensor) -> Result<Tensor> {
        let (tokens, heads, head_size) = new.dims3()?;
        let len = past + tokens;
        let buffer = match &self.0 {
            Some(buffer) if buffer.dim(1)? >= len => buffer.clone(),
            smaller => {
                let grown = Tensor::zeros((heads, Self::capacity(len), head_size), new.dtype(), new.device())?;
                if let Some(old) = smaller {
                    grown.slice_set(old, 1, 0)?;
                }
                self.0.insert(grown).clone()
            }
        };
        buffer.slice_set(&new.transpose(0, 1)?.contiguous()?, 1, past)?;
        buffer.narrow(1, 0, len)
    }

    /// A clone of a tensor would share its storage.
    fn prefix(&self, len: usize) -> Result<Self> {
        let held = self.0.as_ref().filter(|_| len > 0);
        held.map(|buffer| buffer.narrow(1, 0, len)?.force_contiguous()).transpose().map(Self)
    }
}
