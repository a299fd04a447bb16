//! Drives the [`Coordinator`]: gives it what agents and users say, commits what it decides, and
//! only then tells anyone.

mod commit;
mod driver;
mod resume;
mod sessions;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use fabricbench_coordination::Coordinator;
pub use fabricbench_coordination::Timeouts;
use fabricbench_model::access::AuditEntry;
use fabricbench_model::fleet::HostStatus;
use fabricbench_model::progress::RunProgress;
use fabricbench_model::{
    Bytes, Forecast, Host, HostId, Origin, Plan, Run, RunHost, RunId, RunInfo, RunState, Spec,
    Tags, Timestamp,
};
use fabricbench_plan::{Availability, PlanError, Roster};
use fabricbench_store::{HostRecord, Store};
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use commit::StoreWrite;
use driver::Input;
pub(crate) use sessions::{ConnectionId, Outbox};

/// How many inputs wait for the driver before agents are made to wait.
const BACKLOG: usize = 4096;
/// How long no deadline runs after a restart, or after an outage has kept an agent out.
const EXCUSE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    /// The spec cannot be run on the hosts that are there.
    #[error(transparent)]
    Refused(#[from] PlanError),
    /// Trying again later may help.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Store(#[from] fabricbench_store::Error),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Presence {
    pub online: bool,
    /// The run that has booked the host.
    pub run: Option<RunId>,
}

/// Sent once what it tells of is committed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunEvent {
    pub run: RunId,
    pub kind: RunEventKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunEventKind {
    /// A worker has moved on.
    Progress,
    Measured,
    State(RunState),
}

/// A handle. The engine runs until [`Engine::shutdown`].
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    store: Store,
    state: Mutex<State>,
    inputs: mpsc::Sender<Input>,
    events: broadcast::Sender<RunEvent>,
    store_problem: watch::Sender<Option<String>>,
    stop: CancellationToken,
}

#[derive(Default)]
struct State {
    /// Only the driver changes it, and it may be one commit ahead of the store.
    coordinator: Coordinator,
    sessions: sessions::Sessions,
    /// The runs whose end is not yet committed, each with the memory of its plan.
    unfinished: HashMap<RunId, Bytes>,
    excused_until: Option<Instant>,
}

impl Engine {
    /// Resumes the runs that had not ended.
    pub async fn start(store: Store, timeouts: Timeouts) -> Result<Self, EngineError> {
        let mut state = State { coordinator: Coordinator::new(timeouts), ..State::default() };
        resume::all(&mut state, store.unfinished().await?);
        state.excused_until = (!state.unfinished.is_empty()).then(|| Instant::now() + EXCUSE);
        let (inputs, receiver) = mpsc::channel(BACKLOG);
        let (state, events) = (Mutex::new(state), broadcast::Sender::new(1024));
        let (store_problem, stop) = Default::default();
        let engine = Self(Arc::new(Shared { store, state, inputs, events, store_problem, stop }));
        tokio::spawn(driver::run(engine.clone(), receiver));
        Ok(engine)
    }

    /// Ends the agents' streams. Runs go on where they were once another engine has started.
    pub async fn shutdown(&self) {
        self.0.stop.cancel();
        self.0.inputs.closed().await;
    }

    /// The hosts that are online and not paused, by name.
    pub fn hosts(&self) -> Vec<Host> {
        let state = self.state();
        let active = state.sessions.records().filter(|record| record.status == HostStatus::Active);
        let mut hosts: Vec<Host> = active.map(|record| record.host.clone()).collect();
        drop(state);
        hosts.sort_by(|a, b| a.name.cmp(&b.name));
        hosts
    }

    /// The hosts that are online, and those that are paused. With `offline`, all that are enrolled.
    pub async fn roster(&self, offline: bool) -> Result<Roster, EngineError> {
        let online: Vec<HostRecord> = self.state().sessions.records().cloned().collect();
        let ids: HashSet<HostId> = online.iter().map(|record| record.host.id.clone()).collect();
        let mut others =
            if offline { self.store().hosts().await? } else { self.store().paused_hosts().await? };
        others.retain(|own| own.status != HostStatus::Retired && !ids.contains(&own.host.id));
        let entry = |HostRecord { host, status, pause_reason, .. }| {
            let (online, paused) = (ids.contains(&host.id), status == HostStatus::Paused);
            (host, Availability { online, paused, pause_reason })
        };
        let mut hosts = Vec::from_iter(online.into_iter().chain(others).map(entry));
        hosts.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        Ok(hosts.into_iter().collect())
    }

    /// A host that is absent is offline and free.
    pub fn presence(&self) -> HashMap<HostId, Presence> {
        let state = self.state();
        let mut presence: HashMap<HostId, Presence> = HashMap::new();
        for record in state.sessions.records() {
            presence.entry(record.host.id.clone()).or_default().online = true;
        }
        for (host, run) in state.coordinator.bookings() {
            presence.entry(host.clone()).or_default().run = Some(run.clone());
        }
        presence
    }

    /// A large plan keeps a core busy for a while.
    pub fn preview(&self, spec: &Spec) -> Result<Forecast, EngineError> {
        Ok(fabricbench_plan::forecast(spec, &self.hosts())?)
    }

    /// Returns once the run is committed, together with `entry`.
    pub async fn launch(
        &self,
        id: RunId,
        spec: Spec,
        tags: Tags,
        entry: AuditEntry,
    ) -> Result<RunInfo, EngineError> {
        self.check_store()?;
        // An offline host is refused if it is named, and is otherwise left out with a caveat.
        let online = self.state().sessions.records().count();
        let with_offline = spec.hosts.names.is_empty() && self.store().host_count().await? > online;
        let hosts = self.roster(with_offline).await?;
        let held: u64 = self.state().unfinished.values().map(|memory| memory.0).sum();
        let planning = tokio::task::spawn_blocking(move || {
            let room = Bytes(crate::memory::for_plans().0.saturating_sub(held));
            planned_run(id, spec, tags, &hosts, room)
        });
        let (run, plan) = planning.await.map_err(|_| stopping())??;
        let info = run.info.clone();
        self.store_write(StoreWrite::CreateRun(Box::new((run, plan)), entry)).await?;
        Ok(info)
    }

    /// Whether the run was queued or running. If so, `entry` is committed with the cancellation,
    /// and the run ends once its workers are gone.
    pub async fn cancel(&self, id: &RunId, entry: AuditEntry) -> Result<bool, EngineError> {
        self.ask(|reply| Input::Cancel(id.clone(), entry, reply)).await
    }

    /// `None` once the run has ended.
    pub fn progress(&self, id: &RunId) -> Option<RunProgress> {
        self.state().coordinator.progress(id)
    }

    pub fn subscribe(&self) -> broadcast::Receiver<RunEvent> {
        self.0.events.subscribe()
    }

    /// Waits until the store shows the run as ended, or the engine stops.
    pub async fn wait(&self, id: &RunId) {
        let mut events = self.subscribe();
        while self.state().unfinished.contains_key(id) {
            if self.0.stop.run_until_cancelled(events.recv()).await.is_none() {
                return;
            }
        }
    }

    /// Why commits are failing. The engine keeps trying, and no deadline runs meanwhile.
    pub fn store_problem(&self) -> Option<String> {
        self.0.store_problem.borrow().clone()
    }

    /// Waits until there is a [`Self::store_problem`].
    pub(crate) async fn outage(&self) -> String {
        let mut problems = self.0.store_problem.subscribe();
        let problem = problems.wait_for(Option::is_some).await;
        problem.ok().and_then(|problem| problem.clone()).unwrap_or_default()
    }

    pub(crate) fn is_queue_full(&self) -> bool {
        self.state().coordinator.is_queue_full()
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    /// An agent could not be let in for want of the database, so its absence proves nothing.
    pub(crate) fn excuse_agents(&self) {
        self.state().excused_until = Some(Instant::now() + EXCUSE);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn check_store(&self) -> Result<(), EngineError> {
        self.store_problem().map_or(Ok(()), |problem| Err(EngineError::Unavailable(problem)))
    }

    async fn store_write(&self, store_write: StoreWrite) -> Result<(), EngineError> {
        Ok(self.ask(|reply| Input::StoreWrite(store_write, reply)).await??)
    }

    async fn ask<T>(
        &self,
        input: impl FnOnce(oneshot::Sender<T>) -> Input,
    ) -> Result<T, EngineError> {
        let (reply, answer) = oneshot::channel();
        self.tell(input(reply)).await;
        answer.await.map_err(|_| stopping())
    }

    async fn tell(&self, input: Input) {
        let _ = self.0.inputs.send(input).await;
    }
}

fn planned_run(
    id: RunId,
    spec: Spec,
    tags: Tags,
    roster: &Roster,
    room: Bytes,
) -> Result<(Run, Plan), PlanError> {
    let plan = roster.plan_within(&spec, room)?;
    let chosen: HashSet<&HostId> = plan.hosts.iter().collect();
    let hosts: Vec<&Host> =
        roster.hosts().iter().filter(|host| chosen.contains(&host.id)).collect();
    let simulated = hosts.iter().any(|host| host.inventory.simulated);
    let shared_cluster = hosts.first().and_then(|first| {
        first.cluster.clone().filter(|_| hosts.iter().all(|host| host.cluster == first.cluster))
    });
    let mut run = Run::new(RunInfo {
        tags: Tags { cluster: tags.cluster.or(shared_cluster), ..tags },
        started_at: Some(now()),
        planned_cases: Some(plan.case_count() as u32),
        caveats: plan.caveats.clone(),
        ..RunInfo::new(id, RunState::Queued, Origin::native(simulated))
    });
    run.hosts = hosts.into_iter().map(RunHost::from).collect();
    run.spec = Some(spec);
    run.meanings = plan.meanings.clone();
    Ok((run, plan))
}

fn stopping() -> EngineError {
    EngineError::Unavailable("the controller is shutting down".to_owned())
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}
