//! The caller's choice of where a model runs, and in which numbers.

use std::fmt;

use candle_core::quantized::GgmlDType;
use candle_core::{DType, Tensor};

use crate::ModelError;
use crate::error::without_backtrace;
use crate::kernels::Isa;
use crate::ops::Ops;

/// Where a model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The GPU, if this build supports one and the machine has it. Otherwise the CPU.
    #[default]
    Auto,
    /// The processor.
    Cpu,
    /// The first NVIDIA GPU that `CUDA_VISIBLE_DEVICES` leaves. It needs the `cuda` feature.
    Cuda,
    /// A Mac's GPU. It needs the `metal` feature.
    Metal,
}

/// How a model's matrices are held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dtype {
    /// Quantised weights stay as they are. Others become Q8_0 on the CPU, and half precision on a GPU.
    #[default]
    Auto,
    /// 32-bit floats.
    F32,
    /// 16-bit floats. Some models, such as Gemma, overflow them.
    F16,
    /// 16-bit floats with the range of 32-bit ones.
    Bf16,
    /// 8 bits a weight, and a scale for every 32.
    Q8_0,
    /// 4 bits a weight, and a scale for every 32. Small models lose much by it.
    Q4_0,
}

/// An open device, and how weights are to be put on it.
#[derive(Clone, Debug)]
pub struct Placement {
    device: candle_core::Device,
    dtype: Dtype,
    stock_ops: bool,
    fallback: Option<String>,
}

impl Placement {
    /// Opens the device. With `stock_ops` the CPU too runs on candle's own ops, as GPUs do.
    pub fn new(device: Device, dtype: Dtype, stock_ops: bool) -> Result<Self, ModelError> {
        let built_for = [(cfg!(feature = "cuda"), Device::Cuda), (cfg!(feature = "metal"), Device::Metal)];
        let (device, fallback) = match built_for.into_iter().find(|(is_built, _)| *is_built) {
            Some((_, gpu)) if device == Device::Auto => match open(gpu) {
                Ok(device) => (device, None),
                Err(error) => (candle_core::Device::Cpu, Some(format!("the model runs on the CPU, because {error}"))),
            },
            _ => (open(device)?, None),
        };
        Ok(Self { device, dtype, stock_ops, fallback })
    }

    /// Whether the device is a GPU.
    pub fn is_gpu(&self) -> bool {
        !self.device.is_cpu()
    }

    /// A warning, if [`Device::Auto`] could not use the GPU that this build is for.
    pub fn fallback(&self) -> Option<&str> {
        self.fallback.as_deref()
    }

    /// The ops for a model whose stored weights are, or are not, quantised.
    pub(crate) fn resolve(&self, is_quantised: bool) -> (Ops, Formats) {
        let format = match self.dtype {
            Dtype::Auto if self.device.is_cpu() || is_quantised => GgmlDType::Q8_0,
            Dtype::Auto if computes_bf16(&self.device) => GgmlDType::BF16,
            Dtype::Auto | Dtype::F16 => GgmlDType::F16,
            Dtype::F32 => GgmlDType::F32,
            Dtype::Bf16 => GgmlDType::BF16,
            Dtype::Q8_0 => GgmlDType::Q8_0,
            Dtype::Q4_0 => GgmlDType::Q4_0,
        };
        let activations = match format {
            GgmlDType::F16 => DType::F16,
            GgmlDType::BF16 => DType::BF16,
            _ => DType::F32,
        };
        let has_kernels = self.device.is_cpu() && activations == DType::F32 && !self.stock_ops;
        let kernels = Isa::available().next().filter(|_| has_kernels);
        let ops = Ops { device: self.device.clone(), activations, kernels };
        (ops, Formats { format, keeps_quantised: self.dtype == Dtype::Auto })
    }
}

/// The format that each stored matrix is loaded into.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Formats {
    format: GgmlDType,
    keeps_quantised: bool,
}

impl Formats {
    pub(crate) fn of(self, stored: GgmlDType) -> GgmlDType {
        if self.keeps_quantised && is_quantised(stored) { stored } else { self.format }
    }

    pub(crate) fn is_exact(self) -> bool {
        self.format == GgmlDType::F32
    }
}

pub(crate) fn is_quantised(format: GgmlDType) -> bool {
    format.block_size() > 1
}

/// NVIDIA GPUs before Ampere, and older Macs, have no kernels for it.
fn computes_bf16(device: &candle_core::Device) -> bool {
    let square = |ones: Tensor| ones.matmul(&ones)?.silu()?.to_dtype(DType::F32)?.to_vec2::<f32>();
    Tensor::ones((2, 2), DType::BF16, device).and_then(square).is_ok()
}

fn open(device: Device) -> Result<candle_core::Device, ModelError> {
    let opened = match device {
        Device::Auto | Device::Cpu => return Ok(candle_core::Device::Cpu),
        // On one stream, unlike the default of one a thread, work stays in order whichever thread sends it.
        Device::Cuda if cfg!(feature = "cuda") => {
            candle_core::Device::new_cuda_with_stream(0).map_err(without_backtrace)
        }
        // candle panics on a Mac without a GPU.
        Device::Metal if cfg!(feature = "metal") => std::panic::catch_unwind(|| candle_core::Device::new_metal(0))
            .map_or(Err("the machine has no such GPU".to_owned()), |opened| opened.map_err(without_backtrace)),
        _ => Err(format!("this build has no support for it; build with --features {device}")),
    };
    opened.map_err(|cause| ModelError::Device { device, cause })
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
