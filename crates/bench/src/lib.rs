//! The measuring harness, the benchmarks and their back ends.
