//! The table of one benchmark. What its results share stands in the title, and the rest in columns.

use std::collections::BTreeSet;

use fabricbench_model::units::significant;
use fabricbench_model::{Bandwidth, Measurement, Micros, case, observed};

use super::{
    Detail, describe, figure, flags, grouped, matrix, or_empty, shared_case, show,
    slowest_and_median,
};
use crate::terminal::{Table, one_line};

/// A case that ran in more places than this is condensed to one row.
const MAX_PLACES: usize = 8;
/// A pattern with more edges than this shows only their total.
const MAX_PARTS: usize = 16;

/// `results` are the good results of one benchmark.
pub fn sections(results: &[&Measurement], detail: Detail) -> Vec<String> {
    let (mut sections, mut rest) = (Vec::new(), Vec::new());
    for places in grouped(results.iter().copied(), |one| &one.case) {
        match matrix::matrices(&places, detail) {
            Some(matrices) => sections.extend(matrices),
            None => rest.extend(places),
        }
    }
    if !rest.is_empty() {
        sections.insert(0, table(&rest, detail));
    }
    sections
}

fn table(results: &[&Measurement], detail: Detail) -> String {
    let shared = shared_case(results).curve();
    let keys: BTreeSet<&str> = (results.iter().flat_map(|one| one.case.iter()))
        .map(|(key, _)| key)
        .filter(|key| *key != case::SIZE_BYTES && shared.get(key).is_none())
        .collect();
    let one_place = results.iter().all(|one| one.placement == results[0].placement);
    let mut table = Table::new(&keys.iter().copied().chain(HEADINGS).collect::<Vec<_>>());
    for places in rows(results, detail) {
        let (slowest, median) = slowest_and_median(&places);
        let (place, slowest) = match places.len() {
            1 if one_place => (String::new(), String::new()),
            1 => (median.placement.to_string(), String::new()),
            count => (
                format!("median of {count}"),
                format!("{} on {}", figure(slowest), slowest.placement),
            ),
        };
        let values = keys.iter().map(|key| or_empty(median.case.get(key).map(|v| show(key, v))));
        let details = if places.len() == 1 { details(median, detail) } else { String::new() };
        let end = [slowest, details, flags(&places)];
        table.row(values.chain([place]).chain(figures(median)).chain(end));
    }
    let mut title = format!("{} {}", results[0].benchmark, describe(&shared)).trim().to_owned();
    if one_place && !results[0].placement.to_string().is_empty() {
        title += &format!(" on {}", results[0].placement);
    }
    format!("{}\n{table}", one_line(&title))
}

const HEADINGS: [&str; 11] = [
    "Where",
    ">Size",
    ">GB/s",
    ">Bus GB/s",
    ">Time",
    ">p95",
    ">Samples",
    "Transport",
    "Slowest",
    "Details",
    "Flags",
];

/// The results behind each row, a curve at a time.
fn rows<'a>(results: &[&'a Measurement], detail: Detail) -> Vec<Vec<&'a Measurement>> {
    let mut rows = Vec::new();
    for curve in grouped(results.iter().copied(), |one| one.case.curve()) {
        let places = grouped(curve.iter().copied(), |one| &one.placement);
        if detail == Detail::Condensed && places.len() > MAX_PLACES {
            rows.extend(grouped(curve, |one| one.case.size()));
        } else {
            rows.extend(places.into_iter().flatten().map(|one| vec![one]));
        }
    }
    rows
}

fn figures(one: &Measurement) -> [String; 7] {
    let rate = |rate: Option<Bandwidth>| or_empty(rate.map(|rate| significant(rate.0)));
    [
        or_empty(one.case.size()),
        rate(one.bandwidth_gbs),
        rate(one.bus_bandwidth_gbs),
        or_empty(one.time_us),
        or_empty(one.p95_us),
        or_empty(Some(one.samples_us.len()).filter(|count| *count > 0)),
        or_empty(one.observed.get(observed::TRANSPORT)),
    ]
}

/// What a median hides: each edge's rate, a late rank, a bad interval, errors and throttling.
fn details(one: &Measurement, detail: Detail) -> String {
    let mut details = Vec::new();
    if one.case.get(case::PATTERN).is_some() {
        if one.parts.len() <= MAX_PARTS || detail == Detail::Every {
            let edges = one.parts.iter().filter_map(|part| Some((&part.name, part.bandwidth_gbs?)));
            details.extend(edges.map(|(edge, rate)| format!("{edge} {}", significant(rate.0))));
        }
    } else {
        details.extend(slowest_part(one));
    }
    let worst = one.observed.number(observed::WORST_INTERVAL_US);
    details.extend(worst.map(|time| format!("worst interval {}", Micros(time))));
    for (key, value) in one.observed.iter() {
        let counts = key == observed::STALLS || key.starts_with(observed::ERRORS_PREFIX);
        if (counts && value.as_u64() != Some(0)) || key == observed::THROTTLING {
            details.push(format!("{key} {value}"));
        }
    }
    details.join(", ")
}

/// The slowest rank, if it took a tenth longer than the fastest.
fn slowest_part(one: &Measurement) -> Option<String> {
    let timed = || one.parts.iter().filter_map(|part| Some((part, part.time_us?)));
    let (part, longest) = timed().max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
    let uneven = timed().any(|(_, time)| longest.0 > 1.1 * time.0);
    uneven.then(|| format!("{} took {longest}", part.name))
}
