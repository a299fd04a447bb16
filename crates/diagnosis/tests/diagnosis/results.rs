//! Results as imports give them: no inventory, and sometimes no names.

use fabricbench_diagnosis::{Context, HostStatus, Ratings, diagnose};
use fabricbench_model::{
    Bandwidth, Bytes, Case, Flag, GpuRef, Measurement, Micros, Origin, Outcome, Placement, Run,
    RunInfo, RunState, case, observed,
};

use super::*;

fn run(id: &str, measurements: Vec<Measurement>) -> Run {
    Run {
        measurements,
        ..Run::new(RunInfo::new(id.into(), RunState::Complete, Origin::native(false)))
    }
}

/// The rate, moved by up to 1% in a way that depends on the place.
fn result(benchmark: &str, placement: Placement, rate: f64, place: u32) -> Measurement {
    let case = Case::new().with(case::SIZE_BYTES, Bytes::gib(1));
    let rate = Bandwidth(rate * (1.0 + 0.01 * f64::from(place * 37 + 11).sin()));
    Measurement { bandwidth_gbs: Some(rate), ..Measurement::new(benchmark, case, placement) }
}

fn on_gpus(indices: &[u32]) -> Placement {
    Placement {
        gpus: indices.iter().map(|index| GpuRef { index: *index, ..GpuRef::default() }).collect(),
        ..Placement::default()
    }
}

fn matrix(gpus: u32, rate: impl Fn(u32, u32) -> f64) -> Diagnosis {
    let cells = (0..gpus)
        .flat_map(|from| (0..gpus).map(move |to| (from, to)))
        .filter(|(from, to)| from != to);
    let cells = cells
        .map(|(from, to)| result("peer-copy", on_gpus(&[from, to]), rate(from, to), from * 9 + to));
    judged(cells.collect())
}

fn pair((a, b): (u32, u32), rate: f64) -> Measurement {
    let placement =
        Placement { hosts: vec![format!("n{a}"), format!("n{b}")], ..Placement::default() };
    result("all-reduce", placement, rate, a * 9 + b)
}

fn all_pairs(hosts: u32, rate: impl Fn(u32, u32) -> f64) -> Vec<Measurement> {
    (0..hosts)
        .flat_map(|a| (a + 1..hosts).map(move |b| (a, b)))
        .map(|(a, b)| pair((a, b), rate(a, b)))
        .collect()
}

fn judged(measurements: Vec<Measurement>) -> Diagnosis {
    diagnose(&[&run("now", measurements)], &Context::default())
}

/// Nothing stands out. With no GPU named, only the rating keeps the host from being cleared.
#[track_caller]
fn check_even(diagnosis: &Diagnosis) {
    check(diagnosis, 3, &[]);
    assert!(diagnosis.hosts[0].reason.as_ref().unwrap().contains("do not name the GPUs"));
    assert!(diagnosis.notes.iter().all(|note| note.contains("tiers")), "{diagnosis:#?}");
}

/// The rate of a pair, held to `cap` if `part` is in it.
fn capped(part: u32, cap: f64, rate: impl Fn(u32, u32) -> f64) -> impl Fn(u32, u32) -> f64 {
    move |a, b| if a == part || b == part { rate(a, b).min(cap) } else { rate(a, b) }
}

fn blocks(size: u32, inside: f64, across: f64) -> impl Fn(u32, u32) -> f64 + Copy {
    move |a, b| if a / size == b / size { inside } else { across }
}

#[test]
fn one_slow_gpu_is_one_finding() {
    check_even(&matrix(8, |_, _| 370.0));
    check(&matrix(8, capped(3, 330.0, |_, _| 370.0)), 1, &["gpu 3"]);
    check(&matrix(4, capped(0, 12.0, |_, _| 25.0)), 1, &["gpu 0"]);
    check(&matrix(8, capped(1, 100.0, capped(6, 200.0, |_, _| 370.0))), 1, &["gpu 1", "gpu 6"]);
    let sending = matrix(8, |from, _| if from == 5 { 200.0 } else { 370.0 });
    check(&sending, 1, &["gpu 5"]);
    assert!(sending.findings[0].summary.contains("when sending"));
}

#[test]
fn one_slow_link_blames_neither_gpu() {
    check(&matrix(8, |a, b| if a + b == 7 && a * b == 10 { 180.0 } else { 370.0 }), 1, &["link"]);
    check(&matrix(4, |a, b| if a + b == 1 { 10.0 } else { 25.0 }), 1, &["link"]);
}

#[test]
fn uneven_designs_are_no_fault() {
    let three_tiers =
        |a: u32, b: u32| if a / 2 == b / 2 { 270.0 } else { blocks(4, 24.0, 17.0)(a, b) };
    let cube_mesh = |a: u32, b: u32| match a ^ b {
        1 | 4 => 48.0,
        2 | 3 => 24.0,
        _ => 9.0,
    };
    check_even(&matrix(8, blocks(2, 270.0, 22.0)));
    check_even(&matrix(4, blocks(2, 270.0, 22.0)));
    check_even(&matrix(8, blocks(4, 26.0, 19.0)));
    check_even(&matrix(8, three_tiers));
    check_even(&matrix(8, cube_mesh));
    check(&judged(all_pairs(8, blocks(4, 46.0, 30.0))), 0, &[]);
    check(&judged(all_pairs(8, blocks(6, 46.0, 30.0))), 0, &[]);
    // One bridge among four GPUs looks just like two slow GPUs.
    check(&matrix(4, |a, b| if a + b == 1 { 270.0 } else { 22.0 }), 3, &[]);
}

#[test]
fn a_fault_shows_through_an_uneven_design() {
    let bridged = blocks(2, 270.0, 22.0);
    let slow_pcie =
        |a: u32, b: u32| if a / 2 == b / 2 { 270.0 } else { capped(3, 6.0, bridged)(a, b) };
    check(&matrix(8, slow_pcie), 1, &["gpu 3"]);
    check(&matrix(8, capped(3, 6.0, bridged)), 1, &["gpu 3"]);
    check(&matrix(8, capped(6, 10.0, blocks(4, 26.0, 19.0))), 1, &["gpu 6"]);
    check(&matrix(8, |a, b| if a + b == 1 { 140.0 } else { bridged(a, b) }), 1, &["link"]);
    check(&matrix(8, |a, b| if a + b == 1 { 22.0 } else { bridged(a, b) }), 1, &["undetermined"]);
    check(&judged(all_pairs(8, capped(2, 40.0, blocks(4, 46.0, 30.0)))), 1, &["host n2"]);
    check(&judged(all_pairs(8, capped(2, 15.0, blocks(4, 46.0, 30.0)))), 1, &["host n2"]);
}

#[test]
fn mixed_gpu_models_are_judged_apart() {
    let mut cluster = cluster(PCIE4, 1, &[]);
    let spec =
        fabricbench_model::Spec { benchmarks: vec!["device-copy".into()], ..Default::default() };
    let mut run = cluster.answer(&spec).unwrap();
    let of_last = run.measurements.iter_mut().filter(|own| own.placement.gpus[0].index == 3);
    of_last.for_each(|own| own.bandwidth_gbs.as_mut().unwrap().0 *= 0.6);
    check(&diagnose(&[&run], &Context::default()), 1, &["gpu node01 3"]);
    run.hosts[0].inventory.as_mut().unwrap().gpus[3].model = Some("A smaller GPU".into());
    check(&diagnose(&[&run], &Context::default()), 0, &[]);
}

#[test]
fn a_slow_hosts_partners_are_not_blamed() {
    let diagnosis = judged(all_pairs(6, capped(4, 41.4, |_, _| 46.0)));
    check(&diagnosis, 1, &["host n4"]);
    assert_eq!(diagnosis.cleared_hosts, "n[0-3,5]");
    let ring = (0..8).map(|a| pair((a, (a + 1) % 8), capped(4, 20.0, |_, _| 46.0)(a, (a + 1) % 8)));
    check(&judged(ring.collect()), 1, &["host n4"]);
    let star = (1..8).map(|b| pair((0, b), if b == 5 { 20.0 } else { 46.0 }));
    check(&judged(star.collect()), 1, &["host n5"]);
    let half = all_pairs(8, |a, b| if a % 2 + b % 2 > 0 { 30.0 } else { 46.0 });
    check(&judged(half), 1, &["host n1", "host n3", "host n5", "host n7"]);
}

#[test]
fn what_cannot_be_told_apart_is_undetermined() {
    let once = |rates: [f64; 4]| {
        judged((0..).zip(rates).map(|(at, rate)| pair((2 * at, 2 * at + 1), rate)).collect())
    };
    let diagnosis = once([46.0, 23.0, 46.0, 46.0]);
    check(&diagnosis, 1, &["undetermined n[2-3]"]);
    assert_eq!(diagnosis.list(HostStatus::Suspect), "n[2-3]");
    assert_eq!(once([48.0, 20.0, 12.0, 30.0]).verdict.exit_code(), 1);
    check(&judged(vec![pair((0, 1), 46.0)]), 3, &[]);
    check(&judged(Vec::new()), 3, &[]);
}

#[test]
fn a_slow_majority_does_not_pass() {
    let diagnosis = judged(all_pairs(8, |a, b| if a + b == 1 { 46.0 } else { 20.0 }));
    check(&diagnosis, 3, &[]);
    assert_eq!(diagnosis.cleared_hosts, "");
}

#[test]
fn a_declared_rate_or_history_catches_uniform_slowness() {
    let now = run("now", all_pairs(4, |_, _| 20.0));
    check(&diagnose(&[&now], &Context::default()), 0, &[]);
    let ratings = Ratings { nic_gbs: Some(Bandwidth(50.0)), ..Ratings::default() };
    check(&diagnose(&[&now], &Context { ratings, ..Context::default() }), 1, &["group n[0-3]"]);

    let mut earlier: Vec<Run> = ["a", "b", "c"].map(|id| run(id, all_pairs(4, |_, _| 24.0))).into();
    let with = |earlier: &[Run]| {
        diagnose(&[&now], &Context { history: earlier.iter().collect(), ..Context::default() })
    };
    check(&with(&earlier), 1, &["group n[0-3]"]);
    assert!(with(&earlier).findings[0].summary.contains("used to reach"));
    earlier.iter_mut().for_each(|run| run.info.origin = Origin::native(true));
    check(&with(&earlier), 0, &[]);
}

#[test]
fn a_sweep_is_judged_at_its_large_end() {
    let small = all_pairs(5, |a, b| f64::from(1 + a * b)).into_iter();
    let small = small.map(|measurement| Measurement {
        case: Case::new().with(case::SIZE_BYTES, 4096),
        ..measurement
    });
    check(&judged(small.chain(all_pairs(5, |_, _| 46.0)).collect()), 0, &[]);
}

#[test]
fn results_that_test_no_link_clear_nobody() {
    for flag in [Flag::SharedGpu, Flag::SingleRank] {
        let flagged = all_pairs(4, |_, _| 1.0)
            .into_iter()
            .map(|measurement| Measurement { flags: [flag].into(), ..measurement });
        check(&judged(flagged.collect()), 3, &[]);
    }
}

#[test]
fn a_median_hides_no_stalls_errors_or_wrong_data() {
    let with = |change: &dyn Fn(&mut Measurement)| {
        let mut results = all_pairs(5, |_, _| 46.0);
        for measurement in &mut results {
            measurement.time_us = Some(Micros(100.0));
            measurement.observed.set(observed::WORST_INTERVAL_US, 110.0);
            if measurement.placement.hosts.contains(&"n2".to_owned()) {
                change(measurement);
            }
        }
        judged(results)
    };
    check(
        &with(&|measurement| measurement.observed.set(observed::WORST_INTERVAL_US, 900.0)),
        1,
        &["host n2"],
    );
    check(&with(&|measurement| measurement.observed.set(observed::STALLS, 12)), 1, &["host n2"]);
    check(
        &with(&|measurement| {
            measurement.observed.set(observed::Key::new("errors.symbol_error"), 3)
        }),
        0,
        &[],
    );
    let flapping =
        with(&|measurement| measurement.observed.set(observed::Key::new("errors.link_downed"), 2));
    check(&flapping, 1, &["host n2"]);
    assert_eq!(
        flapping.findings[0].cause.as_deref(),
        Some("error counters grew: link_downed by 8")
    );
    check(&with(&|measurement| measurement.outcome = Outcome::WrongData), 1, &["host n2"]);
    let lone = pair((0, 1), 46.0).ended(Outcome::WrongData, "3 wrong values");
    check(&judged(vec![lone]), 1, &["undetermined n[0-1]"]);
}

#[test]
fn an_odd_version_is_offered_only_where_the_peers_differ() {
    let cause = |version_of_n1: &str| {
        let mut results = all_pairs(5, capped(1, 20.0, |_, _| 46.0));
        for measurement in &mut results {
            let odd = measurement.placement.hosts.contains(&"n1".to_owned());
            measurement
                .observed
                .set(observed::NCCL_VERSION, if odd { version_of_n1 } else { "2.28.3" });
        }
        judged(results).findings.remove(0).cause
    };
    assert_eq!(cause("2.28.3"), None);
    assert_eq!(cause("2.18.1").unwrap(), "its NCCL is 2.18.1 where its peers have 2.28.3");
}

#[test]
fn causes_between_gpus_need_a_difference_from_the_peers() {
    let cause = |change: &dyn Fn(&mut Run)| {
        let spec =
            fabricbench_model::Spec { benchmarks: vec!["peer-copy".into()], ..Default::default() };
        let mut run = cluster(PCIE4, 4, &[]).answer(&spec).unwrap();
        run.measurements[..12]
            .iter_mut()
            .for_each(|measurement| measurement.bandwidth_gbs = Some(Bandwidth(8.0)));
        run.hosts
            .iter_mut()
            .for_each(|host| host.inventory.as_mut().unwrap().system.set("acs_bridges", 0));
        change(&mut run);
        let mut diagnosis = diagnose(&[&run], &Context::default());
        check(&diagnosis, 1, &["host node01"]);
        diagnosis.findings.remove(0).cause.unwrap_or_default()
    };
    let acs = |run: &mut Run, hosts| {
        run.hosts
            .iter_mut()
            .take(hosts)
            .for_each(|host| host.inventory.as_mut().unwrap().system.set("acs_bridges", 4))
    };
    assert!(cause(&|run| acs(run, 1)).starts_with("ACS"));
    assert_eq!(cause(&|run| acs(run, 4)), "");
    let slow = |run: &mut Run, change: fn(&mut Measurement)| {
        run.measurements[..12].iter_mut().for_each(change)
    };
    assert!(
        cause(&|run| slow(run, |measurement| measurement
            .observed
            .set(observed::PEER_ACCESS, false)))
        .starts_with("peer access was off")
    );
    assert!(
        cause(&|run| slow(run, |measurement| measurement.flags.extend([Flag::Disturbed])))
            .starts_with("another process")
    );
}

#[test]
fn logs_with_one_gpu_on_each_host_name_the_host() {
    let mut results = all_pairs(5, capped(3, 20.0, |_, _| 46.0));
    for measurement in &mut results {
        let gpu = |host: &String| GpuRef { host: host.clone(), ..GpuRef::default() };
        measurement.placement.gpus = measurement.placement.hosts.iter().map(gpu).collect();
    }
    check(&judged(results), 1, &["host n3"]);
}

#[test]
fn a_wider_test_does_not_widen_a_finding() {
    let text = "benchmarks = ['host-to-device', 'all-reduce']\ngroups = ['4']";
    let faults = [(2, narrow(3))];
    let mut racks = cluster(NVLINK8, 8, &faults).with_switches(4);
    let mut run = racks.answer(&toml::from_str(text).unwrap()).unwrap();
    check(&diagnose(&[&run], &Context::default()), 1, &["gpu node03 3"]);
    run.measurements.retain(|measurement| measurement.benchmark == "all-reduce");
    check(&diagnose(&[&run], &Context::default()), 1, &["host node03"]);
    run.hosts.iter_mut().for_each(|host| host.inventory = None);
    check(&diagnose(&[&run], &Context::default()), 1, &["undetermined node[01-04]"]);

    let copy = |gpus: &[u32]| result("peer-copy", on_gpus(gpus), 25.0, 0);
    let mut results = vec![copy(&[0, 2]), copy(&[1, 2]), copy(&[2, 1]), copy(&[1, 0])];
    let ring = result("peer-pattern", on_gpus(&[0, 1, 2]), 75.0, 0);
    results.extend(
        [ring, copy(&[0, 1])].map(|measurement| measurement.ended(Outcome::WrongData, "byte 5")),
    );
    check(&judged(results), 1, &["link"]);
}

#[test]
fn a_cold_first_result_accuses_no_gpu() {
    let rates = [70.0, 407.0, 407.0, 407.0, 407.0, 407.0, 407.0, 407.0];
    let twice =
        (0..).zip(rates).map(|(at, rate)| result("device-copy", on_gpus(&[at % 4]), rate, at));
    let diagnosis = judged(twice.collect());
    check(&diagnosis, 0, &[]);
    assert!(diagnosis.notes.iter().any(|note| note.contains("slow only once")));
}

#[test]
fn a_latency_accuses_only_when_it_doubles_and_never_clears() {
    use fabricbench_model::*;
    let with_gpu_3_at = |nanoseconds: f64| {
        let chase = |index: u32| {
            let gpus = vec![GpuRef { host: "a".into(), index, ..GpuRef::default() }];
            let case = Case::new().with(case::SIZE_BYTES, Bytes::mib(2)).with(case::TARGET, "host");
            let time = if index == 3 { nanoseconds } else { 640.0 + f64::from(index) };
            let placement = Placement { gpus, ..Placement::on_host("a") };
            Measurement {
                time_us: Some(Micros(time / 1e3)),
                ..Measurement::new("memory-latency", case, placement)
            }
        };
        let info = RunInfo::new("r".into(), RunState::Complete, Origin::native(false));
        let run = Run { measurements: (0..8).map(chase).collect(), ..Run::new(info) };
        fabricbench_diagnosis::diagnose(&[&run], &Default::default())
    };
    let far_socket = with_gpu_3_at(1000.0);
    assert_eq!((far_socket.verdict, far_socket.findings.len()), (Verdict::Inconclusive, 0));
    let [finding] = &with_gpu_3_at(2500.0).findings[..] else { panic!("one finding") };
    assert_eq!(
        finding.summary,
        "GPU 3 on a takes 2.500 µs in memory-latency where its peers take 644.0 ns"
    );
}

/// One copy on each host, of which the first is slow if `is_slow`. A host is its id and its name.
fn of_hosts(cluster: &str, hosts: [(Option<&str>, &str); 4], is_slow: bool) -> Run {
    let copy = |(place, (_, name)): (u32, (Option<&str>, &str))| {
        let placement = Placement { hosts: vec![name.into()], ..Placement::default() };
        result("host-copy", placement, if is_slow && place == 0 { 20.0 } else { 50.0 }, place)
    };
    let mut run = run(cluster, (0..).zip(hosts).map(copy).collect());
    run.info.tags.cluster = Some(cluster.into());
    run.hosts = Vec::from(hosts.map(|(id, name)| fabricbench_model::RunHost {
        name: name.into(),
        enrolled_as: id.map(Into::into),
        ..Default::default()
    }));
    run
}

#[test]
fn namesakes_stay_apart_and_a_renamed_host_stays_one() {
    let names = ["a", "b", "c", "d"].map(|name| (None, name));
    let (east, west) = (of_hosts("east", names, true), of_hosts("west", names, false));
    check(&diagnose(&[&east, &west, &west], &Context::default()), 1, &["host east/a"]);

    let as_named = |first, second| {
        of_hosts("east", [(Some("1"), first), (Some("2"), second), names[2], names[3]], true)
    };
    check(
        &diagnose(&[&as_named("a", "b"), &as_named("b", "a")], &Context::default()),
        1,
        &["host b"],
    );
}

#[test]
fn a_result_that_is_ok_without_its_figure_clears_nothing() {
    let mut run = of_hosts("east", ["a", "b", "c", "d"].map(|name| (None, name)), false);
    let mut blank = run.measurements[0].clone();
    (blank.benchmark, blank.bandwidth_gbs) = ("disk-read".into(), None);
    run.measurements.push(blank);
    let diagnosis = diagnose(&[&run], &Context::default());
    assert_eq!(diagnosis.hosts[0].reason.as_deref(), Some("disk-read gave no bandwidth"));
}

#[test]
fn congestion_that_is_spread_over_many_pairs_names_no_host() {
    let congested = [(0, 4), (4, 6), (4, 9), (1, 3), (2, 7), (5, 8), (10, 12), (11, 15), (13, 14)];
    let rate = |a, b| if congested.contains(&(a, b)) { 4.0 } else { 46.0 };
    assert_eq!(judged(all_pairs(17, rate)).faulty_hosts, "");
    let flaky = |a, b| if b == 16 && a % 2 == 0 { 4.0 } else { rate(a, b) };
    assert_eq!(judged(all_pairs(17, flaky)).faulty_hosts, "n16");
}

#[test]
fn split_groups_accuse_a_network_only_if_they_cross_it() {
    let findings = |hosts_in_a_group: u32| {
        let mut results = all_pairs(6, capped(4, 20.0, |_, _| 48.0));
        for result in &mut results {
            result.case.set(case::GROUPS, 2);
            result.case.set(case::HOSTS, hosts_in_a_group);
        }
        judged(results).findings.len()
    };
    assert_eq!([1, 2].map(findings), [0, 1]);
}
