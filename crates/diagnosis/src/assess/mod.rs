//! Is this number normal?
//!
//! A log seldom says what machine it came from. So its figure is held to every machine that the
//! evidence allows, each with a [`Range`]. It is low if it is low for all of them, and normal if it is
//! normal for all.

mod basis;
mod hardware;
mod load;
mod machines;
mod published;
mod range;
mod remarks;

use std::collections::HashMap;

use fabricbench_analysis::headline::metric_of;
use fabricbench_analysis::scorecard::Expected;
use fabricbench_model::observed::{self, Transport};
use fabricbench_model::text::counted;
use fabricbench_model::units::significant;
use fabricbench_model::{Case, Measurement, case, word_enum};
use fabricbench_platform::Design;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::hardware::Hardware;
use self::load::{Kind, Load};
use self::range::{Range, Way};
pub(crate) use self::remarks::slowing_settings;
use crate::Ratings;

/// Figures of one case that differ by less than this are shown as one.
const ALIKE: f64 = 0.15;

word_enum! {
    /// The worst comes first.
    pub enum Rating {
        /// Slow for every machine that the evidence allows.
        Low = "low",
        /// Normal for some such machines and not for others, or nothing like it is known.
        Depends = "depends",
        /// As fast as this hardware is known to be.
        Normal = "normal",
    }
}

/// The rating of one curve's headline figure.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Assessment {
    pub benchmark: String,
    pub case: Case,
    /// A Slurm host list. It is empty where a log names no host.
    pub hosts: String,
    /// The median over the places where the case ran.
    pub value: f64,
    pub unit: String,
    pub metric: String,
    pub rating: Rating,
    /// Null if nothing like it is known.
    pub expected_low: Option<f64>,
    pub expected_high: Option<f64>,
    /// What a healthy machine gives: the median of published figures, or a share of the links' rate.
    /// Null for a small size, and for a case that is not the usual one of its benchmark.
    #[serde(default)]
    pub expected_typical: Option<f64>,
    /// What it was held to, and what would settle an open question.
    pub basis: String,
    /// Where the range comes from.
    pub sources: Vec<String>,
    /// What else the results show, such as a setting that turns a fast path off.
    pub remarks: Vec<String>,
    /// How to read the figure.
    pub explanations: Vec<String>,
    /// How many findings name its hosts. A normal median can hide a faulty part.
    pub findings: usize,
}

impl Assessment {
    /// Such as `all-reduce of 8 GiB on 16 ranks: 471.0 GB/s bus`.
    pub fn figure(&self) -> String {
        let which = self.metric.strip_suffix("-bandwidth").map(|which| format!(" {which}"));
        format!(
            "{}: {} {}{}",
            self.title(),
            significant(self.value),
            self.unit,
            which.unwrap_or_default()
        )
    }

    /// Absent if it `depends`, since it then belongs in one of several ranges.
    pub fn expected(&self) -> Option<Expected> {
        let is_known = |typical: &f64| *typical > 0.0 && self.rating != Rating::Depends;
        let typical = self.expected_typical.filter(is_known)?;
        Some(Expected { benchmark: self.benchmark.clone(), case: self.case.clone(), typical })
    }

    /// The benchmark, and what sets the case apart from the usual one.
    fn title(&self) -> String {
        let size = self.case.size().map(|size| format!(" of {size}")).unwrap_or_default();
        let ranks = self.case.count(case::RANKS);
        let ranks = ranks.map(|ranks| format!(" on {ranks} ranks")).unwrap_or_default();
        let usual = ["copy-engine", "alone", "pinned", "f32", "sum"];
        let keys = [
            case::PATTERN,
            case::TRAFFIC,
            case::ENGINE,
            case::MEMORY,
            case::OPERATION,
            case::DTYPE,
            case::OP,
        ];
        let words = keys.into_iter().filter_map(|key| self.case.text(key));
        let words = Vec::from_iter(words.filter(|word| !usual.contains(word))).join(", ");
        let words = if words.is_empty() { words } else { format!(" ({words})") };
        format!("{}{size}{ranks}{words}", self.benchmark)
    }

    /// For a reader: the worst first, and the two halves of an nccl-tests table as one if they agree.
    pub fn condensed(all: &[Self]) -> Vec<&Self> {
        let mut seen = HashMap::<_, Vec<f64>>::new();
        let is_new = |own: &&Self| {
            let values = seen.entry((own.title(), own.rating)).or_default();
            let is_new = values.iter().all(|value| (value / own.value - 1.0).abs() > ALIKE);
            values.extend(is_new.then_some(own.value));
            is_new
        };
        let mut kept = Vec::from_iter(all.iter().filter(is_new));
        kept.sort_by_key(|own| own.rating);
        kept
    }

    /// Such as `352 to 490 GB/s`.
    pub fn range(&self) -> Option<String> {
        Some(format!("{} to {} {}", self.expected_low?, self.expected_high?, self.unit))
    }
}

/// The worst of a run's ratings, and one line that gives it.
pub fn rating_line(assessments: &[Assessment]) -> Option<(Rating, String)> {
    let all = Assessment::condensed(assessments);
    let worst = all.first()?;
    let range = worst.range().map(|range| format!(", where {range} is expected"));
    let share = match (all.iter().filter(|other| other.rating == worst.rating).count(), all.len()) {
        (_, 1) => String::new(),
        (alike, all) if alike == all => format!(" in all {all} curves"),
        (alike, all) => format!(" in {alike} of {all} curves"),
    };
    let (rating, figure, basis) = (worst.rating, worst.figure(), &worst.basis);
    let but = match all.iter().map(|own| own.findings).max().filter(|_| rating != Rating::Low) {
        Some(count @ 1..) => {
            format!(", but `fabricbench diagnose` has {}", counted(count, "finding"))
        }
        _ => String::new(),
    };
    Some((
        rating,
        format!("Rating: {rating}{share}{but}. {figure}{}; {basis}.", range.unwrap_or_default()),
    ))
}

/// Whether a link's rate says anything about this case.
pub(crate) fn is_rated(measurement: &Measurement) -> bool {
    Load::of(measurement).is_some()
}

/// What one case should give, on each machine that it may have run on.
pub(crate) struct Expectation<'a> {
    load: Load<'a>,
    hardware: Hardware<'a>,
    /// Empty if nothing like it is known.
    ranges: Vec<Range>,
    /// An agent read the hosts' links, and [`Ratings::rate`] holds each result to its own.
    pub is_by_own_links: bool,
}

impl<'a> Expectation<'a> {
    /// Absent if the case is not one that a link's rate says anything about. `designs` are those of
    /// its hosts.
    pub fn of(
        ratings: &'a Ratings,
        measurement: &'a Measurement,
        design: impl Fn(&str) -> Option<&'a Design<'a>>,
    ) -> Option<Self> {
        let load = Load::of(measurement)?;
        let rated = ratings.rate(measurement, &design);
        let first = design(measurement.placement.hosts.first().map_or("", String::as_str));
        let hardware = Hardware::of(ratings, first, measurement, rated.as_ref());
        if load.kind == Kind::DeviceCopy && hardware.model.is_none() {
            return None;
        }
        let mut ranges = machines::ranges(&load, &hardware);
        let is_by_own_links = rated.as_ref().is_some_and(|rated| rated.floor.is_some());
        match rated.filter(|_| is_by_own_links) {
            Some(rated) if hardware.is_surveyed => {
                ranges = range::of_own_link(&rated, ratings, ranges)
            }
            Some(rated) => range::hold_to(&rated, ratings, &mut ranges),
            // The links are known, so what is not low on them is no open question.
            None if hardware.is_surveyed => ranges.iter_mut().for_each(Range::loosen),
            None => {}
        }
        let is_by_own_links = is_by_own_links && hardware.is_surveyed;
        Some(Self { load, hardware, ranges, is_by_own_links })
    }

    /// A figure above what a machine's links carry did not come from that machine.
    fn possible(&self, value: f64) -> Vec<&Range> {
        let possible = Vec::from_iter(self.ranges.iter().filter(|range| range.allows(value)));
        let fastest = self.ranges.iter().max_by(|a, b| a.high.total_cmp(&b.high));
        let possible = if possible.is_empty() { Vec::from_iter(fastest) } else { possible };
        let is_likely = |range: &&Range| !range.is_unlikely;
        match possible.iter().any(is_likely) {
            true => possible.into_iter().filter(is_likely).collect(),
            false => possible,
        }
    }

    /// The fastest machine for which the figure is normal.
    fn fit(&self, value: f64) -> Option<&Range> {
        let is_normal = self.rating(value) == Rating::Normal;
        let fits = |range: &&Range| value >= range.normal && (is_normal || range.carries(value));
        self.possible(value).into_iter().filter(fits).max_by(|a, b| a.normal.total_cmp(&b.normal))
    }

    /// No machine of its kind gives so much, so the log or what was said of it is wrong.
    fn is_impossible(&self, value: f64) -> bool {
        !self.hardware.is_surveyed
            && self.ranges.iter().all(|range| value > range.headroom * range.high)
    }

    fn fell_back_on_sockets(&self) -> bool {
        self.load.measurement.observed.word(observed::TRANSPORT) == Some(Transport::Sockets)
            && self.hardware.is_sold_with_rdma
            && !self.is_too_small()
    }

    fn is_too_small(&self) -> bool {
        !self.ranges.is_empty() && self.ranges.iter().any(|range| range.is_too_small)
    }

    pub fn rating(&self, value: f64) -> Rating {
        let possible = self.possible(value);
        let is_normal = |range: &&Range| value >= range.normal && !range.is_too_small;
        if possible.is_empty() || self.is_impossible(value) {
            Rating::Depends
        } else if possible.iter().all(is_normal) {
            Rating::Normal
        } else if possible.iter().all(|range| value < range.floor) || self.fell_back_on_sockets() {
            Rating::Low
        } else {
            Rating::Depends
        }
    }

    /// If the figure is below every floor: the least that a healthy machine of its kind usually gives.
    pub fn usual_above(&self, value: f64) -> Option<f64> {
        let possible = self.possible(value);
        let least = possible.iter().map(|range| range.typical).reduce(f64::min);
        least.filter(|_| possible.iter().all(|range| value < range.floor))
    }

    /// Whether an open question about it is worth listing beside other curves' answers.
    pub fn is_essential(&self) -> bool {
        self.load.is_plain
            && self.load.kind != Kind::DeviceCopy
            && !self.is_too_small()
            && (!self.hardware.is_surveyed || self.is_held_to_like_networks())
    }

    fn is_held_to_like_networks(&self) -> bool {
        self.is_by_own_links && self.ranges.iter().any(|range| range.is_published)
    }

    /// Whether its hosts' links were read, and its size is large enough to say something about them.
    pub fn is_veiled(&self) -> bool {
        self.hardware.is_veiled && self.load.is_plain && !self.is_too_small()
    }

    pub fn assess(&self, value: f64, hosts: String) -> Assessment {
        let (measurement, rating) = (self.load.measurement, self.rating(value));
        let (metric, possible) = (metric_of(measurement), self.possible(value));
        let by_normal = |a: &&Range, b: &&Range| a.normal.total_cmp(&b.normal);
        let all = || possible.iter().copied();
        let fit = self.fit(value);
        let (least, best) = (all().min_by(by_normal), all().max_by(by_normal));
        let held_to = match rating {
            Rating::Low => all().filter(|range| range.normal > value).min_by(by_normal),
            _ => {
                let reached = || all().filter(|range| range.normal <= value).max_by(by_normal);
                fit.or_else(reached).or(least).filter(|range| range.normal.is_finite())
            }
        };
        let is_published_for =
            |range: &&Range| self.load.is_plain && !range.is_too_small && range.way != Way::Memory;
        // The table gives each model its slowest memory.
        let high = |range: &Range| {
            if range.way == Way::Memory { range.high.max(value) } else { range.high }
        };
        let mut sources = Vec::new();
        for source in [best, fit.or(least)].into_iter().flatten().flat_map(|range| &range.sources) {
            sources.extend((!sources.contains(source)).then(|| source.clone()));
        }
        Assessment {
            benchmark: measurement.benchmark.clone(),
            case: measurement.case.clone(),
            hosts,
            value,
            unit: metric.unit.to_string(),
            metric: metric.name.to_string(),
            rating,
            expected_low: held_to.map(|range| rounded(range.normal, f64::floor)),
            expected_typical: held_to
                .filter(is_published_for)
                .map(|range| rounded(range.typical.max(range.normal), f64::round)),
            expected_high: all().map(|range| rounded(high(range), f64::ceil)).reduce(f64::max),
            basis: basis::of(self, value),
            sources,
            findings: 0,
            remarks: remarks::shown_by(&self.load, &self.hardware),
            explanations: remarks::explain(&self.load, &self.hardware, value, fit),
        }
    }
}

/// To three digits.
fn rounded(figure: f64, round: fn(f64) -> f64) -> f64 {
    let scale = 10_f64.powi((2 - figure.max(1e-9).log10().floor() as i32).max(0));
    round(figure * scale) / scale
}
