//! The contents of a platform file. docs/platforms.md has an example.

use std::collections::BTreeMap;

use fabricbench_model::inventory::{Nic, NicKind, PcieLink};
use fabricbench_model::{Bandwidth, Bytes, word_enum};
use serde::{Deserialize, Serialize};

use crate::{Board, Figure};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Platform {
    pub id: String,
    #[serde(default)]
    pub title: String,
    /// A built-in platform whose figures inside a host stand in where this one has none.
    pub board: Option<String>,
    #[serde(default)]
    pub virtual_machine: bool,
    #[serde(default)]
    pub layout: Layout,
    #[serde(default)]
    pub recognise: Recognise,
    /// What was worked out, and not read in a source.
    #[serde(default)]
    pub inferred: Vec<String>,
    pub gpus: Gpus,
    /// The NICs that carry the GPUs' traffic.
    pub network: Option<Network>,
    /// The PCI tree. It may be left out.
    #[serde(default)]
    pub groups: Vec<Group>,
    #[serde(default)]
    pub other_nics: Vec<OtherNic>,
    #[serde(default)]
    pub figures: Vec<Figure>,
    #[serde(default)]
    pub sources: BTreeMap<String, String>,
}

word_enum! {
    /// What the host's kernel sees of each [`Group`].
    #[derive(Default)]
    pub enum Layout {
        #[default]
        Switches = "switches",
        /// No switch: each device has a port of the CPU.
        RootPorts = "root-ports",
        /// A hypervisor hides the switches.
        Flat = "flat",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recognise {
    /// Any of these in the machine's product name.
    pub products: Vec<String>,
    pub by: Option<Signature>,
}

word_enum! {
    /// What must agree besides the GPUs' model.
    pub enum Signature {
        NicAddresses = "nic-addresses",
        GpuAddresses = "gpu-addresses",
        /// Only their number. The platform is then a family of machines with one board.
        Gpus = "gpus",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpus {
    /// As the driver prints them.
    pub models: Vec<String>,
    pub count: u32,
    pub memory: Option<Bytes>,
    pub pcie: Option<PcieLink>,
    /// Between their switch and the CPU, if it is slower than `pcie`.
    pub uplink: Option<PcieLink>,
    /// Where no groups are given. By default 1.
    pub per_switch: Option<u32>,
    pub nvlink: Option<Links>,
    /// AMD's links between GPUs.
    pub xgmi: Option<Links>,
    /// To the CPU.
    pub c2c: Option<Links>,
}

/// Of each GPU.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Links {
    pub links: u32,
    /// Of one link, in one direction.
    pub gbs: f64,
    #[serde(default)]
    pub wiring: Wiring,
    /// How many switches the links are spread over.
    pub switches: Option<u32>,
    /// The GPUs in one NVLink domain, if that spans hosts.
    pub domain_gpus: Option<u32>,
}

word_enum! {
    #[derive(Default)]
    pub enum Wiring {
        #[default]
        Switched = "switched",
        /// An equal share of the links goes to each other GPU.
        Mesh = "mesh",
        /// All links go to one neighbour: 0 to 1, 2 to 3, and so on.
        Pairs = "pairs",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub fabric: Fabric,
    /// Of ports.
    pub count: u32,
    /// Of each port.
    pub gbit: f64,
    /// By default the GPUs'.
    pub pcie: Option<PcieLink>,
    /// As in `via NET/IB/0`, if a plugin carries the traffic.
    pub nccl_name: Option<String>,
    /// The NCCL settings that the machine comes with.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// This is only one operator's choice, so no host is held to it.
    #[serde(default)]
    pub varies: bool,
}

word_enum! {
    pub enum Fabric {
        Infiniband = "infiniband",
        Roce = "roce",
        Efa = "efa",
        Slingshot = "slingshot",
        Tcpxo = "tcpxo",
        Ethernet = "ethernet",
    }
}

/// The GPUs and compute NICs that are nearest to each other.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub numa: u32,
    /// PCI addresses.
    pub gpus: Vec<String>,
    /// Each name with its PCI address.
    #[serde(default)]
    pub nics: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OtherNic {
    pub name: String,
    pub pci: String,
    pub numa: u32,
    pub role: Role,
    pub fabric: Fabric,
    pub gbit: f64,
}

word_enum! {
    pub enum Role {
        Storage = "storage",
        Management = "management",
        SwitchManagement = "switch-management",
        /// Its port is down on a healthy host.
        Unused = "unused",
    }
}

impl Platform {
    pub fn can_be_recognised(&self) -> bool {
        self.recognise != Recognise::default()
    }

    pub fn is_family(&self) -> bool {
        self.recognise.by == Some(Signature::Gpus)
    }

    /// The compute NICs, each with its name and address, in the order of their addresses.
    pub fn nics(&self) -> Vec<(&Group, &str, &str)> {
        let mut nics = Vec::new();
        for group in &self.groups {
            nics.extend(group.nics.iter().map(|(name, address)| (group, &**name, &**address)));
        }
        nics.sort_by_key(|(.., address)| *address);
        nics
    }
}

impl Gpus {
    /// Older drivers leave out the maker.
    pub fn include(&self, model: &str) -> bool {
        let bare = |name: &str| name.trim().trim_start_matches("NVIDIA ").to_lowercase();
        self.models.iter().any(|own| bare(own) == bare(model))
    }

    /// The links between GPUs, with their name.
    pub fn links(&self) -> Option<(&Links, &'static str)> {
        let nvlink = self.nvlink.as_ref().map(|links| (links, "NVLink"));
        nvlink.or(self.xgmi.as_ref().map(|links| (links, "xGMI")))
    }

    /// The rate of the links between two GPUs, if they have any.
    pub fn rate_between(&self, a: u32, b: u32) -> Option<Bandwidth> {
        let (links, _) = self.links()?;
        let count = match links.wiring {
            Wiring::Switched => links.links,
            Wiring::Mesh => links.links / self.count.saturating_sub(1).max(1),
            Wiring::Pairs => (a / 2 == b / 2).then_some(links.links)?,
        };
        Some(Bandwidth(links.gbs * f64::from(count)))
    }

    /// The GPUs that its links join: all of them, or a bridged pair.
    pub fn board(&self) -> Option<Board> {
        let (links, _) = self.links()?;
        let gpus = if links.wiring == Wiring::Pairs { 2 } else { self.count };
        Some(Board {
            gpus,
            gbs: links.rate().0,
            pair_gbs: self.rate_between(0, 1)?.0,
            partial: false,
        })
    }

    /// The narrowest PCIe link on the way to host memory.
    pub fn host_pcie(&self) -> Option<PcieLink> {
        self.uplink.or(self.pcie)
    }
}

impl Links {
    pub fn rate(&self) -> Bandwidth {
        Bandwidth(self.gbs * f64::from(self.links))
    }
}

impl Network {
    pub fn port_rate(&self) -> Bandwidth {
        Bandwidth(self.gbit / 8.0)
    }
}

impl Fabric {
    /// What an inventory calls such a NIC.
    pub fn kind(self) -> NicKind {
        match self {
            Self::Infiniband => NicKind::Infiniband,
            Self::Roce => NicKind::Roce,
            Self::Efa => NicKind::Efa,
            Self::Slingshot | Self::Tcpxo | Self::Ethernet => NicKind::Ethernet,
        }
    }

    pub fn has(self, nic: &Nic) -> bool {
        nic.kind == Some(self.kind()) && nic.is_slingshot() == (self == Self::Slingshot)
    }
}
