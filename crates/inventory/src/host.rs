//! The operating system, processors and memory.

use std::collections::BTreeSet;
use std::path::Path;

use fabricbench_model::inventory::{Cpu, NumaNode};
use fabricbench_model::{Bytes, Inventory};

use crate::machine::{Machine, entries, field, name, text};

pub fn basics(machine: &Machine) -> Inventory {
    let release = machine.text("/etc/os-release").unwrap_or_default();
    let os = field(&release, "PRETTY_NAME", '=').unwrap_or(std::env::consts::OS);
    let kernel = || rustix::system::uname().release().to_string_lossy().into_owned();
    Inventory {
        os: Some(os.trim_matches('"').to_owned()),
        kernel: Some(machine.text("/proc/sys/kernel/osrelease").unwrap_or_else(kernel)),
        cpu: cpu(machine),
        memory_bytes: total_memory(&machine.path("/proc/meminfo")),
        numa_nodes: numa_nodes(machine),
        ..Inventory::default()
    }
}

fn cpu(machine: &Machine) -> Cpu {
    let info = machine.text("/proc/cpuinfo").unwrap_or_default();
    // Arm kernels give codes in place of a name.
    let arm_codes = || {
        let (maker, part) = (field(&info, "CPU implementer", ':')?, field(&info, "CPU part", ':')?);
        Some(format!("implementer {maker}, part {part}"))
    };
    let packages: BTreeSet<String> = entries(machine.path("/sys/devices/system/cpu"))
        .iter()
        .filter_map(|cpu| text(cpu.join("topology/physical_package_id")))
        .collect();
    Cpu {
        model: field(&info, "model name", ':').map(str::to_owned).or_else(arm_codes),
        architecture: Some(std::env::consts::ARCH.to_owned()),
        sockets: (!packages.is_empty()).then_some(packages.len() as u32),
        threads: std::thread::available_parallelism().ok().map(|count| count.get() as u32),
    }
}

/// Reads `/proc/meminfo`, or a NUMA node's, whose lines start with `Node 0`.
fn total_memory(file: &Path) -> Option<Bytes> {
    let info = text(file)?;
    let kibibytes: u64 = info.split_once("MemTotal:")?.1.split_whitespace().next()?.parse().ok()?;
    kibibytes.checked_mul(1024).map(Bytes)
}

fn numa_nodes(machine: &Machine) -> Vec<NumaNode> {
    let node = |folder: &std::path::PathBuf| {
        Some(NumaNode {
            id: name(folder).strip_prefix("node")?.parse().ok()?,
            cpus: text(folder.join("cpulist")),
            memory_bytes: total_memory(&folder.join("meminfo")),
        })
    };
    entries(machine.path("/sys/devices/system/node")).iter().filter_map(node).collect()
}
