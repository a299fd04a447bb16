//! `backup` and `restore`: a controller's database as one file.

use std::path::PathBuf;

use fabricbench_controller::Copied;
use fabricbench_model::Verdict;
use fabricbench_model::text::counted;

use crate::arguments::StoreArgs;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fabricbench backup monday.db --data /var/lib/fabricbench
  fabricbench restore monday.db --database postgres://bench@db/bench")]
pub struct Args {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    store: StoreArgs,
    /// Print what was copied as JSON
    #[arg(long)]
    json: bool,
}

pub async fn backup(args: Args) -> anyhow::Result<Verdict> {
    let (data, database) = (args.store.folder()?, args.store.database());
    report("Backed up", fabricbench_controller::backup(&data, database, &args.file).await?, &args)
}

pub async fn restore(args: Args) -> anyhow::Result<Verdict> {
    let (data, database) = (args.store.folder()?, args.store.database());
    report("Restored", fabricbench_controller::restore(&args.file, &data, database).await?, &args)
}

fn report(verb: &str, copied: Copied, args: &Args) -> anyhow::Result<Verdict> {
    let counts =
        [(copied.runs, "run"), (copied.measurements, "measurement"), (copied.hosts, "host")];
    let [runs, measurements, hosts] = counts.map(|(count, noun)| counted(count as usize, noun));
    terminal::answer(args.json, &copied, &format!("{verb} {runs}, {measurements} and {hosts}.\n"))?;
    Ok(Verdict::Pass)
}
