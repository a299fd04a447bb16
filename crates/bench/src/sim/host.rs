//! The description of a simulated host, and the inventory that it gives.

use fabricbench_model::inventory::{
    self, Cpu, Gpu, GpuLink, LinkKind, NumaNode, Nvlinks, PcieLink,
};
use fabricbench_model::{Bandwidth, Bytes, Inventory};
use serde::Deserialize;

use super::fault::Fault;

const BUILT_IN: [(&str, &str); 2] =
    [("nvlink8", include_str!("hosts/nvlink8.toml")), ("pcie4", include_str!("hosts/pcie4.toml"))];
const MOST_GPUS: u32 = 16;
pub const NVLINKS: u32 = 18;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Host {
    pub model: String,
    pub gpus: u32,
    pub sockets: u32,
    pub gpus_per_switch: u32,
    pub memory: Bytes,
    pub cache: Bytes,
    /// The rate of a copy within a GPU.
    pub memory_gbs: f64,
    pub pcie: PcieLink,
    /// Each GPU's links together, in one direction. Without it, peers talk over PCIe.
    pub nvlink_gbs: Option<f64>,
    pub socket_memory_gbs: f64,
    pub socket_link_gbs: f64,
    /// The standard deviation of a batch's time, as a fraction of it.
    pub noise: f64,
    /// Without it, each worker's noise differs.
    pub seed: Option<u64>,
    #[serde(default)]
    pub faults: Vec<Fault>,
}

impl Host {
    /// `name` is a built-in host or a TOML file, whose `base` may name one to start from.
    pub fn load(name: &str) -> Result<Self, String> {
        let text = match built_in(name) {
            Ok(text) => text.to_owned(),
            Err(unknown) => std::fs::read_to_string(name)
                .map_err(|error| format!("{unknown}, and not a file that can be read ({error})"))?,
        };
        Self::parse(&text).map_err(|problem| format!("the simulated host {name}: {problem}"))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let table = |text: &str| text.parse::<toml::Table>().map_err(|error| error.to_string());
        let mut own = table(text.trim_start_matches('\u{feff}'))?;
        let mut whole = match own.remove("base") {
            Some(base) => table(built_in(base.as_str().unwrap_or_default())?)?,
            None => toml::Table::new(),
        };
        whole.extend(own);
        let host: Self = whole.try_into().map_err(|error| format!("{error}").trim().to_owned())?;
        host.check().map(|()| host).map_err(str::to_owned)
    }

    fn check(&self) -> Result<(), &'static str> {
        let rates = [self.memory_gbs, self.socket_memory_gbs, self.socket_link_gbs];
        let mut rates = rates.into_iter().chain(self.nvlink_gbs).chain(
            (0..self.gpus.min(MOST_GPUS))
                .map(|gpu| self.pcie_of(gpu).rate().map_or(0.0, |rate| rate.0)),
        );
        if !(1..=MOST_GPUS).contains(&self.gpus) {
            Err("gpus must be from 1 to 16")
        } else if !(1..=self.gpus).contains(&self.sockets) || self.gpus_per_switch == 0 {
            Err("sockets must be from 1 to gpus, and gpus_per_switch at least 1")
        } else if !rates.all(|rate| (0.001..1e6).contains(&rate)) {
            Err("every rate must be positive, and every PCIe generation from 1 to 6")
        } else if !(0.0..=0.2).contains(&self.noise) {
            Err("noise must be from 0 to 0.2")
        } else if !self.faults.iter().all(|fault| fault.fits(self.gpus)) {
            Err("a fault must name GPUs that exist, a factor of 0.001 to 1, and under 18 links")
        } else {
            Ok(())
        }
    }

    pub fn node_of(&self, gpu: u32) -> u32 {
        gpu * self.sockets / self.gpus
    }

    pub fn pcie_of(&self, gpu: u32) -> PcieLink {
        let planted = self.faults.iter().find_map(|fault| match *fault {
            Fault::PcieLink { gpu: at, generation, width } if at == gpu => {
                Some(PcieLink { generation, width })
            }
            _ => None,
        });
        planted.unwrap_or(self.pcie)
    }

    fn nvlinks_of(&self, gpu: u32) -> Option<Nvlinks> {
        let down = self.faults.iter().find_map(|fault| match *fault {
            Fault::NvlinksDown { gpu: at, links } if at == gpu => Some(links),
            _ => None,
        });
        let rate_gbs = Some(Bandwidth(self.nvlink_gbs? / f64::from(NVLINKS)));
        Some(Nvlinks { active: NVLINKS - down.unwrap_or(0), total: NVLINKS, rate_gbs })
    }

    /// The rate of a GPU's port to its peers.
    pub fn peer_rate(&self, gpu: u32) -> f64 {
        let nvlinks = self.nvlinks_of(gpu);
        let over_nvlink =
            nvlinks.and_then(|links| Some(f64::from(links.active) * links.rate_gbs?.0));
        over_nvlink.unwrap_or_else(|| self.pcie_of(gpu).rate().unwrap_or_default().0)
    }

    pub fn can_access(&self, a: u32, b: u32) -> bool {
        a != b && ![a, b].iter().any(|gpu| self.faults.contains(&Fault::NoPeerAccess { gpu: *gpu }))
    }

    fn link(&self, a: u32, b: u32) -> GpuLink {
        let kind = if self.nvlink_gbs.is_some() {
            LinkKind::Nvlink
        } else if self.node_of(a) != self.node_of(b) {
            LinkKind::CrossSocket
        } else if a / self.gpus_per_switch == b / self.gpus_per_switch {
            LinkKind::PcieSwitch
        } else {
            LinkKind::HostBridge
        };
        let rate_gbs = Some(Bandwidth(self.peer_rate(a).min(self.peer_rate(b))));
        GpuLink { a, b, kind, peer_access: Some(self.can_access(a, b)), rate_gbs }
    }

    pub fn inventory(&self, host_name: &str) -> Inventory {
        let gpu = |index: u32| Gpu {
            index,
            uuid: Some(format!("SIM-{host_name}-{index}")),
            model: Some(self.model.clone()),
            memory_bytes: Some(self.memory),
            pci_address: Some(format!("0000:{:02x}:00.0", 8 * index + 8)),
            numa_node: Some(self.node_of(index)),
            pcie: Some(self.pcie_of(index)),
            pcie_max: Some(self.pcie),
            nvlinks: self.nvlinks_of(index),
            ..Gpu::default()
        };
        let node = |id| NumaNode { id, cpus: None, memory_bytes: Some(Bytes::gib(512)) };
        let pairs = (0..self.gpus).flat_map(|a| (a + 1..self.gpus).map(move |b| (a, b)));
        let release = (inventory::version::FABRICBENCH.into(), env!("CARGO_PKG_VERSION").into());
        Inventory {
            simulated: true,
            cpu: Cpu {
                model: Some("Simulated CPU".into()),
                sockets: Some(self.sockets),
                ..Cpu::default()
            },
            numa_nodes: (0..self.sockets).map(node).collect(),
            gpus: (0..self.gpus).map(gpu).collect(),
            gpu_links: pairs.map(|(a, b)| self.link(a, b)).collect(),
            versions: [release].into(),
            ..Inventory::default()
        }
    }
}

fn built_in(name: &str) -> Result<&'static str, String> {
    let found = BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| *text);
    found.ok_or_else(|| format!("`{name}` is not a built-in simulated host (nvlink8 or pcie4)"))
}
