//! The documents of the gate, of history and of the webhook.

use fabricbench_analysis::figure::Metric;
use fabricbench_analysis::gate::GateOptions;
use fabricbench_analysis::history::Trend;
use fabricbench_model::listing::{RunSummary, Standing};
use fabricbench_model::{Case, Finding, RunId, Timestamp, word_enum};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Marks a run that measures a part of another again, whose id is its value. Such a run is neither
/// gated nor part of a baseline.
pub const REPEAT_LABEL: &str = "confirms";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GateRequest {
    pub candidate: RunId,
    /// With none, the pinned baseline of the candidate's cluster is used, or else recent history.
    #[serde(default)]
    pub baselines: Vec<RunId>,
    /// Runs that measured the candidate's suspect cases again.
    #[serde(default)]
    pub repeats: Vec<RunId>,
    #[serde(default)]
    pub options: GateOptions,
    /// Parameters or settings, such as `NCCL_ALGO`, that may differ from the baseline's.
    #[serde(default)]
    pub across: Vec<String>,
}

/// One case of one cluster over time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Series {
    pub benchmark: String,
    pub case: Case,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub simulated: bool,
    /// The unit of the points.
    pub metric: Metric,
    /// One for each run, oldest first.
    pub points: Vec<HistoryPoint>,
    /// Its indices are those of `points`.
    pub trend: Trend,
}

/// The figures of a run's hosts or devices for one case.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HistoryPoint {
    pub run: RunId,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<Standing>,
    pub count: usize,
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

/// What the webhook is sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub event: AlertKind,
    /// The whole alert in a line, with `&`, `<` and `>` escaped as chat services expect.
    pub text: String,
    /// The run's page.
    pub url: String,
    pub run: RunSummary,
    /// The first twenty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

word_enum! {
    pub enum AlertKind {
        /// The gate failed the run.
        Regression = "regression",
        /// Diagnosis named a faulty part.
        Finding = "finding",
        /// Cases failed, or gave wrong data.
        Failure = "failure",
    }
}
