//! What did not run, what went wrong, and what to know before trusting a figure.

use std::collections::BTreeSet;

use fabricbench_model::text::counted;
use fabricbench_model::{Flag, Measurement, Outcome, Run};

use super::{Detail, describe, grouped};
use crate::terminal::one_line;

const MAX_REASONS: usize = 10;
const MAX_CASES: usize = 3;
const MAX_LOG_LINES: usize = 8;

pub fn blocks(run: &Run, detail: Detail) -> Vec<String> {
    let mut blocks = vec![legend(run), notes(&run.info.caveats)];
    blocks.extend(unmeasured(&run.measurements, detail));
    blocks
}

pub fn notes(caveats: &[String]) -> String {
    let lines = caveats.iter().map(|caveat| format!("Note: {}", one_line(caveat)));
    lines.collect::<Vec<_>>().join("\n")
}

/// A block for each outcome other than `ok`, with the worst last, where the eye ends.
pub fn unmeasured(measurements: &[Measurement], detail: Detail) -> Vec<String> {
    let outcomes = [
        (Outcome::Skipped, "Skipped"),
        (Outcome::Failed, "Failed"),
        (Outcome::WrongData, "WRONG DATA"),
    ];
    let block = |(outcome, title): (Outcome, &str)| {
        let results = measurements.iter().filter(|one| one.outcome == outcome);
        let reasons = grouped(results, |one| &one.reason);
        let lines = limited(&reasons, MAX_REASONS, detail, |results| reason(results, detail));
        (!reasons.is_empty()).then(|| format!("{title}\n{}", indented(&lines)))
    };
    outcomes.into_iter().filter_map(block).collect()
}

/// `results` ended the same way for the same reason.
fn reason(results: &[&Measurement], detail: Detail) -> String {
    let first = results[0];
    let benchmarks = grouped(results.iter().copied(), |one| &one.benchmark);
    let benchmarks: Vec<&str> = benchmarks.iter().map(|same| same[0].benchmark.as_str()).collect();
    let mut lines = vec![one_line(first.reason.as_deref().unwrap_or("no reason was given"))];
    if first.outcome == Outcome::Skipped && detail == Detail::Condensed {
        let cases = format!("{} of {}", counted(results.len(), "case"), benchmarks.join(", "));
        lines.push(indented(&one_line(&cases)));
    } else {
        lines.push(indented(&limited(results, MAX_CASES, detail, |one| {
            one_line(&format!("{} {} {}", one.benchmark, describe(&one.case), one.placement))
        })));
    }
    if let Some(log) = first.fault.as_ref().and_then(|fault| fault.log.as_deref()) {
        let log: Vec<&str> = log.lines().collect();
        let end = &log[log.len().saturating_sub(MAX_LOG_LINES)..];
        lines.extend(end.iter().map(|line| format!("  | {line}")));
    }
    lines.join("\n")
}

fn limited<T>(items: &[T], limit: usize, detail: Detail, show: impl Fn(&T) -> String) -> String {
    let limit = if detail == Detail::Every { items.len() } else { limit };
    let mut lines: Vec<String> = items.iter().take(limit).map(show).collect();
    if items.len() > limit {
        lines.push(format!("and {} more, which --all shows", items.len() - limit));
    }
    lines.join("\n")
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

fn legend(run: &Run) -> String {
    let measured = run.measurements.iter().filter(|one| one.outcome == Outcome::Ok);
    let flags: BTreeSet<Flag> = measured.flat_map(|one| one.flags.iter().copied()).collect();
    flags.iter().map(|flag| format!("{flag}: {}", meaning(*flag))).collect::<Vec<_>>().join("\n")
}

fn meaning(flag: Flag) -> &'static str {
    match flag {
        Flag::Simulated => "from a model, not from hardware",
        Flag::SharedGpu => {
            "several ranks or contexts used one GPU, so it says nothing about a fabric"
        }
        Flag::Noisy => {
            "the time budget ended before the median settled; a longer --budget may help"
        }
        Flag::AboveLinkRate => "faster than the link is rated, and the method does not explain it",
        Flag::Cached => "a cache's figure, not that of the memory or disk behind it",
        Flag::Disturbed => "another process used the GPU; kept out of baselines",
        Flag::Unverified => "the data was not checked",
        Flag::SingleRank => "a collective on one rank, which tests no link",
        Flag::Biased => "the tool that printed it is known to miscount",
        Flag::Optional => "asked for only where the host has the hardware",
    }
}
