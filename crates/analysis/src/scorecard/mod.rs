//! Runs or clusters side by side, by kind of link. It asks less than [`crate::compare`] does of what
//! is comparable: slots, and the numbers of GPUs and hosts, may differ. It reads only digests.

mod cells;
mod conclusions;
mod links;
mod sides;
mod tests_in_common;

use std::collections::HashMap;

use fabricbench_model::text::counted;
use fabricbench_model::{Bytes, Case, Metric, RunId, Timestamp, case};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::conclusions::{Conclusion, Gravity};
pub use self::links::LinkKind;
use self::sides::Latest;
pub use self::sides::{Expected, Source};
use crate::outliers::WorstHost;
use crate::stats::Spread;
use crate::{BadRequest, Ratio};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Scorecard {
    /// The first is the reference.
    pub sides: Vec<ScoredSide>,
    /// By kind of link, each kind's headline first.
    pub rows: Vec<ScoreRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScoredSide {
    pub label: String,
    /// Newest first.
    pub runs: Vec<RunId>,
    /// When its oldest and its newest run started.
    pub first_at: Option<Timestamp>,
    pub last_at: Option<Timestamp>,
    pub hosts: usize,
    pub simulated: bool,
    /// Slurm host lists of those whose latest attempt at some case moved wrong data, or failed.
    pub wrong_data_hosts: Option<String>,
    pub failed_hosts: Option<String>,
    /// Of a controller's cluster, as it is now.
    pub open_findings: usize,
    pub price_per_gpu_hour: Option<f64>,
}

/// One test of one kind of link.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScoreRow {
    pub link: LinkKind,
    /// It stands for its kind of link.
    pub is_headline: bool,
    pub benchmark: String,
    /// The benchmark, and the parameters that set it apart from that benchmark's first row.
    pub test: String,
    /// Without the size and the numbers of ranks and hosts.
    pub case: Case,
    pub metric: Metric,
    /// One for each side, null where it lacks the test.
    pub cells: Vec<Option<ScoreCell>>,
    /// The index of the side that is really faster than every other, and has no slow hosts.
    pub fastest: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScoreCell {
    /// Over its hosts and devices, at the largest size and in the largest job that the sides share.
    pub headline: Spread,
    pub size_bytes: Option<Bytes>,
    /// The largest that this side measured.
    pub largest_size_bytes: Option<Bytes>,
    /// Of a collective, where the sides' differ.
    pub dtype: Option<String>,
    /// Of the job, for a collective.
    pub hosts: Option<u64>,
    pub ranks: Option<u64>,
    /// The median over the figure that is typical of its hardware, if that is known.
    pub of_expected: Option<f64>,
    /// Its speed over the reference's.
    pub ratio: Option<Ratio>,
    /// The same for an equal price of a GPU hour.
    pub ratio_for_price: Option<f64>,
    /// Where it is clearly further behind the reference than its headline is.
    pub weakest: Option<Weakest>,
    pub worst_host: Option<WorstHost>,
    /// For a collective: the median at the same size in each job that it ran, by rising hosts.
    pub by_hosts: Vec<AtHosts>,
    /// Whether its figure is a cache's, a shared GPU's or a miscounting tool's.
    pub is_marked: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Weakest {
    /// A size, a slot or a number of hosts.
    pub at: String,
    pub ratio: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AtHosts {
    pub hosts: u64,
    pub headline: Spread,
}

/// Each side is a label and its runs. A newer run's result replaces an older one's in the same place.
pub fn scorecard(sides: &[(&str, Vec<Source>)]) -> Scorecard {
    let latest = Vec::from_iter(sides.iter().map(|(label, sources)| Latest::of(label, sources)));
    let tests = tests_in_common::of(&latest);
    let mut rows =
        Vec::from_iter(tests.iter().map(|test| (cells::row(test, &latest), test.rank())));
    rows.sort_by(|a, b| {
        a.0.link.cmp(&b.0.link).then(b.1.partial_cmp(&a.1).expect("finite figures"))
    });
    let mut rows = Vec::from_iter(rows.into_iter().map(|(row, _)| row));
    for kind in rows.chunk_by_mut(|a, b| a.link == b.link) {
        kind[0].is_headline = true;
        name_tests(kind);
    }
    Scorecard { sides: latest.into_iter().map(|own| own.side).collect(), rows }
}

fn name_tests(rows: &mut [ScoreRow]) {
    let mut firsts = HashMap::new();
    for row in rows {
        let first = firsts.entry(row.benchmark.clone()).or_insert_with(|| row.case.clone());
        let is_telling = |name: &str| name == case::WORKLOAD || name == case::INCOMPLETE;
        let own = row
            .case
            .iter()
            .filter(|(name, value)| is_telling(name) || first.get_named(name) != Some(value));
        row.test.extend(own.map(|(name, value)| format!(" {name}={value}")));
    }
}

/// Reads `SIDE=PRICE`.
pub fn parse_price(text: &str) -> Result<(String, f64), BadRequest> {
    let pair = text
        .rsplit_once('=')
        .and_then(|(side, price)| Some((side.to_owned(), price.trim().parse().ok()?)));
    pair.ok_or_else(|| BadRequest(format!("`{text}` is not a price: write it as east=2.50")))
}

impl Scorecard {
    /// Takes the price of a GPU hour on some sides, by their labels and in any one currency.
    pub fn set_prices(&mut self, prices: &[(String, f64)]) -> Result<(), BadRequest> {
        let labels = Vec::from_iter(self.sides.iter().map(|side| side.label.clone())).join(", ");
        for (label, price) in prices {
            let side =
                self.sides.iter_mut().find(|side| side.label == *label).ok_or_else(|| {
                    BadRequest(format!(
                        "a price is given for `{label}`, which is not being compared: the sides are {labels}"
                    ))
                })?;
            if !(1e-6..1e9).contains(price) {
                return Err(BadRequest(format!(
                    "the price of `{label}` must be above 0, such as 2.50"
                )));
            }
            side.price_per_gpu_hour = Some(*price);
        }
        let reference = self.sides.first().and_then(|side| side.price_per_gpu_hour);
        for row in &mut self.rows {
            for (cell, side) in row.cells.iter_mut().zip(&self.sides) {
                let cheaper =
                    reference.zip(side.price_per_gpu_hour).map(|(usual, own)| usual / own);
                if let Some(cell) = cell {
                    cell.ratio_for_price = cell.ratio.zip(cheaper).map(|(own, by)| own.value * by);
                }
            }
        }
        Ok(())
    }

    /// The headlines, and the other rows that say something else.
    pub fn telling_rows(&self) -> impl Iterator<Item = &ScoreRow> {
        self.rows.chunk_by(|a, b| a.link == b.link).flat_map(|kind| {
            let mut others = Vec::from_iter(kind[1..].iter().filter(|row| row.adds_to(&kind[0])));
            others.sort_by(|a, b| a.lowest().total_cmp(&b.lowest()));
            let mut shown = vec![&kind[0]];
            for row in others {
                let mut namesakes = shown.iter().filter(|own| own.benchmark == row.benchmark);
                if shown.len() <= MOST_OTHER_ROWS && namesakes.all(|own| row.adds_to(own)) {
                    shown.push(row);
                }
            }
            // A side that lacks the headline's test still shows what it has.
            for side in 0..self.sides.len() {
                let has = |row: &&ScoreRow| row.cells[side].is_some();
                if !shown.iter().any(has) {
                    shown.extend(kind.iter().find(has));
                }
            }
            shown
        })
    }

    pub fn has_ratios(&self) -> bool {
        self.rows.iter().flat_map(|row| row.cells.iter().flatten()).any(|cell| cell.ratio.is_some())
    }
}

/// Of one kind of link, beside its headline.
const MOST_OTHER_ROWS: usize = 3;
/// A ratio must be below this share of another to be worth telling beside it.
const CLEARLY_LOWER: f64 = 0.93;
/// A healthy all-reduce keeps three quarters of its figure on two hosts at any scale.
const COLLAPSE: f64 = 0.6;

impl ScoreRow {
    /// The lowest speed in it, against the reference or against peers.
    fn lowest(&self) -> f64 {
        let of_peers = |cell: &ScoreCell| cell.slow_host().map(|worst| worst.of_peers);
        let cells = self.cells.iter().flatten();
        cells.flat_map(|cell| [cell.lowest_ratio(), of_peers(cell)]).flatten().fold(1.0, f64::min)
    }

    fn adds_to(&self, headline: &Self) -> bool {
        // Each step is another model's, so none stands for another.
        if self.link == LinkKind::TrainingStep {
            return true;
        }
        self.cells.iter().zip(&headline.cells).any(|(own, usual)| {
            let Some(own) = own else { return false };
            let usual_ratio = usual.as_ref().and_then(ScoreCell::lowest_ratio).unwrap_or(1.0);
            let usual_hosts =
                usual.as_ref().and_then(ScoreCell::slow_host).map(|it| &it.slow_hosts);
            let differs = |ratio: f64| {
                !(CLEARLY_LOWER..1.0 / CLEARLY_LOWER).contains(&(ratio / usual_ratio))
                    || (ratio < 1.0 && usual_ratio >= 1.0)
            };
            own.lowest_ratio().is_some_and(differs)
                || own.slow_host().is_some_and(|worst| Some(&worst.slow_hosts) != usual_hosts)
        })
    }
}

impl ScoreCell {
    /// Its lowest real ratio to the reference, at any size or slot.
    fn lowest_ratio(&self) -> Option<f64> {
        let headline = self.ratio.filter(|ratio| ratio.is_real()).map(|ratio| ratio.value);
        self.weakest.as_ref().map(|weakest| weakest.ratio).or(headline)
    }

    pub fn slow_host(&self) -> Option<&WorstHost> {
        self.worst_host.as_ref().filter(|worst| worst.is_slow())
    }

    /// Such as `112.0 GB/s bus on 16 hosts, 30% of that on 2`, if a larger job than its own is far slower.
    pub fn collapse(&self, metric: &Metric) -> Option<String> {
        let own = self.hosts.filter(|hosts| *hosts > 1)?;
        let share = |job: &AtHosts| metric.speed(job.headline.median, self.headline.median);
        let larger = self.by_hosts.iter().filter(|job| job.hosts > own && share(job) < COLLAPSE);
        let job = larger.min_by(|a, b| share(a).total_cmp(&share(b)))?;
        let (figure, share) = (metric.labelled(job.headline.median), 100.0 * share(job));
        Some(format!("{figure} on {} hosts, {share:.0}% of that on {own}", job.hosts))
    }

    /// Such as `1 GiB, 32 ranks on 4 hosts`.
    pub fn job(&self) -> String {
        let ranks = self.ranks.map(|ranks| match self.hosts {
            Some(hosts @ 2..) => format!("{ranks} ranks on {hosts} hosts"),
            _ => counted(ranks as usize, "rank"),
        });
        let size = self.size_bytes.map(|size| size.to_string());
        Vec::from_iter(size.into_iter().chain(self.dtype.clone()).chain(ranks)).join(", ")
    }
}

impl ScoredSide {
    /// Such as `8 hosts in 2 runs, 2025-03-30 to 2025-03-31`.
    pub fn provenance(&self) -> String {
        let time = |at: Timestamp| at.to_jiff().strftime("%Y-%m-%d %H:%M").to_string();
        let when = match (self.first_at.map(time), self.last_at.map(time)) {
            (Some(first), Some(last)) if first != last => format!(", {first} to {last} UTC"),
            (_, Some(last)) => format!(", {last} UTC"),
            _ => String::new(),
        };
        format!("{} in {}{when}", counted(self.hosts, "host"), counted(self.runs.len(), "run"))
    }
}
