//! What differs between runs besides their figures: hardware, software and observations.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fabricbench_model::{Inventory, Measurement, Run, Value, observed, settings, word_enum};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::matching::{ENVIRONMENT, SYSTEM_ENVIRONMENT};

const MOST_VALUES_SHOWN: usize = 4;

word_enum! {
    pub enum DifferenceKind {
        Hardware = "hardware",
        Software = "software",
        Setting = "setting",
        Observed = "observed",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    pub kind: DifferenceKind,
    pub name: String,
    /// For each side, every value that occurs in it, or null if none is recorded.
    pub values: Vec<Option<String>>,
}

impl fmt::Display for Difference {
    /// Such as `driver: 570.86 → 580.65`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values: Vec<&str> =
            self.values.iter().map(|value| value.as_deref().unwrap_or("not recorded")).collect();
        write!(f, "{}: {}", self.name, values.join(" → "))
    }
}

/// What is known about one side of a comparison, or one point in history.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Facts(BTreeMap<DifferenceKind, BTreeMap<String, BTreeSet<Value>>>);

impl Facts {
    /// The tool that made the run, and the inventories of its hosts.
    pub fn add_run(&mut self, run: &Run) {
        self.add(DifferenceKind::Software, "tool", Some(run.info.origin.tool.as_str()));
        for inventory in run.hosts.iter().filter_map(|host| host.inventory.as_ref()) {
            self.add_inventory(inventory);
        }
    }

    pub fn add_inventory(&mut self, host: &Inventory) {
        self.add_hardware(host);
        self.add(DifferenceKind::Software, "os", host.os.as_deref());
        self.add(DifferenceKind::Software, "kernel", host.kernel.as_deref());
        for (name, version) in &host.versions {
            self.add(DifferenceKind::Software, name, Some(version.as_str()));
        }
        for gpu in &host.gpus {
            self.add(DifferenceKind::Software, "GPU firmware", gpu.firmware.as_deref());
        }
        for nic in &host.nics {
            self.add(DifferenceKind::Software, "NIC firmware", nic.firmware.as_deref());
            self.add(DifferenceKind::Setting, "MTU", nic.mtu);
        }
        for (name, value) in host.system.iter() {
            self.add(DifferenceKind::Setting, name, Some(value.clone()));
        }
    }

    fn add_hardware(&mut self, host: &Inventory) {
        let mut add = |name, value: Option<String>| self.add(DifferenceKind::Hardware, name, value);
        add("CPU", host.cpu.model.clone());
        add("CPU threads", host.cpu.threads.map(|count| count.to_string()));
        add("GPUs in a host", (!host.gpus.is_empty()).then(|| host.gpus.len().to_string()));
        for gpu in &host.gpus {
            add("GPU", gpu.model.clone());
            // An idle GPU lowers its link's generation, so only the width is a fact.
            add("GPU PCIe width", gpu.pcie.map(|link| format!("x{}", link.width)));
            add("GPU PCIe slot", gpu.pcie_max.map(|link| link.to_string()));
            add("active NVLinks", gpu.nvlinks.as_ref().map(|links| links.active.to_string()));
        }
        for nic in &host.nics {
            add("NIC", nic.model.clone());
            add("NIC rate", nic.rate_gbs.map(|rate| rate.to_string()));
        }
    }

    /// The facts that were observed during a measurement, and its environment.
    pub fn add_measurement(&mut self, measurement: &Measurement) {
        let environment =
            measurement.placement.environment.as_deref().unwrap_or(SYSTEM_ENVIRONMENT);
        self.add(DifferenceKind::Software, ENVIRONMENT, Some(environment));
        for (name, value) in measurement.observed.facts() {
            let setting = settings::is_recordable(name);
            let kind = if setting { DifferenceKind::Setting } else { DifferenceKind::Observed };
            let value = match value {
                Value::Float(number) if *number > 1.0 => {
                    Value::Float((number * 100.0).round() / 100.0)
                }
                other => other.clone(),
            };
            self.add(kind, name, Some(value));
        }
        // That a counter grew is a fact. How much is a reading.
        for (counter, _) in measurement.observed.grown_counters() {
            let name = format!("{}{counter}", observed::ERRORS_PREFIX);
            self.add(DifferenceKind::Observed, &name, Some("grew"));
        }
    }

    pub fn add(&mut self, kind: DifferenceKind, name: &str, value: Option<impl Into<Value>>) {
        let Some(value) = value else { return };
        let names = self.0.entry(kind).or_default();
        match names.get_mut(name) {
            Some(values) => drop(values.insert(value.into())),
            None => drop(names.insert(name.to_owned(), [value.into()].into())),
        }
    }

    fn get(&self, kind: DifferenceKind, name: &str) -> Option<&BTreeSet<Value>> {
        self.0.get(&kind)?.get(name)
    }
}

/// What the sides disagree on. Silence is no disagreement, except on what is recorded only when it
/// occurs: a library setting, throttling, or errors.
pub fn differences(sides: &[&Facts]) -> Vec<Difference> {
    let names: BTreeSet<(DifferenceKind, &str)> = sides
        .iter()
        .flat_map(|side| &side.0)
        .flat_map(|(kind, names)| names.keys().map(|name| (*kind, name.as_str())))
        .collect();
    let differ = |(kind, name): (DifferenceKind, &str)| {
        let values: Vec<_> = sides.iter().map(|side| side.get(kind, name)).collect();
        let absence_counts = settings::is_recordable(name)
            || name == observed::THROTTLING
            || name.starts_with(observed::ERRORS_PREFIX);
        let counts = |(value, side): &(&Option<_>, &&Facts)| {
            value.is_some() || absence_counts && !side.0.is_empty()
        };
        let distinct: BTreeSet<_> = values.iter().zip(sides).filter(counts).map(|v| v.0).collect();
        (distinct.len() > 1).then(|| Difference {
            kind,
            name: name.to_owned(),
            values: values.iter().map(|values| values.map(listed)).collect(),
        })
    };
    names.into_iter().filter_map(differ).collect()
}

fn listed(values: &BTreeSet<Value>) -> String {
    let shown: Vec<String> = values.iter().take(MOST_VALUES_SHOWN).map(Value::to_string).collect();
    match values.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
