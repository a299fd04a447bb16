//! The spec that asks again for what failed in a run.

use std::collections::{BTreeSet, HashSet};

use fabricbench_analysis::stats::grouped;
use fabricbench_diagnosis::tracking;
use fabricbench_model::case::Traffic;
use fabricbench_model::observed::REQUESTED_SIZE_BYTES;
use fabricbench_model::{
    Bytes, Catalog, Descriptor, HostSelector, Layout, Measurement, Options, Outcome, Run, Spec,
    Split, Step, case, settings,
};

/// Each case that failed or moved wrong data, in its own place, if its hosts are `online`. Absent if
/// there is none that `catalog` describes.
pub fn failures(run: &Run, catalog: &Catalog, online: &HashSet<String>) -> Option<Spec> {
    let asked = run.spec.as_ref()?;
    let failed = run.measurements.iter().filter(|measurement| {
        matches!(measurement.outcome, Outcome::Failed | Outcome::WrongData)
            && measurement.placement.hosts.iter().all(|host| online.contains(host))
    });
    // Only a whole step gives its total.
    if asked.workload.is_some() {
        return failed.clone().next().map(|_| asked.clone());
    }
    let hosts: BTreeSet<&String> =
        failed.clone().flat_map(|measurement| &measurement.placement.hosts).collect();
    fn test(measurement: &Measurement) -> impl std::hash::Hash + Eq + Clone {
        let place = &measurement.placement;
        let setup = (&place.environment, &place.scratch);
        (&measurement.benchmark, measurement.case.curve(), setup, devices(measurement))
    }
    // A step is a product, so it holds only the places that failed at the same sizes.
    let in_one_place =
        grouped(failed, |measurement| (test(measurement), &measurement.placement.hosts));
    let alike = grouped(in_one_place, |((test, _), cases)| {
        (test.clone(), BTreeSet::from_iter(cases.iter().map(|measurement| &measurement.case)))
    });
    let alike = alike.into_iter().map(|(key, places)| {
        (key, Vec::from_iter(places.into_iter().flat_map(|(_, cases)| cases)))
    });
    let step = |(_, cases): (_, Vec<&Measurement>)| {
        let benchmark = cases[0].benchmark.clone();
        Some(Step {
            options: options(catalog.benchmark(&benchmark)?, &cases, &asked.options),
            benchmark,
        })
    };
    let steps: Vec<Step> = alike.filter_map(step).collect();
    let Options { devices, sampling, .. } = asked.options.clone();
    (!steps.is_empty()).then(|| Spec {
        benchmarks: Vec::new(),
        steps,
        hosts: HostSelector {
            names: hosts.into_iter().cloned().collect(),
            include_paused: asked.hosts.include_paused,
            ..HostSelector::default()
        },
        options: Options { devices, sampling, ..Options::default() },
        ..asked.clone()
    })
}

/// Its GPUs on each host. None are named where the other GPUs' traffic is part of the case.
fn devices(measurement: &Measurement) -> Vec<u32> {
    let traffic = measurement.case.word(case::TRAFFIC);
    let loads_all = matches!(traffic, Some(Traffic::AllGpus | Traffic::AllGpusBothWays));
    let first_host = measurement.placement.gpus.first().map(|gpu| &gpu.host).filter(|_| !loads_all);
    let mut own: Vec<u32> = measurement
        .placement
        .gpus
        .iter()
        .filter(|gpu| Some(&gpu.host) == first_host)
        .map(|gpu| gpu.index)
        .collect();
    own.sort_unstable();
    own
}

/// `cases` differ only in their size, a graph's width, and their hosts.
fn options(descriptor: &Descriptor, cases: &[&Measurement], asked: &Options) -> Options {
    let first = cases[0];
    let size = |measurement: &&Measurement| {
        measurement.observed.count(REQUESTED_SIZE_BYTES).map(Bytes).or(measurement.case.size())
    };
    let sizes: BTreeSet<Bytes> =
        cases.iter().filter_map(size).filter(|_| descriptor.is_sized()).collect();
    let parameters = descriptor.parameters.iter().filter_map(|parameter| {
        let values = match parameter.control {
            true => asked
                .parameters
                .get(&parameter.name)
                .filter(|_| parameter.applies_to(&first.case))?
                .clone(),
            false => {
                let values = cases
                    .iter()
                    .map(|measurement| measurement.case.get_named(&parameter.name).cloned());
                Vec::from_iter(values.collect::<Option<BTreeSet<_>>>()?)
            }
        };
        Some((parameter.name.clone(), values))
    });
    let settings = first.case.iter().filter(|(name, _)| settings::REQUESTABLE.contains(name));
    let groups = cases.iter().map(|measurement| measurement.placement.hosts.iter().collect());
    let on_cpus = first.placement.gpus.is_empty();
    Options {
        sizes: sizes.into_iter().collect(),
        devices: devices(first),
        parameters: parameters.collect(),
        settings: settings
            .map(|(name, value)| (name.to_owned(), vec![value.to_string()]))
            .collect(),
        groups: tracking::rounds(groups),
        ranks_per_host: match Split::of(&first.case) {
            Some(split) => {
                Some(split.groups * split.ranks / first.placement.hosts.len().max(1) as u32)
            }
            None => first.case.count(case::RANKS_PER_HOST).map(|ranks| ranks as u32),
        }
        .filter(|_| on_cpus),
        layout: Layout::of(&first.case),
        environments: Vec::from_iter(first.placement.environment.clone()),
        scratch: Vec::from_iter(first.placement.scratch.clone()),
        sampling: Default::default(),
    }
}

#[cfg(test)]
mod tests {
    use fabricbench_model::Grouping;
    use fabricbench_simulator::{Cluster, Fault, Host};

    use super::*;

    #[test]
    fn only_the_failed_group_runs_again_on_its_own_rail() {
        let mut cluster = Cluster::new(
            &Host::load("nvlink8").unwrap(),
            fabricbench_bench::catalog().into(),
            6,
            1,
        );
        cluster.plant(2, Fault::DeadNic { nic: 3 }).unwrap();
        let on_rail = |gpu| Step {
            benchmark: "all-reduce".into(),
            options: Options {
                devices: vec![gpu],
                sizes: vec![fabricbench_model::Bytes::mib(256)],
                groups: vec![Grouping::Pairs],
                ..Options::default()
            },
        };
        let run = cluster
            .answer(&Spec { steps: vec![on_rail(2), on_rail(3)], ..Spec::default() })
            .unwrap();
        let failed = Vec::from_iter(
            run.measurements.iter().filter(|measurement| measurement.outcome == Outcome::Failed),
        );
        let online = run.hosts.iter().map(|host| host.name.clone()).collect();
        let again = failures(&run, &cluster.hosts()[0].catalog, &online).unwrap();
        let again = cluster.answer(&again).unwrap().measurements;
        assert_eq!((failed.len(), again.len()), (2, 2), "in place and out of place");
        assert_eq!((&again[0].case, &again[0].placement), (&failed[0].case, &failed[0].placement));
    }

    #[test]
    fn seven_failures_are_seven_cases_less_those_of_a_host_that_has_gone() {
        let catalog = fabricbench_bench::catalog();
        let mut cluster =
            Cluster::new(&Host::load("nvlink8").unwrap(), catalog.clone().into(), 4, 1);
        let sizes = [1, 2, 4].map(Bytes::mib).into();
        let options = Options { sizes, ..Options::default() };
        let spec = Spec { benchmarks: vec!["host-to-device".into()], options, ..Spec::default() };
        let mut run = cluster.answer(&spec).unwrap();
        let stride = run.measurements.len() / 7;
        run.measurements
            .iter_mut()
            .step_by(stride)
            .take(7)
            .for_each(|own| own.outcome = Outcome::Failed);
        let places = |results: &[Measurement], outcome| {
            let own = results.iter().filter(|own| own.outcome == outcome);
            BTreeSet::from_iter(own.map(|own| format!("{} {}", own.case, own.placement)))
        };
        let mut online: HashSet<_> = run.hosts.iter().map(|host| host.name.clone()).collect();
        let again =
            cluster.answer(&failures(&run, &catalog, &online).unwrap()).unwrap().measurements;
        assert_eq!(
            (again.len(), places(&again, Outcome::Ok)),
            (7, places(&run.measurements, Outcome::Failed))
        );

        let gone = online.take(&run.hosts[0].name).unwrap();
        let again =
            cluster.answer(&failures(&run, &catalog, &online).unwrap()).unwrap().measurements;
        assert!(!again.is_empty() && again.iter().all(|own| own.placement.hosts != [gone.clone()]));
    }

    #[test]
    fn a_step_is_replayed_whole() {
        let host = Host::load("nvlink8").unwrap();
        let catalog = fabricbench_bench::catalog();
        let step = "name = 'small'\noperations = [{ collective = 'all-reduce', size = '1MiB', count = 2 }]";
        let workload =
            fabricbench_formats::workload::read("step.toml", step.as_bytes(), None).unwrap();
        let spec =
            Spec { benchmarks: vec!["replay".into()], workload: Some(workload), ..Spec::default() };
        let mut run = Cluster::new(&host, catalog.clone().into(), 1, 1).answer(&spec).unwrap();
        let online = run.hosts.iter().map(|host| host.name.clone()).collect();
        run.measurements.iter_mut().for_each(|own| own.outcome = Outcome::Ok);
        assert_eq!(failures(&run, &catalog, &online), None);
        run.measurements[0].outcome = Outcome::Failed;
        assert_eq!(failures(&run, &catalog, &online), run.spec);
    }
}
