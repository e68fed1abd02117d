//! Linear layers. The decoder sees only the trait, so a weight format or a kernel can be swapped in at load time.

use candle_core::{Result, Tensor};

use crate::product::product;

/// Maps `(rows, inputs)` to `(rows, outputs)`.
pub(crate) trait Linear: Send + Sync {
    fn forward(&self, input: &Tensor) -> Result<Tensor>;
}

/// An unquantised layer, with a weight of shape `(outputs, inputs)`.
pub(crate) struct Dense {
    weight: Tensor,
}

impl Dense {
    pub(crate) fn new(weight: Tensor) -> Self {
        Self { weight }
    }
}

impl Linear for Dense {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        product(&input.unsqueeze(0)?, &self.weight.t()?.unsqueeze(0)?)?.squeeze(0)
    }
}
