//! What the operator of a host declares: scratch folders, environments and simulation.

use std::path::{Path, PathBuf};

use fabricbench_model::Options;
use fabricbench_model::descriptor::is_name;
use fabricbench_model::worker::HostSetup;

use super::parse::{self, Named};
use crate::failure::bad_input;
use crate::files;

/// The name of a lone scratch folder, and of a path whose last part is no name.
const DEFAULT_NAME: &str = "default";

#[derive(clap::Args)]
#[command(next_help_heading = "Folders and libraries")]
pub struct SetupArgs {
    /// A folder that disk benchmarks may write below; through a controller, the name of one
    #[arg(long, value_name = "[NAME=]DIR", value_parser = parse::named)]
    scratch: Vec<Named>,
    /// A Python environment or library folder with NCCL, NVSHMEM or PyTorch; through a controller,
    /// the name of one
    #[arg(long, value_name = "[NAME=]PATH", value_parser = parse::named)]
    env: Vec<Named>,
    /// Measure a model of a host in place of this one: a platform's name, nvlink8, pcie4, a TOML file
    /// or a support bundle
    #[arg(long, value_name = "HOST")]
    simulate: Option<String>,
}

impl SetupArgs {
    /// For an agent on this machine.
    pub fn setup(&self) -> anyhow::Result<HostSetup> {
        Ok(HostSetup {
            environments: declared("--env", self.env.iter().filter(|text| !is_system(text)))?
                .into_iter()
                .collect(),
            scratch: match self.scratch.as_slice() {
                [Named { name: None, value }] => {
                    vec![(DEFAULT_NAME.to_owned(), absolute("--scratch", value)?)]
                }
                several => declared("--scratch", several)?,
            },
            cache: files::cache(),
            simulate: self.simulate.clone(),
            ..HostSetup::default()
        })
    }

    pub fn is_simulated(&self) -> bool {
        self.simulate.is_some()
    }

    /// As [`Self::setup`], with `folder` as the scratch folder if none was given.
    pub fn setup_with_scratch(&self, folder: PathBuf) -> anyhow::Result<HostSetup> {
        let mut setup = self.setup()?;
        if setup.scratch.is_empty() {
            setup.scratch.push((DEFAULT_NAME.to_owned(), folder));
        }
        Ok(setup)
    }

    /// The same declarations, for agents on other machines, where alone the paths need exist.
    pub fn as_arguments(&self) -> anyhow::Result<Vec<String>> {
        let environments =
            self.env.iter().filter(|text| !is_system(text)).map(|text| ("env", text));
        let mut arguments = Vec::new();
        for (option, text) in environments.chain(self.scratch.iter().map(|text| ("scratch", text)))
        {
            let path = std::path::absolute(&text.value)?;
            arguments.push(format!("--{option}={}={}", name_of(text), path.display()));
        }
        arguments.extend(self.simulate.iter().map(|host| format!("--simulate={host}")));
        Ok(arguments)
    }

    /// Has a run on this machine use all that [`Self::setup`] declares, unless it chooses itself.
    pub fn choose_declared(&self, options: &mut Options) {
        if options.environments.is_empty() {
            options.environments = self.env.iter().map(name_of).collect();
        }
        if options.scratch.is_empty() && self.scratch.len() > 1 {
            options.scratch = self.scratch.iter().map(name_of).collect();
        }
    }

    /// Has a run ask a controller's agents for these names. A request can give them no path.
    pub fn choose_by_name(&self, options: &mut Options) -> anyhow::Result<()> {
        if self.simulate.is_some() {
            return Err(bad_input(
                "--simulate describes this machine, but a controller was given: \
                 add --local, or start an agent with --simulate",
            ));
        }
        if !self.scratch.is_empty() {
            options.scratch = bare_names("--scratch", &self.scratch)?;
        }
        if !self.env.is_empty() {
            options.environments = bare_names("--env", &self.env)?;
        }
        Ok(())
    }
}

/// The word for the system's own libraries, which need no path.
fn is_system(given: &Named) -> bool {
    given.name.is_none() && given.value == Path::new("system")
}

/// The name that was given, or else the last part of the path.
fn name_of(given: &Named) -> String {
    let last = given.value.file_name().map(|name| name.to_string_lossy());
    let last = last.map(|name| name.trim_start_matches('.').to_owned());
    let name = given.name.clone().or(last.filter(|name| is_name(name)));
    name.unwrap_or_else(|| DEFAULT_NAME.to_owned())
}

fn declared<'a>(
    option: &str,
    given: impl IntoIterator<Item = &'a Named>,
) -> anyhow::Result<Vec<(String, PathBuf)>> {
    let mut paths: Vec<(String, PathBuf)> = Vec::new();
    for text in given {
        let name = name_of(text);
        if paths.iter().any(|(taken, _)| *taken == name) {
            let remedy = "write each as NAME=PATH, with a name of its own";
            return Err(bad_input(format!("two of {option} are named `{name}`: {remedy}")));
        }
        paths.push((name, absolute(option, &text.value)?));
    }
    Ok(paths)
}

fn bare_names(option: &str, given: &[Named]) -> anyhow::Result<Vec<String>> {
    let mut names = Vec::new();
    for Named { name, value } in given {
        let list = value.to_string_lossy();
        if name.is_some() || !list.split(',').all(is_name) {
            return Err(bad_input(format!(
                "through a controller, {option} takes a name and not the path `{list}`: \
                 start the agents with {option} NAME=PATH, and give NAME here"
            )));
        }
        names.extend(list.split(',').map(str::to_owned));
    }
    Ok(names)
}

fn absolute(option: &str, path: &Path) -> anyhow::Result<PathBuf> {
    if !path.exists() {
        return Err(bad_input(format!(
            "{option} {} does not exist: give a folder on this machine",
            path.display()
        )));
    }
    Ok(std::path::absolute(path)?)
}
