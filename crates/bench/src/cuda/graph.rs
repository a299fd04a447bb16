//! CUDA graphs: work that is recorded once and launched as a whole.

use std::ptr;

use super::{Stream, call, sys};
use crate::error::Result;

pub struct Graph {
    definition: sys::CUgraph,
    executable: sys::CUgraphExec,
}

impl Graph {
    /// Records what `queue` puts on the stream, and uploads it so that no launch pays for that.
    pub fn capture(stream: &Stream, queue: impl FnOnce() -> Result<()>) -> Result<Self> {
        let raw = stream.bound()?;
        // A library's other threads may allocate meanwhile, which the global mode forbids.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamBeginCapture_v2(raw, mode)) }?;
        let queued = queue();
        let mut graph = Self { definition: ptr::null_mut(), executable: ptr::null_mut() };
        // SAFETY: the stream is capturing, and the driver writes one handle.
        queued.and(unsafe { call!(cuStreamEndCapture(raw, &mut graph.definition)) })?;
        // SAFETY: the graph and the stream are alive, and the driver writes one handle.
        unsafe {
            call!(cuGraphInstantiateWithFlags(&mut graph.executable, graph.definition, 0))?;
            call!(cuGraphUpload(graph.executable, raw))?;
        }
        stream.synchronize().map(|()| graph)
    }

    /// The stream must be of the context that the graph was captured in.
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both are alive. Whoever queued the work vouched for the memory that it uses.
        unsafe { call!(cuGraphLaunch(self.executable, stream.bound()?)) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: each handle is this value's own, or null, which the driver refuses.
        let _ = unsafe {
            (sys::cuGraphExecDestroy(self.executable), sys::cuGraphDestroy(self.definition))
        };
    }
}
