//! Rough times, for the estimate that users see and for default deadlines.

use std::collections::HashMap;

use fabricbench_model::{Bytes, HostId, Sampling, Task, Variant};

/// What any operation costs, however small.
const LATENCY_S: f64 = 20e-6;
/// The rate of filling and checking buffers.
const VERIFY_GBS: f64 = 20.0;
const ADAPTIVE_SAMPLES: f64 = 10.0;
const SHORTEST_CASE_S: f64 = 0.02;
const BASE_DEADLINE_S: f64 = 120.0;
/// A deadline must let a link that is this many times slower than usual show its figure.
const SLOWDOWN: f64 = 50.0;

/// How long a task's workers take to start.
pub fn start_seconds(variant: &Variant, task: &Task) -> f64 {
    let contexts = task.ranks.first().map_or(0, |rank| rank.gpus.len());
    let libraries = if variant.libraries.is_empty() { 0.0 } else { 3.0 };
    0.05 + 0.4 * contexts as f64 + libraries
}

/// How long a case takes, less any sustained traffic.
pub fn case_seconds(variant: &Variant, size: Option<Bytes>, sampling: &Sampling) -> f64 {
    let gigabytes = size.unwrap_or(Bytes::mib(64)).0 as f64 / 1e9;
    let operation = LATENCY_S + gigabytes / variant.typical_gbs.max(1e-3);
    let samples = sampling.samples.map_or(ADAPTIVE_SAMPLES, f64::from);
    let operations = f64::from(sampling.warmup.unwrap_or(2))
        + samples * f64::from(sampling.iterations.unwrap_or(1));
    (operations * operation + gigabytes / VERIFY_GBS).max(SHORTEST_CASE_S)
}

/// The deadline of a case that is expected to take `seconds` and spans `ranks` ranks.
pub fn deadline_s(given: Option<u64>, seconds: f64, ranks: usize, sampling: &Sampling) -> u64 {
    let budget = sampling.budget_ms.unwrap_or(0) as f64 / 1e3;
    let default = BASE_DEADLINE_S + budget + SLOWDOWN * seconds + ranks as f64 / 16.0;
    let default = default.min(f64::from(u32::MAX)) as u64;
    given.unwrap_or(default) + sampling.duration_s.unwrap_or(0)
}

/// When the last of `tasks` ends, given how long each takes. Their stages must not fall.
pub fn run_seconds(tasks: &[(Task, f64)]) -> f64 {
    let stage_seconds = |stage: &[(Task, f64)]| {
        let mut free_at: HashMap<&HostId, f64> = HashMap::new();
        for (task, seconds) in stage {
            let hosts = || task.ranks.iter().map(|rank| &rank.host);
            let start = hosts().filter_map(|host| free_at.get(host).copied()).fold(0.0, f64::max);
            free_at.extend(hosts().map(|host| (host, start + seconds)));
        }
        free_at.into_values().fold(0.0, f64::max)
    };
    tasks.chunk_by(|a, b| a.0.stage == b.0.stage).map(stage_seconds).fold(0.0, |a, b| a + b)
}
