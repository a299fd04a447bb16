//! Which runs stand for a cluster as it is now.
//!
//! Each host's latest result would do if hosts stayed. Where a scheduler hands out other names every
//! night, that would count every night there ever was.

use std::collections::{HashMap, HashSet};

use fabricbench_model::{RunId, Timestamp};

use crate::stats::grouped;

/// A series' largest run is sought among so many of its latest.
const RECENT_RUNS: usize = 30;
/// Runs this close together are one sweep, as the logs of every pair of hosts are.
pub const SWEEP_MS: i64 = 12 * 60 * 60 * 1000;

/// The times between which a cluster's runs count. The end is exclusive.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Period {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// A run that holds some host's latest result of a series.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Candidate {
    pub series: String,
    pub run: RunId,
    pub at: Timestamp,
    pub hosts: u32,
}

/// For each run, the series that count. With a start, all do. Without one, a series goes back until
/// its runs have half as many hosts as its largest. A retest of a few hosts adds nothing to that.
pub fn current(candidates: &[Candidate], period: Period) -> HashMap<&RunId, HashSet<&str>> {
    let mut chosen: HashMap<_, HashSet<_>> = HashMap::new();
    for (series, mut runs) in grouped(candidates, |own| own.series.as_str()) {
        runs.sort_by_key(|own| std::cmp::Reverse(own.at));
        let most = runs.iter().take(RECENT_RUNS).map(|own| own.hosts).max().unwrap_or(0);
        let (half, mut hosts) = (most.div_ceil(2), 0);
        let mut sweeps = runs.iter().filter(|own| own.hosts >= (most / 8).max(3).min(half));
        let sweep = sweeps.find(|own| {
            hosts += own.hosts;
            hosts >= half
        });
        let start = period.since.or(sweep.map(|own| Timestamp(own.at.0.saturating_sub(SWEEP_MS))));
        for own in runs.iter().filter(|own| Some(own.at) >= start) {
            chosen.entry(&own.run).or_default().insert(series);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_is_its_last_sweep_and_the_retests_since() {
        let runs = [("old", 0, 8), ("night", 24, 8), ("rest", 25, 2), ("retest", 70, 1)];
        let runs = runs.map(|(id, hour, hosts)| Candidate {
            series: String::new(),
            run: id.into(),
            at: Timestamp(hour * 3_600_000),
            hosts,
        });
        let chosen = |since| {
            let chosen = current(&runs, Period { since, until: None });
            runs.each_ref().map(|own| chosen.contains_key(&own.run))
        };
        assert_eq!(chosen(None), [false, true, true, true]);
        assert_eq!(chosen(Some(Timestamp(0))), [true; 4]);
    }

    #[test]
    fn smaller_nights_together_replace_a_large_one() {
        let night = |(day, hosts): (i64, u32)| Candidate {
            series: String::new(),
            run: day.to_string().as_str().into(),
            at: Timestamp(day * 86_400_000),
            hosts,
        };
        let runs = [(0, 16), (1, 4), (2, 4), (3, 4)].map(night);
        let chosen = current(&runs, Period::default());
        assert_eq!(
            runs.each_ref().map(|own| chosen.contains_key(&own.run)),
            [false, false, true, true]
        );
    }
}
