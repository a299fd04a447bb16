//! How far a run that has not ended has come.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Case, Phase};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunProgress {
    /// The cases that have an outcome.
    pub done: u32,
    pub planned: u32,
    pub hosts: Vec<HostProgress>,
}

/// Counts the cases that the host takes part in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostProgress {
    pub name: String,
    pub online: bool,
    pub done: u32,
    pub planned: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current: Option<Activity>,
}

/// What a host's workers are doing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    /// The case's index in the run.
    pub index: u32,
    pub benchmark: String,
    pub case: Case,
    pub phase: Phase,
}
