//! The table of one benchmark. What its results share stands in the title, and the rest in columns.

use std::collections::BTreeSet;

use fabricbench_model::units::significant;
use fabricbench_model::{Bandwidth, Measurement, case, observed};

use super::{
    Detail, describe, details, figure, flags, grouped, matrix, or_empty, shared_case, show,
    slowest_and_median,
};
use crate::terminal::{Table, one_line};

/// In a table longer than this, a case that ran in several places is condensed to one row.
const MAX_ROWS: usize = 32;
/// A median of fewer would say less than the figures themselves.
const FEWEST_CONDENSED: usize = 3;

const HEADINGS: [&str; 11] = [
    "Where",
    ">Size",
    ">GB/s",
    ">Bus GB/s",
    ">Time",
    ">p95",
    ">Samples",
    "Transport",
    "Flags",
    "Slowest",
    "Details",
];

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
    let first = results[0];
    let one_place = results.iter().all(|one| one.placement == first.placement);
    let headings: Vec<&str> = keys.iter().copied().chain(HEADINGS).collect();
    let mut table = Table::new(&headings);
    for places in rows(results, detail) {
        let value = |key: &&str| or_empty(places[0].case.get(key).map(|value| show(key, value)));
        let mut details = match places.as_slice() {
            [one] => details::of_one(one, detail).into_iter(),
            several => details::of_many(several).into_iter(),
        };
        let place = if one_place { String::new() } else { place(&places) };
        table
            .row(keys.iter().map(value).chain([place]).chain(cells(&places)).chain(details.next()));
        for line in details {
            table.row(std::iter::repeat_n("", headings.len() - 1).chain([line.as_str()]));
        }
    }
    let mut title = format!("{} {}", first.benchmark, describe(&shared)).trim().to_owned();
    if one_place && !first.placement.to_string().is_empty() {
        title += &format!(" on {}", first.placement);
    }
    format!("{}\n{table}", one_line(&title))
}

/// The results behind each row, a curve at a time.
fn rows<'a>(results: &[&'a Measurement], detail: Detail) -> Vec<Vec<&'a Measurement>> {
    let condense = detail == Detail::Condensed && results.len() > MAX_ROWS;
    let curves = grouped(results.iter().copied(), |one| {
        (one.case.curve(), &one.placement.environment, &one.placement.scratch)
    });
    let mut rows = Vec::new();
    for curve in curves {
        let places = grouped(curve.iter().copied(), |one| &one.placement);
        if condense && places.len() >= FEWEST_CONDENSED {
            rows.extend(grouped(curve, |one| one.case.size()));
        } else {
            rows.extend(places.into_iter().flatten().map(|one| vec![one]));
        }
    }
    rows
}

fn place(results: &[&Measurement]) -> String {
    let placement = &results[0].placement;
    if results.len() == 1 {
        return placement.to_string();
    }
    let scratch = placement.scratch.as_ref().map(|name| format!(" scratch {name}"));
    let environment = placement.environment.as_ref().map(|name| format!(" env {name}"));
    format!("median of {}{}{}", results.len(), or_empty(scratch), or_empty(environment))
}

/// From the size to the slowest place.
fn cells(results: &[&Measurement]) -> [String; 9] {
    let (slowest, median) = slowest_and_median(results);
    let rate = |rate: Option<Bandwidth>| or_empty(rate.map(|rate| significant(rate.0)));
    let transports: BTreeSet<&str> =
        results.iter().filter_map(|one| one.observed.text(observed::TRANSPORT)).collect();
    [
        or_empty(median.case.size()),
        rate(median.bandwidth_gbs),
        rate(median.bus_bandwidth_gbs),
        or_empty(median.time_us),
        or_empty(median.p95_us),
        or_empty(Some(median.samples_us.len()).filter(|count| *count > 0)),
        Vec::from_iter(transports).join(", "),
        flags(results),
        or_empty(
            (results.len() > 1).then(|| format!("{} on {}", figure(slowest), slowest.placement)),
        ),
    ]
}
