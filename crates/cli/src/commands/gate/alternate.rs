//! Judges an upgrade with no history, by measuring two environments in turns on the same hosts.

use fabricbench_analysis::gate::{GateOptions, GateReport, alternation, gate_environments};
use fabricbench_analysis::matching::SYSTEM_ENVIRONMENT;
use fabricbench_model::{HostSelector, ParseError, Run, RunState, Spec, Tags};

use super::Args;
use crate::arguments::parse::is_name;
use crate::failure::bad_input;
use crate::session::Session;
use crate::{files, source, terminal};

pub fn environments(text: &str) -> Result<(String, String), ParseError> {
    let names =
        text.split_once(',').filter(|(old, new)| old != new && is_name(old) && is_name(new));
    names.map(|(old, new)| (old.to_owned(), new.to_owned())).ok_or_else(|| {
        ParseError("name two different environments, such as system,nccl-2.28".into())
    })
}

pub async fn judge(
    args: &Args,
    old: &str,
    new: &str,
    options: &GateOptions,
) -> anyhow::Result<GateReport> {
    let turns = alternation(&spec(args).await?, old, new, args.rounds.into());
    let session = Session::open(&args.target).await?;
    let runs = take_turns(&session, turns).await;
    session.close().await;
    Ok(gate_environments(&Vec::from_iter(&runs?), old, new, options, &args.matching.matching())?)
}

async fn spec(args: &Args) -> anyhow::Result<Spec> {
    if let Some(path) = &args.spec {
        return files::read_toml(path, "a spec");
    }
    let name = args.candidate.as_deref().unwrap_or_default();
    let spec = source::load(name, &args.target.connection).await?.spec;
    spec.ok_or_else(|| bad_input(format!("{name} has no spec to measure again: give --spec FILE")))
}

async fn take_turns(session: &Session<'_>, turns: Vec<Spec>) -> anyhow::Result<Vec<Run>> {
    let (mut runs, count) = (Vec::<Run>::new(), turns.len());
    for (mut spec, turn) in turns.into_iter().zip(1..) {
        let name = spec.options.environments.pop().unwrap_or_else(|| SYSTEM_ENVIRONMENT.to_owned());
        let title = format!("Turn {turn} of {count}: {name}");
        spec.options.environments = vec![name];
        if let Some(first) = runs.first() {
            // A host that joins or leaves meanwhile must not change what is compared.
            let names = first.hosts.iter().map(|host| host.name.clone()).collect();
            spec.hosts = HostSelector { names, ..HostSelector::default() };
        }
        terminal::note(&title);
        let run = session.measure(&spec, &Tags { name: Some(title), ..Tags::default() }).await?;
        let stopped = run.info.state == RunState::Cancelled || !run.info.state.has_ended();
        runs.push(run);
        if stopped {
            break;
        }
    }
    Ok(runs)
}
