//! Puts what each rank saw into one measurement.

use std::collections::BTreeSet;

use fabricbench_model::observed::{self, Transport};
use fabricbench_model::routes::Routes;
use fabricbench_model::{
    Flag, Measurement, NicRef, Observed, Part, Placement, Split, hostlist, settings,
};
use serde::{Deserialize, Serialize};

use super::bootstrap_group::BootstrapGroup;
use crate::error::Result;
use crate::session::Session;

/// In a larger group each rank keeps its median alone, so that a result stays small.
const MOST_RANKS_WITH_SAMPLES: usize = 64;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RankReport {
    pub observed: Observed,
    pub nics: Vec<String>,
    /// Of those NICs together, if each one's is known.
    pub nic_rate: Option<f64>,
    /// Another process used the GPU.
    pub disturbed: bool,
}

/// Only rank 0's result is reported, so the other ranks need none.
pub fn parts(session: &Session) -> Vec<Part> {
    let ranks = session.task.ranks.iter().filter(|_| session.rank == 0);
    let parts = ranks.zip(0..).map(|(rank, number): (_, u32)| Part {
        name: format!("rank {number}"),
        placement: Placement { gpus: rank.gpus.clone(), ..Placement::on_host(&rank.host_name) },
        ..Part::default()
    });
    parts.collect()
}

/// Adds the slowest and the fastest of several groups.
pub fn of_groups(split: Split, result: &mut Measurement) {
    let parts = &result.parts;
    let time = |group| {
        let times = split.members(group).map(|rank| Some(parts.get(rank as usize)?.time_us?.0));
        Some((times.sum::<Option<f64>>()? / f64::from(split.ranks), group))
    };
    let mut times = Vec::from_iter((0..split.groups).filter_map(time));
    times.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [(fastest, _), .., (slowest, group)] = times[..] else { return };
    let hosts = split.members(group).flat_map(|rank| &parts[rank as usize].placement.hosts);
    let hosts = hostlist::compress(BTreeSet::from_iter(hosts));
    let [first, second, last] = [0, 1, split.ranks - 1].map(|rank| split.member(group, rank));
    let ranks = match split.ranks {
        1 => format!("rank {first}"),
        2 => format!("ranks {first} and {second}"),
        _ if split.stride == 1 => format!("ranks {first} to {last}"),
        _ => format!("ranks {first}, {second} ... {last}"),
    };
    result.observed.set(observed::SLOWEST_GROUP, format!("{ranks} on {hosts}"));
    // A rank's median leaves out its slow samples. Where ranks are slow in turn, a job still waits.
    let mean = times.iter().map(|own| own.0).sum::<f64>() / times.len() as f64;
    let scale = result.time_us.filter(|_| mean > 0.0).map_or(1.0, |time| time.0 / mean);
    result.observed.set(observed::SLOWEST_GROUP_US, slowest * scale);
    result.observed.set(observed::FASTEST_GROUP_US, fastest * scale);
}

/// The library settings that the site made, as opposed to those that the case asked for.
pub fn site_settings(session: &Session) -> Observed {
    let mut observed = Observed::new();
    for (name, value) in std::env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
            && settings::is_recordable(name)
            && !session.task.settings.contains_key(name)
        {
            observed.set_named(name, value);
        }
    }
    observed
}

/// Adds what NCCL's log tells of a rank's connections, and gives the NICs that it names.
pub fn of_routes(mut observed: Observed, routes: Routes, ranks: usize) -> (Observed, Vec<String>) {
    observed.set_known(observed::TRANSPORT, (ranks > 1).then(|| routes.transport()));
    observed.set_known(observed::NETWORK, routes.network);
    observed.set_known(observed::GPUDIRECT, routes.gpudirect);
    (observed, routes.nics.into_iter().collect())
}

/// What all ranks saw alike goes to the measurement, and the rest stays with each rank.
pub fn gather(bootstrap: &BootstrapGroup, own: RankReport, result: &mut Measurement) -> Result<()> {
    let reports = bootstrap.gather(own)?;
    let hosts: BTreeSet<_> = result.parts.iter().map(|part| &part.placement.hosts).collect();
    // Ranks that share a host also reach each other without a NIC.
    if hosts.len() == reports.len() {
        let rates: Option<Vec<f64>> = reports.iter().map(|report| report.nic_rate).collect();
        let fastest = rates.and_then(|rates| rates.into_iter().reduce(f64::max));
        result.observed.set_known(observed::LINK_RATE_GBS, fastest);
    }
    let mut common = reports.first().map(|first| first.observed.clone()).unwrap_or_default();
    common.retain(|key, value| {
        key != observed::TRANSPORT
            && !key.starts_with(observed::ERRORS_PREFIX)
            && reports.iter().all(|report| report.observed.get_named(key) == Some(value))
    });
    let transports = reports.iter().filter_map(|report| report.observed.word(observed::TRANSPORT));
    result.observed.set_known(observed::TRANSPORT, Transport::slowest(transports));
    result.flags.extend(reports.iter().any(|report| report.disturbed).then_some(Flag::Disturbed));

    let (mut seen, keep_samples) = (BTreeSet::new(), reports.len() <= MOST_RANKS_WITH_SAMPLES);
    for (part, mut report) in result.parts.iter_mut().zip(reports) {
        let host = part.placement.hosts.concat();
        part.placement.nics =
            report.nics.into_iter().map(|name| NicRef { host: host.clone(), name }).collect();
        let nics = part.placement.nics.iter().filter(|nic| seen.insert((*nic).clone()));
        result.placement.nics.extend(nics.cloned());
        report.observed.retain(|key, _| common.get_named(key).is_none());
        part.observed = report.observed;
        if !keep_samples {
            part.samples_us = Vec::new();
        }
    }
    result.observed.set_all(&common);
    Ok(())
}
