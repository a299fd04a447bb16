//! The GPUs that a step uses on a host, or what the host lacks.

use std::collections::{HashMap, HashSet};

use fabricbench_model::text::counted;
use fabricbench_model::{GpuRef, Host, Rank};

use crate::PlanError;
use crate::steps::Step;

/// Why cases cannot run somewhere.
#[derive(Clone)]
pub struct Lack<'a> {
    pub kind: LackKind,
    pub hosts: Vec<&'a Host>,
    /// The cause and the remedy, without the hosts' names.
    pub reason: String,
}

/// The gravest comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LackKind {
    /// Of GPUs, NUMA nodes, hosts, ranks, scratch folders or libraries.
    TooFew,
    NoGpu,
    /// Something that was asked for by name.
    Named,
    BrokenDriver,
}

impl<'a> Lack<'a> {
    pub fn new(kind: LackKind, host: &'a Host, reason: impl Into<String>) -> Self {
        Self { kind, hosts: vec![host], reason: reason.into() }
    }

    /// The gravest of several lacks, with every host that has the same.
    pub fn gravest(lacks: Vec<Self>) -> Option<Self> {
        let worst = lacks.iter().max_by_key(|lack| lack.kind)?.clone();
        let alike = lacks
            .into_iter()
            .filter(|lack| (lack.kind, &lack.reason) == (worst.kind, &worst.reason));
        Some(Self { hosts: alike.flat_map(|lack| lack.hosts).collect(), ..worst })
    }
}

/// The step's device list on one host, which must hold at least `min` entries.
pub fn chosen<'a>(host: &'a Host, step: &Step, min: u32) -> Result<Vec<GpuRef>, Lack<'a>> {
    let inventory = &host.inventory;
    if inventory.gpus.is_empty() {
        return Err(match &inventory.gpu_problem {
            Some(problem) if problem.broken => {
                Lack::new(LackKind::BrokenDriver, host, &problem.reason)
            }
            Some(problem) => Lack::new(LackKind::NoGpu, host, &problem.reason),
            None => Lack::new(LackKind::NoGpu, host, "no GPU was found"),
        });
    }
    let indices = match step.options.devices.as_slice() {
        [] => inventory.gpus.iter().map(|gpu| gpu.index).collect(),
        devices => devices.to_vec(),
    };
    let mut gpus: Vec<GpuRef> = Vec::new();
    for index in indices.into_iter().take(step.max_gpus.map_or(usize::MAX, |max| max as usize)) {
        let gpu = inventory.gpu(index).ok_or_else(|| missing(host, index))?;
        let context = gpus.iter().filter(|earlier| earlier.index == index).count() as u32;
        gpus.push(GpuRef { host: host.name.clone(), index, uuid: gpu.uuid.clone(), context });
    }
    if gpus.len() < min as usize {
        let reason = format!(
            "{min} GPUs are needed and the device list has {}: choose more, or repeat one (0,0) \
             to share it",
            gpus.len()
        );
        return Err(Lack::new(LackKind::TooFew, host, reason));
    }
    Ok(gpus)
}

pub fn missing(host: &Host, index: u32) -> Lack<'_> {
    let present = counted(host.inventory.gpus.len(), "GPU");
    Lack::new(LackKind::Named, host, format!("there is no GPU {index}, only {present}"))
}

/// Refuses a device that no host has. Where only some lack it, their cases are skipped.
pub fn check_devices(step: &Step, hosts: &[&Host]) -> Result<(), PlanError> {
    let Some(most) = hosts.iter().map(|host| host.inventory.gpus.len()).max().filter(|n| *n > 0)
    else {
        return Ok(());
    };
    let unknown = |index: &&u32| hosts.iter().all(|host| host.inventory.gpu(**index).is_none());
    match step.options.devices.iter().find(unknown) {
        Some(index) => Err(PlanError::new(
            "devices",
            format!("no chosen host has a GPU {index}: give indices from 0 to {}", most - 1),
        )),
        None => Ok(()),
    }
}

/// The GPUs that several of the chosen agents report, as agents on one machine do.
pub struct Sharing<'a>(HashSet<&'a str>);

impl<'a> Sharing<'a> {
    pub fn among(hosts: &[&'a Host]) -> Self {
        let mut reports: HashMap<&str, u32> = HashMap::new();
        for gpu in hosts.iter().flat_map(|host| &host.inventory.gpus) {
            if let Some(uuid) = &gpu.uuid {
                *reports.entry(uuid).or_default() += 1;
            }
        }
        Self(reports.into_iter().filter(|(_, count)| *count > 1).map(|(uuid, _)| uuid).collect())
    }

    pub fn occurs(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether one of these ranks' GPUs serves another context, rank or agent too.
    pub fn touches(&self, ranks: &[Rank]) -> bool {
        let mut gpus = ranks.iter().flat_map(|rank| &rank.gpus);
        gpus.any(|gpu| gpu.context > 0 || gpu.uuid.as_deref().is_some_and(|id| self.0.contains(id)))
    }
}
