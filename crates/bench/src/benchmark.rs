//! What a benchmark is, and the list of them.

use fabricbench_model::{Bytes, Catalog, Descriptor, Measurement, PlannedCase, case, observed};

use crate::disk::Disk;
use crate::error::Result;
use crate::host_copy::HostCopy;
use crate::session::Session;
use crate::{collective, copies, graph, presets, tcp};

pub trait Benchmark {
    fn descriptor(&self) -> Descriptor;

    /// Sets up a [`crate::harness::Probe`], hands it to [`crate::harness::measure`], and adds the
    /// bandwidth and observations to `result`. Every rank calls it; rank 0's result is reported.
    /// On an error, the figures are dropped and the observations kept.
    fn measure(
        &self,
        session: &Session,
        case: &PlannedCase,
        result: &mut Measurement,
    ) -> Result<()>;
}

/// Puts the size that is really moved in the case, and keeps the requested one if it differs.
pub fn set_actual_size(result: &mut Measurement, actual: Bytes) {
    let requested = result.case.size().filter(|requested| *requested != actual);
    result.observed.set_known(observed::REQUESTED_SIZE_BYTES, requested);
    result.case.set(case::SIZE_BYTES, actual);
}

pub fn all() -> Vec<Box<dyn Benchmark>> {
    let mut all = copies::benchmarks();
    all.push(Box::new(HostCopy));
    all.push(Box::new(Disk::Read));
    all.push(Box::new(Disk::Write));
    all.extend(tcp::benchmarks());
    all.extend(collective::benchmarks());
    all.extend(graph::benchmarks());
    all
}

/// Every benchmark and preset of this release.
pub fn catalog() -> Catalog {
    Catalog {
        benchmarks: all().iter().map(|benchmark| benchmark.descriptor()).collect(),
        presets: [presets::all(), collective::presets(), graph::presets()].concat(),
    }
}
