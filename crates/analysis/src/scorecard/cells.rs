//! The row of one test: which job and size stand for each side, and how they compare.

use std::collections::{BTreeMap, BTreeSet};

use fabricbench_model::{Bytes, Metric, case};

use super::sides::{Curve, Latest};
use super::tests_in_common::{Test, test_of};
use super::{AtHosts, CLEARLY_LOWER, LinkKind, ScoreCell, ScoreRow, Weakest};
use crate::Ratio;
use crate::compare::RUN_NOISE;
use crate::outliers::{Placed, WorstHost};
use crate::shifts::FILLS_A_LINK;
use crate::stats::{Spread, grouped, median, median_error, t_95};

/// Of a figure that stands alone. Two runs on one H200 differed by 3.4%.
const LONE_NOISE: f64 = 0.018;
/// Away from the headline, where many figures get a chance to stray, a host counts below this share.
const SLOW_ELSEWHERE: f64 = 0.7;

/// The numbers of hosts and of ranks, or of GPUs.
type Job = (Option<u64>, Option<u64>);

fn job(curve: &Curve) -> Job {
    let fields = &curve.name.fields;
    (fields.count(case::HOSTS), fields.count(case::RANKS).or(fields.count(case::GPUS)))
}

pub(super) fn row(test: &Test, sides: &[Latest]) -> ScoreRow {
    let (metric, chosen) = (test.metric, largest_jobs(test));
    let shared_size = shared_size(&Vec::from_iter(chosen.iter().flatten().copied()));
    let size_of = |curve: &Curve| shared_size.or(curve.points.keys().last().copied()).flatten();
    let figures = Vec::from_iter(
        chosen.iter().map(|curve| curve.map(|own| &own.points[&size_of(own)].figures[..])),
    );
    let dtype = |curve: &Curve| curve.name.fields.get(case::DTYPE).map(ToString::to_string);
    let types = BTreeSet::from_iter(chosen.iter().flatten().filter_map(|curve| dtype(curve)));
    let has_unlike_types = types.len() > 1;
    let is_fair = |side: usize, other: usize| {
        // A step takes longer on more ranks, however fast their links are.
        if test.link == LinkKind::TrainingStep {
            let ranks = |own: usize| chosen[own].map(|curve| job(curve).1);
            return ranks(side) == ranks(other);
        }
        // Two different sizes compare only if both fill the link.
        let [own, other] = [side, other].map(|own| chosen[own].and_then(size_of));
        own == other || [own, other].iter().all(|size| size.is_none_or(|size| size >= FILLS_A_LINK))
    };
    let cell = |side: usize| {
        let (curve, own) = (chosen[side]?, figures[side]?);
        let (size_bytes, (hosts, ranks), headline) = (size_of(curve), job(curve), spread(own)?);
        let reference = chosen[0].zip(figures[0]).filter(|_| side > 0 && is_fair(side, 0));
        let ratio = reference.and_then(|(_, usual)| ratio(metric, own, usual));
        let weakest = reference.zip(ratio).and_then(|((usual_curve, usual), ratio)| {
            let inside = weakest(metric, (curve, own), (usual_curve, usual));
            let weakest = inside.into_iter().chain(other_jobs(test, side, curve));
            let weakest = weakest.min_by(|a, b| a.ratio.total_cmp(&b.ratio))?;
            (weakest.ratio < CLEARLY_LOWER * ratio.value).then_some(weakest)
        });
        let expected = sides[side].expected.iter().find(|expected| {
            expected.benchmark == test.benchmark
                && expected.case.size() == size_bytes
                && curve.name.fields.includes(&expected.case.curve())
        });
        Some(ScoreCell {
            headline,
            size_bytes,
            largest_size_bytes: curve.points.keys().last().copied().flatten(),
            dtype: dtype(curve).filter(|_| has_unlike_types),
            hosts,
            ranks,
            of_expected: expected.map(|own| metric.speed(headline.median, own.typical)),
            ratio,
            ratio_for_price: None,
            weakest,
            worst_host: worst_host(metric, (curve, size_bytes), &test.curves[side]),
            by_hosts: by_hosts(&sides[side], curve, size_bytes),
            is_marked: curve.is_marked() || curve.points[&size_bytes].cached,
        })
    };
    let beats_all = |side: &usize| {
        let others =
            figures.iter().enumerate().filter(|(other, _)| other != side && is_fair(*side, *other));
        let mut ratios =
            others.filter_map(|(_, other)| ratio(metric, figures[*side]?, (*other)?)).peekable();
        ratios.peek().is_some() && ratios.all(|ratio| ratio.low > 1.0)
    };
    let cells = Vec::from_iter((0..sides.len()).map(cell));
    let is_even = |side: &usize| cells[*side].iter().all(|cell| cell.slow_host().is_none());
    let mut case = test.case.clone();
    case.retain(|name, _| !has_unlike_types || name != case::DTYPE);
    ScoreRow {
        link: test.link,
        is_headline: false,
        benchmark: test.benchmark.to_owned(),
        test: test.benchmark.to_owned(),
        case,
        metric: metric.clone(),
        fastest: (0..sides.len()).find(beats_all).filter(is_even),
        cells,
    }
}

/// For each side, its curve of the largest job that all have, or else on the most hosts that all have,
/// or else its own largest.
fn largest_jobs<'s, 'a>(test: &Test<'s, 'a>) -> Vec<Option<&'s Curve<'a>>> {
    let present = || test.curves.iter().filter(|own| !own.is_empty());
    let all_have = |is_alike: &dyn Fn(Job) -> bool| {
        present().all(|own| own.iter().any(|curve| is_alike(job(curve))))
    };
    let rank = |curve: &&Curve| {
        let own = job(curve);
        (all_have(&|other| other == own), all_have(&|other| other.0 == own.0), own)
    };
    // Of equals the last wins, and the newest is first.
    test.curves.iter().map(|own| own.iter().copied().rev().max_by_key(rank)).collect()
}

/// The largest that all have, where no cache helps if there is such a size.
fn shared_size(curves: &[&Curve]) -> Option<Option<Bytes>> {
    let shared = curves
        .first()?
        .points
        .keys()
        .filter(|size| curves.iter().all(|own| own.points.contains_key(size)));
    shared.max_by_key(|size| (curves.iter().all(|own| !own.points[size].cached), **size)).copied()
}

fn spread(figures: &[Placed]) -> Option<Spread> {
    Spread::of(figures.iter().map(|figure| figure.value))
}

/// The ratio of the medians. Each is known as well as its faster half says, since slow hosts are
/// told of by themselves, and must not pass a difference off as noise.
fn ratio(metric: &Metric, own: &[Placed], reference: &[Placed]) -> Option<Ratio> {
    let level = |figures: &[Placed]| {
        let middle = metric.score(median(figures.iter().map(|figure| figure.value))?);
        let mut scores = Vec::from_iter(figures.iter().map(|figure| metric.score(figure.value)));
        scores.retain(|score| *score >= middle);
        let noise = if figures.len() > 1 { RUN_NOISE } else { LONE_NOISE };
        let error = median_error(&scores).unwrap_or(0.0).hypot(noise);
        Some((middle, error * t_95(f64::INFINITY)))
    };
    let (own, reference) = (level(own)?, level(reference)?);
    Some(Ratio::from_change(own.0 - reference.0, own.1.hypot(reference.1)))
}

/// The lowest real ratio at any other size, or in any one slot. Each side is its curve, and the
/// figures of its headline.
fn weakest(
    metric: &Metric,
    own: (&Curve, &[Placed]),
    usual: (&Curve, &[Placed]),
) -> Option<Weakest> {
    let is_same_job = job(own.0) == job(usual.0);
    let sizes = own.0.points.iter().filter(|_| is_same_job).filter_map(|(size, point)| {
        Some((
            (*size)?.to_string(),
            ratio(metric, &point.figures, &usual.0.points.get(size)?.figures)?,
        ))
    });
    let usual_slots = BTreeMap::from_iter(grouped(usual.1.iter().copied(), |figure| figure.slot));
    let slots = grouped(own.1.iter().copied(), |figure| figure.slot).into_iter();
    let slots = slots.filter_map(|(slot, own)| {
        Some((slot.to_owned(), ratio(metric, &own, usual_slots.get(slot)?)?))
    });
    let slower = sizes.chain(slots).filter(|(_, ratio)| ratio.high < 1.0);
    let (at, ratio) = slower.min_by(|a, b| a.1.value.total_cmp(&b.1.value))?;
    Some(Weakest { at, ratio: ratio.value })
}

/// Each other job that a side shares with the reference, if it is slower there.
fn other_jobs(test: &Test, side: usize, chosen: &Curve) -> Vec<Weakest> {
    let slower = |own: &&Curve| {
        let usual = test.curves[0].iter().find(|usual| job(usual) == job(own))?;
        let size = shared_size(&[own, usual])?;
        let ratio = ratio(test.metric, &own.points[&size].figures, &usual.points[&size].figures)?;
        let at = match job(own) {
            (Some(hosts @ 2..), _) => format!("{hosts} hosts"),
            (_, ranks) => format!("{} ranks", ranks?),
        };
        (ratio.high < 1.0).then_some(Weakest { at, ratio: ratio.value })
    };
    let mut seen = BTreeSet::from([job(chosen)]);
    test.curves[side].iter().filter(|own| seen.insert(job(own))).filter_map(slower).collect()
}

/// At the headline's size or, if none is slow there, in any job at any size that is not all latency.
fn worst_host(
    metric: &Metric,
    (chosen, size): (&Curve, Option<Bytes>),
    all: &[&Curve],
) -> Option<WorstHost> {
    let at_headline = WorstHost::among(metric, &chosen.points[&size].figures);
    if at_headline.as_ref().is_some_and(WorstHost::is_slow) {
        return at_headline;
    }
    let points = all.iter().flat_map(|curve| curve.points.range(Some(Bytes::mib(1))..));
    let slow = points.filter_map(|(size, point)| {
        let worst = WorstHost::among(metric, &point.figures)?;
        let slot = format!("{} ({})", worst.slot, (*size)?).trim().to_owned();
        (worst.of_peers < SLOW_ELSEWHERE).then_some(WorstHost { slot, ..worst })
    });
    slow.min_by(|a, b| a.of_peers.total_cmp(&b.of_peers)).or(at_headline)
}

fn by_hosts(side: &Latest, chosen: &Curve, size: Option<Bytes>) -> Vec<AtHosts> {
    let kind = |curve: &Curve| (test_of(curve), curve.name.fields.count(case::RANKS_PER_HOST));
    let (wanted, mut by_hosts) = (kind(chosen), BTreeMap::new());
    for curve in side.curves.iter().filter(|own| own.name.benchmark == chosen.name.benchmark) {
        let headline = curve.points.get(&size).and_then(|point| spread(&point.figures));
        if let Some((hosts, headline)) =
            job(curve).0.zip(headline).filter(|_| kind(curve) == wanted)
        {
            by_hosts.entry(hosts).or_insert(AtHosts { hosts, headline });
        }
    }
    by_hosts.into_values().collect()
}
