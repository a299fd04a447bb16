//! Statistics, comparison, history and the regression gate. Nothing here does I/O or reads a clock.
//!
//! Every ratio is one of speeds: below 1 is slower, whether the figure is a bandwidth or a time.

pub mod compare;
pub mod curve;
pub mod differences;
pub mod figure;
pub mod gate;
pub mod history;
pub mod matching;
pub mod render;
pub mod stats;

pub use compare::{Comparison, Side, compare};
pub use differences::Difference;
pub use figure::{Figure, Ratio};
pub use gate::{Baseline, GateOptions, GateReport, gate};
pub use matching::Matching;

/// A request that cannot be answered. The message gives the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadRequest(pub String);
