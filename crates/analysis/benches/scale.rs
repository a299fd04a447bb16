//! How the time to compare and to gate grows with the cluster.
//!
//! `cargo bench -p fabricbench-analysis --bench scale`. Each host has 8 GPUs and 12 sizes.

#[path = "../tests/analysis/fixtures.rs"]
mod fixtures;

use std::time::Instant;

use fabricbench_analysis::{Baseline, GateOptions, Matching, Side, compare, gate};
use fixtures::{Site, scale};

const BASELINE_RUNS: usize = 5;

fn main() {
    println!("| Hosts | Measurements a run | Compare 2 runs | Gate against {BASELINE_RUNS} runs |");
    println!("| --- | --- | --- | --- |");
    for hosts in [64, 256, 1024] {
        let mut site = Site::new(0, 8, 12);
        site.hosts = (0..hosts).map(|host| format!("node{host:04}")).collect();
        let (past, mut candidate) = (site.runs(BASELINE_RUNS), site.run());
        scale(&mut candidate.measurements[0], 0.5);
        let (matching, options) = (Matching::default(), GateOptions::default());

        let start = Instant::now();
        let sides = [Side::run("old", &past[0]), Side::run("new", &candidate)];
        let comparison = compare(&sides, &matching).expect("two sides");
        let compared = start.elapsed();
        let report =
            gate(&candidate, &Baseline::named(&past), &options, &matching).expect("defaults");
        let gated = start.elapsed() - compared;

        assert_eq!(comparison.rows.len(), 8 * 12);
        assert_eq!(report.cases[0].place, "node0000 GPU 0");
        let count = candidate.measurements.len();
        println!("| {hosts} | {count} | {compared:.0?} | {gated:.1?} |");
    }
}
