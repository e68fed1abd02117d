//! Our own CUDA kernels: all of a step but its matrix products, which are cuBLAS's and candle's.
//!
//! They need half precision and an Ampere card or a later one. Anything else runs on the stock ops, which are also their
//! reference in `scripts/check-gpu`. They are compiled when a model is loaded, for its head size and type.
#![allow(unsafe_code)]

mod attention;
mod device;
mod pick;
mod rows;

use std::sync::Arc;

use candle_core::cuda::cudarc::driver::{CudaFunction, DevicePtr, LaunchConfig, PushKernelArg};
use candle_core::cuda::cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::{CudaDevice, DType, Device, Result, Shape, Storage, Tensor, bail};

use crate::Config;
use crate::paged::PAGE;
pub(crate) use attention::View;
pub(crate) use device::{Memory, free_memory, is_busy, open};

const SOURCES: [&str; 4] =
    [include_str!("common.cu"), include_str!("rows.cu"), include_str!("attention.cu"), include_str!("pick.cu")];

#[derive(Debug)]
pub(crate) struct Kernels {
    device: CudaDevice,
    half: DType,
    add_norm: CudaFunction,
    gate: CudaFunction,
    store: CudaFunction,
    attend: CudaFunction,
    merge: CudaFunction,
    pick: CudaFunction,
}

/// What a kernel is given.
#[derive(Clone, Copy)]
enum Argument<'a> {
    /// A contiguous tensor of this type, or a null pointer.
    Tensor(Option<&'a Tensor>, DType),
    Int(usize),
    Float(f32),
}

impl Kernels {
    /// `None` if they cannot run this model on this card.
    pub(crate) fn compile(device: &CudaDevice, config: &Config, half: DType) -> Result<Option<Arc<Self>>> {
        let context = Arc::clone(device.cuda_stream().context());
        let Some(head_size) = config.plain_head_size() else { return Ok(None) };
        let fits = head_size.is_multiple_of(8) && head_size <= 256 && config.vocab_size <= pick::MOST_TOKENS;
        if !fits || half == DType::F32 || context.compute_capability().w()?.0 < 8 {
            return Ok(None);
        }
        let constants = [("IS_BF16", usize::from(half == DType::BF16)), ("HEAD_SIZE", head_size), ("PAGE", PAGE)];
        let options = constants.map(|(name, value)| format!("-D{name}={value}")).to_vec();
        let options = CompileOptions { options, arch: Some("compute_80"), ..CompileOptions::default() };
        let module = context.load_module(compile_ptx_with_opts(SOURCES.concat(), options).w()?).w()?;
        let function = |name| module.load_function(name).w();
        Ok(Some(Arc::new(Self {
            device: device.clone(),
            half,
            add_norm: function("add_norm")?,
            gate: function("gate")?,
            store: function("store")?,
            attend: function("attend")?,
            merge: function("merge")?,
            pick: function("pick")?,
        })))
    }

    fn device(&self) -> Device {
        Device::Cuda(self.device.clone())
    }

    fn halves<'a>(&self, tensor: &'a Tensor) -> Argument<'a> {
        Argument::Tensor(Some(tensor), self.half)
    }

    /// A tensor for a kernel to fill.
    fn output(&self, shape: impl Into<Shape>, dtype: DType) -> Result<Tensor> {
        // SAFETY: any bits are a number, and they are read only on the device.
        unsafe { Tensor::empty(shape, dtype, &self.device()) }
    }

    /// # Safety
    ///
    /// The arguments must be those that the kernel declares, with tensors as large as it takes them to be.
    unsafe fn launch(&self, function: &CudaFunction, shape: LaunchConfig, arguments: &[Argument<'_>]) -> Result<()> {
        // The driver reads as many bytes of each as the parameter has, and the low ones come first.
        let values = arguments.iter().map(|argument| match *argument {
            Argument::Tensor(tensor, dtype) => tensor.map_or(Ok(0), |tensor| address(tensor, dtype)),
            Argument::Int(number) => Ok(u32::try_from(number)?.into()),
            Argument::Float(number) => Ok(number.to_bits().into()),
        });
        let (values, stream) = (values.collect::<Result<Vec<u64>>>()?, self.device.cuda_stream());
        let mut launch = stream.launch_builder(function);
        for value in &values {
            launch.arg(value);
        }
        // SAFETY: the caller vouches for the arguments. A tensor is freed on the same stream, and so after the kernel.
        unsafe { launch.launch(shape) }.w().map(|_| ())
    }
}

fn floats(tensor: &Tensor) -> Argument<'_> {
    Argument::Tensor(Some(tensor), DType::F32)
}

fn words(tensor: &Tensor) -> Argument<'_> {
    Argument::Tensor(Some(tensor), DType::U32)
}

fn grid(blocks: [usize; 3], threads: [usize; 2]) -> LaunchConfig {
    let ([x, y, z], [wide, high]) = (blocks.map(|count| count as u32), threads.map(|count| count as u32));
    LaunchConfig { grid_dim: (x, y, z), block_dim: (wide, high, 1), shared_mem_bytes: 0 }
}

fn address(tensor: &Tensor, dtype: DType) -> Result<u64> {
    let (storage, layout) = tensor.storage_and_layout();
    let (Storage::Cuda(storage), true) = (&*storage, layout.is_contiguous() && tensor.dtype() == dtype) else {
        bail!("a kernel needs a contiguous tensor of {dtype:?} on its device");
    };
    let start = match &storage.slice {
        CudaStorageSlice::U32(slice) => slice.device_ptr(slice.stream()).0,
        CudaStorageSlice::F16(slice) => slice.device_ptr(slice.stream()).0,
        CudaStorageSlice::BF16(slice) => slice.device_ptr(slice.stream()).0,
        CudaStorageSlice::F32(slice) => slice.device_ptr(slice.stream()).0,
        _ => bail!("no kernel takes {dtype:?}"),
    };
    Ok(start + (layout.start_offset() * dtype.size_in_bytes()) as u64)
}
