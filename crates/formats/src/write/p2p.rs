//! The P2P script's summary lines, and its CSV file with a row for each cycle.

use std::collections::BTreeSet;

use fabricbench_model::case::{self, Engine, Operation, PeerPath, Traffic};
use fabricbench_model::{Flag, GpuRef, Measurement, Outcome, Run, observed, stats};

use super::select::{allows, has_figures, python_flag, rates, select, size, times};
use super::{Export, ExportError, ExportFile, Format};
use crate::{marks, names};

/// The script's CSV. Flags that must travel with the figures get a column each, after its own.
struct Table {
    text: String,
    flags: Vec<Flag>,
}

pub fn write_matrix(run: &Run) -> Result<Export, ExportError> {
    let holds = "one-way copy-engine copies between two GPUs";
    let (chosen, mut export) = select(run, Format::P2pMatrix, holds, |one| {
        fits(one, names::PEER_COPY)
            && one.placement.gpus.len() == 2
            && allows(one, case::TRAFFIC, Traffic::Alone)
    })?;
    let number = numbering(&chosen);
    let mut table = Table::new(&names::P2P_MATRIX_COLUMNS, &chosen);
    for one in &chosen {
        let (src, dst) = (number(&one.placement.gpus[0]), number(&one.placement.gpus[1]));
        let (size, rates) = (size(one).0, rates(one, 1));
        let peer_access = python_flag(one.observed.flag(observed::PEER_ACCESS));
        table.cycles(one, &format!("{size},{src},{dst}"), &format!("{peer_access},"), &rates);
        if let Some(summary) = summary("median_GBs", &rates) {
            export.line(format!("size={size} src={src} dst={dst} {summary}"));
        }
    }
    Ok(table.finish("matrix.csv", &chosen, export))
}

pub fn write_concurrency(run: &Run) -> Result<Export, ExportError> {
    let holds = "concurrent copy-engine patterns";
    let (chosen, mut export) = select(run, Format::P2pConcurrency, holds, |one| {
        fits(one, names::PEER_PATTERN) && pattern(one).is_some()
    })?;
    let mut table = Table::new(&names::P2P_CONCURRENCY_COLUMNS, &chosen);
    for (one, (name, edges)) in chosen.iter().filter_map(|one| Some((one, pattern(one)?))) {
        let rates = rates(one, edges);
        table.cycles(one, &format!("{name},{edges},{}", size(one).0), "", &rates);
        if let Some(summary) = summary("median_aggregate_GBs", &rates) {
            export.line(format!("pattern={name} edges={edges} {summary}"));
        }
    }
    Ok(table.finish("concurrent.csv", &chosen, export))
}

fn fits(one: &Measurement, benchmark: &str) -> bool {
    one.benchmark == benchmark
        && match one.outcome {
            Outcome::Ok => has_figures(one) && !times(one).is_empty(),
            Outcome::WrongData => one.case.size().is_some(),
            Outcome::Failed | Outcome::Skipped => false,
        }
        && allows(one, case::ENGINE, Engine::CopyEngine)
        && one.case.word(case::PATH) != Some(PeerPath::Staged)
}

/// The script's name for the pattern, and the number of its edges.
fn pattern(one: &Measurement) -> Option<(String, u64)> {
    let pattern = one.case.word(case::PATTERN)?;
    let edges = match one.parts.len() {
        0 => names::pattern_edges(pattern, one.case.count(case::GPUS)?)?,
        parts => parts as u64,
    };
    Some((names::p2p_pattern(pattern, edges), edges))
}

/// Numbers GPUs by their index or, where contexts share one, by their place among the contexts.
fn numbering(measurements: &[&Measurement]) -> impl Fn(&GpuRef) -> usize + use<> {
    let gpus = measurements.iter().flat_map(|one| &one.placement.gpus);
    let slots: BTreeSet<(u32, u32)> = gpus.map(|gpu| (gpu.index, gpu.context)).collect();
    let shared = slots.iter().any(|(_, context)| *context > 0);
    move |gpu| {
        if shared { slots.range(..(gpu.index, gpu.context)).count() } else { gpu.index as usize }
    }
}

/// As in the script, the 95th percentile is of bandwidth: a fast cycle, not a slow one.
fn summary(median_name: &str, rates: &[f64]) -> Option<String> {
    let median = stats::median(rates.iter().copied())?;
    let p95 = stats::percentile(rates.iter().copied(), 95)?;
    Some(format!("{median_name}={median:.3} p95_GBs={p95:.3}"))
}

impl Table {
    fn new(columns: &[&str], measurements: &[&Measurement]) -> Self {
        let flags: Vec<_> = marks::of(measurements).map(|(flag, _)| flag).collect();
        let marked: String = flags.iter().map(|flag| format!(",{flag}")).collect();
        Self { text: format!("{}{marked}\r\n", columns.join(",")), flags }
    }

    /// `case` holds the cells before `cycle`, and `access` those between `iterations` and the time.
    fn cycles(&mut self, one: &Measurement, case: &str, access: &str, rates: &[f64]) {
        let iterations = one.observed.count(observed::ITERATIONS);
        let iterations = iterations.map(|count| count.to_string()).unwrap_or_default();
        let correct = std::iter::once(one.outcome == Outcome::Ok);
        let flags = correct.chain(self.flags.iter().map(|flag| one.has(*flag)));
        let flags = flags.map(|flag| python_flag(Some(flag))).collect::<Vec<_>>().join(",");
        // The speed of wrong data is not kept, but the file must still tell of it.
        if rates.is_empty() {
            self.text += &format!("{case},0,{iterations},{access},,{flags}\r\n");
        }
        for (cycle, (time, rate)) in times(one).iter().zip(rates).enumerate() {
            let time = time.0;
            self.text +=
                &format!("{case},{cycle},{iterations},{access}{time:?},{rate:?},{flags}\r\n");
        }
    }

    fn finish(self, name: &str, measurements: &[&Measurement], mut export: Export) -> Export {
        let hosts: BTreeSet<_> = measurements.iter().map(|one| &one.placement.hosts).collect();
        if hosts.len() > 1 {
            export.warnings.push(format!("{name} has no column for the run's several hosts"));
        }
        if !measurements.iter().all(|one| allows(one, case::OPERATION, Operation::Write)) {
            export.warnings.push(format!(
                "{name} cannot say that copies were reads, and imports as the script's writes: \
                 measure with --set operation=write"
            ));
        }
        if measurements.iter().any(|one| one.outcome == Outcome::WrongData) {
            export.line(names::P2P_FAILURE);
        }
        export.files.push(ExportFile { name: name.to_owned(), bytes: self.text.into_bytes() });
        export
    }
}
