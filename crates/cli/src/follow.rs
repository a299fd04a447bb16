//! Waiting for a run to end.

use std::time::Duration;

use anyhow::Context;
use fabricbench_api::Client;
use fabricbench_model::{Run, RunId};

use crate::progress::Progress;
use crate::signals::Stop;

/// How often progress is shown. The end of a run is reported at once.
const REFRESH: Duration = Duration::from_millis(250);
/// How long a controller may be away, since runs go on while it restarts.
const PATIENCE: Duration = Duration::from_secs(60);

/// Shows the run's progress, and returns it once it has ended. A first request to `stop` cancels
/// it; a second returns it as it stands.
pub async fn follow(client: &Client, id: &RunId, stop: Option<&mut Stop>) -> anyhow::Result<Run> {
    let mut progress = Progress::new();
    let Some(stop) = stop else {
        watch(client, id, &mut progress).await?;
        return Ok(client.run(id).await?);
    };
    if stop.unless_requested(watch(client, id, &mut progress)).await.transpose()?.is_none() {
        progress.say("Cancelling. Press Ctrl-C again not to wait for the workers to end.");
        client.cancel(id).await.with_context(|| format!("run {id} was not cancelled"))?;
        stop.unless_requested(watch(client, id, &mut progress)).await.transpose()?;
    }
    Ok(client.run(id).await?)
}

async fn watch(client: &Client, id: &RunId, progress: &mut Progress) -> anyhow::Result<()> {
    let client = client.clone().with_patience(PATIENCE);
    loop {
        let status = match client.status(id, REFRESH).await {
            Err(error) if error.code().is_none() => Err(error)
                .with_context(|| format!("the run may go on (`fabricbench runs wait {id}`)"))?,
            answer => answer?,
        };
        if status.summary.info.state.has_ended() {
            return Ok(());
        }
        progress.show(&status);
    }
}
