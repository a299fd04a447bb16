//! NCCL on a simulated host. Ranks meet and keep step as real ones do, but no data moves: each
//! operation takes the time that the hosts' models give it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fabricbench_inventory::NicCounters;
use fabricbench_model::collective::Collective;
use fabricbench_model::{Bandwidth, Micros, Observed, Phase, Split};
use fabricbench_simulator::{Failure, Fault, Host, HostPart, Transfer};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::backend::{Backend, Burst, Span};
use super::kinds;
use super::operation::{Operation, split_of};
use super::report::{self, RankReport};
use crate::error::{Error, Result, required};
use crate::session::Session;
use crate::sim;
use crate::watch::Watch;

struct Simulated {
    host: Rc<Host>,
    /// For each collective and split of the task, the part of every host in this rank's group.
    parts: BTreeMap<String, Vec<HostPart>>,
    /// For the case in progress: this host's place among those, and this rank's among the host's.
    place: (usize, usize),
    ranks: usize,
    /// Those of its agent's environment.
    site_settings: Observed,
    current: Option<(String, Transfer)>,
    sent_bytes: u64,
    watch: Watch,
    random: StdRng,
}

pub(super) fn start(session: &Session, name: &str) -> Result<Box<dyn Backend>> {
    let me = session.me();
    let claim = || {
        let (host, gpu) =
            (Rc::new(Host::load(name).map_err(Error::Refused)?), required("GPU", me.gpus.first())?);
        if host.has(&Fault::NoNccl) {
            return Err(Error::Skipped("NCCL is not installed".to_owned()));
        }
        check_names(&session.task.settings)?;
        let sensor = sim::Sensor::new(host.clone(), gpu.index, Rc::default());
        Ok((Watch::claim_with(&session.task, gpu, Some(Box::new(sensor)))?, host))
    };
    let (watch, host) = session.agree(claim())?;
    let mut random = host.seed.map_or_else(StdRng::from_os_rng, StdRng::seed_from_u64);

    session.enter(Phase::Rendezvous);
    let (ranks, site_settings) = (&session.task.ranks, report::site_settings(session));
    let mut settings = session.task.settings.clone();
    settings.extend(site_settings.iter().map(|(name, value)| (name.to_owned(), value.to_string())));
    let is_here = |rank: &u32| ranks[*rank as usize].host == me.host;
    let here = Vec::from_iter((0..ranks.len() as u32).filter(is_here));

    let mut own = BTreeMap::new();
    for case in session.task.cases.iter().filter(|_| here[0] == session.rank) {
        let Some(kind) = kinds::named(&case.benchmark) else { continue };
        let split = split_of(case, ranks.len() as u32);
        for group in here.iter().map(|rank| split.place(*rank).0) {
            own.entry(name_of(kind.collective, split, group)).or_insert_with(|| {
                let gpus = split
                    .members(group)
                    .filter(is_here)
                    .flat_map(|rank| &ranks[rank as usize].gpus);
                let gpus = Vec::from_iter(gpus.map(|gpu| gpu.index));
                host.part(&me.host_name, &gpus, kind.collective.as_str(), &settings, &mut random)
            });
        }
    }
    let unreadable =
        |error: serde_json::Error| Error::Refused(format!("a host is not simulated: {error}"));
    let payload = if own.is_empty() {
        String::new()
    } else {
        serde_json::to_string(&own).map_err(unreadable)?
    };
    let mut parts: BTreeMap<String, Vec<HostPart>> = BTreeMap::new();
    for (_, payload) in session.exchange(payload)? {
        let theirs: BTreeMap<String, HostPart> =
            serde_json::from_str(&payload).map_err(unreadable)?;
        theirs
            .into_iter()
            .for_each(|(collective, part)| parts.entry(collective).or_default().push(part));
    }
    Ok(Box::new(Simulated {
        host,
        parts,
        place: (0, 0),
        ranks: 0,
        site_settings,
        current: None,
        sent_bytes: 0,
        watch,
        random,
    }))
}

/// NCCL refuses an algorithm or a protocol that it does not know. These are those of version 2.30.
fn check_names(settings: &BTreeMap<String, String>) -> Result<()> {
    let algorithms = ["Tree", "Ring", "CollNetDirect", "CollNetChain", "NVLS", "NVLSTree", "PAT"];
    for (setting, known) in
        [("NCCL_ALGO", &algorithms[..]), ("NCCL_PROTO", &["LL", "LL128", "Simple"])]
    {
        let lists = settings.get(setting).into_iter().flat_map(|value| value.split(';'));
        let lists = lists.filter_map(|list| list.rsplit(':').next());
        let mut names = lists.flat_map(|list| list.trim_start_matches('^').split(','));
        let is_known = |name: &str| known.iter().any(|own| own.eq_ignore_ascii_case(name));
        if let Some(name) = names.find(|name| !name.is_empty() && !is_known(name)) {
            return Err(Error::Skipped(format!(
                "NCCL refuses this case: {setting} has no \"{name}\""
            )));
        }
    }
    Ok(())
}

fn name_of(collective: Collective, split: Split, group: u32) -> String {
    format!("{collective} {} {} {group}", split.ranks, split.stride)
}

impl Simulated {
    fn current(&self) -> Option<(&[HostPart], &Transfer)> {
        self.current.as_ref().map(|(collective, transfer)| (&*self.parts[collective], transfer))
    }
}

impl Backend for Simulated {
    fn prepare(&mut self, operation: &Operation) -> Result<()> {
        if operation.workspace() > self.host.memory {
            let size = operation.size();
            return Err(Error::Skipped(format!(
                "the buffers for {size} do not fit: choose a smaller size"
            )));
        }
        Ok(())
    }

    fn join(&mut self, session: &Session, operation: &Operation) -> Result<()> {
        let (collective, me) = (operation.kind.collective, session.me());
        let name = name_of(collective, operation.split, operation.group);
        let parts = &self.parts[&name];
        let earlier =
            (0..operation.rank).map(|rank| &session.task.ranks[operation.in_job(rank) as usize]);
        self.place = (
            parts.iter().take_while(|part| part.name != me.host_name).count(),
            earlier.filter(|rank| rank.host == me.host).count(),
        );
        self.ranks = operation.ranks as usize;
        match self.host.transfer(parts, collective.as_str(), 1.0) {
            Ok(transfer) => self.current = Some((name, transfer)),
            Err(Failure { reason, host }) if host.as_ref() == Some(&parts[self.place.0].name) => {
                return Err(Error::Library(reason));
            }
            Err(Failure { reason, .. }) => return Err(Error::Waiting(reason)),
        }
        Ok(())
    }

    fn run(&mut self, operation: &Operation, burst: Burst) -> Result<Micros> {
        let factor = operation.kind.collective.bus_factor(operation.ranks.max(2).into());
        let (bytes, count) = (operation.size().0 as f64 * factor, f64::from(burst.iterations));
        let each = required("a prepared case", self.current())?.1.time_us(bytes);
        let normal: f64 = self.random.sample(rand_distr::StandardNormal);
        self.sent_bytes += (bytes * count) as u64;
        Ok(Micros(each * count * (self.host.noise * normal).exp() + Micros::from(burst.delay).0))
    }

    fn fill(&mut self, _: &[u8], _: &[Span]) -> Result<()> {
        Ok(())
    }

    /// Data is wrong only where a fault says so.
    fn first_difference(&mut self, tile: &[u8], spans: &[Span]) -> Result<Option<(u64, u8)>> {
        let gpus = self.current().map_or(&[][..], |(parts, _)| &parts[self.place.0].gpus);
        let corrupts = gpus.len() > 1
            && gpus.iter().any(|gpu| self.host.has(&Fault::CorruptSender { gpu: *gpu }));
        let wrong = |span: &Span| (span.offset, tile[span.phase as usize % tile.len()] ^ 4);
        Ok(spans.first().filter(|_| corrupts).map(wrong))
    }

    fn least_budget(&self) -> Duration {
        Duration::from_millis(20)
    }

    fn report(&mut self) -> RankReport {
        let (host, position) = self.place;
        let routes = self.current().map(|(parts, transfer)| {
            self.host.routes(&parts[host], position, parts.len(), transfer)
        });
        let (mut observed, nics) =
            report::of_routes(self.site_settings.clone(), routes.unwrap_or_default(), self.ranks);
        self.watch.observe_under_load(&mut observed);
        RankReport { observed, nics, ..RankReport::default() }
    }

    fn nic_counters(&self, _: &[String]) -> BTreeMap<String, NicCounters> {
        let sent = self
            .current()
            .map(|(parts, _)| self.host.sent_bytes(&parts[self.place.0], self.sent_bytes));
        let counters = |(nic, bytes): (&str, u64)| {
            (nic.to_owned(), NicCounters { sent_bytes: Some(bytes), ..NicCounters::default() })
        };
        sent.into_iter().flatten().map(counters).collect()
    }

    fn nic_rate(&self, _: &str) -> Option<Bandwidth> {
        None
    }

    fn watch(&self) -> Option<&Watch> {
        Some(&self.watch)
    }
}
