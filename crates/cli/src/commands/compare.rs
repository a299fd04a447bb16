//! `compare`: how runs differ, in speed and in what they ran on.

use std::path::PathBuf;

use fabricbench_analysis::{Side, compare, render};
use fabricbench_model::Verdict;

use crate::arguments::MatchingArgs;
use crate::connection::Connection;
use crate::{files, source, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fabricbench compare before.json after.json
  fabricbench compare nccl-tests.log RUN_ID --format markdown
  fabricbench compare sweep.json --across NCCL_ALGO")]
pub struct Args {
    /// Runs' ids, or files or folders that `import` reads. The first is the reference
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<String>,
    #[command(flatten)]
    matching: MatchingArgs,
    /// Print the comparison as JSON
    #[arg(long)]
    json: bool,
    /// The form to print or, with --output, to write
    #[arg(long, value_name = "F", default_value = "text")]
    format: Form,
    /// Write the comparison to this file too
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Text,
    Json,
    Markdown,
}

pub async fn execute(args: Args) -> anyhow::Result<Verdict> {
    let runs = source::load_all(&args.runs, &args.connection).await?;
    let sides: Vec<Side> =
        args.runs.iter().zip(&runs).map(|(name, run)| Side::run(name, run)).collect();
    let comparison = compare(&sides, &args.matching.matching())?;
    let chosen = match args.format {
        Form::Text => render::comparison_text(&comparison),
        Form::Json => terminal::json(&comparison)?,
        Form::Markdown => render::comparison_markdown(&comparison),
    };
    match &args.output {
        None => terminal::answer(args.json, &comparison, &chosen)?,
        Some(path) => {
            terminal::answer(args.json, &comparison, &render::comparison_text(&comparison))?;
            files::write(path, chosen)?;
        }
    }
    Ok(comparison.verdict())
}
