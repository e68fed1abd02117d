//! Opening the card, and its memory.

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::{result, sys};
use candle_core::{CudaDevice, Device, Result};

/// On one stream, unlike the default of one a thread, work stays in order whichever thread sends it.
pub(crate) fn open() -> Result<Device> {
    let device = CudaDevice::new_with_stream(0)?;
    // SAFETY: every tensor is made, used and freed on that stream, so none needs events to keep its uses in order.
    unsafe { device.disable_event_tracking() };
    if let Some(pool) = allocator(&device)? {
        // By default the driver takes freed memory back whenever a step is waited for, and maps it again in the next.
        let (attribute, mut kept) = (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: the pool is the device's, and this attribute is a `u64`.
        unsafe { result::mem_pool::set_attribute(pool, attribute, (&raw mut kept).cast()) }.w()?;
    }
    Ok(Device::Cuda(device))
}

/// It first gives back what has been freed.
pub(crate) fn free_memory(device: &CudaDevice) -> Result<usize> {
    let stream = device.cuda_stream();
    stream.synchronize().w()?;
    if let Some(pool) = allocator(device)? {
        // SAFETY: the pool is the device's, and trimming leaves what is allocated.
        unsafe { result::mem_pool::trim_to(pool, 0) }.w()?;
    }
    Ok(stream.context().mem_get_info().w()?.0)
}

pub(crate) fn is_busy(device: &CudaDevice) -> bool {
    // SAFETY: the stream lives as long as the device.
    unsafe { sys::cuStreamQuery(device.cuda_stream().cu_stream()) == sys::CUresult::CUDA_ERROR_NOT_READY }
}

/// When it is dropped, other programs can have the memory that was freed before.
pub(crate) struct Memory(pub Device);

impl Drop for Memory {
    fn drop(&mut self) {
        if let Device::Cuda(device) = &self.0 {
            _ = free_memory(device);
        }
    }
}

fn allocator(device: &CudaDevice) -> Result<Option<sys::CUmemoryPool>> {
    let stream = device.cuda_stream();
    // SAFETY: the handle is that of an open context.
    let pool = || unsafe { result::device::get_mem_pool(stream.context().cu_device()) }.w();
    stream.context().has_async_alloc().then(pool).transpose()
}
