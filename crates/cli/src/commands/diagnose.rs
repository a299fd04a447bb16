//! `diagnose`: rates some runs and names their faulty parts, or plans and runs the tests that find them.

use std::collections::HashSet;
use std::path::PathBuf;

use fabricbench_analysis::stats::grouped;
use fabricbench_diagnosis::{
    Assessment, Context, Diagnosis, HostStatus, Rating, Ratings, diagnose,
};
use fabricbench_model::search::SearchRequest;
use fabricbench_model::text::counted;
use fabricbench_model::{Finding, Run, Verdict, case, hostlist, is_default};

use crate::arguments::HostArgs;
use crate::arguments::platform::{self, PlatformArgs, TopologyArgs};
use crate::failure::bad_input;
use crate::search::{self, Results, SearchArgs};
use crate::session::Target;
use crate::terminal::one_line;
use crate::{files, report, source, terminal};

/// The different reasons for untested hosts that are printed. `--json` has them all.
const MOST_REASONS: usize = 12;
/// Likewise, the ratings that are printed with their sources, and those that are printed at all.
const MOST_IN_FULL: usize = 3;
const MOST_RATINGS: usize = 24;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fabricbench diagnose all_reduce_perf.log
  fabricbench diagnose --controller URL --hosts node[01-64]
  fabricbench diagnose pairwise-logs/
  fabricbench diagnose RUN_ID --json")]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,
    /// A TOML file of rated speeds and floors, which replace the inventory's and the built-in ones
    #[arg(long, value_name = "FILE")]
    rated: Option<PathBuf>,
    /// An earlier run to judge against; three make a history [default: the controller's latest]
    #[arg(long, value_name = "RUN", conflicts_with_all = ["detach", "save_sweep"])]
    history: Vec<String>,
    /// Judge against no earlier runs, as after a change that was meant to alter the figures
    #[arg(long, conflicts_with = "history")]
    no_history: bool,
    /// Print the diagnosis as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    platform: PlatformArgs,
    #[command(flatten)]
    topology: TopologyArgs,
    #[command(flatten)]
    hosts: HostArgs,
    #[command(flatten)]
    target: Target,
}

pub async fn execute(args: Args) -> anyhow::Result<Verdict> {
    let mut ratings: Ratings = match &args.rated {
        Some(path) => files::read_toml(path, "a table of rated speeds")?,
        None => Ratings::default(),
    };
    ratings.check()?;
    let (mut declared, platform) = args.platform.load()?;
    let topology = args.topology.load_into(&mut declared)?;
    ratings.declared = declared;
    let history = source::load_all(&args.history, &args.target.connection).await?;
    let request = SearchRequest {
        hosts: args.hosts.selector(),
        rated: args.rated.as_deref().map(files::read_text).transpose()?,
        platform,
        topology,
        nics: args.platform.nics.clone(),
        no_history: args.no_history || !history.is_empty(),
        ..SearchRequest::default()
    };
    if args.search.leaves() {
        return args.search.leave(&args.target, request, args.json).await.map(|()| Verdict::Pass);
    }
    let (results, is_as_requested) = match args.search.names_results() {
        true if !is_default(&request.hosts) => {
            return Err(bad_input(
                "hosts are chosen only for new tests: leave out either them or the runs",
            ));
        }
        true => {
            let mut results = args.search.given(&args.target.connection).await?;
            platform::apply(&ratings.declared, &mut results.runs)?;
            (results, is_default(&request) && args.search.is_one_search())
        }
        false => (args.search.test(&args.target, request).await?, history.is_empty()),
    };
    let kept = results.search.as_ref().filter(|search| search.summary.is_some());
    let diagnosis = match kept.filter(|_| is_as_requested && args.target.is_remote()) {
        Some(search) => {
            args.target.connection.required_client()?.search_diagnosis(&search.id).await?
        }
        None => judge(&args, &results, history, ratings).await?,
    };
    if let Some(id) = search::id_of(&results.runs).filter(|_| args.target.is_remote()) {
        terminal::note(&format!("To read this again: fabricbench diagnose --search {id}"));
    }
    terminal::answer(args.json, &diagnosis, &render(&diagnosis))?;
    Ok(diagnosis.verdict)
}

async fn judge(
    args: &Args,
    Results { runs, search }: &Results,
    mut history: Vec<Run>,
    ratings: Ratings,
) -> anyhow::Result<Diagnosis> {
    let client = args.target.connection.client()?;
    if let Some(client) = client.filter(|_| history.is_empty() && !args.no_history) {
        history = search::history(&client, runs).await.unwrap_or_else(|error| {
            terminal::warn(&format!("judging with no history, which could not be read: {error}"));
            Vec::new()
        });
    }
    let context = Context { history: history.iter().collect(), ratings };
    Ok(search.iter().fold(diagnose(&Vec::from_iter(runs), &context), Diagnosis::of_search))
}

fn render(diagnosis: &Diagnosis) -> String {
    let hosts = counted(diagnosis.hosts.len(), "host");
    let ratings = Assessment::condensed(&diagnosis.assessments);
    let worst = ratings.first().map(|worst| worst.rating);
    let answer = match (diagnosis.findings.len(), diagnosis.verdict) {
        (0, Verdict::Pass) if worst.is_some() => format!("Normal. No faulty part in {hosts}."),
        (0, _) if worst == Some(Rating::Depends) => {
            format!(
                "It depends. No faulty part was found in {hosts}, but not everything could be judged."
            )
        }
        (count, _) if worst == Some(Rating::Low) => {
            format!("Low. {} in {hosts}.", counted(count, "finding"))
        }
        (0, Verdict::Pass) => format!("No faulty part in {hosts}."),
        (0, _) => {
            format!("No faulty part was found in {hosts}, but not everything could be judged.")
        }
        (count, _) => format!("{} in {hosts}.", counted(count, "finding")),
    };
    let simulated = if diagnosis.simulated { "Simulated: no hardware was measured.\n" } else { "" };
    let lists = HostStatus::ALL.iter().map(|status| (status.as_str(), diagnosis.list(*status)));
    let untested = diagnosis.hosts.iter().filter(|host| host.status == HostStatus::Untested);
    // The ratings above say why.
    let is_said = |reason: &String| ratings.iter().any(|own| reason.ends_with(&own.basis));
    let untested = untested.filter(|host| !host.reason.as_ref().is_some_and(is_said));
    let reasons = grouped(untested, |host| host.reason.clone().unwrap_or_default());
    let reasons = reasons.iter().take(MOST_REASONS).map(|(reason, hosts)| {
        one_line(&format!(
            "Untested: {}: {reason}",
            hostlist::compress(hosts.iter().map(|host| &host.name))
        ))
    });
    let blocks =
        [format!("{simulated}{answer}")].into_iter().chain(diagnosis.findings.iter().map(finding));
    report::join(blocks.chain(rated(&ratings)).chain([
        labelled("", lists),
        reasons.collect::<Vec<_>>().join("\n"),
        notes(diagnosis),
    ]))
}

/// The first few in full, and the others on a line each. Each remark is made once.
fn rated(ratings: &[&Assessment]) -> Vec<String> {
    let (in_full, others) = ratings.split_at(ratings.len().min(MOST_IN_FULL));
    let mut said = HashSet::new();
    let block = |(place, own): (usize, &&Assessment)| {
        let rows = [("expected", own.range().unwrap_or_default()), ("basis", own.basis.clone())];
        let mut new = |label, texts: &[String]| {
            listed(label, texts.iter().filter(|text| said.insert((*text).clone())))
        };
        let is_first = ratings[..place].iter().all(|other| {
            other.case.get(case::RANKS).is_none() || own.case.get(case::RANKS).is_none()
        });
        let explanations = if is_first { &own.explanations[..] } else { &[] };
        let more = [
            new("remarks", &own.remarks),
            new("to read it", explanations),
            new("sources", &own.sources),
        ];
        let rows = labelled("  ", rows.into_iter().chain(more.concat()));
        format!("[{}] {}\n{rows}", own.rating, one_line(&own.figure()))
    };
    let mut blocks = Vec::from_iter(in_full.iter().enumerate().map(block));
    let line = |own: &&Assessment| {
        let range = own.range().map(|range| format!(", expected {range}")).unwrap_or_default();
        one_line(&format!("[{}] {}{range}; {}", own.rating, own.figure(), own.basis))
    };
    let mut lines = Vec::from_iter(others.iter().take(MOST_RATINGS).map(line));
    if others.len() > MOST_RATINGS {
        lines.push(format!("--json has {}.", counted(others.len() - MOST_RATINGS, "more rating")));
    }
    let remarks =
        others.iter().flat_map(|own| &own.remarks).filter(|text| said.insert((*text).clone()));
    lines.extend(remarks.take(MOST_REASONS).map(|remark| one_line(&format!("Note: {remark}"))));
    blocks.push(lines.join("\n"));
    blocks
}

/// Rows of which only the first has the label.
fn listed<'a>(
    label: &'static str,
    texts: impl Iterator<Item = &'a String>,
) -> Vec<(&'static str, String)> {
    [label].into_iter().chain(std::iter::repeat("")).zip(texts.cloned()).collect()
}

pub(super) fn finding(finding: &Finding) -> String {
    let part = [
        ("part", finding.identity.to_string()),
        ("cause", report::or_empty(finding.cause.as_ref())),
    ];
    let rows = part.into_iter().chain(listed("evidence", finding.evidence.iter()));
    let rows = labelled("  ", rows.chain([("next step", finding.next_step.clone())]));
    format!("[{}] {}\n{rows}", finding.kind, one_line(&finding.summary))
}

pub(super) fn notes(diagnosis: &Diagnosis) -> String {
    let platforms = diagnosis.platforms.iter();
    let platforms = platforms.map(|own| format!("Platform of {}: {}.", own.hosts, own.explanation));
    let lines = platforms.chain(diagnosis.notes.iter().map(|note| format!("Note: {note}")));
    Vec::from_iter(lines.map(|line| one_line(&line))).join("\n")
}

/// Texts beside their labels. Empty ones are left out.
pub(super) fn labelled<'a>(
    indent: &str,
    rows: impl IntoIterator<Item = (&'a str, String)>,
) -> String {
    let rows = rows.into_iter().filter(|(_, text)| !text.is_empty());
    rows.map(|(label, text)| format!("{indent}{label:<10} {}", one_line(&text)))
        .collect::<Vec<_>>()
        .join("\n")
}
