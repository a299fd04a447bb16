//! `export` and `show`: one run, written out.

use fabricbench_formats::Format;
use fabricbench_model::Verdict;

use crate::connection::Connection;
use crate::output::{Form, OutputArgs};
use crate::source;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fabricbench show run.json
  fabricbench export run.json --format csv
  fabricbench export RUN_ID --format dgraph --output logs")]
pub struct Args {
    /// A run's id, or a file or folder that `import` reads
    run: String,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args) -> anyhow::Result<Verdict> {
    write(args, Form::Export(Format::Json)).await
}

pub async fn show(args: Args) -> anyhow::Result<Verdict> {
    write(args, Form::Table).await
}

async fn write(args: Args, default: Form) -> anyhow::Result<Verdict> {
    args.output.check()?;
    args.output.deliver(&source::load(&args.run, &args.connection).await?, default)?;
    Ok(Verdict::Pass)
}
