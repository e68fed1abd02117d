//! Matrices in every weight format, and linear layers made of them.

use std::sync::Arc;

use candle_core::quantized::{QMatMul, QTensor};
use candle_core::{DType, Module, Result, Tensor};

use crate::kernels::Packed;
use crate::ops::Ops;

/// Weights of shape `(outputs, inputs)`.
pub(crate) enum Matrix {
    Packed(Packed),
    Dense(Tensor),
    /// Its rows end in `padding` zeros, which fill their last block.
    Quantised {
        weights: Arc<QTensor>,
        padding: usize,
    },
}

impl Matrix {
    /// Maps `(rows, inputs)` to `(rows, outputs)`.
    pub(crate) fn multiply(&self, ops: &Ops, input: &Tensor) -> Result<Tensor> {
        match self {
            Self::Packed(weights) => weights.multiply(input, None),
            Self::Dense(weights) => multiply_dense(input, weights),
            Self::Quantised { weights, padding } => {
                // Only CUDA's products take half precision.
                let input = input.to_dtype(if ops.device.is_cuda() { ops.activations } else { DType::F32 })?;
                let input = input.pad_with_zeros(1, 0, *padding)?.contiguous()?;
                QMatMul::QTensor(weights.clone()).forward(&input)?.to_dtype(ops.activations)
            }
        }
    }

    /// Computes only these outputs, which are in ascending order.
    pub(crate) fn multiply_some(&self, ops: &Ops, input: &Tensor, outputs: &[u32]) -> Result<Tensor> {
        match self {
            Self::Packed(weights) => weights.multiply(input, Some(outputs)),
            _ => multiply_dense(input, &self.rows(ops, outputs)?),
        }
    }

    /// The weights of these outputs, as `(outputs, inputs)`.
    pub(crate) fn rows(&self, ops: &Ops, outputs: &[u32]) -> Result<Tensor> {
        match self {
            Self::Packed(weights) => Tensor::from_vec(weights.rows(outputs), (outputs.len(), ()), &ops.device),
            Self::Dense(weights) => weights.embedding(&Tensor::new(outputs, &ops.device)?),
            Self::Quantised { weights, padding } => {
                let rows = weights.embedding(&Tensor::new(outputs, &ops.device)?)?;
                rows.narrow(1, 0, rows.dim(1)? - padding)?.contiguous()?.to_dtype(ops.activations)
            }
        }
    }
}

fn multiply_dense(input: &Tensor, weights: &Tensor) -> Result<Tensor> {
    input.contiguous()?.matmul(&weights.t()?)
}

/// Layers that take the same input, with their outputs side by side.
pub(crate) struct Linear {
    /// Neighbours of the same format are one matrix.
    pub parts: Vec<Matrix>,
    pub bias: Option<Tensor>,
}

impl Linear {
    pub(crate) fn forward(&self, ops: &Ops, input: &Tensor) -> Result<Tensor> {
        let parts = self.parts.iter().map(|part| part.multiply(ops, input)).collect::<Result<Vec<_>>>()?;
        let output = Tensor::cat(&parts, 1)?;
        self.bias.as_ref().map_or(Ok(output.clone()), |bias| ops.add(&output, bias))
    }
}
