//! The tcp benchmarks.

use crate::benchmark::Benchmark;

pub fn benchmarks() -> Vec<Box<dyn Benchmark>> {
    Vec::new()
}
