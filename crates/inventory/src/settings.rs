//! Settings of the host that bear on speed.

use std::collections::BTreeSet;

use fabricbench_model::inventory::{NicKind, system};
use fabricbench_model::{Fields, Inventory, Value};
use rustix::process::{Resource, getrlimit};

use crate::machine::{Machine, entries, field, name};
use crate::{gpus, libraries, pci};

pub fn read(machine: &Machine, inventory: &Inventory) -> Fields {
    let gpus: Vec<_> = inventory.gpus.iter().filter_map(|gpu| gpus::device(machine, gpu)).collect();
    let memlock = getrlimit(Resource::Memlock).current;
    let shm = rustix::fs::statvfs(machine.path("/dev/shm")).ok();
    let mut fields = Fields::new()
        .with(system::MEMLOCK_LIMIT, memlock.map_or(Value::from("unlimited"), Value::from))
        .with(system::VIRTUAL_MACHINE, in_virtual_machine(machine))
        .with(system::CONTAINER, in_container(machine));
    // A tmpfs with no limit reports no blocks.
    let shm_bytes = shm.map(|shm| shm.f_blocks.saturating_mul(shm.f_frsize));
    fields.set_known(system::SHM_BYTES, shm_bytes.filter(|bytes| *bytes > 0));
    fields.set_known(system::IOMMU, iommu(machine, &gpus));
    fields.set_known(system::ACS_BRIDGES, redirecting_bridges(&gpus));
    let on_bus = pci::nvidia_gpus(machine).len() as u64;
    fields.set_known(system::PCI_GPUS, (on_bus > 0).then_some(on_bus));
    let driver = machine.text("/proc/driver/nvidia/version");
    fields.set_known(system::OPEN_KERNEL_MODULE, driver.map(|d| d.contains("Open Kernel Module")));
    if inventory.nics.iter().any(|nic| nic.kind.is_some_and(|kind| kind != NicKind::Ethernet)) {
        rdma(machine, &mut fields);
    }
    for setting in system::PATH_SETTINGS {
        fields.set_known(setting, nccl_setting(machine, setting));
    }
    fields
}

fn rdma(machine: &Machine, fields: &mut Fields) {
    let loaded = |module: &&str| machine.has(&format!("/sys/module/{module}"));
    let modules = ["nvidia_peermem", "nv_peer_mem", "efa_nv_peermem"];
    let files = entries(machine.path("/dev/infiniband"));
    let library = libraries::find_on(machine, &["libibverbs.so.1"], None);
    fields.set(system::PEER_MEMORY_MODULE, modules.iter().any(loaded));
    fields.set(system::VERBS_DEVICES, files.iter().any(|file| name(file).starts_with("uverbs")));
    fields.set(system::VERBS_LIBRARY, library.is_some());
}

/// NCCL takes the environment first, then the user's file, then the system's.
fn nccl_setting(machine: &Machine, setting: &str) -> Option<String> {
    let home = machine.variable("HOME").map(|home| format!("{home}/.nccl.conf"));
    let own = machine.variable("NCCL_CONF_FILE").map(str::to_owned).or(home);
    let in_file = |file: String| field(&machine.text(&file)?, setting, '=').map(str::to_owned);
    let files = || own.into_iter().chain(["/etc/nccl.conf".to_owned()]).find_map(in_file);
    machine.variable(setting).map(str::to_owned).or_else(files)
}

fn iommu(machine: &Machine, gpus: &[pci::Device]) -> Option<&'static str> {
    let domains: Vec<String> = gpus.iter().filter_map(pci::Device::iommu_domain).collect();
    let groups = machine.path("/sys/kernel/iommu_groups");
    if domains.iter().any(|domain| domain.starts_with("DMA")) {
        Some("translated")
    } else if domains.iter().any(|domain| domain == "identity") {
        Some("passthrough")
    } else {
        (groups.exists() && entries(groups).is_empty()).then_some("off")
    }
}

/// Root ports are left out, since traffic that reaches one is at the root complex already.
fn redirecting_bridges(gpus: &[pci::Device]) -> Option<u64> {
    let below_root = |gpu: &pci::Device| gpu.bridges().into_iter().rev().skip(1);
    let bridges: BTreeSet<pci::Device> = gpus.iter().flat_map(below_root).collect();
    let redirects = bridges.iter().map(|bridge| bridge.redirects_peer_traffic().map(u64::from));
    redirects.sum::<Option<u64>>().filter(|_| !gpus.is_empty())
}

fn in_virtual_machine(machine: &Machine) -> bool {
    let cpu = machine.text("/proc/cpuinfo").unwrap_or_default();
    let flags = field(&cpu, "flags", ':').unwrap_or_default();
    let product = machine.text("/sys/class/dmi/id/product_name").unwrap_or_default();
    flags.split_whitespace().any(|flag| flag == "hypervisor")
        || machine.has("/sys/hypervisor/type")
        || ["Virtual", "KVM", "QEMU"].iter().any(|word| product.contains(word))
}

pub fn in_container(machine: &Machine) -> bool {
    let markers = ["/.dockerenv", "/run/.containerenv", "/.singularity.d"];
    let variables = ["KUBERNETES_SERVICE_HOST", "container", "ENROOT_PID"];
    let overlay_root = |mount: &crate::scratch::Mount| {
        mount.point.as_os_str() == "/" && mount.file_system.contains("overlay")
    };
    markers.iter().any(|file| machine.has(file))
        || variables.iter().any(|name| machine.variable(name).is_some())
        || crate::scratch::mounts(machine).iter().any(overlay_root)
}
