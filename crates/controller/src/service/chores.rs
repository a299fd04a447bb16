//! Work that no request starts.

use std::time::Duration;

use tokio::task::JoinSet;

use super::{Result, Service};
use crate::{Config, now};

/// Also how long after a start the first sweep waits, so that agents have come back by then.
const SCHEDULE_PERIOD: Duration = Duration::from_secs(40);

impl Service {
    pub(crate) fn spawn_chores(&self, _config: &Config, tasks: &mut JoinSet<()>) {
        self.spawn_until_stopped(tasks, crate::dashboard::keep_sums(self.clone()));
        self.repeat(tasks, "schedule", SCHEDULE_PERIOD, async |service| {
            service.launch_due_sweeps(now()).await
        });
    }

    /// Does `chore` after each pause, until the controller stops.
    fn repeat<F: Future<Output = Result<()>> + Send>(
        &self,
        tasks: &mut JoinSet<()>,
        name: &'static str,
        pause: Duration,
        chore: impl Fn(Self) -> F + Send + 'static,
    ) {
        let service = self.clone();
        self.spawn_until_stopped(tasks, async move {
            loop {
                tokio::time::sleep(pause).await;
                if let Err(error) = chore(service.clone()).await {
                    tracing::warn!(chore = name, %error, "it will be tried again");
                }
            }
        });
    }

    pub(crate) fn spawn_until_stopped(
        &self,
        tasks: &mut JoinSet<()>,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let stop = self.stopping().clone();
        tasks.spawn(async move { stop.run_until_cancelled(work).await.unwrap_or(()) });
    }
}
