//! The driver's linker, for kernels that call into a library of device code.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

use super::sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
use super::sys::CUjitInputType::{CU_JIT_INPUT_CUBIN, CU_JIT_INPUT_LIBRARY};
use super::{Context, call, sys};
use crate::error::{Error, Result};

/// Joins a relocatable cubin with a static library, into an image for the context's GPU.
pub fn link(context: &Context, cubin: &[u8], archive: &Path) -> Result<Vec<u8>> {
    context.bind()?;
    let path = CString::new(archive.as_os_str().as_bytes()).unwrap_or_default();
    let mut log = [0u8; 1024];
    let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values =
        [log.as_mut_ptr().cast::<c_void>(), ptr::without_provenance_mut(log.len() - 1)];
    let mut state = ptr::null_mut();
    // SAFETY: the options and the log outlive the linker, and the driver writes one handle.
    unsafe { call!(cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), &mut state)) }?;
    // SAFETY: the linker is alive until it is destroyed, and its image is copied before that.
    let linked = unsafe {
        let linked = complete(state, cubin, &path);
        let _ = sys::cuLinkDestroy(state);
        linked
    };
    linked.map_err(|error| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        Error::Skipped(format!(
            "the driver could not link the kernels with {} ({}): use a library and an NVRTC for \
             this GPU, of a CUDA version no newer than the driver's",
            archive.display(),
            log.lines().next().unwrap_or(&error.to_string())
        ))
    })
}

/// # Safety
/// The linker must be alive.
unsafe fn complete(state: sys::CUlinkState, cubin: &[u8], archive: &CStr) -> Result<Vec<u8>> {
    let (data, name) = (cubin.as_ptr().cast_mut().cast(), c"kernels".as_ptr());
    let (options, values) = (ptr::null_mut(), ptr::null_mut());
    let (mut image, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the driver only reads its inputs, and gives an image of the size that it writes.
    unsafe {
        call!(cuLinkAddData_v2(
            state,
            CU_JIT_INPUT_CUBIN,
            data,
            cubin.len(),
            name,
            0,
            options,
            values
        ))?;
        call!(cuLinkAddFile_v2(state, CU_JIT_INPUT_LIBRARY, archive.as_ptr(), 0, options, values))?;
        call!(cuLinkComplete(state, &mut image, &mut size))?;
        Ok(slice::from_raw_parts(image.cast(), size).to_vec())
    }
}
