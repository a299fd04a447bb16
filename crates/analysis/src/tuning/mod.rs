//! The search for the best NCCL settings, as a state machine over ordinary runs. Given the same
//! runs again, it comes to the same state.
//!
//! It measures the defaults, and then races changes to them and drops the losers. A winner must run
//! every collective that the defaults run. Last, fresh runs hold it against the defaults, since the
//! figures that chose it flatter it.

mod answer;
mod confirm;
mod launches;
mod race;
mod rounds;
mod space;

use fabricbench_model::tuning::{Settings, TuningRequest};
use fabricbench_model::{Outcome, Run, RunState, Spec};

use self::confirm::{Confirmation, Decision};
use self::launches::{Cases, Launch};
use self::race::{Race, Status};
pub use self::rounds::check;
use self::space::Space;

const USUAL_BUDGET_S: u64 = 900;
/// The launches that the search leaves for what follows it.
const RESERVE: usize = 22;
/// Each builds on the winner of the one before.
const MOST_RACES: usize = 3;
/// So many rounds in a row may come to nothing.
const MOST_VOID_ROUNDS: usize = 3;
/// Trial 0.
const DEFAULTS: usize = 0;

pub struct Tuner {
    request: TuningRequest,
    trials: Vec<Trial>,
    stage: Stage,
    /// The best so far that a job can run with.
    leader: usize,
    races: usize,
    /// These two are known once the defaults have run.
    cases: Cases,
    space: Space,
    /// The trials of the round that is out.
    pending: Vec<usize>,
    launches: usize,
    spent_s: f64,
    first_launch_s: f64,
    void_rounds: usize,
    /// The budget ended the search early.
    was_cut_short: bool,
    confirmation: Confirmation,
}

#[derive(Default)]
struct Trial {
    settings: Settings,
    /// The logarithm of the time in each launch of the search.
    scores: Vec<f64>,
    failure: Option<String>,
}

enum Stage {
    Defaults,
    Race(Race),
    /// Whether a job could run with a race's winner. If not, that race is run again without it.
    Vet(usize, Race),
    Confirm,
    Done,
    Cancelled,
    /// The hosts skipped what was asked, for this reason.
    Skipped(String),
    /// With the reason.
    Failed(String),
}

/// The next run, with no hosts.
pub struct Round {
    pub name: String,
    pub spec: Spec,
}

impl Tuner {
    pub fn new(request: &TuningRequest) -> Self {
        Self {
            request: request.clone(),
            trials: vec![Trial::default()],
            stage: Stage::Defaults,
            leader: DEFAULTS,
            races: 0,
            cases: Cases::default(),
            space: Space::default(),
            pending: Vec::new(),
            launches: 0,
            spent_s: 0.0,
            first_launch_s: 0.0,
            void_rounds: 0,
            was_cut_short: false,
            confirmation: Confirmation::default(),
        }
    }

    /// Absent once the answer is known. Give the round's run to [`Self::record`].
    pub fn next_round(&mut self) -> Option<Round> {
        let name = loop {
            if let Some(name) = self.choose_trials()? {
                break name;
            }
        };
        let settings = Vec::from_iter(self.pending.iter().map(|own| &self.trials[*own].settings));
        let mut spec = match self.stage {
            Stage::Vet(..) => rounds::every_collective(&self.request.spec, &settings),
            _ => rounds::asked(&self.request.spec, &settings),
        };
        if !matches!(self.stage, Stage::Defaults) {
            spec.case_timeout_s.get_or_insert(rounds::patience_s(self.first_launch_s));
        }
        Some(Round { name: format!("Tuning: {name}"), spec })
    }

    /// Gives the round's name, or no name if it has only moved to another stage.
    fn choose_trials(&mut self) -> Option<Option<String>> {
        let affordable = self.affordable();
        let (trials, name) = match &mut self.stage {
            Stage::Done | Stage::Cancelled | Stage::Skipped(_) | Stage::Failed(_) => return None,
            Stage::Defaults => (vec![DEFAULTS], "the defaults".to_owned()),
            Stage::Vet(winner, _) => {
                (vec![DEFAULTS, *winner], "every collective with the winner".to_owned())
            }
            Stage::Confirm => {
                let pair = self.confirmation.pairs();
                if self.confirmation.decision() != Decision::Open || affordable < 2 {
                    self.stage = Stage::Done;
                    return Some(None);
                }
                let order = if pair.is_multiple_of(2) {
                    [DEFAULTS, self.leader]
                } else {
                    [self.leader, DEFAULTS]
                };
                (order.into(), format!("confirmation {}", pair + 1))
            }
            Stage::Race(race) => match race.advance(&self.trials, self.leader) {
                Status::Wants(mut trials) if affordable > RESERVE + 1 => {
                    trials.truncate(affordable - RESERVE - 1);
                    let name = format!("race {}, heat {}", self.races, race.heat());
                    ([vec![self.leader], trials].concat(), name)
                }
                status => {
                    self.was_cut_short |= matches!(status, Status::Wants(_));
                    self.stage = match race.winner(&self.trials, self.leader) {
                        Some(winner) if affordable >= 2 => Stage::Vet(winner, race.restarted()),
                        _ if self.leader == DEFAULTS => Stage::Done,
                        _ => Stage::Confirm,
                    };
                    return Some(None);
                }
            },
        };
        self.pending = trials;
        Some(Some(name))
    }

    fn budget_s(&self) -> u64 {
        self.request.budget_s.unwrap_or(USUAL_BUDGET_S)
    }

    /// The launches that the rest of the budget pays for.
    fn affordable(&self) -> usize {
        let each = (self.spent_s / self.launches.max(1) as f64).max(1e-3);
        ((self.budget_s() as f64 - self.spent_s) / each) as usize
    }

    pub fn record(&mut self, run: &Run) {
        let pending = std::mem::take(&mut self.pending);
        let took =
            run.info.finished_at.zip(run.info.started_at).map(|(end, start)| end.since(start));
        self.spent_s += took.unwrap_or_default().as_secs_f64();
        self.launches += pending.len();
        if run.info.state == RunState::Cancelled {
            self.stage = Stage::Cancelled;
            return;
        }
        let launches =
            Vec::from_iter(pending.iter().map(|own| Launch::of(run, &self.trials[*own].settings)));
        let taken = match launches.iter().find_map(Launch::interruption) {
            Some(why) => Err(why),
            None => self.take(&pending, &launches),
        };
        self.void_rounds = if taken.is_ok() { 0 } else { self.void_rounds + 1 };
        let patience = if matches!(self.stage, Stage::Defaults) { 1 } else { MOST_VOID_ROUNDS };
        if let Some(why) = taken.err().filter(|_| self.void_rounds >= patience) {
            let is_broken = run.info.state == RunState::Failed && run.measurements.is_empty()
                || run
                    .measurements
                    .iter()
                    .any(|own| !matches!(own.outcome, Outcome::Ok | Outcome::Skipped));
            self.stage = match self.stage {
                Stage::Defaults if !is_broken => Stage::Skipped(why),
                _ => Stage::Failed(why),
            };
        }
    }

    /// A round counts only if what is known to work did. Otherwise the hosts are at fault, and no
    /// setting loses.
    fn take(&mut self, pending: &[usize], launches: &[Launch]) -> Result<(), String> {
        match &self.stage {
            Stage::Defaults => {
                self.cases = Cases::of(&launches[0])?;
                self.space = Space::of(&self.request.spec, &launches[0]);
                self.first_launch_s = self.spent_s;
                self.trials[DEFAULTS]
                    .scores
                    .push(self.cases.score(&self.cases.times(&launches[0])?));
                self.start_race();
            }
            Stage::Race(_) => {
                self.cases.times(&launches[0])?;
                for (trial, launch) in pending.iter().zip(launches) {
                    match self.cases.times(launch) {
                        Ok(times) => self.trials[*trial].scores.push(self.cases.score(&times)),
                        Err(why) => self.trials[*trial].failure = Some(why),
                    }
                }
            }
            Stage::Vet(winner, race) => match launches[1].lacks_beside(&launches[0])? {
                Some(why) => {
                    self.trials[*winner].failure =
                        Some(format!("a job could not run with it: {why}"));
                    self.stage = Stage::Race(race.clone());
                }
                None => {
                    self.leader = *winner;
                    self.start_race();
                }
            },
            Stage::Confirm => {
                let times = |trial| self.cases.times(&launches[usize::from(pending[0] != trial)]);
                match (times(DEFAULTS)?, times(self.leader)) {
                    (defaults, Ok(own)) => self.confirmation.add(&self.cases, &defaults, &own),
                    (_, Err(why)) => {
                        self.trials[self.leader].failure = Some(why);
                        self.stage = Stage::Done;
                    }
                }
            }
            Stage::Done | Stage::Cancelled | Stage::Skipped(_) | Stage::Failed(_) => {}
        }
        Ok(())
    }

    fn start_race(&mut self) {
        let changes = self.space.rivals(&self.trials[self.leader].settings, self.races, |change| {
            let tried = self.trials.iter().find(|trial| trial.settings == *change);
            tried.is_some_and(|trial| race::is_clear_loser(trial, &self.trials[DEFAULTS]))
        });
        let first = self.trials.len();
        for settings in changes.into_iter().filter(|_| self.races < MOST_RACES) {
            if self.trials.iter().all(|trial| trial.settings != settings) {
                self.trials.push(Trial { settings, ..Trial::default() });
            }
        }
        self.races += 1;
        self.stage = Stage::Race(Race::new(first..self.trials.len()));
    }
}
