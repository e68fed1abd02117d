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

impl KvCache {
    /// The number of tokens held.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no token is held.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Forgets all but the first `len` tokens, at no cost.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// A cache of the first `len` tokens, which goes its own way. With the CPU's own kernels the two share the memory
    /// of those tokens; otherwise they are copied.
    pub fn prefix(&self, len: usize) -> std::result::Result<Self, ModelError> {
        let len = self.len.min(len);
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
    /// Writes `new`, of shape `(tokens, heads, head size)`, after the first `past` tokens, and returns all of them.
    pub(crate) fn append(&mut self, past: usize, new: &Tensor) -> Result<Tensor> {
        let (tokens, heads, head_size) = new.dims3()?;
        let len = past + tokens;
        let buffer = match &self.0 {
            Some(buffer) if buffer.dim(1)? >= len => buffer.clone(),
            smaller => {
                let capacity = len.next_power_of_two().max(MIN_CAPACITY);
                let grown = Tensor::zeros((heads, capacity, head_size), new.dtype(), new.device())?;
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
