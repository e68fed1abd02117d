//! The keys and values of one sequence.

use candle_core::{Result, Tensor};

const MIN_CAPACITY: usize = 256;

/// What the decoder remembers of one sequence. It is not `Clone`, since clones of a tensor share their storage.
#[derive(Debug)]
pub struct KvCache {
    pub(crate) layers: Vec<LayerCache>,
    /// Advanced only once a whole pass has succeeded. Whatever the buffers hold beyond it is stale.
    pub(crate) len: usize,
}

impl KvCache {
    pub(crate) fn new(layers: usize) -> Self {
        Self { layers: (0..layers).map(|_| LayerCache::default()).collect(), len: 0 }
    }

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
}

#[derive(Debug, Default)]
pub(crate) struct LayerCache {
    pub keys: Buffer,
    pub values: Buffer,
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
}
