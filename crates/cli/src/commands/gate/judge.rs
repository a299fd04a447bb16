//! A candidate and what it is held against.

use std::path::Path;

use fabricbench_analysis::Matching;
use fabricbench_analysis::gate::{self, Baseline, GateOptions, GateReport, Standing};
use fabricbench_model::Run;

use super::Args;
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
}

impl Judge {
    pub async fn load(args: &Args, options: GateOptions) -> anyhow::Result<Self> {
        let connection = &args.target.connection;
        let name = args.candidate.as_deref().unwrap_or_default();
        let candidate = source::load(name, connection).await?;
        let against = match &args.history {
            Some(folder) => {
                Against::Folder(source::load_all(&others_in(folder, name)?, connection).await?)
            }
            None => Against::Named(source::load_all(&args.baseline, connection).await?),
        };
        Ok(Self { candidate, against, options, matching: args.matching.matching() })
    }

    pub async fn decide(&self, repeat: Option<&Run>) -> anyhow::Result<GateReport> {
        let baseline = match &self.against {
            Against::Named(runs) => Baseline::named(runs),
            Against::Folder(runs) => {
                Baseline::history(&self.candidate, runs.iter().map(|run| (run, Standing::Clear)))
            }
        };
        let repeats = repeat.as_slice();
        Ok(gate::confirm(&self.candidate, repeats, &baseline, &self.options, &self.matching)?)
    }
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
