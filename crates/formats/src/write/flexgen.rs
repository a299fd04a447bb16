//! The lines of FlexGen's `profile_bandwidth.py`. Its MB stays 2^20 bytes; its GB becomes 10^9.

use fabricbench_model::case::{self, Engine, Memory, Numa, Target, Traffic};
use fabricbench_model::{Bytes, Flag, Measurement, Run};

use super::select::{allows, group, is_measured, one_line, rate, select, size};
use super::{Export, ExportError, Format};
use crate::{marks, names};

const HOLDS: &str =
    "lone copy-engine copies with pinned memory, host copies on all threads, and disk transfers";

pub fn write(run: &Run) -> Result<Export, ExportError> {
    let (chosen, mut export) = select(run, Format::Flexgen, HOLDS, fits)?;
    if chosen.iter().any(|one| one.has(Flag::Biased)) {
        export.warnings.push("the run was imported from a biased tool, and keeps its bias".into());
        export.line(marks::DECIMAL_UNIT);
    } else {
        export.line(marks::TRUE_FIGURES);
    }
    for (link, benchmark) in names::FLEXGEN_LINKS {
        let of_link: Vec<_> =
            chosen.iter().copied().filter(|one| one.benchmark == benchmark).collect();
        let name_places = group(&of_link, |one| &one.placement).len() > 1;
        for curve in group(&of_link, |one| (&one.placement, disk_note(one))) {
            if name_places {
                export.line(one_line(&format!("# {}", curve[0].placement)));
            }
            curve.iter().for_each(|one| export.line(line(link, one)));
            export.line("");
        }
    }
    Ok(export)
}

fn disk_note(one: &Measurement) -> Option<&'static str> {
    names::theirs(&names::FLEXGEN_DISK_NOTES, one.case.word(case::MODE)?)
}

fn fits(one: &Measurement) -> bool {
    names::theirs(&names::FLEXGEN_LINKS, &one.benchmark).is_some()
        && is_measured(one)
        && allows(one, case::ENGINE, Engine::CopyEngine)
        && allows(one, case::MEMORY, Memory::Pinned)
        && allows(one, case::TRAFFIC, Traffic::Alone)
        && allows(one, case::NUMA, Numa::Local)
        && allows(one, case::THREADS, "all")
        && allows(one, case::TARGET, Target::Host)
}

fn line(link: &str, one: &Measurement) -> String {
    let size_mib = size(one).0 as f64 / Bytes::mib(1).0 as f64;
    let note = disk_note(one).map(|note| format!(" {note}")).unwrap_or_default();
    format!("size: {size_mib:6.2} MB, {link} bandwidth: {:.3} GB/s{note}", rate(one))
}
