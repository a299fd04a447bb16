//! Gathers cases into tasks, so that workers are reused, and tasks into stages.

use std::collections::BTreeMap;

use fabricbench_model::{
    GpuRef, HostId, Measurement, ParameterKind, Plan, PlannedCase, Rank, Spec, Task,
};
use foldhash::HashMap;

use crate::estimate;
use crate::sites::RoundId;
use crate::sweep::Curve;

/// What the tasks of one wave have in common. Within a wave, the ranks tell tasks apart.
#[derive(PartialEq, Eq, Hash)]
struct WaveKey {
    family: String,
    environment: Option<String>,
    settings: BTreeMap<String, String>,
    round: Option<RoundId>,
}

#[derive(Default)]
struct Wave {
    /// Its groups load the network together, and with nothing else beside them.
    exclusive: bool,
    by_ranks: HashMap<Vec<(HostId, Vec<GpuRef>)>, usize>,
    /// Each with the seconds that it is expected to take.
    tasks: Vec<(Task, f64)>,
}

/// What becomes of the cases that are to be measured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cases {
    Kept,
    Counted,
}

pub struct Schedule<'a> {
    spec: &'a Spec,
    cases: Cases,
    /// No two tasks run at once.
    serial: bool,
    waves: Vec<Wave>,
    /// The waves that later cases may still join.
    open: HashMap<WaveKey, usize>,
    settled: Vec<(u32, Measurement)>,
    next_index: u32,
}

impl<'a> Schedule<'a> {
    pub fn new(spec: &'a Spec, serial: bool, cases: Cases) -> Self {
        let (waves, open, settled) = Default::default();
        Self { spec, cases, serial, waves, open, settled, next_index: 0 }
    }

    pub fn case_count(&self) -> usize {
        self.next_index as usize
    }

    /// Later cases share no worker with earlier ones.
    pub fn start_new_workers(&mut self) {
        self.open.clear();
    }

    pub fn settle(&mut self, measurement: Measurement) {
        self.settled.push((self.next_index, measurement));
        self.next_index += 1;
    }

    /// Numbers `cases` and gives them to the task that can run them on `ranks`.
    pub fn add(
        &mut self,
        curve: &Curve,
        round: Option<RoundId>,
        ranks: &[Rank],
        cases: Vec<PlannedCase>,
    ) {
        if cases.is_empty() {
            return;
        }
        let (spec, first_index, keeps) = (self.spec, self.next_index, self.cases == Cases::Kept);
        self.next_index += cases.len() as u32;
        let (task, task_seconds) = self.task(curve, round, ranks);
        for (_, name) in curve.texts_of(ParameterKind::Table) {
            task.tables.entry(name.to_owned()).or_insert_with(|| spec.tables[name].clone());
        }
        for (index, case) in (first_index..).zip(cases) {
            let sampling = &case.sampling;
            let seconds = estimate::case_seconds(curve.variant, case.case.size(), sampling);
            let deadline =
                estimate::deadline_s(spec.case_timeout_s, seconds, ranks.len(), sampling);
            *task_seconds += seconds + sampling.duration_s.unwrap_or(0) as f64;
            task.case_timeout_s = task.case_timeout_s.max(deadline);
            task.cases.extend(keeps.then_some(PlannedCase { index, ..case }));
        }
    }

    fn task(&mut self, curve: &Curve, round: Option<RoundId>, ranks: &[Rank]) -> &mut (Task, f64) {
        let key = WaveKey {
            family: curve.variant.family.clone(),
            environment: curve.environment.clone(),
            settings: curve.settings.clone(),
            round,
        };
        let position = *self.open.entry(key).or_insert_with(|| {
            self.waves.push(Wave { exclusive: round.is_some(), ..Wave::default() });
            self.waves.len() - 1
        });
        let wave = &mut self.waves[position];
        let key = ranks.iter().map(|rank| (rank.host.clone(), rank.gpus.clone())).collect();
        let position = *wave.by_ranks.entry(key).or_insert_with(|| {
            let task = Task {
                ranks: ranks.to_vec(),
                environment: curve.environment.clone(),
                settings: curve.settings.clone(),
                allow_busy: self.spec.allow_busy,
                ..Task::default()
            };
            let seconds = estimate::start_seconds(curve.variant, &task);
            wave.tasks.push((task, seconds));
            wave.tasks.len() - 1
        });
        &mut wave.tasks[position]
    }

    /// The plan, less its hosts and caveats.
    pub fn finish(self) -> Plan {
        let mut tasks: Vec<(Task, f64)> = Vec::new();
        let mut after_exclusive = false;
        for wave in self.waves {
            for (position, (mut task, seconds)) in wave.tasks.into_iter().enumerate() {
                let waits = self.serial || position == 0 && (wave.exclusive || after_exclusive);
                let stage = tasks.last().map_or(0, |(last, _)| last.stage + u32::from(waits));
                task.cases.shrink_to_fit();
                tasks.push((Task { stage, ..task }, seconds));
            }
            after_exclusive = wave.exclusive;
        }
        Plan {
            expected_seconds: estimate::run_seconds(&tasks),
            tasks: tasks.into_iter().map(|(task, _)| task).collect(),
            settled: self.settled,
            ..Plan::default()
        }
    }
}
