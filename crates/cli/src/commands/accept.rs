//! `accept`: tests a cluster against what was ordered, and writes the report.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use fabricbench_analysis::hosts::Scope;
use fabricbench_diagnosis::Brief;
use fabricbench_diagnosis::accept::{Acceptance, Order, accept};
use fabricbench_model::command_line::quote;
use fabricbench_model::search::SearchRequest;
use fabricbench_model::{HostSelector, Run, Verdict, is_default};

use super::diagnose::{finding, labelled, notes};
use crate::arguments::platform::{self, PlatformArgs, TopologyArgs};
use crate::failure::bad_input;
use crate::search::{self, Results, SearchArgs};
use crate::session::Target;
use crate::terminal::one_line;
use crate::{files, report, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fabricbench accept --expect order.toml --report report.html --controller URL
  fabricbench accept --expect order.toml --duration 4h --detach
  fabricbench accept --expect order.toml --report report.html --search ID

An order:
  hosts = \"node[01-08]\"
  gpus = { count = 8, model = \"H100\", pcie_generation = 5, pcie_width = 16, nvlinks = 18 }
  nics = { count = 8, kind = \"infiniband\", rate_gbit = 400 }
  floors_gbs = { host-to-device = 48, peer-copy = 335, all-reduce = 360, network = 40 }")]
pub struct Args {
    /// A TOML file of what was ordered
    #[arg(long, value_name = "FILE")]
    expect: PathBuf,
    /// Where to write the report, as one HTML file
    #[arg(long, value_name = "OUT", required_unless_present_any = ["detach", "save_sweep"])]
    #[arg(conflicts_with_all = ["detach", "save_sweep"])]
    report: Option<PathBuf>,
    /// Also write the faulty parts as CSV, with slot, serial number, symptom and evidence
    #[arg(long, value_name = "OUT", conflicts_with_all = ["detach", "save_sweep"])]
    rma: Option<PathBuf>,
    #[command(flatten)]
    search: SearchArgs,
    /// Look for the hosts only in this cluster, under which the runs are filed
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Test the ordered hosts that are paused too
    #[arg(long, conflicts_with_all = ["runs", "search"])]
    include_paused: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    platform: PlatformArgs,
    #[command(flatten)]
    topology: TopologyArgs,
    #[command(flatten)]
    target: Target,
}

pub async fn execute(args: Args) -> anyhow::Result<Verdict> {
    let text = files::read_text(&args.expect)?;
    let refuse = |why: &dyn std::fmt::Display| not_an_order(&args, why);
    let mut order: Order = toml::from_str(&text).map_err(|error| refuse(&error))?;
    let (mut declared, platform) = args.platform.load()?;
    let topology = args.topology.load_into(&mut declared)?;
    order.rated.declared = declared;
    let names = order.host_names().map_err(|error| refuse(&error))?;
    args.rma.iter().chain(&args.report).try_for_each(|path| files::check_writable(path))?;
    if args.rma.is_some() && args.rma == args.report {
        return Err(bad_input("--report and --rma name the same file: give each its own"));
    }
    let (cluster, include_paused) = (args.cluster.clone(), args.include_paused);
    let request = SearchRequest {
        hosts: HostSelector { cluster, include_paused, ..HostSelector::default() },
        order: Some(text.clone()),
        platform,
        topology,
        nics: args.platform.nics.clone(),
        ..SearchRequest::default()
    };
    let Some(report) = args.report.as_ref().filter(|_| !args.search.leaves()) else {
        return args.search.leave(&args.target, request, args.json).await.map(|()| Verdict::Pass);
    };
    let Results { runs, search } = if args.search.names_results() {
        let mut results = args.search.given(&args.target.connection).await?;
        // A search is judged on the platform that it was given, unless another is given now.
        if let Some(search) = results.search.as_ref().filter(|_| is_default(&order.rated.declared))
        {
            order.rated.declared = Brief::read(&search.request)?.options.ratings.declared;
        }
        keep_to_cluster(&mut results.runs, args.cluster.as_deref(), &names)?;
        platform::check_runs(&order.rated.declared, &results.runs)?;
        results
    } else {
        args.search.test(&args.target, request).await?
    };
    if runs.is_empty() && !args.target.is_remote() {
        terminal::warn("the order does not name this machine, and no --controller was given");
    }
    let acceptance = accept(&order, &Vec::from_iter(&runs)).map_err(|error| refuse(&error))?;
    let acceptance = search.iter().fold(acceptance, Acceptance::of_search);
    terminal::answer(args.json, &acceptance, &render(&acceptance))?;
    files::write(report, acceptance.html(&text, &commands(&args, &runs)))?;
    terminal::note(&format!("Wrote {}", report.display()));
    if let Some(path) = &args.rma {
        files::write(path, report::rma_table(&acceptance)?)?;
        terminal::note(&format!("Wrote {}", path.display()));
    }
    Ok(acceptance.verdict)
}

fn not_an_order(args: &Args, why: &dyn std::fmt::Display) -> anyhow::Error {
    let file = args.expect.display();
    bad_input(format!("{file} is not an order (see `fabricbench accept --help`): {why}"))
}

/// An order names hosts of one cluster. A file that names no cluster may be of any.
fn keep_to_cluster(
    runs: &mut [Run],
    cluster: Option<&str>,
    ordered: &[String],
) -> anyhow::Result<()> {
    let names_one = |run: &&mut Run| run.hosts.iter().any(|host| run.cluster_of(host).is_some());
    if let Some(cluster) = cluster {
        let scope = Scope::Cluster(Some(cluster.to_owned()));
        runs.iter_mut().filter(names_one).for_each(|run| scope.trim(run));
        return Ok(());
    }
    let ordered: HashSet<&String> = ordered.iter().collect();
    let mut clusters = HashMap::new();
    for run in &*runs {
        for host in run.hosts.iter().filter(|host| ordered.contains(&host.name)) {
            let Some(own) = run.cluster_of(host) else { continue };
            let (first, id) = *clusters.entry(&host.name).or_insert((own, &host.enrolled_as));
            if first != own && (id.is_none() || *id != host.enrolled_as) {
                return Err(bad_input(format!(
                    "the runs have a {} in cluster {first} and another in {own}: choose with --cluster",
                    host.name
                )));
            }
        }
    }
    Ok(())
}

fn commands(args: &Args, runs: &[Run]) -> Vec<String> {
    let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut commands = vec![
        "# The controller and a token may be in FABRICBENCH_CONTROLLER and FABRICBENCH_TOKEN."
            .into(),
        without_token(typed),
    ];
    if let Some(id) = search::id_of(runs).filter(|_| args.target.is_remote()) {
        let (expect, id) = (quote(&args.expect.to_string_lossy()), quote(id));
        commands.push("# The same report from the stored results, with no new tests:".into());
        let declared = args.platform.as_arguments() + &args.topology.as_argument();
        commands.push(format!(
            "fabricbench accept --expect {expect} --report again.html{declared} --search {id}"
        ));
    }
    commands
}

/// The report goes to vendors.
fn without_token(mut words: impl Iterator<Item = String>) -> String {
    let mut line = "fabricbench".to_owned();
    while let Some(word) = words.next() {
        if word == "--token" {
            words.next();
        } else if !word.starts_with("--token=") {
            line = format!("{line} {}", quote(&word));
        }
    }
    line
}

fn render(acceptance: &Acceptance) -> String {
    let lines = acceptance.open_checks().into_iter().map(|(check, hosts)| {
        one_line(&format!("[{}] {}", check.result, acceptance.line(check, &hosts)))
    });
    let lists = [
        ("failed", &acceptance.failed_hosts),
        ("untested", &acceptance.untested_hosts),
        ("passed", &acceptance.passed_hosts),
    ];
    let head = [acceptance.headline(), lines.collect::<Vec<_>>().join("\n")];
    let tail = [
        labelled("", lists.map(|(label, hosts)| (label, hosts.clone()))),
        notes(&acceptance.diagnosis),
    ];
    report::join(
        head.into_iter().chain(acceptance.diagnosis.findings.iter().map(finding)).chain(tail),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_report_never_holds_the_token() {
        let typed = ["accept", "--token", "secret", "--expect", "an order", "--token=secret"];
        let line = super::without_token(typed.into_iter().map(String::from));
        assert_eq!(line, "fabricbench accept --expect 'an order'");
    }
}
