//! Keeps a run's document on disk while it goes on, since a job can be killed with no warning.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use fabricbench_api::Client;
use fabricbench_model::{Run, RunId, RunState};
use tokio::time::{Instant, sleep};

use super::Job;
use crate::terminal;

const INTERVAL: Duration = Duration::from_secs(2);
/// Saving may take at most one part in this many of the time, on a node that is being measured.
const SHARE: u32 = 50;

pub struct Checkpoint(PathBuf);

impl Checkpoint {
    pub fn new(job: &Job, id: &RunId) -> Self {
        Self(format!("fabricbench-{}-{id}.json", job.id).into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Saves what there is so far, until it is dropped.
    pub async fn keep_up(&self, client: &Client, id: &RunId) -> Infallible {
        let mut warned = false;
        loop {
            let start = Instant::now();
            if let Ok(mut run) = client.run(id).await {
                if !run.info.state.has_ended() {
                    run.info.state = RunState::Partial;
                    run.info.reason = Some("it was saved while it was still running".into());
                }
                if let Err(error) = self.save(&run)
                    && !std::mem::replace(&mut warned, true)
                {
                    terminal::warn(&format!("{error:#}"));
                }
            }
            sleep(INTERVAL.max(start.elapsed() * SHARE)).await;
        }
    }

    /// The file is always a whole document.
    pub fn save(&self, run: &Run) -> anyhow::Result<()> {
        let draft = self.0.with_extension("json.part");
        std::fs::write(&draft, serde_json::to_vec(run)?)
            .and_then(|()| std::fs::rename(&draft, &self.0))
            .with_context(|| format!("could not save {}", self.0.display()))
    }
}
