//! What the user says that the hosts are.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fabricbench_diagnosis::misfit;
use fabricbench_model::command_line::quote;
use fabricbench_model::inventory::Gpu;
use fabricbench_model::{Inventory, Run, RunHost, settings};
use fabricbench_platform::{Cabling, Declared, Platform, built_in};

use crate::failure::bad_input;
use crate::files;

#[derive(clap::Args)]
#[command(next_help_heading = "What the hosts are")]
pub struct PlatformArgs {
    /// The hosts' platform, where it is not recognised: a name that `platforms` lists, or a file
    #[arg(long, value_name = "NAME_OR_FILE")]
    platform: Option<String>,
    /// The NICs that carry the GPUs' traffic, as for NCCL_IB_HCA: '=mlx5_0,mlx5_3', or '^=mlx5_2' for
    /// all but that one
    #[arg(long, value_name = "LIST")]
    pub nics: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What the hosts are")]
pub struct TopologyArgs {
    /// Which switch each host or NIC is cabled to: Slurm's topology.conf, the output of
    /// ibnetdiscover, or CSV with the columns host, nic, switch and port
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
}

impl TopologyArgs {
    /// For a command line that repeats this one. It starts with a space.
    pub fn as_argument(&self) -> String {
        self.topology
            .iter()
            .map(|path| format!(" --topology {}", quote(&path.to_string_lossy())))
            .collect()
    }

    /// Also gives the cabling as a search's request holds it.
    pub fn load_into(&self, declared: &mut Declared) -> anyhow::Result<Option<String>> {
        let Some(path) = &self.topology else { return Ok(None) };
        let cabling = Cabling::parse(&files::read_text(path)?)
            .map_err(|error| bad_input(format!("{} is not a topology: {error}", path.display())))?;
        Ok(Some(declared.cabling.insert(Arc::new(cabling)).table()))
    }
}

/// A platform, and the name or the text by which an agent would send it.
pub fn load_platform(name: &str) -> anyhow::Result<(Arc<Platform>, String)> {
    if let Some(platform) = built_in::named(name) {
        return Ok((platform.clone(), name.to_owned()));
    }
    if !Path::new(name).exists() {
        return Err(bad_input(format!("{}, and there is no such file", built_in::unknown(name))));
    }
    let text = files::read_text(Path::new(name))?;
    let platform = Platform::parse(&text)
        .map_err(|error| bad_input(format!("{name} is not a platform file: {error}")))?;
    Ok((Arc::new(platform), text))
}

impl PlatformArgs {
    /// For a command line that repeats this one. Each starts with a space.
    pub fn as_arguments(&self) -> String {
        let given = [("platform", &self.platform), ("nics", &self.nics)].into_iter();
        given
            .filter_map(|(name, value)| Some(format!(" --{name} {}", quote(value.as_ref()?))))
            .collect()
    }

    /// Also gives the platform as an agent sends it.
    pub fn load(&self) -> anyhow::Result<(Declared, Option<String>)> {
        if let Some(list) = &self.nics {
            settings::check("NCCL_IB_HCA", list).map_err(|error| {
                bad_input(format!("--nics is written as NCCL_IB_HCA is, and {error}"))
            })?;
        }
        let (platform, sent) = self.platform.as_deref().map(load_platform).transpose()?.unzip();
        Ok((Declared { platform, nics: self.nics.clone(), ..Declared::default() }, sent))
    }
}

/// Refuses a declaration that these hosts contradict.
pub fn check_hosts<'a>(
    declared: &Declared,
    hosts: impl IntoIterator<Item = (&'a str, &'a Inventory)>,
) -> anyhow::Result<()> {
    misfit(declared, hosts).map_or(Ok(()), |why| Err(bad_input(why)))
}

pub fn check_runs(declared: &Declared, runs: &[Run]) -> anyhow::Result<()> {
    let hosts = runs.iter().flat_map(|run| &run.hosts);
    check_hosts(declared, hosts.filter_map(|host| Some((&*host.name, host.inventory.as_ref()?))))
}

/// Checks the runs. Where a log does not say what its GPUs are, it takes them to be the platform's.
/// That is no evidence of what was delivered, so `accept` does without it.
pub fn apply(declared: &Declared, runs: &mut [Run]) -> anyhow::Result<()> {
    check_runs(declared, runs)?;
    let Some(platform) = &declared.platform else { return Ok(()) };
    let gpu = |index| Gpu { index, model: platform.gpus.models.first().cloned(), ..Gpu::default() };
    for run in runs.iter_mut().filter(|run| run.info.origin.is_foreign()) {
        run.hosts.extend(run.hosts.is_empty().then(RunHost::default));
        let inventories = run.hosts.iter_mut().map(|host| host.inventory.get_or_insert_default());
        for own in inventories.filter(|own| own.gpus.is_empty()) {
            own.gpus = (0..platform.gpus.count).map(gpu).collect();
        }
    }
    Ok(())
}
