//! Thin owners of the CUDA driver's objects, over cudarc's bindings. Each frees what it owns, and
//! makes its own context current before it calls the driver.
//!
//! cudarc's safe types would change what is measured. Their buffers come from the stream-ordered
//! memory pool, which `cuCtxEnablePeerAccess` does not share, and by default carry events that add
//! waits to streams. They also lack calls that we need, such as registering host memory.

mod context;
mod device;
mod graph;
mod link;
mod memory;
mod module;
mod stream;

use cudarc::driver::result::{self, DriverError};
pub use cudarc::driver::sys;

pub use self::context::Context;
pub use self::device::Device;
pub use self::graph::Graph;
pub use self::link::link;
pub use self::memory::{DeviceMemory, PinnedMemory, Registration, too_little_memory};
pub use self::module::{Function, Launch, Module};
pub use self::stream::{Event, Stream};
use crate::error::{Error, Result};

/// Calls a function of the driver, and turns its status into a [`Result`] that names it. The
/// caller gives the `unsafe` block and its reason.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::check(stringify!($function), $crate::cuda::sys::$function($($argument),*))
    };
}
pub(crate) use call;

/// The driver must have been loaded, by [`Device::all`].
pub fn check(function: &str, status: sys::CUresult) -> Result<()> {
    status.result().map_err(failed(function))
}

/// Explains an error of cudarc's, which does not say what function gave it.
fn failed(function: &str) -> impl FnOnce(DriverError) -> Error {
    move |error| {
        let (status, meaning) =
            (error.0, error.error_string().unwrap_or_default().to_string_lossy());
        let function = function.trim_end_matches("_v2");
        let cause = format!("{function} failed: {meaning} ({})", status as u32);
        match status {
            sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                Error::Skipped(format!("{cause}. Choose a smaller size, or free some memory"))
            }
            _ => Error::Library(format!(
                "{cause}. Look for Xid errors in the kernel's log (`dmesg`)"
            )),
        }
    }
}
