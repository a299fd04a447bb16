//! The specs of a tuning's runs.

use fabricbench_model::collective::{Collective, DataType, ReduceOp};
use fabricbench_model::meaning::standard::ALL_TO_ALL_V;
use fabricbench_model::text::{clipped, nearest};
use fabricbench_model::tuning::{Settings, TuningRequest};
use fabricbench_model::workload::REPLAY;
use fabricbench_model::{Bytes, Options, Sampling, Spec, Step, Value, case, settings};

use crate::BadRequest;

const NCCL: &str = "nccl";
const LONGEST_BUDGET_S: u64 = 24 * 3600;
const MOST_VALUES: usize = 256;

pub fn check(TuningRequest { spec, budget_s }: &TuningRequest) -> Result<(), BadRequest> {
    let values = || {
        spec.options.settings.iter().flat_map(|(name, all)| all.iter().map(move |own| (name, own)))
    };
    let is_tunable =
        |name: &str| name.parse::<Collective>().is_ok() || [REPLAY, ALL_TO_ALL_V].contains(&name);
    let library = spec.options.parameters.get(case::LIBRARY.as_str());
    let why = if budget_s.is_some_and(|seconds| !(1..=LONGEST_BUDGET_S).contains(&seconds)) {
        "its budget runs from a second to a day".to_owned()
    } else if spec.benchmarks.is_empty()
        || !spec.steps.is_empty()
        || spec.hosts != Default::default()
    {
        "its spec names collectives or `replay`, and has no steps and no hosts".to_owned()
    } else if let Some(name) = spec.benchmarks.iter().find(|name| !is_tunable(name)) {
        let near = nearest(name, Collective::ALL.iter().map(|own| own.as_str()));
        let hint = near.map(|near| format!(": did you mean `{near}`?")).unwrap_or_default();
        format!("{} is no collective{hint}", clipped(name, 64))
    } else if library.is_some_and(|all| *all != [NCCL.into()]) {
        "only NCCL has settings to tune".to_owned()
    } else if spec.options.sampling.duration_s.is_some() || spec.options.environments.len() > 1 {
        "it sustains no traffic, and loads NCCL from one environment".to_owned()
    } else if let Some((name, _)) = values().find(|(name, _)| !name.starts_with("NCCL_")) {
        format!("{name} is no setting of NCCL")
    } else if values().count() > MOST_VALUES {
        format!("it searches at most {MOST_VALUES} values")
    } else if let Err(error) = values().try_for_each(|(name, value)| settings::check(name, value)) {
        error.0
    } else {
        return Ok(());
    };
    Err(BadRequest(format!("the tuning cannot run: {why}")))
}

/// What the user asked for, under each of some settings in turn.
pub(super) fn asked(spec: &Spec, trials: &[&Settings]) -> Spec {
    let mut options = spec.options.clone();
    if spec.benchmarks.iter().all(|name| name != REPLAY) {
        options.parameters.entry(case::IN_PLACE.into()).or_insert_with(|| vec![false.into()]);
        if options.sizes.is_empty() {
            options.sizes = (0..8).map(|power| Bytes::kib(64 << (2 * power))).collect();
        }
    }
    in_turn(Spec { options, ..spec.clone() }, trials)
}

/// A little of all that a job may call, in the groups that it would call it in.
pub(super) fn every_collective(spec: &Spec, trials: &[&Settings]) -> Spec {
    let types = [DataType::F32, DataType::Bf16, DataType::I64, DataType::U8].map(Value::from);
    let parameters = [
        (case::DTYPE, types.into()),
        (case::OP, vec![ReduceOp::Sum.into(), ReduceOp::Max.into()]),
        (case::IN_PLACE, vec![false.into()]),
    ];
    let options = Options {
        sizes: vec![Bytes::mib(1)],
        parameters: parameters.map(|(name, values)| (name.to_string(), values)).into(),
        layout: spec.options.layout.clone().or_else(|| spec.workload.as_ref()?.layout.clone()),
        sampling: Sampling {
            warmup: Some(0),
            iterations: Some(1),
            samples: Some(1),
            ..Sampling::default()
        },
        ..spec.options.clone()
    };
    let benchmarks = Collective::ALL.iter().map(ToString::to_string).collect();
    in_turn(
        Spec { benchmarks, options, workload: None, tables: Default::default(), ..spec.clone() },
        trials,
    )
}

fn in_turn(mut spec: Spec, trials: &[&Settings]) -> Spec {
    spec.options.settings.clear();
    spec.options.parameters.insert(case::LIBRARY.into(), vec![NCCL.into()]);
    let benchmarks = std::mem::take(&mut spec.benchmarks);
    for trial in trials {
        let settings = trial.iter().map(|(name, value)| (name.clone(), vec![value.clone()]));
        let options = Options { settings: settings.collect(), ..Options::default() };
        spec.steps.extend(
            benchmarks
                .iter()
                .map(|name| Step { benchmark: name.clone(), options: options.clone() }),
        );
    }
    spec
}

/// How long a case may take, given what a whole launch of the defaults took. A setting that hangs
/// must not eat the budget.
pub(super) fn patience_s(launch_s: f64) -> u64 {
    (15.0 + 2.0 * launch_s) as u64
}
