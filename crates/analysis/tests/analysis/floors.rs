use fabricbench_analysis::gate::FloorFile;
use fabricbench_analysis::{Baseline, GateOptions, GateReport};
use fabricbench_model::{Run, Verdict};

use crate::fixtures::Site;
use crate::gate::judge_with;

fn options(rest: &str) -> Result<GateOptions, String> {
    let text = format!("[[floor]]\nbenchmark = 'host-to-device'\n{rest}");
    let file: FloorFile = toml::from_str(&text).map_err(|error| error.to_string())?;
    let options = GateOptions { floors: file.floors, ..GateOptions::default() };
    options.check().map(|()| options).map_err(|error| error.0)
}

fn judged(rest: &str, baseline: &[Run]) -> GateReport {
    judge_with(&Site::new(99, 1, 3).run(), &Baseline::named(baseline), &options(rest).unwrap())
}

#[test]
fn floors_alone_judge_what_they_cover() {
    let report = judged("min_size = '8KiB'\nmin_bandwidth_gbs = 40", &[]);
    assert_eq!(report.summary, "Passed: of 3 cases, 2 above a floor, 1 not judged.");
    let report = judged("case = { size_bytes = '16KiB' }\nmax_time_us = 0.1", &[]);
    assert_eq!(report.summary, "Failed: of 3 cases, 1 below a floor, 2 not judged.");
}

#[test]
fn a_floor_fails_what_history_would_pass() {
    let baseline = Site::new(1, 1, 3).runs(10);
    assert_eq!(judged("min_bandwidth_gbs = 40", &baseline).verdict, Verdict::Pass);
    assert_eq!(judged("min_bandwidth_gbs = 60", &baseline).verdict, Verdict::Finding);
}

#[test]
fn a_floor_that_cannot_be_checked_does_not_pass() {
    for rest in ["case = { memory = 'pined' }\nmin_bandwidth_gbs = 1", "min_bus_bandwidth_gbs = 1"]
    {
        assert_eq!(judged(rest, &[]).verdict, Verdict::Inconclusive, "{rest}");
    }
}

#[test]
fn a_bad_floor_is_refused() {
    for (rest, cause) in [
        ("", "sets no limit"),
        ("min_bandwith_gbs = 4", "unknown field"),
        ("min_bandwidth_gbs = nan", "not a positive number"),
        ("max_time_us = 1\nmin_size = '2K'\nmax_size = '1K'", "covers no size"),
    ] {
        assert!(options(rest).unwrap_err().contains(cause), "{rest}");
    }
}
