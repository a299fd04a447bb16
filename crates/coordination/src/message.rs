//! What a controller and an agent say to each other once the agent has joined.

use std::fmt;
use std::sync::Arc;

use fabricbench_model::{Measurement, Phase, RunId, Task};
use serde::{Deserialize, Serialize};

/// One try at one task of a run, by one set of workers.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub run: RunId,
    /// The task's position in the plan.
    pub task: u32,
    /// Counts from one.
    pub number: u32,
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.run, self.task, self.number)
    }
}

/// The payloads of one round of an exchange that are not empty, by rank.
pub type Payloads = Arc<[(u32, String)]>;

#[derive(Debug, Clone, PartialEq)]
pub enum ToAgent {
    /// Run this host's ranks of the task, after the attempts that were assigned earlier.
    Assign { attempt: AttemptId, task: Arc<Task> },
    /// Every rank has made its offer for this round.
    Gathered { attempt: AttemptId, round: u32, payloads: Payloads },
    /// The case's measurement is committed.
    Stored { attempt: AttemptId, index: u32 },
    /// End the workers, and go on reporting.
    Stop { attempt: AttemptId },
    /// End the workers, and drop whatever is left of the attempt.
    Forget { attempt: AttemptId },
}

impl ToAgent {
    pub fn attempt(&self) -> &AttemptId {
        match self {
            Self::Assign { attempt, .. }
            | Self::Gathered { attempt, .. }
            | Self::Stored { attempt, .. }
            | Self::Stop { attempt }
            | Self::Forget { attempt } => attempt,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum FromAgent {
    /// Everything that the agent holds. It is sent on each change, and as the heartbeat.
    Status { sequence: u64, attempts: Vec<Held> },
    /// One rank's part in a round of an exchange.
    Offer { attempt: AttemptId, rank: u32, round: u32, payload: String },
    /// Repeated on each new connection until it is [`ToAgent::Stored`].
    Measured { attempt: AttemptId, index: u32, measurement: Arc<Measurement> },
    /// The agent is shutting down, and its workers are gone.
    Leaving,
}

/// An attempt as one of its hosts sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct Held {
    pub attempt: AttemptId,
    /// This host's ranks. Empty if the attempt was stopped before its assignment arrived.
    pub ranks: Vec<RankState>,
    /// The cases that were measured and are not yet [`ToAgent::Stored`].
    pub unstored: Vec<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RankState {
    pub rank: u32,
    /// Absent while the attempt waits for its turn.
    pub position: Option<Position>,
    /// How many rounds of exchange it has entered.
    pub rounds: u32,
    /// Present once its worker is gone.
    pub ending: Option<Ending>,
}

impl RankState {
    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    /// Ends it, unless it has ended, because its agent was restarted.
    pub(crate) fn interrupt(&mut self) {
        self.ending.get_or_insert_with(|| Ending::new(EndingKind::Interrupted, "was restarted"));
    }

    pub fn ending_kind(&self) -> Option<EndingKind> {
        self.ending.as_ref().map(|ending| ending.kind)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The case's index in the run.
    pub index: u32,
    pub phase: Phase,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub kind: EndingKind,
    pub detail: String,
    /// The end of the worker's output, unless it ended well.
    pub log: String,
}

impl Ending {
    pub fn new(kind: EndingKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), log: String::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EndingKind {
    Finished,
    /// It reported a case that left the workers unusable.
    Spent,
    /// It was told to stop.
    Stopped,
    /// It was told to stop, and had by then missed several heartbeats.
    Unresponsive,
    /// It saw another rank fail, or waited for the others in vain.
    Waiting,
    /// It reported an error.
    Broken,
    Crashed,
    /// It was never started, because its devices are in use.
    Refused,
    Deadline,
    Frozen,
    /// Its agent was restarted or shut down.
    Interrupted,
}

impl EndingKind {
    /// How long the attempt's other ranks may go on. `None` leaves them to finish.
    pub(crate) fn stops_others_after(self) -> Option<std::time::Duration> {
        match self {
            Self::Finished => None,
            Self::Waiting => Some(crate::GRACE),
            _ => Some(std::time::Duration::ZERO),
        }
    }
}
