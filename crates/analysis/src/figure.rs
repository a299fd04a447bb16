//! The one number by which a measurement is judged, and ratios of it.

use std::fmt;

use fabricbench_model::{Bandwidth, Measurement, Micros, Outcome, word_enum};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::stats::{self, Spread};

word_enum! {
    /// The unit of a figure.
    pub enum Metric {
        Bandwidth = "bandwidth_gbs",
        Time = "time_us",
    }
}

impl Metric {
    /// Bandwidth, unless one of the measurements has only a time.
    pub fn shared_by<'a>(measurements: impl IntoIterator<Item = &'a Measurement>) -> Self {
        let only_time = |one| Self::Bandwidth.of(one).is_none() && Self::Time.of(one).is_some();
        if measurements.into_iter().any(only_time) { Self::Time } else { Self::Bandwidth }
    }

    /// The figure, if the measurement is `ok` and has a positive one.
    pub fn of(self, one: &Measurement) -> Option<f64> {
        let figure = match self {
            Self::Bandwidth => unrounded_bandwidth(one)?.0,
            Self::Time => one.time_us?.0,
        };
        (one.outcome == Outcome::Ok && figure.is_finite() && figure > 0.0).then_some(figure)
    }

    /// The logarithm of the speed: greater is faster, and differences are ratios.
    pub fn score(self, figure: f64) -> f64 {
        match self {
            Self::Bandwidth => figure.ln(),
            Self::Time => -figure.ln(),
        }
    }

    /// The figure that has this score.
    pub fn figure(self, score: f64) -> f64 {
        match self {
            Self::Bandwidth => score.exp(),
            Self::Time => (-score).exp(),
        }
    }

    /// The figure with its unit.
    pub fn show(self, figure: f64) -> String {
        match self {
            Self::Bandwidth => Bandwidth(figure).to_string(),
            Self::Time => Micros(figure).to_string(),
        }
    }
}

/// Tools print two decimals, so a small message goes from 0.01 to 0.02 GB/s on a rounding. Size
/// over time restores the digits, where it agrees with what was printed.
fn unrounded_bandwidth(one: &Measurement) -> Option<Bandwidth> {
    let printed = one.bandwidth_gbs?;
    let exact = one.case.size().zip(one.time_us).and_then(|(size, time)| Bandwidth::of(size, time));
    Some(exact.filter(|exact| (exact.0 - printed.0).abs() <= 0.0051).unwrap_or(printed))
}

/// How far single samples lie from their median, as a fraction of it.
pub(crate) fn sample_scatter(one: &Measurement) -> Option<f64> {
    stats::robust_sigma(&log_samples(one))
}

pub(crate) fn log_samples(one: &Measurement) -> Vec<f64> {
    one.samples_us.iter().map(|time| time.0.ln()).filter(|log| log.is_finite()).collect()
}

/// The results of one case on several hosts or devices, by median and range.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Figure {
    /// How many measurements it sums up.
    pub count: usize,
    pub time_us: Option<Spread>,
    pub bandwidth_gbs: Option<Spread>,
    pub bus_bandwidth_gbs: Option<Spread>,
}

impl Figure {
    /// Sums up those of the measurements that are `ok` and have figures.
    pub fn of<'a>(measurements: impl IntoIterator<Item = &'a Measurement>) -> Option<Self> {
        let has_figure = |one: &&Measurement| Metric::ALL.iter().any(|m| m.of(one).is_some());
        let all: Vec<&Measurement> = measurements.into_iter().filter(has_figure).collect();
        let spread = |metric: Metric| Spread::of(all.iter().filter_map(|one| metric.of(one)));
        let bus = all.iter().filter_map(|one| Some(one.bus_bandwidth_gbs?.0));
        (!all.is_empty()).then(|| Self {
            count: all.len(),
            time_us: spread(Metric::Time),
            bandwidth_gbs: spread(Metric::Bandwidth),
            bus_bandwidth_gbs: Spread::of(bus),
        })
    }

    pub fn get(&self, metric: Metric) -> Option<Spread> {
        match metric {
            Metric::Bandwidth => self.bandwidth_gbs,
            Metric::Time => self.time_us,
        }
    }
}

/// A speed over the reference's speed, with its 95% interval. Below 1 is slower.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Ratio {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Ratio {
    /// From a difference of scores and the half-width of its interval.
    pub(crate) fn from_change(change: f64, margin: f64) -> Self {
        // JSON has no infinity.
        let ratio = |score: f64| score.exp().min(f64::MAX);
        Self { value: ratio(change), low: ratio(change - margin), high: ratio(change + margin) }
    }

    /// Whether the interval leaves out 1.
    pub fn is_real(self) -> bool {
        self.high < 1.0 || self.low > 1.0
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.3} ({:.3} to {:.3})", self.value, self.low, self.high))
    }
}
