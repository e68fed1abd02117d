//! The row-wise operations of a layer, each on our own kernels or on candle's stock ops.

use candle_core::{D, DType, Device, Result, Tensor};

use crate::config::Activation;
use crate::kernels::{Isa, pool, rows};

/// What a loaded model computes with.
#[derive(Clone, Debug)]
pub(crate) struct Ops {
    pub device: Device,
    pub activations: DType,
    /// `None` stands for the stock ops, which run on every device.
    pub kernels: Option<Isa>,
}

/// A root-mean-square norm over the last dimension.
pub(crate) struct Norm {
    /// For our kernels.
    pub values: Vec<f32>,
    /// For the stock ops, which compute in its type.
    pub weight: Tensor,
    pub epsilon: f32,
}

impl Ops {
    /// Runs a whole pass.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if self.device.is_cpu() { pool::install(work)? } else { work() }
    }

    pub(crate) fn norm(&self, input: &Tensor, norm: &Norm) -> Result<Tensor> {
        if let Some(isa) = self.kernels {
            return rows::norm(isa, input, &norm.values, norm.epsilon);
        }
        let input = input.contiguous()?.to_dtype(norm.weight.dtype())?;
        candle_nn::ops::rms_norm(&input, &norm.weight, norm.epsilon)?.to_dtype(self.activations)
    }

    /// The activation of each row's first half, times its second half.
    pub(crate) fn gate(&self, input: &Tensor, activation: Activation) -> Result<Tensor> {
        if let Some(isa) = self.kernels {
            return rows::gate(isa, input, activation);
        }
        let width = input.dim(D::Minus1)? / 2;
        let (gates, values) = (input.narrow(D::Minus1, 0, width)?, input.narrow(D::Minus1, width, width)?);
        match activation {
            Activation::Silu => gates.silu()? * values,
            Activation::GeluTanh => gates.gelu()? * values,
        }
    }

    /// `addend` has the shape of `input`, or of one row of it.
    pub(crate) fn add(&self, input: &Tensor, addend: &Tensor) -> Result<Tensor> {
        match self.kernels {
            Some(isa) => rows::add(isa, input, addend),
            None => input.broadcast_add(addend),
        }
    }
}
