//! How much memory can be taken without being killed for it, and how much of it caches hold.

use std::collections::BTreeMap;
use std::path::Path;

use fabricbench_model::Bytes;

use super::{field, read};
use crate::error::{Error, Result};

/// Left for the agent and everything else on the host.
const RESERVE: Bytes = Bytes::mib(128);

/// Refuses an allocation that the host or the process's control group has no room for.
pub fn ensure_room(size: Bytes) -> Result<()> {
    let host = field(&read("/proc/meminfo"), "MemAvailable:").map(|kib| kib << 10);
    let groups = cgroup_room(Path::new("/sys/fs/cgroup"), &read("/proc/self/cgroup"));
    match host.into_iter().chain(groups).min() {
        Some(free) if size.0.saturating_add(RESERVE.0) > free => Err(Error::Skipped(format!(
            "{size} of host memory are needed and {} are free: choose a smaller size",
            Bytes(free.saturating_sub(RESERVE.0))
        ))),
        _ => Ok(()),
    }
}

/// The least room in any group above the process. File pages count as room: they can be dropped.
fn cgroup_room(root: &Path, membership: &str) -> Option<u64> {
    let rooms = membership.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, [limit, usage, droppable]) = match controllers {
            "" => (root.to_owned(), ["memory.max", "memory.current", "file "]),
            "memory" => (
                root.join("memory"),
                ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache "],
            ),
            _ => return None,
        };
        let room = |group: &Path| {
            let folder = root.join(group);
            let number = |name| read(folder.join(name)).parse::<u64>().ok();
            let droppable = field(&read(folder.join("memory.stat")), droppable).unwrap_or(0);
            Some(number(limit)?.saturating_sub(number(usage)?.saturating_sub(droppable)))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(room).min()
    });
    rooms.min()
}

/// The total size of the last-level caches that these CPUs use.
pub fn last_level_cache(cpus: &[usize]) -> Option<Bytes> {
    let caches: BTreeMap<String, Bytes> = cpus
        .iter()
        .filter_map(|cpu| {
            (0..5).rev().find_map(|index| {
                let cache = format!("/sys/devices/system/cpu/cpu{cpu}/cache/index{index}");
                let size = read(format!("{cache}/size")).parse().ok()?;
                Some((read(format!("{cache}/shared_cpu_list")), size))
            })
        })
        .collect();
    caches.into_values().reduce(|a, b| Bytes(a.0 + b.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_on_a_parent_group_applies() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("job/step")).unwrap();
        for (file, text) in [
            ("job/memory.max", "1000"),
            ("job/memory.current", "700"),
            ("job/memory.stat", "anon 500\nfile 200\n"),
            ("job/step/memory.max", "max"),
            ("job/step/memory.current", "10"),
        ] {
            std::fs::write(root.path().join(file), text).unwrap();
        }
        assert_eq!(cgroup_room(root.path(), "0::/job/step"), Some(500));
        assert_eq!(cgroup_room(root.path(), "0::/"), None);
    }
}
