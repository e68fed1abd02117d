//! The row-wise operations of a layer, each on our own kernels or on candle's stock ops.

use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{D, DType, Device, Result, Tensor};

use crate::config::Activation;
use crate::kernels::{Isa, pool, rows};

/// What a loaded model computes with.
#[derive(Clone, Debug)]
pub(crate) struct Ops {
    pub device: Device,
    pub activations: DType,
    pub kernels: Kernels,
    pub fetched: Arc<Mutex<Fetched>>,
}

/// All that has been copied from the device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fetched {
    /// The number of copies. Each waits for the device.
    pub copies: usize,
    /// Their size.
    pub bytes: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Kernels {
    /// candle's ops, which run on every device.
    Stock,
    Cpu(Isa),
    #[cfg(feature = "cuda")]
    Cuda(Arc<crate::cuda::Kernels>),
}

/// A root-mean-square norm over the last dimension.
pub(crate) struct Norm {
    /// For the CPU's kernels.
    pub values: Vec<f32>,
    /// On the device. The stock ops compute in its type.
    pub weight: Tensor,
    pub epsilon: f32,
}

impl Ops {
    /// Runs a whole pass.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        match self.device {
            Device::Cpu => pool::install(work)?,
            // Metal's temporary objects are freed only when such a pool ends.
            #[cfg(feature = "metal")]
            Device::Metal(_) => objc2::rc::autoreleasepool(|_| work()),
            _ => work(),
        }
    }

    /// The one way in which a matrix of `f32` comes back from the device.
    pub(crate) fn fetch(&self, matrix: &Tensor) -> Result<Vec<Vec<f32>>> {
        let rows = matrix.to_vec2()?;
        let mut fetched = self.fetched.lock().unwrap_or_else(PoisonError::into_inner);
        fetched.copies += 1;
        fetched.bytes += matrix.elem_count() * size_of::<f32>();
        Ok(rows)
    }

    pub(crate) fn norm(&self, input: &Tensor, norm: &Norm) -> Result<Tensor> {
        match &self.kernels {
            Kernels::Cpu(isa) => rows::norm(*isa, input, &norm.values, norm.epsilon),
            #[cfg(feature = "cuda")]
            Kernels::Cuda(kernels) => Ok(kernels.add_norm(input, None, norm)?.1),
            Kernels::Stock => {
                let input = input.contiguous()?.to_dtype(norm.weight.dtype())?;
                candle_nn::ops::rms_norm(&input, &norm.weight, norm.epsilon)?.to_dtype(self.activations)
            }
        }
    }

    /// The sum, and its norm.
    pub(crate) fn add_norm(&self, input: &Tensor, addend: Option<&Tensor>, norm: &Norm) -> Result<(Tensor, Tensor)> {
        #[cfg(feature = "cuda")]
        if let Kernels::Cuda(kernels) = &self.kernels {
            return kernels.add_norm(input, addend, norm);
        }
        let sum = addend.map_or_else(|| Ok(input.clone()), |addend| self.add(input, addend))?;
        let normed = self.norm(&sum, norm)?;
        Ok((sum, normed))
    }

    /// The activation of each row's first half, times its second half.
    pub(crate) fn gate(&self, input: &Tensor, activation: Activation) -> Result<Tensor> {
        match &self.kernels {
            Kernels::Cpu(isa) => rows::gate(*isa, input, activation),
            #[cfg(feature = "cuda")]
            Kernels::Cuda(kernels) => kernels.gate(input, activation),
            Kernels::Stock => {
                let width = input.dim(D::Minus1)? / 2;
                let (gates, values) = (input.narrow(D::Minus1, 0, width)?, input.narrow(D::Minus1, width, width)?);
                match activation {
                    Activation::Silu => gates.silu()? * values,
                    Activation::GeluTanh => gates.gelu()? * values,
                    Activation::Sigmoid => candle_nn::ops::sigmoid(&gates.contiguous()?)? * values,
                    Activation::Clamped { slope, limit } => {
                        let (slope, limit) = (f64::from(slope), f64::from(limit));
                        ((gates.minimum(limit)? * slope)?.silu()? / slope)? * (values.clamp(-limit, limit)? + 1.0)?
                    }
                }
            }
        }
    }

    /// The activation of `gates`, times `values`.
    pub(crate) fn gate_by(&self, gates: &Tensor, values: &Tensor, activation: Activation) -> Result<Tensor> {
        self.gate(&Tensor::cat(&[gates.contiguous()?, values.contiguous()?], 1)?, activation)
    }

    /// Each row of the result is a sum of `terms` rows of `input`: the next of `picks`, each times its weight.
    pub(crate) fn mix(&self, input: &Tensor, picks: &[(u32, f32)], terms: usize) -> Result<Tensor> {
        if let Kernels::Cpu(isa) = self.kernels {
            return rows::mix(isa, input, picks, terms);
        }
        let (rows, weights): (Vec<u32>, Vec<f32>) = picks.iter().copied().unzip();
        let weights = Tensor::from_vec(weights, ((), 1, terms), &self.device)?.to_dtype(self.activations)?;
        let rows = input.index_select(&Tensor::new(rows, &self.device)?, 0)?;
        weights.matmul(&rows.reshape(((), terms, input.dim(1)?))?)?.squeeze(1)
    }

    pub(crate) fn has_cpu_kernels(&self) -> bool {
        matches!(self.kernels, Kernels::Cpu(_))
    }

    /// `addend` has the shape of `input`, or of one row of it.
    pub(crate) fn add(&self, input: &Tensor, addend: &Tensor) -> Result<Tensor> {
        match self.kernels {
            Kernels::Cpu(isa) => rows::add(isa, input, addend),
            _ => input.broadcast_add(addend),
        }
    }
}

impl Kernels {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Stock => "stock ops",
            Self::Cpu(isa) => isa.name(),
            #[cfg(feature = "cuda")]
            Self::Cuda(_) => "own kernels",
        }
    }
}
