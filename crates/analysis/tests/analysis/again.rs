use fabricbench_analysis::gate::{
    GateStatus, alternation, confirm, confirmation_spec, gate_environments,
};
use fabricbench_analysis::{Baseline, GateOptions, Matching};
use fabricbench_model::{Bytes, Outcome, Run, Spec, Verdict};

use crate::fixtures::Site;
use crate::gate::{judge, slowed};

#[test]
fn a_repeat_confirms_or_clears_a_loss() {
    let mut site = Site::new(1, 2, 8);
    let baseline = site.runs(12);
    for (cases, speed) in [(3..4, 0.8), (0..8, 0.95)] {
        let candidate = slowed(site.run(), cases.clone(), speed);
        let after = |repeat: Run| {
            let (baseline, options) = (Baseline::named(&baseline), GateOptions::default());
            let report = confirm(&candidate, &[&repeat], &baseline, &options, &Matching::default());
            report.map(|report| (report.verdict, report.cases[0].status)).unwrap()
        };
        let regressed = (Verdict::Finding, GateStatus::Regressed);
        assert_eq!(after(site.run()), (Verdict::Pass, GateStatus::Cleared));
        assert_eq!(after(slowed(site.run(), cases, speed)), regressed);
        assert_eq!(after(Run { measurements: Vec::new(), ..site.run() }), regressed);
        let mut wrong = site.run();
        wrong.measurements[15].outcome = Outcome::WrongData;
        assert_eq!(after(wrong).0, Verdict::Finding);
    }
}

#[test]
fn only_what_is_in_doubt_is_measured_again() {
    let mut site = Site::new(2, 1, 8);
    site.hosts.push("node2".into());
    let baseline = site.runs(12);
    let mut candidate = slowed(site.run(), 9..10, 0.8);
    let report = judge(&candidate, &baseline);
    assert_eq!(confirmation_spec(&report, &candidate), None);

    candidate.spec = Some(Spec { benchmarks: vec!["host-to-device".into()], ..Spec::default() });
    let spec = confirmation_spec(&report, &candidate).unwrap();
    assert_eq!((spec.hosts.names, spec.options.sizes), (vec!["node2".into()], vec![Bytes::kib(8)]));
    assert_eq!(confirmation_spec(&judge(&site.run(), &baseline), &candidate), None);

    candidate.spec = Some(Spec { benchmarks: vec!["node".into()], ..Spec::default() });
    let spec = confirmation_spec(&report, &candidate).unwrap();
    assert_eq!((spec.hosts.names.len(), spec.options.sizes), (2, vec![]));
}

#[test]
fn a_replayed_step_is_measured_again_whole() {
    let mut site = Site::new(2, 1, 8);
    let mut runs = site.runs(12);
    runs.push(slowed(site.run(), 3..4, 0.8));
    runs.iter_mut().for_each(|run| run.measurements[7].benchmark = "replay".into());
    let mut candidate = runs.pop().unwrap();
    candidate.spec = Some(Spec { benchmarks: vec!["replay".into()], ..Spec::default() });
    let spec = confirmation_spec(&judge(&candidate, &runs), &candidate).unwrap();
    assert_eq!((spec.benchmarks, spec.options.sizes), (vec!["replay".into()], vec![]));
}

#[test]
fn alternated_environments_need_no_history() {
    let verdict = |rounds, speed: f64, keep: usize| {
        let mut site = Site::new(3, 1, 8);
        let turn = |spec: Spec| {
            let environment = spec.options.environments.first().cloned();
            let mut run = site.run();
            if environment.is_some() {
                run = slowed(run, 0..8, speed);
                run.measurements.truncate(keep);
            }
            run.measurements.iter_mut().for_each(|m| m.placement.environment = environment.clone());
            Run { spec: Some(spec), ..run }
        };
        let specs = alternation(&Spec::default(), "system", "new", rounds);
        let runs: Vec<Run> = specs.into_iter().map(turn).collect();
        let (runs, options) = (runs.iter().collect::<Vec<_>>(), GateOptions::default());
        gate_environments(&runs, "system", "new", &options, &Matching::default()).unwrap().verdict
    };
    assert_eq!(verdict(5, 1.0, 8), Verdict::Pass);
    assert_eq!(verdict(5, 0.95, 8), Verdict::Finding);
    assert_eq!(verdict(5, 1.0, 7), Verdict::Inconclusive);
    assert_eq!(verdict(5, 1.0, 0), Verdict::Inconclusive);
    assert_eq!(verdict(1, 1.0, 8), Verdict::Inconclusive);
}
