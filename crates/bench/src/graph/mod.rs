//! The graph benchmarks.

use fabricbench_model::Preset;

use crate::benchmark::Benchmark;

pub fn benchmarks() -> Vec<Box<dyn Benchmark>> {
    Vec::new()
}

pub fn presets() -> Vec<Preset> {
    Vec::new()
}
