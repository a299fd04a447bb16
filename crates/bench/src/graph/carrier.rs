//! What a library must do for the graph benchmarks.

use fabricbench_model::Bytes;

use super::request::Request;
use super::station::Station;
use super::steps::{Job, Step};
use crate::collective::RankReport;
use crate::error::Result;
use crate::session::Session;

/// Every rank makes the same calls in the same order.
pub trait Carrier {
    /// Whether the rows of any rank pass through an outbox and an inbox.
    fn stages(&self, request: &Request) -> bool;

    /// Gives each rank `size` bytes, which stay valid until the next call, and says where each
    /// rank's are mapped. Its own always are. The ranks succeed or fail together.
    fn reserve(
        &mut self,
        session: &Session,
        station: &Station,
        size: Bytes,
    ) -> Result<Vec<Option<u64>>>;

    /// One operation. When its steps have run, this rank's output is whole and no other rank still
    /// reads its input.
    fn steps(&mut self, job: &Job) -> Result<Vec<Step>>;

    /// Queues a barrier among the GPUs. A rank that started an operation early could deliver its
    /// rows before their receiver's clock had started.
    fn line_up(&self, station: &Station) -> Result<()>;

    /// Waits for the stream, and returns early if a peer is lost.
    fn wait(&self, station: &Station) -> Result<()>;

    fn observe(&self, request: &Request) -> RankReport;
}
