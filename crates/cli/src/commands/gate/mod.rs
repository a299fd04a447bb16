//! `gate`: decides whether a run is slower than its baseline.

mod alternate;
mod judge;

use std::path::PathBuf;

use fabricbench_analysis::gate::{FloorFile, GateOptions, GateReport, ROUNDS, confirmation_spec};
use fabricbench_analysis::render;
use fabricbench_api::REPEAT_LABEL;
use fabricbench_model::{Outcome, Run, Tags, Verdict};

use self::judge::Judge;
use crate::arguments::{MatchingArgs, parse};
use crate::failure::bad_input;
use crate::session::{Session, Target};
use crate::{files, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fabricbench gate RUN_ID --confirm --format junit --output gate.xml
  fabricbench gate tonight.json --history nights/ --floors floors.toml
  fabricbench gate new.json --baseline old.json --noise 1%
  fabricbench gate --alternate nccl-2.27,nccl-2.28 --spec sweep.toml")]
pub struct Args {
    /// A run's id, or a file or folder that `import` reads. A file that is held against a
    /// controller's history is stored there first
    #[arg(required_unless_present = "spec")]
    candidate: Option<String>,
    /// A run to hold it against [default: on a controller, the pinned run or recent history]
    #[arg(long, value_name = "RUN")]
    baseline: Vec<String>,
    /// A folder with a file for each earlier run, of which the latest 20 are the baseline
    #[arg(long, value_name = "DIR", conflicts_with = "baseline")]
    history: Option<PathBuf>,
    /// Measure again whatever looks slower, and fail only if it is slower again
    #[arg(long)]
    confirm: bool,
    /// Measure two environments in turns, and judge the second against the first
    #[arg(long, value_name = "OLD,NEW", value_parser = alternate::environments)]
    #[arg(conflicts_with_all = ["baseline", "history", "confirm"])]
    alternate: Option<(String, String)>,
    /// What --alternate measures [default: what CANDIDATE did]
    #[arg(long, value_name = "FILE", requires = "alternate", conflicts_with = "candidate")]
    spec: Option<PathBuf>,
    /// The turns that each environment takes
    #[arg(long, value_name = "N", requires = "alternate", default_value_t = ROUNDS as u8)]
    #[arg(value_parser = clap::value_parser!(u8).range(2..))]
    rounds: u8,
    #[command(flatten)]
    matching: MatchingArgs,
    #[command(flatten)]
    strictness: Strictness,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Strictness")]
struct Strictness {
    /// Absolute limits, as [[floor]] tables in TOML
    #[arg(long, value_name = "FILE")]
    floors: Option<PathBuf>,
    /// The smallest loss of speed that fails [default: 3%]
    #[arg(long, value_name = "SHARE", value_parser = parse::fraction)]
    min_effect: Option<f64>,
    /// The share of clean runs that may fail [default: 1%]
    #[arg(long, value_name = "SHARE", value_parser = parse::fraction)]
    false_alarm_rate: Option<f64>,
    /// With fewer baseline runs than this a case cannot pass, unless --noise is given [default: 3]
    #[arg(long, value_name = "N")]
    min_runs: Option<usize>,
    /// The standard deviation between runs, for cases with too few runs to show it
    #[arg(long, value_name = "SHARE", value_parser = parse::fraction)]
    noise: Option<f64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Output {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// The form to print or, with --output, to write
    #[arg(long, value_name = "F", default_value = "text")]
    format: Form,
    /// Write the report to this file too
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Text,
    Json,
    Markdown,
    Junit,
}

pub async fn execute(args: Args) -> anyhow::Result<Verdict> {
    let options = args.strictness.options()?;
    args.output.output.as_deref().map(files::check_writable).transpose()?;
    let report = match &args.alternate {
        Some((old, new)) => alternate::judge(&args, old, new, &options).await?,
        None => against_baseline(&args, options).await?,
    };
    args.output.deliver(&report)?;
    Ok(report.verdict)
}

async fn against_baseline(args: &Args, options: GateOptions) -> anyhow::Result<GateReport> {
    let judge = Judge::load(args, options).await?;
    let report = judge.decide(None).await?;
    if !args.confirm || !report.cases.iter().any(|case| case.status.can_be_confirmed()) {
        return Ok(report);
    }
    // What the first judgement found still stands if it cannot be put to the test.
    match measure_again(&args.target, &report, &judge.candidate).await {
        Ok(repeat) => judge.decide(Some(&repeat)).await,
        Err(error) => {
            terminal::warn(&format!("nothing was confirmed: {}", crate::failure::message(&error)));
            Ok(report)
        }
    }
}

async fn measure_again(target: &Target, report: &GateReport, first: &Run) -> anyhow::Result<Run> {
    let spec = confirmation_spec(report, first)
        .ok_or_else(|| bad_input("the candidate has no spec, so it cannot be measured again"))?;
    terminal::note("Measuring again what looks slower");
    let mut tags =
        Tags { name: Some(format!("Repeat of {}", first.info.id)), ..first.info.tags.clone() };
    tags.labels.insert(REPEAT_LABEL.to_owned(), first.info.id.to_string());
    let session = Session::open(target).await?;
    let repeat = session.measure(&spec, &tags).await;
    session.close().await;
    let repeat = repeat?;
    if repeat.measurements.iter().all(|own| own.outcome == Outcome::Skipped) {
        let why = repeat.measurements.iter().find_map(|own| own.reason.as_deref());
        anyhow::bail!("the repeat measured nothing: {}", why.unwrap_or("it had no cases"));
    }
    Ok(repeat)
}

impl Strictness {
    fn options(&self) -> anyhow::Result<GateOptions> {
        let read = |path| files::read_toml::<FloorFile>(path, "a file of floors");
        let default = GateOptions::default();
        let options = GateOptions {
            min_effect: self.min_effect.unwrap_or(default.min_effect),
            false_alarm_rate: self.false_alarm_rate.unwrap_or(default.false_alarm_rate),
            min_runs: self.min_runs.unwrap_or(default.min_runs),
            noise: self.noise,
            floors: self.floors.as_deref().map(read).transpose()?.unwrap_or_default().floors,
        };
        options.check()?;
        Ok(options)
    }
}

impl Output {
    fn deliver(&self, report: &GateReport) -> anyhow::Result<()> {
        let chosen = match self.format {
            Form::Text => render::gate_text(report),
            Form::Json => terminal::json(report)?,
            Form::Markdown => render::gate_markdown(report),
            Form::Junit => render::gate_junit(report),
        };
        let Some(path) = &self.output else { return terminal::answer(self.json, report, &chosen) };
        terminal::answer(self.json, report, &render::gate_text(report))?;
        files::write(path, chosen)
    }
}
