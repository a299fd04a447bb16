//! Successive halving: each heat measures the field once more, and the slower half drops out.

use std::ops::Range;

use super::Trial;
use crate::stats::mean;

/// Beside the leader. The budget is looked at between rounds.
const MOST_IN_A_ROUND: usize = 16;
const HEATS: usize = 4;
/// As logarithms: what a trial must gain on the leader to go on after each heat, and so to win.
/// One launch can be several percent off, so the first heats drop only clear losers.
const LEAST_GAIN: [f64; HEATS] = [-0.05, 0.0, 0.01, 0.02];
/// What more channels must gain on any other change, since each takes a multiprocessor from compute.
const COST_OF_CHANNELS: f64 = 0.01;

#[derive(Clone)]
pub(super) struct Race {
    entrants: Range<usize>,
    field: Vec<usize>,
    heat: usize,
}

pub(super) enum Status {
    /// These trials are to be measured once more.
    Wants(Vec<usize>),
    Over,
}

impl Race {
    pub fn new(entrants: Range<usize>) -> Self {
        Self { field: entrants.clone().collect(), entrants, heat: 1 }
    }

    /// What was measured still counts.
    pub fn restarted(&self) -> Self {
        Self::new(self.entrants.clone())
    }

    pub fn heat(&self) -> usize {
        self.heat
    }

    pub fn advance(&mut self, trials: &[Trial], leader: usize) -> Status {
        loop {
            self.field.retain(|own| trials[*own].failure.is_none());
            let due =
                self.field.iter().copied().filter(|own| trials[*own].scores.len() < self.heat);
            let due = Vec::from_iter(due.take(MOST_IN_A_ROUND));
            if !due.is_empty() {
                return Status::Wants(due);
            }
            if self.heat == HEATS || self.field.is_empty() {
                return Status::Over;
            }
            let gain = |own: &usize| gain(&trials[*own], &trials[leader]).unwrap_or(f64::MIN);
            let kept = self.field.len().div_ceil(2).max(3);
            self.field.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
            // A trial whose one launch was unlucky still stands beside the leader.
            let goes_on = |(place, own): &(usize, usize)| {
                gain(own) >= LEAST_GAIN[self.heat - 1]
                    && (*place < kept || self.heat == 1 && gain(own) > -0.02)
            };
            let field = self.field.iter().copied().enumerate().filter(goes_on);
            self.field = field.map(|(_, own)| own).collect();
            self.heat += 1;
        }
    }

    /// The best of the field as it stands, if that beats the leader. A part of its settings wins in
    /// its place, unless the rest gain as much as a further race would ask of them.
    pub fn winner(&self, trials: &[Trial], leader: usize) -> Option<usize> {
        let sound = self.field.iter().filter(|own| trials[**own].failure.is_none());
        let gains = sound.filter_map(|own| Some((gain(&trials[*own], &trials[leader])?, *own)));
        let least = LEAST_GAIN[HEATS - 1];
        let gains = gains.filter(|(gain, _)| *gain >= least);
        let worth = |(gain, own): &(f64, usize)| {
            let adds_channels = trials[*own].settings.contains_key("NCCL_MIN_NCHANNELS");
            if adds_channels { gain - COST_OF_CHANNELS } else { *gain }
        };
        let (most, best) = gains.clone().max_by(|a, b| worth(a).total_cmp(&worth(b)))?;
        let is_part = |own: usize| {
            let mut settings = trials[own].settings.iter();
            settings.all(|(name, value)| trials[best].settings.get(name) == Some(value))
        };
        let parts = gains.filter(|(gain, own)| most - gain < least && is_part(*own));
        parts.map(|(_, own)| own).min_by_key(|own| trials[*own].settings.len())
    }
}

/// Noise mostly slows a launch, so a trial goes by the faster half of its launches.
fn level(trial: &Trial) -> Option<f64> {
    let mut scores = trial.scores.clone();
    scores.sort_by(f64::total_cmp);
    scores.truncate(scores.len().div_ceil(2));
    mean(scores)
}

/// The logarithm of a trial's speed over another's.
pub(super) fn gain(trial: &Trial, other: &Trial) -> Option<f64> {
    Some(level(other)? - level(trial)?)
}

pub(super) fn is_clear_loser(trial: &Trial, defaults: &Trial) -> bool {
    trial.failure.is_some() || gain(trial, defaults).is_some_and(|gain| gain < LEAST_GAIN[0])
}
