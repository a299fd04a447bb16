//! A candidate and what it is held against.

use std::path::Path;

use fabricbench_analysis::Matching;
use fabricbench_analysis::gate::{self, Baseline, GateOptions, GateReport, Standing};
use fabricbench_api::{Client, ErrorCode, GateRequest};
use fabricbench_formats::ImportOptions;
use fabricbench_model::{Run, RunId};

use super::Args;
use crate::commands::import::store;
use crate::{files, source};

pub struct Judge {
    pub candidate: Run,
    against: Against,
    options: GateOptions,
    matching: Matching,
}

enum Against {
    Named(Vec<Run>),
    Folder(Vec<Run>),
    /// The controller judges, keeps the verdict and tells its webhook. With no ids, it chooses the
    /// baseline too.
    Stored(Client, Vec<RunId>),
}

impl Judge {
    pub async fn load(args: &Args, options: GateOptions) -> anyhow::Result<Self> {
        let connection = &args.target.connection;
        let name = args.candidate.as_deref().unwrap_or_default();
        let all_stored = args.baseline.iter().map(String::as_str).chain([name]).all(source::is_id);
        let is_for_controller = args.history.is_none() && (args.baseline.is_empty() || all_stored);
        let (candidate, against) = if is_for_controller && connection.url().is_some() {
            let client = connection.required_client()?;
            let candidate = match source::is_file(name) {
                true => stored_once(&client, name).await?,
                false => source::load(name, connection).await?,
            };
            (candidate, Against::Stored(client, args.baseline.iter().cloned().map(RunId).collect()))
        } else if let Some(folder) = &args.history {
            let past = source::load_all(&others_in(folder, name)?, connection).await?;
            (source::load(name, connection).await?, Against::Folder(past))
        } else {
            let named = source::load_all(&args.baseline, connection).await?;
            (source::load(name, connection).await?, Against::Named(named))
        };
        Ok(Self { candidate, against, options, matching: args.matching.matching() })
    }

    pub async fn decide(&self, repeat: Option<&Run>) -> anyhow::Result<GateReport> {
        let baseline = match &self.against {
            Against::Named(runs) => Baseline::named(runs),
            Against::Folder(runs) => {
                Baseline::history(&self.candidate, runs.iter().map(|run| (run, Standing::Clear)))
            }
            Against::Stored(client, baselines) => {
                let request = GateRequest {
                    candidate: self.candidate.info.id.clone(),
                    baselines: baselines.clone(),
                    repeats: Vec::from_iter(repeat.map(|run| run.info.id.clone())),
                    options: self.options.clone(),
                    across: self.matching.across.clone(),
                };
                return Ok(client.gate(&request).await?);
            }
        };
        let repeats = repeat.as_slice();
        Ok(gate::confirm(&self.candidate, repeats, &baseline, &self.options, &self.matching)?)
    }
}

/// The file as a stored run. Storing it again would make it its own history, and let it pass.
async fn stored_once(client: &Client, name: &str) -> anyhow::Result<Run> {
    let mut run = source::read(vec![name.into()], ImportOptions::default()).await?;
    let own_id = std::mem::take(&mut run.info.id);
    source::identify(&mut run)?;
    for id in [&own_id, &run.info.id].into_iter().filter(|id| source::is_id(id.as_str())) {
        match client.run(id).await {
            Ok(stored) if stored.measurements == run.measurements => return Ok(stored),
            Err(error) if error.code() != Some(ErrorCode::NotFound) => return Err(error.into()),
            _ => {}
        }
    }
    store(client, &run).await
}

/// What a folder holds, by name, less hidden files and the candidate.
fn others_in(folder: &Path, candidate: &str) -> anyhow::Result<Vec<String>> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let candidate = Path::new(candidate).canonicalize().ok();
    let mut names: Vec<String> =
        (entries.map_err(|error| files::unreadable(folder, error))?.iter())
            .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
            .filter(|entry| candidate.is_none() || entry.path().canonicalize().ok() != candidate)
            .map(|entry| entry.path().display().to_string())
            .collect();
    names.sort();
    Ok(names)
}
