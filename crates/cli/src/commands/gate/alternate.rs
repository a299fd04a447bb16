//! Judges an upgrade with no history, by measuring two environments in turns on the same hosts.

use fabricbench_analysis::gate::{GateOptions, GateReport, alternation, gate_environments};
use fabricbench_analysis::matching::SYSTEM_ENVIRONMENT;
use fabricbench_api::REPEAT_LABEL;
use fabricbench_model::descriptor::is_name;
use fabricbench_model::{HostSelector, ParseError, Run, RunState, Spec, Tags};

use super::Args;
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

async fn take_turns(session: &Session<'_>, mut turns: Vec<Spec>) -> anyhow::Result<Vec<Run>> {
    // Named outright, or a run on this machine would sweep every environment that was declared.
    for spec in turns.iter_mut().filter(|spec| spec.options.environments.is_empty()) {
        spec.options.environments.push(SYSTEM_ENVIRONMENT.to_owned());
    }
    for spec in turns.iter().take(2) {
        check(session, spec).await?;
    }
    let (mut runs, count) = (Vec::<Run>::new(), turns.len());
    for (mut spec, turn) in turns.into_iter().zip(1..) {
        let title = format!("Turn {turn} of {count}: {}", spec.options.environments[0]);
        terminal::note(&title);
        let first = runs.first();
        if let Some(first) = first {
            // A host that joins or leaves meanwhile must not change what is compared.
            let names = first.hosts.iter().map(|host| host.name.clone()).collect();
            spec.hosts = HostSelector { names, ..HostSelector::default() };
        }
        let repeats = first.map_or("alternation", |first| first.info.id.as_str());
        let labels = [(REPEAT_LABEL.to_owned(), repeats.to_owned())].into();
        let run =
            session.measure(&spec, &Tags { name: Some(title), labels, ..<_>::default() }).await?;
        let stopped = run.info.state == RunState::Cancelled || !run.info.state.has_ended();
        runs.push(run);
        if stopped {
            break;
        }
    }
    Ok(runs)
}

/// Refuses, before any turn is taken, an environment that would make no difference.
async fn check(session: &Session<'_>, spec: &Spec) -> anyhow::Result<()> {
    let (plan, name) = (session.plan(spec).await?, &spec.options.environments[0]);
    if name == SYSTEM_ENVIRONMENT || plan.tasks.iter().any(|task| task.environment.is_some()) {
        return Ok(());
    }
    Err(bad_input(format!(
        "no case would load a library from `{name}`: alternate a collective or a graph benchmark \
         that these hosts can run, as `run --dry-run` shows"
    )))
}
