//! Looks in an inventory for the known causes of bad figures, without measuring.

use fabricbench_model::inventory::{Gpu, LinkKind, Nic, system, version};
use fabricbench_model::text::counted;
use fabricbench_model::{Bytes, Inventory, Verdict, word_enum};
use serde::{Deserialize, Serialize};

use crate::fleet::{is_nvlink_board, is_rdma};
use crate::remedy;

/// Containers get 64 MB by default. NCCL's documentation gives them this much.
const ENOUGH_SHM: Bytes = Bytes::gib(1);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: Health,
    pub found: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

word_enum! {
    pub enum Health {
        Ok = "ok",
        /// It could not be read here.
        Unknown = "unknown",
        /// It limits what can be measured, or slows some workloads.
        Warning = "warning",
        /// It is broken, or it makes figures low.
        Problem = "problem",
    }
}

/// Only the checks that bear on the host's hardware.
pub fn examine(own: &Inventory) -> Vec<Check> {
    let mut checks = Checks { own, made: Vec::new() };
    checks.gpus();
    if !own.gpus.is_empty() {
        checks.pcie();
        checks.numa();
        checks.nvlinks();
        checks.gpu_errors();
        checks.peer_traffic();
    }
    checks.limits();
    checks.network();
    checks.libraries();
    checks.made
}

pub fn verdict<'a>(checks: impl IntoIterator<Item = &'a Check>) -> Verdict {
    let any = checks.into_iter().any(|check| check.status == Health::Problem);
    if any { Verdict::Finding } else { Verdict::Pass }
}

struct Checks<'a> {
    own: &'a Inventory,
    made: Vec<Check>,
}

impl Checks<'_> {
    fn add(&mut self, name: &str, status: Health, found: impl Into<String>, remedy: &str) {
        let remedy = (status != Health::Ok && !remedy.is_empty()).then(|| remedy.to_owned());
        self.made.push(Check { name: name.to_owned(), status, found: found.into(), remedy });
    }

    /// Adds the complaints with this status or, if there are none, that all is well.
    fn each(
        &mut self,
        name: &str,
        status: Health,
        complaints: Vec<String>,
        well: &str,
        remedy: &str,
    ) {
        match complaints.is_empty() {
            true => self.add(name, Health::Ok, well, ""),
            false => self.add(name, status, complaints.join("; "), remedy),
        }
    }

    fn of_gpus(&self, complaint: impl Fn(&Gpu) -> Option<String>) -> Vec<String> {
        let about = |gpu: &Gpu| Some(format!("GPU {} {}", gpu.index, complaint(gpu)?));
        self.own.gpus.iter().filter_map(about).collect()
    }

    fn gpus(&mut self) {
        let gpus = &self.own.gpus;
        let Some(first) = gpus.first() else {
            let problem = self.own.gpu_problem.clone().unwrap_or_default();
            return match problem.broken {
                true => self.add(
                    "GPUs",
                    Health::Problem,
                    problem.reason,
                    "See what `nvidia-smi` and the kernel's log say.",
                ),
                false => self.add(
                    "GPUs",
                    Health::Warning,
                    problem.reason,
                    "Benchmarks that need a GPU are skipped here.",
                ),
            };
        };
        let driver = self.own.versions.get(version::DRIVER).map_or("unknown", String::as_str);
        let model = first.model.as_deref().unwrap_or("GPU");
        self.add("GPUs", Health::Ok, format!("{} x {model}, driver {driver}", gpus.len()), "");
        let on_bus = self.own.system.count(system::PCI_GPUS).unwrap_or(0);
        if gpus.iter().any(|gpu| gpu.mig) {
            let found = "MIG is on: instances share one link, and have no peer access or NCCL";
            self.add(
                "MIG",
                Health::Warning,
                found,
                "To test the links, turn it off with `nvidia-smi -mig 0`.",
            );
        } else if on_bus > gpus.len() as u64 {
            let found = format!(
                "CUDA sees {} of the {on_bus} GPUs on the PCI bus, and numbers them anew",
                gpus.len()
            );
            let remedy = "Check CUDA_VISIBLE_DEVICES and the job's allocation. If neither hides a GPU, look for Xid errors in the kernel's log.";
            self.add("Visible GPUs", Health::Warning, found, remedy);
        }
    }

    /// An idle GPU lowers its link's generation, so only the width tells.
    fn pcie(&mut self) {
        let links = |gpu: &Gpu| gpu.pcie.zip(gpu.pcie_max).filter(|_| !gpu.c2c);
        let narrow = self.of_gpus(|gpu| {
            let (link, best) = links(gpu).filter(|(link, best)| link.width < best.width)?;
            Some(format!("has {} of the lanes of {best}", link.width))
        });
        match self.own.gpus.iter().find_map(links) {
            Some((_, best)) => self.each(
                "PCIe",
                Health::Problem,
                narrow,
                &format!("all the lanes of {best}"),
                remedy::PCIE,
            ),
            None if self.own.gpus.iter().all(|gpu| gpu.c2c) => {}
            None => self.add("PCIe", Health::Unknown, "the links cannot be read", ""),
        }
    }

    fn numa(&mut self) {
        let nodes = &self.own.numa_nodes;
        let far = self.of_gpus(|gpu| {
            match gpu.numa_node.map(|id| nodes.iter().find(|node| node.id == id)) {
                None => Some("is on an unknown NUMA node".to_owned()),
                Some(Some(node)) if node.memory_bytes == Some(Bytes(0)) => {
                    Some(format!("is on NUMA node {}, which has no memory", node.id))
                }
                Some(_) => None,
            }
        });
        let remedy = "Host buffers may lie on a far node. Expose the NUMA topology in the BIOS or the hypervisor.";
        if nodes.len() > 1 {
            self.each("NUMA", Health::Warning, far, "every GPU has memory on its own node", remedy);
        }
    }

    fn nvlinks(&mut self) {
        let active = |gpu: &Gpu| gpu.nvlinks.as_ref().map(|links| links.active);
        let Some(most) = self.own.gpus.iter().filter_map(active).max().filter(|most| *most > 0)
        else {
            return;
        };
        // Cards in slots have NVLinks only where a bridge was fitted.
        let is_board = is_nvlink_board(self.own);
        let down = self.of_gpus(|gpu| {
            let up = active(gpu).filter(|up| *up < most && (*up > 0 || is_board))?;
            Some(format!("has {up} of {most} NVLinks up"))
        });
        self.each(
            "NVLink",
            Health::Problem,
            down,
            &format!("{most} links up on each linked GPU"),
            remedy::NVLINKS,
        );
    }

    fn gpu_errors(&mut self) {
        let grave = self.of_gpus(|gpu| {
            let names = ["ecc_uncorrected", "row_remap_pending", "row_remap_failed"];
            let counted = |name: &&str| {
                Some(format!("{name} {}", gpu.errors.get(*name).filter(|n| **n > 0)?))
            };
            let counts: Vec<String> = names.iter().filter_map(counted).collect();
            (!counts.is_empty()).then(|| format!("counts {}", counts.join(", ")))
        });
        match self.own.gpus.iter().all(|gpu| gpu.errors.is_empty()) {
            true => self.add("GPU errors", Health::Unknown, "the counters cannot be read", ""),
            false => self.each(
                "GPU errors",
                Health::Problem,
                grave,
                "no uncorrected memory errors",
                remedy::GPU_ERRORS,
            ),
        }
    }

    fn peer_traffic(&mut self) {
        let (links, settings) = (&self.own.gpu_links, &self.own.system);
        let between_cards = links.iter().any(|link| link.kind > LinkKind::Nvlink);
        if links.iter().any(|link| link.kind != LinkKind::SameGpu) {
            let off: Vec<_> = links.iter().filter(|link| link.peer_access == Some(false)).collect();
            let over_nvlink = off.iter().any(|link| link.kind == LinkKind::Nvlink);
            let status = if over_nvlink { Health::Problem } else { Health::Warning };
            let off = off.first().map(|link| {
                format!(
                    "off for {}, such as GPUs {} and {}",
                    counted(off.len(), "pair"),
                    link.a,
                    link.b
                )
            });
            self.each(
                "Peer access",
                status,
                Vec::from_iter(off),
                "on for every pair",
                remedy::PEER_ACCESS,
            );
        }
        if !between_cards && !self.own.nics.iter().any(is_rdma) {
            return;
        }
        // A virtual machine needs both, and its hypervisor decides.
        let is_guest = settings.flag(system::VIRTUAL_MACHINE) == Some(true);
        let status = if is_guest { Health::Warning } else { Health::Problem };
        match settings.count(system::ACS_BRIDGES) {
            None => self.add(
                "ACS",
                Health::Unknown,
                "the PCIe switches cannot be read",
                "Run it as root.",
            ),
            Some(0) => self.add("ACS", Health::Ok, "no PCIe switch redirects peer traffic", ""),
            Some(ports) => self.add(
                "ACS",
                status,
                format!("{ports} PCIe ports send peer traffic to the root complex"),
                remedy::ACS,
            ),
        }
        // A GPU on NVLink-C2C relies on the translation.
        let coherent = self.own.gpus.iter().any(|gpu| gpu.c2c);
        match settings.text(system::IOMMU) {
            None => self.add("IOMMU", Health::Unknown, "its mode cannot be read", ""),
            Some("translated") if !coherent => {
                self.add(
                    "IOMMU",
                    status,
                    "it translates the GPUs' addresses, which can slow or corrupt peer copies",
                    remedy::IOMMU,
                );
            }
            Some(mode) => self.add("IOMMU", Health::Ok, mode, ""),
        }
    }

    fn limits(&mut self) {
        let (has_gpus, has_rdma) = (!self.own.gpus.is_empty(), self.own.nics.iter().any(is_rdma));
        let grade = |matters| if matters { Health::Problem } else { Health::Warning };
        if let Some(bytes) = self.own.system.count(system::SHM_BYTES).map(Bytes) {
            let status =
                if bytes >= ENOUGH_SHM { Health::Ok } else { grade(self.own.gpus.len() > 1) };
            let remedy =
                "NCCL can fail to start. Give the container more, as with `--shm-size=1g`.";
            self.add("/dev/shm", status, bytes.to_string(), remedy);
        }
        let locked = self.own.system.count(system::MEMLOCK_LIMIT).map(Bytes);
        let low = locked.filter(|limit| *limit < Bytes::gib(1));
        let remedy = "RDMA and locked buffers need more: `ulimit -l unlimited`, LimitMEMLOCK=infinity, or `--ulimit memlock=-1`.";
        if self.own.system.get(system::MEMLOCK_LIMIT).is_some() {
            let status = low.map_or(Health::Ok, |_| grade(has_gpus && has_rdma));
            self.add(
                "Locked memory",
                status,
                locked.map_or("unlimited".into(), |limit| limit.to_string()),
                remedy,
            );
        }
    }

    fn network(&mut self) {
        let nics: Vec<&Nic> = self.own.nics.iter().filter(|nic| is_rdma(nic)).collect();
        let settings = &self.own.system;
        let is = |name: &str, values: &[&str]| {
            let value = settings
                .text(name)
                .filter(|value| values.iter().any(|one| value.eq_ignore_ascii_case(one)));
            value.map(|value| format!("{name}={value}"))
        };
        let slow_paths = [is("NCCL_P2P_DISABLE", &["1"]), is("NCCL_SHM_DISABLE", &["1"])];
        for setting in slow_paths.into_iter().flatten() {
            self.add(
                "NCCL settings",
                Health::Warning,
                format!("{setting} turns a fast path off"),
                "Unset it, unless it works around a known fault.",
            );
        }
        if nics.is_empty() {
            return self.add(
                "RDMA",
                Health::Ok,
                "no RDMA NIC, so traffic between hosts uses sockets",
                "",
            );
        }
        self.nic_links(&nics);
        let lacks = |key, what: &str| (settings.flag(key) == Some(false)).then(|| what.to_owned());
        let sockets = [
            lacks(system::VERBS_LIBRARY, "libibverbs is not installed"),
            lacks(system::VERBS_DEVICES, "/dev/infiniband has no device"),
            is("NCCL_IB_DISABLE", &["1"]),
            is("NCCL_NET", &["socket"]),
        ];
        let sockets =
            sockets.into_iter().flatten().map(|why| format!("sockets in place of RDMA: {why}"));
        self.each("RDMA", Health::Problem, sockets.collect(), "usable", remedy::SOCKETS);
        if self.own.gpus.is_empty() {
            return;
        }
        let ways =
            [system::PEER_MEMORY_MODULE, system::OPEN_KERNEL_MODULE].map(|key| settings.flag(key));
        match is("NCCL_NET_GDR_LEVEL", &["0", "loc"]) {
            Some(setting) => self.add(
                "GPUDirect RDMA",
                Health::Problem,
                format!("{setting} turns it off"),
                remedy::GPUDIRECT,
            ),
            None if ways.contains(&Some(true)) => {
                self.add("GPUDirect RDMA", Health::Ok, "the kernel offers it", "")
            }
            None if ways.contains(&None) => self.add(
                "GPUDirect RDMA",
                Health::Unknown,
                "the kernel's modules cannot be read",
                "",
            ),
            None => self.add(
                "GPUDirect RDMA",
                Health::Problem,
                "no kernel module offers it",
                remedy::GPUDIRECT,
            ),
        }
    }

    fn nic_links(&mut self, nics: &[&Nic]) {
        let gigabits = |nic: &Nic| nic.rate_gbs.map(|rate| rate.0 * 8.0);
        let odd = |nic: &&Nic| {
            let like =
                nics.iter().filter(|other| other.model == nic.model && other.kind == nic.kind);
            let best = like.filter_map(|other| gigabits(other)).fold(0.0, f64::max);
            match gigabits(nic) {
                _ if nic.up == Some(false) => Some(format!("{} is down", nic.name)),
                Some(rate) if rate < best => {
                    Some(format!("{} links at {rate} Gb/s of {best}", nic.name))
                }
                _ => None,
            }
        };
        // Spare ports and storage networks are common, so this is no proof of a fault.
        let well = format!("{} up", counted(nics.len(), "RDMA NIC"));
        self.each(
            "NIC links",
            Health::Warning,
            nics.iter().filter_map(odd).collect(),
            &well,
            remedy::CABLE,
        );
        let narrow = |nic: &&Nic| {
            let (link, best) =
                nic.pcie.zip(nic.pcie_max).filter(|(link, best)| link.rate() < best.rate())?;
            Some(format!("{} is on {link} of {best}", nic.name))
        };
        if nics.iter().any(|nic| nic.pcie_max.is_some()) {
            self.each(
                "NIC PCIe",
                Health::Problem,
                nics.iter().filter_map(narrow).collect(),
                "full links",
                remedy::PCIE,
            );
        }
    }

    fn libraries(&mut self) {
        let environments =
            self.own.environments.iter().map(|one| (format!(" in {}", one.name), &one.versions));
        let places: Vec<_> =
            [(String::new(), &self.own.versions)].into_iter().chain(environments).collect();
        let for_gpus = [
            (
                "NCCL",
                version::NCCL,
                "Collectives on GPUs need it: `pip install nvidia-nccl-cu12`, then give --env.",
            ),
            (
                "NVSHMEM",
                version::NVSHMEM,
                "Graph benchmarks need it: `pip install nvidia-nvshmem-cu12`, then give --env.",
            ),
        ];
        let for_cpus = [(
            "PyTorch",
            version::PYTORCH,
            "Collectives on CPUs need its Gloo: `pip install torch`, then give --env.",
        )];
        for (name, key, remedy) in
            if self.own.gpus.is_empty() { &for_cpus[..] } else { &for_gpus[..] }
        {
            let found = places
                .iter()
                .filter_map(|(place, versions)| Some(format!("{}{place}", versions.get(*key)?)));
            match found.collect::<Vec<_>>().join(", ") {
                none if none.is_empty() => self.add(name, Health::Warning, "not found", remedy),
                found => self.add(name, Health::Ok, found, ""),
            }
        }
    }
}
