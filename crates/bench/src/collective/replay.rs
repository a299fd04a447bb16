//! `replay`: the time of a whole step. The planner puts a step's operations before it in the same
//! task, so it only adds up what the worker has just measured.

use std::cell::RefCell;

use fabricbench_model::case::{CUDA_GRAPH, Key, LIBRARY, LOAD, REGISTERED, SYMMETRIC};
use fabricbench_model::descriptor::Purpose;
use fabricbench_model::meaning::Parts;
use fabricbench_model::observed::{self, Transport};
use fabricbench_model::workload::{CALLS, OPERATIONS, REPLAY, TITLE};
use fabricbench_model::{
    Descriptor, Flag, Meaning, Measurement, Metric, Micros, Observed, Part, PlannedCase, Split,
    Variant,
};

use super::{descriptor, kinds};
use crate::benchmark::Benchmark;
use crate::error::{Error, Result, required};
use crate::session::Session;

/// The parameters that a replay gives to all its operations.
const SHARED: [Key; 5] = [LIBRARY, CUDA_GRAPH, REGISTERED, SYMMETRIC, LOAD];
/// The total is noisy if noisy operations make up this much of it.
const NOISY_SHARE: f64 = 0.1;

pub struct Replay;

/// The operations so far, each with its one part: its time in a step.
#[derive(Default)]
struct Measured(RefCell<Vec<Measurement>>);

/// Keeps the result of a case, if it is an operation of a step.
pub fn note(session: &Session, case: &PlannedCase, result: &Measurement) -> Result<()> {
    let counts = session.task.allow_busy || !result.has(Flag::Disturbed);
    let Some(calls) = case.controls.count(CALLS).filter(|_| counts) else { return Ok(()) };
    // A step waits for its slowest group.
    let slowest = result.observed.number(observed::SLOWEST_GROUP_US);
    let each = slowest.or(result.time_us.map(|time| time.0));
    // A job skips what it would exchange with nobody.
    let is_alone = Split::of(&result.case).is_some_and(|split| split.ranks == 1);
    let each = each.map(|each| if is_alone { 0.0 } else { each });
    let mut seen = Observed::new().with(observed::CALLS, calls);
    seen.set_known(observed::CALL_BYTES, result.case.size());
    let part = Part {
        name: case.controls.text(TITLE).unwrap_or(&case.benchmark).to_owned(),
        observed: seen,
        time_us: each.map(|each| Micros(each * calls as f64)),
        ..Part::default()
    };
    let kept = Measurement {
        parts: vec![part],
        observed: result.observed.clone(),
        flags: result.flags.clone(),
        ..Measurement::new(&case.benchmark, result.case.clone(), Default::default())
    };
    session.kept(|| Ok(Measured::default()))?.0.borrow_mut().push(kept);
    Ok(())
}

impl Benchmark for Replay {
    fn descriptor(&self) -> Descriptor {
        let mut own = descriptor::of(kinds::ALL[0]);
        let is_shared = |name: &str| SHARED.iter().any(|key| name == *key);
        own.parameters.retain(|parameter| is_shared(&parameter.name));
        own.variants.retain(|variant| variant.when.keys().all(is_shared));
        let unsized_variant = |variant| Variant { default_sizes: Vec::new(), ..variant };
        Descriptor {
            name: REPLAY.into(),
            summary: "The collectives of one training step, from `fabricbench replay FILE`".into(),
            purpose: Some(Purpose::Workload),
            meanings: vec![Meaning::new(Metric::STEP_TIME, Parts::Fabric)],
            default_sizes: Vec::new(),
            parameters: own.parameters,
            variants: own.variants.into_iter().map(unsized_variant).collect(),
        }
    }

    fn measure(
        &self,
        session: &Session,
        case: &PlannedCase,
        result: &mut Measurement,
    ) -> Result<()> {
        let measured = session.kept(|| Ok(Measured::default()))?;
        let measured = measured.0.borrow();
        let is_own =
            |own: &&Measurement| SHARED.iter().all(|key| own.case.get(*key) == case.case.get(*key));
        let operations = Vec::from_iter(measured.iter().filter(is_own));
        let time = |own: &&Measurement| own.parts[0].time_us.map_or(0.0, |time| time.0);
        // `sum` gives -0 for no operations, which would print with its sign.
        let total = operations.iter().map(time).fold(0.0, |all, own| all + own);
        let (found, wanted) =
            (operations.len() as u64, required(OPERATIONS, case.controls.count(OPERATIONS))?);
        if found != wanted {
            return Err(Error::Skipped(format!(
                "the total is incomplete, since these workers measured {found} of the step's \
                 {wanted} operations. Those take {}",
                Micros(total)
            )));
        }
        result.time_us = Some(Micros(total));
        result.parts = operations.iter().flat_map(|own| own.parts.clone()).collect();
        for (name, value) in operations.iter().take(1).flat_map(|first| first.observed.facts()) {
            if operations.iter().all(|own| own.observed.get_named(name) == Some(value)) {
                result.observed.set_named(name, value.clone());
            }
        }
        let transports = operations.iter().filter_map(|own| own.observed.word(observed::TRANSPORT));
        result.observed.set_known(observed::TRANSPORT, Transport::slowest(transports));
        let share =
            |flag| operations.iter().filter(|own| own.has(flag)).map(time).sum::<f64>() / total;
        result.flags.extend(
            [Flag::Disturbed, Flag::Unverified].into_iter().filter(|flag| share(*flag) > 0.0),
        );
        result.flags.extend((share(Flag::Noisy) > NOISY_SHARE).then_some(Flag::Noisy));
        Ok(())
    }
}
