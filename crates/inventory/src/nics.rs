//! RDMA devices and network interfaces, and their counters.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use fabricbench_model::Bandwidth;
use fabricbench_model::inventory::{Gpu, Nic, NicKind};

use crate::machine::{Machine, entries, link_name, name, number, text};
use crate::{gpus, pci};

const RDMA: &str = "/sys/class/infiniband";
const INTERFACES: &str = "/sys/class/net";

/// Counters of a port that a healthy link leaves alone. Those of congestion are left out.
const PORT_ERRORS: [&str; 7] = [
    "counters/symbol_error",
    "counters/link_downed",
    "counters/link_error_recovery",
    "counters/port_rcv_errors",
    "counters/local_link_integrity_errors",
    "counters/excessive_buffer_overrun_errors",
    "hw_counters/local_ack_timeout_err",
];

/// What a NIC has counted since its driver was loaded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NicCounters {
    pub sent_bytes: Option<u64>,
    pub received_bytes: Option<u64>,
    pub errors: BTreeMap<String, u64>,
}

impl NicCounters {
    /// Takes an RDMA device's name or an interface's.
    pub fn read(nic: &str) -> Option<Self> {
        Self::on(&Machine::files_only(), nic)
    }

    /// What was counted since `earlier`. Error counters that did not grow are left out.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let growth = |now: Option<u64>, then: Option<u64>| now?.checked_sub(then?);
        let grown = |(name, now): (&String, &u64)| {
            let by = growth(Some(*now), earlier.errors.get(name).copied())?;
            (by > 0).then(|| (name.clone(), by))
        };
        Self {
            sent_bytes: growth(self.sent_bytes, earlier.sent_bytes),
            received_bytes: growth(self.received_bytes, earlier.received_bytes),
            errors: self.errors.iter().filter_map(grown).collect(),
        }
    }

    pub(crate) fn on(machine: &Machine, nic: &str) -> Option<Self> {
        if nic.contains('/') {
            return None;
        }
        match main_port(&machine.path(RDMA).join(nic)) {
            Some(port) => Some(Self::of_port(&port)),
            None => Self::of_interface(machine, nic),
        }
    }

    fn of_port(port: &Path) -> Self {
        // InfiniBand counts data in words of four bytes. EFA has counters of its own.
        let bytes = |words: &str, bytes: &str| match number::<u64>(port.join(words)) {
            Some(words) => words.checked_mul(4),
            None => number(port.join(bytes)),
        };
        let error = |file: &&str| Some((name(Path::new(file)), number(port.join(file))?));
        Self {
            sent_bytes: bytes("counters/port_xmit_data", "hw_counters/tx_bytes"),
            received_bytes: bytes("counters/port_rcv_data", "hw_counters/rx_bytes"),
            errors: PORT_ERRORS.iter().filter_map(error).collect(),
        }
    }

    /// Reads procfs, which follows the network namespace even where sysfs was not mounted anew.
    fn of_interface(machine: &Machine, interface: &str) -> Option<Self> {
        let table = machine.text("/proc/net/dev")?;
        let row = crate::machine::field(&table, interface, ':')?;
        let column = |index: usize| row.split_whitespace().nth(index)?.parse().ok();
        let flaps = number(machine.path(INTERFACES).join(interface).join("carrier_down_count"));
        let errors = [("rx_errors", column(2)), ("tx_errors", column(10)), ("link_downed", flaps)];
        Some(Self {
            received_bytes: column(0),
            sent_bytes: column(8),
            errors: errors.iter().filter_map(|(name, n)| Some(((*name).into(), (*n)?))).collect(),
        })
    }
}

/// The rate of an RDMA device or an interface, if it is hardware.
pub fn nic_rate(nic: &str) -> Option<Bandwidth> {
    let machine = Machine::files_only();
    let device = machine.path(RDMA).join(nic);
    if device.exists() { rdma(&machine, &device) } else { interface(&machine, nic) }.rate_gbs
}

/// RDMA devices first, then the interfaces that are hardware or have an address.
pub fn describe(machine: &Machine, gpus: &[Gpu]) -> Vec<Nic> {
    let mut nics = crate::at_once(&entries(machine.path(RDMA)), |device| rdma(machine, device));
    mark_nearest(machine, &mut nics, gpus);
    let taken: BTreeSet<String> = nics.iter().filter_map(|nic| nic.interface.clone()).collect();
    let folders = entries(machine.path(INTERFACES));
    let hardware = folders.iter().filter(|at| at.join("device").exists()).map(|at| name(at));
    let names: BTreeSet<String> = hardware.chain(machine.addresses.keys().cloned()).collect();
    nics.extend(names.difference(&taken).map(|name| interface(machine, name)));
    nics
}

fn is_active(port: &Path) -> Option<bool> {
    text(port.join("state")).map(|state| state.ends_with(": ACTIVE"))
}

/// The first active port, or else the first.
fn main_port(device: &Path) -> Option<PathBuf> {
    entries(device.join("ports")).into_iter().min_by_key(|port| is_active(port) != Some(true))
}

fn rdma(machine: &Machine, folder: &Path) -> Nic {
    let port = main_port(folder).unwrap_or_else(|| folder.join("ports/1"));
    let interface_name = entries(folder.join("device/net")).first().map(|at| name(at));
    let over = interface_name.as_ref().map(|name| interface(machine, name)).unwrap_or_default();
    let hardware = hardware(machine, folder);
    let kind = match (hardware.driver.as_deref(), text(port.join("link_layer")).as_deref()) {
        (Some("efa"), _) => Some(NicKind::Efa),
        (_, Some("InfiniBand")) => Some(NicKind::Infiniband),
        (_, Some("Ethernet")) => Some(NicKind::Roce),
        _ => None,
    };
    let up = is_active(&port);
    // A port that is down still shows a rate.
    let gigabits = number::<f64>(port.join("rate")).filter(|rate| up == Some(true) && *rate > 0.0);
    Nic {
        kind,
        interface: interface_name,
        addresses: over.addresses,
        mtu: over.mtu,
        up,
        rate_gbs: gigabits.map(|rate| Bandwidth(rate / 8.0)),
        model: text(folder.join("hca_type")),
        firmware: text(folder.join("fw_ver")),
        serial: text(folder.join("node_guid")),
        ..hardware
    }
}

fn interface(machine: &Machine, name: &str) -> Nic {
    const LINK_TYPE_INFINIBAND: u32 = 32;
    let folder = machine.path(INTERFACES).join(name);
    let hardware = hardware(machine, &folder);
    // Virtual interfaces claim a rate that bounds nothing.
    let has_real_rate = hardware.pci_address.is_some() || folder.join("bonding").exists();
    let megabits = number::<u32>(folder.join("speed")).filter(|rate| has_real_rate && *rate > 0);
    let over_infiniband = number(folder.join("type")) == Some(LINK_TYPE_INFINIBAND);
    let addresses = machine.addresses.get(name).into_iter().flatten();
    Nic {
        kind: (!over_infiniband).then_some(NicKind::Ethernet),
        addresses: addresses.map(ToString::to_string).collect(),
        up: text(folder.join("operstate")).filter(|state| state != "unknown").map(|s| s == "up"),
        rate_gbs: megabits.map(|rate| Bandwidth(f64::from(rate) / 8e3)),
        mtu: number(folder.join("mtu")),
        serial: text(folder.join("address")),
        ..hardware
    }
}

/// What RDMA devices and interfaces have in common.
fn hardware(machine: &Machine, folder: &Path) -> Nic {
    let device = pci::Device::behind(&folder.join("device"));
    let device = device.as_ref();
    let mut errors = NicCounters::on(machine, &name(folder)).unwrap_or_default().errors;
    errors.extend(device.map(pci::Device::errors).unwrap_or_default());
    Nic {
        name: name(folder),
        driver: link_name(folder.join("device/driver")),
        pci_address: device.map(pci::Device::address),
        numa_node: device.and_then(pci::Device::numa_node),
        pcie: device.and_then(pci::Device::link),
        pcie_max: device.and_then(pci::Device::best_link),
        errors,
        ..Nic::default()
    }
}

fn mark_nearest(machine: &Machine, nics: &mut [Nic], gpus: &[Gpu]) {
    let devices: Vec<Option<pci::Device>> =
        nics.iter().map(|nic| pci::Device::at(machine, nic.pci_address.as_deref()?)).collect();
    for gpu in gpus {
        let Some(from) = gpus::device(machine, gpu) else { continue };
        let distance = |nic: &Option<pci::Device>| {
            let nic = nic.as_ref()?;
            Some((from.path_to(nic, true)?, Reverse(from.shared_bridges(nic))))
        };
        let distances: Vec<_> = devices.iter().map(distance).collect();
        let Some(least) = distances.iter().flatten().min() else { continue };
        for (nic, _) in nics.iter_mut().zip(&distances).filter(|(_, d)| d.as_ref() == Some(least)) {
            nic.nearest_gpus.push(gpu.index);
        }
    }
}
