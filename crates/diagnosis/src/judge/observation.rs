//! A measurement, with the parts that it tested.

use std::collections::{HashMap, HashSet};

use fabricbench_analysis::headline;
use fabricbench_analysis::series::{NIC_PINS, PeerKey};
use fabricbench_model::meaning::standard::{MESSAGE_RATE, RDMA_FILLS_FROM};
use fabricbench_model::meaning::{Direction, Parts};
use fabricbench_model::{Bytes, Flag, Measurement, Metric, Outcome, Run, case, observed, settings};
use fabricbench_platform::Declared;

use super::{distinct, paths};
use crate::SEARCH_LABEL;
use crate::fleet::{End, Fleet, HostIndex, Slot, is_in_one_nvlink_domain};
use crate::search::looks_for_causes;

/// With traffic both ways, the pairs of one healthy host can fall into levels a fifth apart.
const TWO_WAY_EFFECT: f64 = 0.26;

/// What an observation loads. A part that is healthy in one domain may be faulty in another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Domain {
    /// Between a GPU and host memory.
    HostLink,
    /// Anything else on one GPU.
    Gpu,
    /// Between two GPUs.
    Peer,
    /// Several GPUs of a host at once.
    GpuSet,
    /// A host's memory or disks.
    Host,
    /// A NIC that sends to itself, which takes no cable.
    Nic,
    Network,
}

/// Stands for a [`PeerKey::curve`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Curve(usize);

#[derive(Debug)]
pub struct Observation<'a> {
    pub measurement: &'a Measurement,
    /// The position of its run.
    pub run: usize,
    pub curve: Curve,
    pub domain: Domain,
    /// Sorted, unless the observation is `directed`. Never empty.
    pub ends: Vec<End<'a>>,
    /// The first end sends, and the second receives.
    pub directed: bool,
    /// The hosts whose pinned NIC carried no traffic.
    pub bypassed: Vec<HostIndex>,
    /// It belongs to a search, which can repeat it, so once is not enough to accuse.
    pub repeatable: bool,
    /// It crossed a fabric whose healthy paths may differ in speed.
    pub on_uneven_paths: bool,
    /// Its speed may accuse or clear a part. That of a staged copy depends on host memory and on
    /// what shares a switch. Other tools time a copy inside a GPU with its clocks still low.
    pub tests_a_part: bool,
    // Copied from the measurement, whose maps are slow to search in a large run.
    pub size: Option<Bytes>,
    pub metric: &'a Metric,
    speed: Option<f64>,
    is_variable: bool,
    is_two_way: bool,
}

impl<'a> Observation<'a> {
    /// The score of its headline figure: a logarithm, and greater is faster.
    pub fn speed(&self) -> Option<f64> {
        self.speed
    }

    /// Whether a good result shows that its parts are healthy. A link that has lost half its lanes
    /// still has its usual latency.
    pub fn loads_its_parts(&self) -> bool {
        let is_of_small_messages = is_rdma(self.measurement)
            && (*self.metric == MESSAGE_RATE
                || self.size.is_some_and(|size| size < RDMA_FILLS_FROM));
        !(self.metric.is_latency() || is_of_small_messages) || self.speed.is_none()
    }

    /// It is a total of many NICs, in which a slow one can hide.
    pub fn sums_flows(&self) -> bool {
        is_rdma(self.measurement) && self.measurement.placement.nics.len() > 2
    }

    pub fn ran(&self) -> bool {
        matches!(self.measurement.outcome, Outcome::Ok | Outcome::WrongData)
    }

    /// It is said to be `ok`, but lacks the figure that its benchmark declares.
    pub fn lacks_figure(&self) -> bool {
        self.measurement.outcome == Outcome::Ok
            && self.speed.is_none()
            && self.measurement.meaning().metric != Metric::TIME
    }

    /// Its first and last end, in an order that does not depend on the direction.
    pub fn path(&self) -> (End<'a>, End<'a>) {
        let (first, last) = (self.ends[0], self.ends[self.ends.len() - 1]);
        (first.min(last), first.max(last))
    }

    /// Each end, with 1 for the receiver of a directed observation and otherwise 0.
    pub fn ports(&self) -> impl Iterator<Item = (End<'a>, usize)> {
        self.ends.iter().enumerate().map(|(side, end)| (*end, side * usize::from(self.directed)))
    }

    pub fn is_two_way(&self) -> bool {
        self.is_two_way
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostIndex> {
        self.ends.iter().map(|end| end.host)
    }

    pub fn crosses_switches(&self, fleet: &Fleet) -> bool {
        let first = fleet.switch(self.ends[0]);
        self.ends[1..].iter().any(|end| fleet.switch(*end) != first)
    }

    /// The smallest deficit that counts as a fault. A 10% fault must exceed it despite noise.
    pub fn least_effect(&self) -> f64 {
        // A search cannot repeat its test of many hosts, and has few others like it.
        if self.repeatable && self.ends.len() > 2 {
            return 0.35;
        }
        // A latency differs with the place on the board, so only a doubling counts.
        if !self.loads_its_parts() {
            return std::f64::consts::LN_2;
        }
        match (self.is_variable, self.on_uneven_paths) {
            _ if self.is_two_way => TWO_WAY_EFFECT,
            (true, _) => 0.2,
            (_, true) => paths::UNEVEN_EFFECT,
            _ => 0.07,
        }
    }
}

/// Everything that judging works from.
#[derive(Debug)]
pub struct Evidence<'a> {
    pub runs: Vec<&'a Run>,
    pub fleet: Fleet<'a>,
    pub observations: Vec<Observation<'a>>,
    /// From earlier runs of the same hosts.
    pub history: Vec<Observation<'a>>,
}

impl<'a> Evidence<'a> {
    pub fn gather(runs: &[&'a Run], earlier: &[&'a Run], declared: &'a Declared) -> Self {
        let mut reader = Reader { fleet: Fleet::of(runs, declared), ..Reader::default() };
        let mut observations = Vec::new();
        for (position, run) in runs.iter().enumerate() {
            observations.extend(reader.read(run, position, Some(runs.len())));
        }
        let is_history = |old: &Run| {
            runs.iter().all(|run| {
                run.info.id != old.info.id && run.info.is_simulated() == old.info.is_simulated()
            })
        };
        let mut history = Vec::new();
        for (position, run) in earlier.iter().enumerate().filter(|(_, run)| is_history(run)) {
            history.extend(reader.read(run, position, None));
            reader.fleet.remember(run);
        }
        history.retain(|observation| !observation.measurement.has(Flag::Disturbed));
        widen_lone_lanes(&mut observations);
        widen_lone_lanes(&mut history);
        paths::mark_uneven(&reader.fleet, &mut observations);
        Self { runs: runs.to_vec(), fleet: reader.fleet, observations, history }
    }
}

/// Where every host reached the others through one GPU only, nothing points to that GPU.
fn widen_lone_lanes(observations: &mut [Observation]) {
    let lanes = observations.iter_mut().filter(|observation| observation.domain == Domain::Network);
    let lanes = lanes.flat_map(|observation| &mut observation.ends);
    let lanes: Vec<&mut End> = lanes.filter(|end| matches!(end.slot, Slot::Gpu(_))).collect();
    if distinct(lanes.iter().map(|end| **end)) == distinct(lanes.iter().map(|end| end.host)) {
        lanes.into_iter().for_each(|end| end.slot = Slot::Whole);
    }
}

#[derive(Default)]
struct Reader<'a> {
    fleet: Fleet<'a>,
    /// Saves copying the case of every measurement.
    seen: HashMap<PeerKey<'a>, Curve>,
    /// Neighbours mostly share a case, and comparing is cheaper than hashing.
    last: Option<(PeerKey<'a>, Curve)>,
    curves: HashMap<PeerKey<'a>, Curve>,
}

impl<'a> Reader<'a> {
    /// With no count of runs, hosts that are not known already are left out.
    fn read(&mut self, run: &'a Run, position: usize, runs: Option<usize>) -> Vec<Observation<'a>> {
        let repeatable = run.info.tags.labels.contains_key(SEARCH_LABEL);
        let explains_only = looks_for_causes(run);
        let observation = |measurement: &'a Measurement| {
            let mut host = |name: &'a str| match runs {
                Some(runs) => Some(self.fleet.admit(name, position, runs)),
                None => self.fleet.find(name),
            };
            let names = host_names(run, measurement);
            let hosts: Vec<_> = names.iter().map(|name| host(name)).collect::<Option<_>>()?;
            let mut observation = self.locate(measurement, &names, &hosts);
            if !observation.directed {
                observation.ends.sort();
            }
            let is_inside_gpu =
                observation.domain == Domain::Gpu && observation.metric.is_bandwidth();
            observation.tests_a_part &= !(is_inside_gpu && run.info.origin.is_foreign());
            Some(Observation {
                run: position,
                repeatable,
                curve: self.curve(run, measurement),
                ..observation
            })
        };
        run.measurements
            .iter()
            .filter(|measurement| tests_hardware(measurement))
            .filter(|measurement| !run.info.is_tuning() || is_wrong_by_default(measurement))
            .filter(|measurement| !explains_only || measurement.outcome == Outcome::WrongData)
            .filter_map(observation)
            .collect()
    }

    fn curve(&mut self, run: &'a Run, measurement: &'a Measurement) -> Curve {
        let key = PeerKey::of(&run.info.origin.tool, measurement);
        if let Some((_, curve)) = self.last.as_ref().filter(|(last, _)| *last == key) {
            return *curve;
        }
        let curve = *self.seen.entry(key.clone()).or_insert_with(|| {
            let next = Curve(self.curves.len());
            *self.curves.entry(key.curve()).or_insert(next)
        });
        self.last = Some((key, curve));
        curve
    }

    fn locate(
        &self,
        measurement: &'a Measurement,
        names: &[&str],
        hosts: &[HostIndex],
    ) -> Observation<'a> {
        let on = |position: usize, slot| End { host: hosts[position.min(hosts.len() - 1)], slot };
        let (meaning, metric) = (measurement.meaning(), headline::metric_of(measurement));
        let mut bypassed = Vec::new();
        let (domain, ends) = match measurement.placement.gpus.as_slice() {
            _ if is_rdma(measurement) => {
                let domain = if hosts.len() == 1 { Domain::Nic } else { Domain::Network };
                let nics = &measurement.placement.nics;
                let end = |(position, name): (usize, &&str)| {
                    let own = nics.iter().find(|nic| nic.host == *name).filter(|_| nics.len() <= 2);
                    on(position, own.map_or(Slot::Whole, |nic| Slot::Nic(&nic.name)))
                };
                (domain, names.iter().enumerate().map(end).collect())
            }
            [from, to] if hosts.len() == 1 && from.index == to.index => {
                (Domain::Gpu, vec![on(0, Slot::Gpu(from.index))])
            }
            [from, to] if meaning.exercises == Parts::GpuLink || hosts.len() == 1 => {
                (Domain::Peer, vec![on(0, Slot::Gpu(from.index)), on(1, Slot::Gpu(to.index))])
            }
            _ if hosts.len() > 1 => {
                (Domain::Network, self.lanes(measurement, names, hosts, &mut bypassed))
            }
            [gpu] if meaning.exercises == Parts::HostLink => {
                (Domain::HostLink, vec![on(0, Slot::Gpu(gpu.index))])
            }
            [gpu]
                if meaning.exercises != Parts::Disk && measurement.placement.scratch.is_none() =>
            {
                (Domain::Gpu, vec![on(0, Slot::Gpu(gpu.index))])
            }
            [] | [_] => (Domain::Host, vec![on(0, Slot::Whole)]),
            _ => (Domain::GpuSet, vec![on(0, Slot::Whole)]),
        };
        let directed = ends.len() == 2 && meaning.direction == Direction::FirstToSecond;
        let (run, curve, repeatable) = (0, Curve(0), false);
        let (size, speed) = (measurement.case.size(), speed(metric, measurement));
        // Processors, disks and small messages differ more among healthy hosts than links do.
        // So does arithmetic, since each chip reaches its own clock under the power cap.
        let is_variable = domain == Domain::Host
            || (domain == Domain::Gpu && !metric.is_bandwidth())
            || (size.is_some_and(|size| size < Bytes::mib(1))
                && !(is_rdma(measurement) && meaning.fills(&measurement.case)))
            || measurement.observed.get(observed::EMULATED_RDMA).is_some()
            || measurement.case.word(case::MEMORY) == Some(case::Memory::Pageable);
        let is_two_way = measurement.case.word(case::TRAFFIC) == Some(case::Traffic::BothWays)
            || measurement.case.word(case::PATTERN) == Some(case::Pattern::Bidirectional);
        Observation {
            measurement,
            run,
            curve,
            domain,
            ends,
            directed,
            bypassed,
            repeatable,
            on_uneven_paths: false,
            tests_a_part: tests_a_part(measurement),
            is_two_way: is_two_way && metric.is_bandwidth(),
            size,
            metric,
            speed,
            is_variable,
        }
    }

    /// The end on each host: the NIC that was asked for or, with one rank on each host, its GPU. If
    /// that has a single NIC which cannot be asked for, the NIC stands in its place.
    fn lanes(
        &self,
        measurement: &'a Measurement,
        names: &[&str],
        hosts: &[HostIndex],
        bypassed: &mut Vec<HostIndex>,
    ) -> Vec<End<'a>> {
        let (gpus, nics) = (&measurement.placement.gpus, &measurement.placement.nics);
        if is_in_one_nvlink_domain(
            measurement,
            hosts.iter().map(|host| self.fleet[*host].inventory),
        ) {
            return hosts.iter().map(|host| End { host: *host, slot: Slot::Nvlink }).collect();
        }
        let pin = NIC_PINS.into_iter().find_map(|key| measurement.case.text(key));
        let pin =
            pin.map(|pin| pin.trim_start_matches('=')).filter(|pin| !pin.contains([',', '^']));
        let rail = gpus.first().map(|gpu| gpu.index).filter(|first| {
            gpus.len() == hosts.len() && gpus.iter().all(|gpu| gpu.index == *first)
        });
        let mut used: HashMap<&str, Vec<&'a str>> = HashMap::new();
        nics.iter().for_each(|nic| used.entry(&nic.host).or_default().push(&nic.name));
        let end = |(name, host): (&&str, &HostIndex)| {
            let used = used.get(name).map(Vec::as_slice).unwrap_or_default();
            let known = |nic: &str| self.fleet.nic(*host, nic).map(|nic| nic.name.as_str());
            let only_nic = || {
                let mut own = self.fleet[*host].design.as_ref()?.nics_of(rail?);
                let first = own.next().filter(|nic| !nic.can_be_pinned() && own.next().is_none());
                known(&first?.nic.name)
            };
            let is_used = |wanted| used.iter().any(|nic| known(nic) == Some(wanted));
            let slot = match (pin.and_then(known), only_nic(), rail) {
                (Some(pinned), ..) => {
                    bypassed.extend((!is_used(pinned)).then_some(*host));
                    Slot::Nic(pinned)
                }
                (None, Some(only), _) => {
                    bypassed.extend((!used.is_empty() && !is_used(only)).then_some(*host));
                    Slot::Nic(only)
                }
                (None, None, Some(gpu)) => Slot::Gpu(gpu),
                (None, None, None) => Slot::Whole,
            };
            End { host: *host, slot }
        };
        names.iter().zip(hosts).map(end).collect()
    }
}

/// Whether it drove NICs through verbs, with no library between.
pub fn is_rdma(measurement: &Measurement) -> bool {
    measurement.meaning().exercises == Parts::Network
        && measurement.case.get(case::PAIRING).is_some()
}

fn speed(metric: &Metric, measurement: &Measurement) -> Option<f64> {
    // A bare time only stands in for a missing figure, and says nothing about a part.
    let value = headline::recorded(metric, measurement).filter(|_| *metric != Metric::TIME)?;
    // Tools round a crawl to 0.00 GB/s, which must still count as slow.
    let crawl = if metric.is_bandwidth() { 1e-6 } else { 1e-30 };
    (metric.higher_is_better || value > 0.0).then(|| metric.score(value.max(crawl)))
}

/// Wrong data is a finding wherever it occurs. Speed means nothing in these cases.
fn tests_hardware(measurement: &Measurement) -> bool {
    let no_link = [Flag::SharedGpu, Flag::SingleRank];
    match measurement.outcome {
        Outcome::WrongData => true,
        Outcome::Skipped if measurement.has(Flag::Optional) => false,
        _ if measurement.meaning().exercises == Parts::Software => false,
        // A step's total only repeats what its operations show.
        _ if measurement.case.get(case::WORKLOAD).is_some() => false,
        _ => !no_link.iter().any(|flag| measurement.has(*flag)),
    }
}

/// A tuning tries settings that may crash or corrupt data on healthy hardware.
fn is_wrong_by_default(measurement: &Measurement) -> bool {
    measurement.outcome == Outcome::WrongData
        && measurement.case.keys().all(|name| !settings::REQUESTABLE.contains(&name))
}

/// The different hosts of a measurement, in rank order. An unnamed one has an empty name.
fn host_names<'a>(run: &'a Run, measurement: &'a Measurement) -> Vec<&'a str> {
    let placement = &measurement.placement;
    let all = placement.hosts.iter().chain(placement.gpus.iter().map(|gpu| &gpu.host));
    let mut seen = HashSet::new();
    let names: Vec<&str> =
        all.map(String::as_str).filter(|name| !name.is_empty() && seen.insert(*name)).collect();
    match (names.is_empty(), run.hosts.as_slice()) {
        (false, _) => names,
        (true, [only]) => vec![&only.name],
        (true, _) => vec![""],
    }
}

fn tests_a_part(Measurement { case, placement, .. }: &Measurement) -> bool {
    // One figure for groups on different hosts does not say which of them was slow.
    let mixes_groups = case.get(case::GROUPS).is_some()
        && case.count(case::HOSTS) != Some(placement.hosts.len() as u64);
    case.word(case::PATH) != Some(case::PeerPath::Staged) && !case.imitates_a_job() && !mixes_groups
}
