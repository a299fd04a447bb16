//! A worker that takes one step at a time, and can be made to fail at any of them.

use std::sync::Arc;

use fabricbench_coordination::WorkerEvent;
use fabricbench_coordination::message::Payloads;
use fabricbench_model::worker::FromWorker;
use fabricbench_model::{Phase, Task};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ailment {
    Crash,
    Freeze,
    /// It goes on beating.
    Hang,
    /// It reports an error of its own.
    Error,
    /// It freezes, and no signal ends it.
    Wedge,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Enter(u32, Phase),
    Exchange(u32),
    /// Inside a library, where it waits for every other rank to have come as far.
    Collective,
    Report(usize),
    Finish,
    Exit,
}

pub struct Worker {
    rank: u32,
    task: Arc<Task>,
    script: Vec<Step>,
    /// The steps that it has taken.
    pub progress: usize,
    pub phase: Option<Phase>,
    pub ailment: Option<Ailment>,
    awaiting: Option<u32>,
    /// It was told to end, or has said its last.
    pub ending: bool,
}

/// What a rank can feel of the others through its library.
#[derive(Clone, Copy)]
pub struct Peers {
    pub least_progress: usize,
    pub one_is_dead: bool,
}

impl Worker {
    pub fn new(task: Arc<Task>, rank: u32) -> Self {
        let first = task.cases[0].index;
        let mut script = vec![Step::Enter(first, Phase::StartUp)];
        if task.ranks.len() > 1 {
            script.extend([Step::Enter(first, Phase::Rendezvous), Step::Exchange(0)]);
        }
        for (position, case) in task.cases.iter().enumerate() {
            script.extend([Step::Enter(case.index, Phase::Measurement), Step::Collective]);
            script.push(Step::Enter(case.index, Phase::Reporting));
            script.extend((task.ranks.len() > 1).then_some(Step::Exchange(position as u32 + 1)));
            script.push(Step::Report(position));
        }
        script.extend([Step::Finish, Step::Exit]);
        Self {
            rank,
            task,
            script,
            progress: 0,
            phase: None,
            ailment: None,
            awaiting: None,
            ending: false,
        }
    }

    pub fn ranks(&self) -> u32 {
        self.task.ranks.len() as u32
    }

    pub fn deliver(&mut self, round: u32, payloads: &Payloads) {
        assert_eq!(self.awaiting.take(), Some(round), "an answer came that was not awaited");
        let all: Vec<_> = (0..self.ranks()).map(|rank| (rank, payload(rank, round))).collect();
        assert_eq!(**payloads, all);
    }

    pub fn step(&mut self, peers: impl FnOnce() -> Peers) -> Option<WorkerEvent> {
        let exited =
            Some(WorkerEvent::Exited { how: "signal 11".into(), log: "last words".into() });
        let message = match (self.ailment, self.script[self.progress]) {
            (Some(Ailment::Wedge), _) => return None,
            _ if self.ending => return exited,
            (Some(Ailment::Crash), _) | (None, Step::Exit) => return exited,
            (Some(Ailment::Freeze), _) => return None,
            (Some(Ailment::Hang), _) => FromWorker::Alive,
            (Some(Ailment::Error), _) => self.broken(false),
            (None, _) if self.awaiting.is_some() => FromWorker::Alive,
            (None, Step::Collective) => match peers() {
                peers if peers.least_progress >= self.progress => self.advance(),
                peers if peers.one_is_dead => self.broken(true),
                _ => FromWorker::Alive,
            },
            (None, _) => self.advance(),
        };
        Some(WorkerEvent::Said(message))
    }

    fn broken(&mut self, waiting: bool) -> FromWorker {
        self.ending = true;
        FromWorker::Broken { reason: "a library error".into(), waiting }
    }

    fn advance(&mut self) -> FromWorker {
        self.progress += 1;
        match self.script[self.progress - 1] {
            Step::Enter(index, phase) => {
                self.phase = Some(phase);
                FromWorker::Progress { index, phase }
            }
            Step::Exchange(round) => {
                self.awaiting = Some(round);
                FromWorker::Exchange { round, payload: payload(self.rank, round) }
            }
            Step::Report(position) if self.rank == 0 => {
                let case = &self.task.cases[position];
                FromWorker::Measured { index: case.index, measurement: case.measurement().into() }
            }
            Step::Finish => FromWorker::Finished,
            Step::Collective | Step::Report(_) | Step::Exit => FromWorker::Alive,
        }
    }
}

fn payload(rank: u32, round: u32) -> String {
    format!("{rank}/{round}")
}
