//! Device memory and pinned host memory. Addresses are unified: one number serves host and GPUs.

use std::ffi::c_void;
use std::ptr;

use fabricbench_model::Bytes;

use super::sys::{self, CUresult};
use super::{Context, call, check};
use crate::error::{Error, Result};

pub struct DeviceMemory {
    context: Context,
    pub address: u64,
}

impl DeviceMemory {
    /// Too little memory is [`Error::Skipped`].
    pub fn new(context: &Context, size: Bytes) -> Result<Self> {
        context.bind()?;
        let mut address = 0;
        // SAFETY: the driver writes one address.
        match unsafe { sys::cuMemAlloc_v2(&mut address, size.0.max(1) as usize) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                Err(too_little_memory(size, context.free_memory()?))
            }
            status => {
                check("cuMemAlloc", status).map(|()| Self { context: context.clone(), address })
            }
        }
    }
}

pub fn too_little_memory(size: Bytes, free: Bytes) -> Error {
    Error::Skipped(format!(
        "a buffer of {size} does not fit in the GPU's {free} of free memory: choose a smaller size"
    ))
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: it is this value's allocation. The driver waits for work that still uses it.
        self.context.release(|| unsafe { sys::cuMemFree_v2(self.address) });
    }
}

/// Host memory from the driver, which every context can reach.
pub struct PinnedMemory {
    context: Context,
    pub pointer: *mut u8,
}

impl PinnedMemory {
    pub fn new(context: &Context, size: Bytes) -> Result<Self> {
        context.bind()?;
        let mut pointer = ptr::null_mut();
        // SAFETY: the driver writes one pointer.
        unsafe {
            call!(cuMemHostAlloc(&mut pointer, size.0 as usize, sys::CU_MEMHOSTALLOC_PORTABLE))
        }?;
        Ok(Self { context: context.clone(), pointer: pointer.cast() })
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        // SAFETY: it is this value's allocation.
        self.context.release(|| unsafe { sys::cuMemFreeHost(self.pointer.cast()) });
    }
}

/// Someone else's host memory, pinned for every context until this is dropped.
pub struct Registration {
    context: Context,
    pointer: *mut c_void,
}

impl Registration {
    /// # Safety
    /// The memory must stay mapped for as long as the registration lives.
    pub unsafe fn new(context: &Context, pointer: *mut u8, size: Bytes) -> Result<Self> {
        context.bind()?;
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the caller vouches for the range.
        match unsafe { sys::cuMemHostRegister_v2(pointer.cast(), size.0 as usize, flags) } {
            CUresult::CUDA_SUCCESS => {
                Ok(Self { context: context.clone(), pointer: pointer.cast() })
            }
            status => Err(Error::Refused(format!(
                "the driver would not register {size} of host memory (error {}): choose a smaller \
                 size, or raise the memlock limit",
                status as u32
            ))),
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: it is this value's registration.
        self.context.release(|| unsafe { sys::cuMemHostUnregister(self.pointer) });
    }
}

impl Context {
    /// Where kernels reach this host memory, if the driver really sees it as pinned.
    pub fn mapped_address(&self, pointer: *mut u8) -> Result<Option<u64>> {
        self.bind()?;
        let mut address = 0;
        // SAFETY: the driver only looks the pointer up, and writes one address.
        match unsafe { sys::cuMemHostGetDevicePointer_v2(&mut address, pointer.cast(), 0) } {
            CUresult::CUDA_ERROR_INVALID_VALUE => Ok(None),
            status => check("cuMemHostGetDevicePointer", status).map(|()| Some(address)),
        }
    }
}
