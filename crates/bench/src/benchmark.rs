//! What a benchmark is, and the list of them.

use fabricbench_model::{Catalog, Descriptor, Measurement, PlannedCase};

use crate::error::Result;
use crate::session::Session;
use crate::{collective, graph, host_copy, presets, tcp};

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

pub fn all() -> Vec<Box<dyn Benchmark>> {
    let mut all: Vec<Box<dyn Benchmark>> = vec![Box::new(host_copy::HostCopy)];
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
