//! The search for settings, on jobs with no noise. The benchmark `tuning` adds that.

use fabricbench_analysis::tuning::Tuner;
use fabricbench_model::tuning::{Outcome, Settings, Tuning, show};
use fabricbench_model::{Bytes, Fault, FaultKind, Verdict};

use crate::made_up_job::{LAUNCH, Speed, answer, request, tune};

fn steady(speed: Speed) -> Tuning {
    tune(&request(&[], 3600), speed, &mut |sizes| vec![1.0; sizes])
}

fn has(settings: &Settings, name: &str, value: &str) -> bool {
    settings.get(name).is_some_and(|own| own == value)
}

fn factor(is_so: bool, factor: f64) -> f64 {
    if is_so { factor } else { 1.0 }
}

#[test]
fn two_gains_are_combined_and_given_for_each_range() {
    let tuning = steady(&|settings, _, size| {
        let tree =
            factor(has(settings, "NCCL_ALGO", "allreduce:Tree") && size < Bytes::mib(1), 1.5);
        Ok(tree * factor(has(settings, "NCCL_BUFFSIZE", "8388608"), 1.05))
    });
    assert_eq!(show(&tuning.settings), "NCCL_ALGO=allreduce:Tree NCCL_BUFFSIZE=8388608");
    let ranges = tuning.ranges.iter().map(|own| format!("{} {:.3}", own.sizes(), own.gain.ratio));
    assert_eq!(
        Vec::from_iter(ranges),
        ["64 KiB to 256 KiB 1.575", "1 MiB to 16 MiB 1.050", "64 MiB to 1 GiB 1.050"]
    );
    let file = tuning.nccl_conf.unwrap();
    let lines = Vec::from_iter(file.lines().filter(|line| !line.starts_with('#')));
    assert_eq!(lines, ["NCCL_ALGO=allreduce:Tree", "NCCL_BUFFSIZE=8388608"]);
}

#[test]
fn with_nothing_to_gain_the_defaults_are_best_and_no_file_is_written() {
    let tuning = steady(&|settings, _, _| Ok(factor(settings.contains_key("NCCL_PROTO"), 0.5)));
    assert_eq!(
        (tuning.outcome, tuning.verdict, tuning.nccl_conf),
        (Outcome::DefaultsBest, Verdict::Pass, None)
    );
    let mut protocols = tuning.trials.iter().filter(|own| own.settings.contains_key("NCCL_PROTO"));
    assert!(protocols.clone().all(|own| own.launches == 1));
    assert!(
        !protocols.any(|own| own.settings["NCCL_PROTO"].contains(['^', '8'])),
        "LL128 is forced"
    );
}

#[test]
fn a_setting_that_crashes_or_breaks_another_collective_loses_to_the_next_best() {
    let tuning = steady(&|settings, collective, _| match settings {
        _ if has(settings, "NCCL_NTHREADS", "256") => Err("the worker crashed"),
        _ if has(settings, "NCCL_PROTO", "LL") && collective == "broadcast" => Err("no algorithm"),
        _ => Ok(factor(has(settings, "NCCL_PROTO", "LL"), 1.4)
            * factor(has(settings, "NCCL_PROTO", "LL,Simple"), 1.1)),
    });
    assert_eq!((tuning.outcome, &*show(&tuning.settings)), (Outcome::Gain, "NCCL_PROTO=LL,Simple"));
    let failures = Vec::from_iter(tuning.trials.iter().filter_map(|own| own.failure.as_deref()));
    assert_eq!(
        failures,
        ["a job could not run with it: broadcast: no algorithm", "all-reduce: the worker crashed"]
    );
}

#[test]
fn a_winner_that_was_only_lucky_is_not_confirmed() {
    let is_confirming = std::cell::Cell::new(false);
    let tuning = steady(&|settings, collective, _| {
        is_confirming.set(is_confirming.get() || collective == "broadcast");
        Ok(factor(has(settings, "NCCL_CROSS_NIC", "0") && !is_confirming.get(), 1.2))
    });
    assert_eq!(
        (tuning.outcome, tuning.pairs, &tuning.nccl_conf),
        (Outcome::DefaultsBest, 6, &None)
    );
}

#[test]
fn the_budget_holds_and_a_search_that_it_cut_short_does_not_call_the_defaults_best() {
    for budget_s in [1, 60, 200] {
        let tuning =
            tune(&request(&[], budget_s), &|_, _, _| Ok(1.0), &mut |sizes| vec![1.0; sizes]);
        assert!((LAUNCH * tuning.launches as u32).as_secs() <= budget_s.max(5));
        assert_eq!((tuning.outcome, tuning.verdict), (Outcome::Undecided, Verdict::Inconclusive));
    }
}

#[test]
fn a_round_that_lost_a_host_is_run_again_and_no_setting_loses() {
    let (mut tuner, mut rounds) = (Tuner::new(&request(&[("NCCL_BUFFSIZE", &["1024"])], 3600)), 0);
    while let Some(round) = tuner.next_round() {
        let speed: Speed = &|settings, _, _| Ok(factor(!settings.is_empty(), 1.1));
        let mut run = answer(&round.spec, speed, &mut |sizes| vec![1.0; sizes]);
        rounds += 1;
        if let Some(last) = run.measurements.pop_if(|_| rounds == 2) {
            let lost = Fault { kind: FaultKind::AgentLost, hosts: vec![], phase: None, log: None };
            run.measurements.push(last.faulted(lost, "n2 was lost"));
        }
        tuner.record(&run);
    }
    assert_eq!(tuner.answer("").outcome, Outcome::Gain);
}

/// On a real GPU whose site's buffers were too small, both changes gained about as much.
#[test]
fn more_channels_win_only_by_a_margin() {
    for (channels, winner) in [(2.675, "NCCL_BUFFSIZE=8388608"), (2.72, "NCCL_MIN_NCHANNELS=16")] {
        let tuning = steady(&|settings, _, _| {
            let buffers = factor(has(settings, "NCCL_BUFFSIZE", "8388608"), 2.67);
            Ok(buffers.max(factor(has(settings, "NCCL_MIN_NCHANNELS", "16"), channels)))
        });
        assert_eq!(show(&tuning.settings), winner);
    }
}

#[test]
fn a_winner_that_fails_in_fresh_runs_leaves_the_answer_open() {
    let is_confirming = std::cell::Cell::new(false);
    let tuning = steady(&|settings, collective, size| {
        is_confirming.set(is_confirming.get() || collective == "broadcast");
        let is_winner = settings.len() == 1 && has(settings, "NCCL_CROSS_NIC", "0");
        match is_winner && is_confirming.get() && size > Bytes::mib(1) {
            true => Err("the worker crashed"),
            false => Ok(factor(is_winner, 1.2)),
        }
    });
    assert_eq!((tuning.outcome, &tuning.nccl_conf), (Outcome::Undecided, &None), "{tuning:?}");
}
