//! How strictly the gate judges.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Floor;
use crate::BadRequest;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateOptions {
    /// The smallest loss of speed that fails, as a fraction.
    pub min_effect: f64,
    /// The share of clean runs that may fail, over all their cases together.
    pub false_alarm_rate: f64,
    /// With fewer baseline runs than this a case cannot pass, unless `noise` is given.
    pub min_runs: usize,
    /// The standard deviation between runs, as a fraction, for cases with too few runs to show it.
    pub noise: Option<f64>,
    pub floors: Vec<Floor>,
}

impl Default for GateOptions {
    fn default() -> Self {
        Self { min_effect: 0.03, false_alarm_rate: 0.01, min_runs: 3, noise: None, floors: vec![] }
    }
}

impl GateOptions {
    /// The gate checks this itself. Call it to refuse a request before measuring anything.
    pub fn check(&self) -> Result<(), BadRequest> {
        let fractions = [
            ("minimum effect", Some(self.min_effect)),
            ("false-alarm rate", Some(self.false_alarm_rate)),
            ("noise", self.noise),
        ];
        for (name, value) in fractions {
            if let Some(value) = value.filter(|value| !(*value > 0.0 && *value < 1.0)) {
                return Err(BadRequest(format!(
                    "the {name} cannot be {value}: give a fraction between 0 and 1, as 0.03 for 3%"
                )));
            }
        }
        if self.min_runs < 2 {
            return Err(BadRequest(
                "one run shows no spread: ask for at least 2 baseline runs, or state the noise"
                    .into(),
            ));
        }
        self.floors.iter().try_for_each(Floor::check)
    }

    /// Whether it may pass a run that the default options fail.
    pub fn is_lenient(&self) -> bool {
        let usual = Self::default();
        self.min_effect > usual.min_effect
            || self.false_alarm_rate < usual.false_alarm_rate
            || self.noise.is_some()
    }

    /// The minimum effect as a difference of scores.
    pub(super) fn min_drop(&self) -> f64 {
        -(1.0 - self.min_effect).ln()
    }
}
