//! `runs`: the runs that a controller keeps.

use std::path::PathBuf;

use fabricbench_api::{RunChange, RunQuery};
use fabricbench_model::listing::RunSummary;
use fabricbench_model::{OriginKind, RunId, RunState, Timestamp, Verdict};
use serde_json::json;

use crate::arguments::parse;
use crate::connection::{self, Connection};
use crate::files;
use crate::follow::follow;
use crate::output::OutputArgs;
use crate::report::{minute, or_empty};
use crate::terminal::{self, Table};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fabricbench runs list --cluster lab --benchmark all-reduce --since 2025-03-01
  fabricbench runs wait RUN_ID --output run.json
  fabricbench runs export --cluster lab --since 2025-03-01 --output results.csv
  fabricbench runs cancel RUN_ID")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List runs, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// The most runs to list
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: u32,
        /// Print the list as JSON
        #[arg(long)]
        json: bool,
    },
    /// Write the results of many runs as one CSV table
    Export {
        #[command(flatten)]
        filter: Filter,
        /// Only the latest so many runs [default: all]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
        /// Write the CSV to this file
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Wait for a run, print it and exit as `run` would. Ctrl-C leaves it running
    Wait {
        id: String,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Stop a run and keep its finished cases
    Cancel(One),
    /// Change a run's date, cluster or labels
    Correct(Correction),
    /// Delete a run for good
    Delete(One),
}

#[derive(clap::Args)]
struct One {
    id: String,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Correction {
    #[command(flatten)]
    run: One,
    /// When it started, such as 2025-03-31T14:00:00Z
    #[arg(long, value_name = "TIME", required_unless_present_any = ["cluster", "label", "remove_label"])]
    at: Option<Timestamp>,
    /// Its cluster, or '' for none
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Add or replace this label
    #[arg(long, value_name = "K=V", value_parser = parse::pair)]
    label: Vec<(String, String)>,
    /// Remove this label
    #[arg(long, value_name = "K")]
    remove_label: Vec<String>,
}

#[derive(clap::Args)]
struct Filter {
    /// Only the runs of this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Only the runs on this host
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Only the runs of this benchmark or preset
    #[arg(long, value_name = "NAME")]
    benchmark: Option<String>,
    /// Only the runs with this label
    #[arg(long, value_name = "K=V", value_parser = parse::pair)]
    label: Vec<(String, String)>,
    /// Only the runs of this commit
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// queued, running, complete, partial, failed or cancelled
    #[arg(long)]
    state: Option<RunState>,
    /// measured, imported or simulated
    #[arg(long)]
    origin: Option<OriginKind>,
    /// From this time on, such as 2025-03-31
    #[arg(long, value_name = "TIME")]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
}

pub async fn execute(args: Args) -> anyhow::Result<Verdict> {
    let client = args.connection.required_client()?;
    match args.action {
        Action::List { filter, limit, json } => {
            let query = query(filter);
            let runs = connection::first(limit, async |cursor, limit| {
                client.runs(&RunQuery { cursor, limit: Some(limit), ..query.clone() }).await
            })
            .await?;
            terminal::answer(json, &runs, &table(&runs).to_string())?;
        }
        Action::Export { filter, limit, output } => {
            output.as_deref().map(files::check_writable).transpose()?;
            let table = client.results(&RunQuery { limit, ..query(filter) }).await?;
            if !table.trim_ascii_end().contains(&b'\n') {
                terminal::warn("no result meets the conditions, so the table has only its header");
            }
            match output {
                Some(path) => files::write(&path, table)?,
                None => terminal::print_file(&table)?,
            }
        }
        Action::Wait { id, output } => {
            output.check()?;
            return output.conclude(&follow(&client, &RunId(id), None).await?);
        }
        Action::Cancel(One { id, json }) => {
            let id = client.cancel(&RunId(id)).await?.info.id;
            let info = follow(&client, &id, None).await?.info;
            terminal::answer(json, &info, &format!("Run {id} is {}", info.state))?;
        }
        Action::Correct(Correction { run: One { id, json }, at, cluster, label, remove_label }) => {
            let id = RunId(id);
            let mut labels =
                client.status(&id, std::time::Duration::ZERO).await?.summary.info.tags.labels;
            labels.retain(|key, _| !remove_label.contains(key));
            labels.extend(label);
            let change = RunChange { note: None, started_at: at, cluster, labels: Some(labels) };
            let run = client.change_run(&id, &change).await?;
            terminal::answer(json, &run, &table(std::slice::from_ref(&run)).to_string())?;
        }
        Action::Delete(One { id, json }) => {
            client.delete_run(&id.as_str().into()).await?;
            terminal::answer(json, &json!({ "deleted": id }), &format!("Deleted run {id}"))?;
        }
    }
    Ok(Verdict::Pass)
}

fn query(filter: Filter) -> RunQuery {
    RunQuery {
        cluster: filter.cluster,
        host: filter.host,
        benchmark: filter.benchmark,
        labels: filter.label.into_iter().collect(),
        commit: filter.commit,
        state: filter.state,
        origin: filter.origin,
        since: filter.since,
        until: filter.until,
        ..RunQuery::default()
    }
}

pub fn table(runs: &[RunSummary]) -> Table {
    let mut table = Table::new(&[
        "Id",
        "Started",
        "State",
        "Origin",
        "Cluster",
        ">Hosts",
        ">Measured",
        "Gate",
        "Name",
        "Benchmarks",
    ]);
    for run in runs {
        let wrong = if run.outcomes.wrong_data > 0 { ", wrong data" } else { "" };
        table.row([
            run.info.id.to_string(),
            or_empty(run.info.started_at.map(minute)),
            format!("{}{wrong}", run.info.state),
            run.info.origin.kind.to_string(),
            or_empty(run.info.tags.cluster.as_ref()),
            run.host_count.to_string(),
            format!(
                "{}/{}",
                run.outcomes.ok,
                run.info.planned_cases.unwrap_or(run.outcomes.total())
            ),
            or_empty(run.standing),
            or_empty(run.info.tags.name.as_ref()),
            run.benchmarks.join(", "),
        ]);
    }
    table
}
