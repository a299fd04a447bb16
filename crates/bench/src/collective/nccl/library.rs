//! Finds NCCL, gives it its settings and loads it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fabricbench_inventory::libraries;
use fabricbench_model::{GpuRef, Task};

use super::api::Api;
use super::log::Log;
use crate::cuda::Device;
use crate::error::{Error, Result};
use crate::session::Session;
use crate::tcp::interfaces::LOOPBACK;

const FILE_NAMES: &[&str] = &["libnccl.so.2"];

pub struct Library {
    pub(super) api: &'static Api,
    pub(super) log: Log,
    /// The GPU that the library was loaded for.
    pub device: Device,
}

impl Library {
    /// Call it once in a worker, before anything loads the driver: it changes the environment,
    /// which NCCL reads only once. Pass the result through [`Session::agree`].
    pub fn load(session: &Session, gpu: &GpuRef) -> Result<Self> {
        let (log, log_settings) = Log::open()?;
        for (name, value) in
            sharing_settings(&session.task, session.rank).into_iter().chain(log_settings)
        {
            // SAFETY: until the driver is loaded, the worker has no thread that calls `getenv`.
            unsafe { std::env::set_var(name, value) };
        }
        let device = Device::find(gpu)?;
        Ok(Self { api: Api::load(&find(session.environment()?)?)?, log, device })
    }
}

/// With no environment, the system's own Python counts too: PyTorch's wheels bring libraries.
pub fn locate(file_names: &[&str], environment: Option<&Path>) -> Option<PathBuf> {
    let of_system_python = || {
        let python = libraries::python(None).filter(|_| environment.is_none())?;
        libraries::find(file_names, Some(python.parent()?.parent()?))
    };
    libraries::find(file_names, environment).or_else(of_system_python)
}

fn find(environment: Option<&Path>) -> Result<PathBuf> {
    locate(FILE_NAMES, environment).ok_or_else(|| {
        let place = if environment.is_some() { "in the environment" } else { "on the system" };
        Error::Skipped(format!(
            "libnccl.so.2 was not found {place}: install NCCL, or name an environment that has it \
             with --env"
        ))
    })
}

/// NCCL refuses two ranks on one GPU unless it takes them for separate hosts. These settings would
/// ruin any other run, so there are none unless a GPU repeats.
fn sharing_settings(task: &Task, rank: u32) -> Vec<(&'static str, String)> {
    let gpus: Vec<&GpuRef> = task.ranks.iter().flat_map(|rank| &rank.gpus).collect();
    let distinct: HashSet<_> =
        gpus.iter().map(|gpu| gpu.uuid.as_ref().ok_or((&gpu.host, gpu.index))).collect();
    if distinct.len() == gpus.len() {
        return Vec::new();
    }
    let mut settings =
        vec![("NCCL_HOSTID", format!("rank-{rank}")), ("NCCL_IB_DISABLE", "1".into())];
    if distinct.len() == 1 {
        settings.push(("NCCL_SOCKET_IFNAME", LOOPBACK.into()));
    }
    settings.retain(|(name, _)| !task.settings.contains_key(*name));
    settings
}

#[cfg(test)]
mod tests {
    use fabricbench_model::Rank;

    use super::*;

    fn names(gpus: &[(&str, &str)]) -> Vec<&'static str> {
        let rank = |(host, uuid): &(&str, &str)| {
            let gpu =
                GpuRef { host: (*host).into(), uuid: Some((*uuid).into()), ..GpuRef::default() };
            Rank { gpus: vec![gpu], ..Rank::default() }
        };
        let task = Task { ranks: gpus.iter().map(rank).collect(), ..Task::default() };
        sharing_settings(&task, 0).into_iter().map(|(name, _)| name).collect()
    }

    #[test]
    fn the_settings_for_sharing_a_gpu_are_absent_unless_one_repeats() {
        assert!(names(&[("a", "x")]).is_empty());
        assert!(names(&[("a", "x"), ("a", "y"), ("b", "z")]).is_empty());
        assert_eq!(
            names(&[("a", "x"), ("b", "x")]),
            ["NCCL_HOSTID", "NCCL_IB_DISABLE", "NCCL_SOCKET_IFNAME"]
        );
        assert_eq!(
            names(&[("a", "x"), ("a", "x"), ("b", "y")]),
            ["NCCL_HOSTID", "NCCL_IB_DISABLE"]
        );
    }
}
