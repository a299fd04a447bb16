//! What one machine should give in one case.

use fabricbench_model::Bytes;

use super::load::Scale;
use crate::{Rated, Ratings};

/// Below this share of its time spent on moving data, a case says little about a link.
const LEAST_BUSY: f64 = 0.4;
/// Clocks, and a tool's rounding.
const ABOVE_RATE: f64 = 1.05;
const HEADROOM: f64 = 1.15;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Range {
    /// Such as `8 x 400 Gb/s a host`.
    pub name: String,
    /// Below it, the figure is low.
    pub floor: f64,
    /// From here on, it is normal.
    pub normal: f64,
    pub typical: f64,
    /// The most that the links carry, or that was published.
    pub high: f64,
    /// No figure can be more than so many times `high`.
    pub headroom: f64,
    /// The rate of the link that bounds it, in one direction.
    pub rate: f64,
    pub way: Way,
    /// A figure above `high` rules this machine out. That is so only if there is no like machine
    /// between this and the next.
    pub is_bounded: bool,
    /// It counts only if the figure rules the other machines out.
    pub is_unlikely: bool,
    pub is_too_small: bool,
    /// `normal` comes from figures that were measured on like machines.
    pub is_published: bool,
    pub sources: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Way {
    #[default]
    Pcie,
    C2c,
    Memory,
    /// NVLink or xGMI.
    GpuLink,
    Network,
}

/// The floor, the start of the normal range and the typical figure, as shares of a link's rate.
pub type Shares = [f64; 3];

/// The time before any data moves, in microseconds: on a usual machine, and on the slowest healthy one.
#[derive(Debug, Clone, Copy)]
pub struct Start {
    pub usual_us: f64,
    pub longest_us: f64,
}

/// The share of its time in which a case moves data. The tools that print no size copy a lot.
pub fn busy(size: Option<Bytes>, gbs: f64, start_us: f64) -> f64 {
    size.map_or(1.0, |size| {
        let moving_us = size.0 as f64 / gbs / 1e3;
        moving_us / (moving_us + start_us)
    })
}

impl Range {
    /// For a size that fills the link.
    pub fn of_link(name: String, way: Way, rate: f64, shares: Shares) -> Self {
        let [floor, normal, typical] = shares.map(|share| share * rate);
        let sources = vec![format!("the links' rate: {name}")];
        let headroom = if way == Way::Memory { f64::INFINITY } else { HEADROOM };
        Self {
            name,
            floor,
            normal,
            typical,
            high: rate,
            headroom,
            rate,
            way,
            sources,
            ..Self::default()
        }
    }

    #[must_use]
    pub fn bounded(self) -> Self {
        Self { is_bounded: true, ..self }
    }

    /// A smaller size spends more of its time on starting.
    #[must_use]
    pub fn at_size(self, size: Option<Bytes>, start: Start) -> Self {
        let usual = busy(size, self.typical, start.usual_us);
        let is_too_small = usual < LEAST_BUSY;
        // Start-up times differ far more among healthy machines than links do.
        let caution = match size {
            Some(size) if size < Bytes::mib(1) => 0.0,
            _ if is_too_small => 0.3,
            _ => 1.0,
        };
        let floor = self.floor * caution * busy(size, self.typical, start.longest_us);
        Self {
            floor,
            normal: self.normal * usual,
            typical: self.typical * usual,
            is_too_small,
            ..self
        }
    }

    #[must_use]
    pub fn scaled(self, scale: Scale) -> Self {
        let floor = self.floor * scale.floor;
        let (normal, high) = ((self.normal * scale.normal).max(floor), self.high * scale.high);
        let typical =
            self.typical * if normal.is_finite() { scale.normal.max(scale.floor) } else { 1.0 };
        Self { floor, normal, typical, high, ..self }
    }

    pub fn carries(&self, value: f64) -> bool {
        value <= ABOVE_RATE * self.high
    }

    pub fn allows(&self, value: f64) -> bool {
        !self.is_bounded || self.carries(value)
    }

    pub fn loosen(&mut self) {
        if self.normal.is_finite() {
            self.normal = self.floor.max(0.7 * self.normal);
        }
    }
}

/// For a host whose links were read: the range of the link that it has, and those of the narrower
/// ones that a hypervisor may hide.
pub fn of_own_link(rated: &Rated, ratings: &Ratings, others: Vec<Range>) -> Vec<Range> {
    let (floor, typical) =
        (rated.floor.unwrap_or_default().0, rated.typical.unwrap_or(rated.rate).0);
    let nearest = others
        .iter()
        .min_by(|a, b| (a.rate - rated.rate.0).abs().total_cmp(&(b.rate - rated.rate.0).abs()));
    let like = nearest
        .cloned()
        .unwrap_or_else(|| Range::of_link(rated.link.clone(), Way::Pcie, rated.rate.0, [0.0; 3]));
    // A share of a network's rate catches only gross faults, so like machines say what is normal.
    let is_published = like.is_published
        && like.way == Way::Network
        && like.rate == rated.rate.0
        && !like.is_too_small
        && rated.typical.is_none()
        && ratings.floors.given.is_empty();
    let own = Range {
        name: rated.link.clone(),
        floor,
        normal: if is_published { like.normal.max(floor) } else { floor },
        is_published,
        typical,
        high: like.high.max(rated.rate.0).max(typical),
        is_bounded: false,
        is_unlikely: false,
        is_too_small: false,
        ..like
    };
    let hidden = Range {
        name: "a narrower link that a hypervisor hides".into(),
        floor: 0.0,
        normal: 0.0,
        ..own.clone()
    };
    rated.may_hide_a_link.then_some(hidden).into_iter().chain([own]).collect()
}

/// For a log: a floor from its platform or from `--rated` holds on whatever machine it ran on. One
/// that the operator gave replaces ours.
pub fn hold_to(rated: &Rated, ratings: &Ratings, ranges: &mut Vec<Range>) {
    if ranges.is_empty() {
        *ranges = of_own_link(rated, ratings, Vec::new());
    }
    let floor = rated.floor.unwrap_or_default().0;
    for range in ranges {
        range.floor = if ratings.floors.given.is_empty() { range.floor.max(floor) } else { floor };
        range.normal =
            if ratings.floors.given.is_empty() { range.normal.max(floor) } else { floor };
        range.typical = range.typical.max(range.normal);
    }
}
