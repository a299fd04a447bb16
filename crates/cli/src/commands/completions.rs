//! `completions`: a script with which a shell completes commands, options and benchmarks.

use clap::CommandFactory;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;
use fabricbench_model::Verdict;

use crate::{Cli, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(fabricbench completions bash)
  fabricbench completions fish > ~/.config/fish/completions/fabricbench.fish")]
pub struct Args {
    shell: Shell,
}

pub fn execute(args: &Args) -> anyhow::Result<Verdict> {
    let catalog = fabricbench_bench::catalog();
    let benchmarks = catalog.benchmarks.into_iter().map(|benchmark| benchmark.name);
    let names = benchmarks.chain(catalog.presets.into_iter().map(|preset| preset.name));
    // Only completion is limited to these names: a newer agent may know more.
    let names = PossibleValuesParser::new(names.map(|name| &*name.leak()));
    let mut command = Cli::command()
        .mut_subcommand("run", |run| run.mut_arg("benchmarks", |arg| arg.value_parser(names)));
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "fabricbench", &mut script);
    terminal::print_file(&script)?;
    Ok(Verdict::Pass)
}
