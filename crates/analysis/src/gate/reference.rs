//! Finds the earlier scores that a candidate's reading may be held against.

use std::collections::HashMap;

use fabricbench_model::Flag;

use super::evidence::{Evidence, Point, normal_stretch};
use super::{BaselineKind, Role, Trial};
use crate::figure::Metric;
use crate::matching::Reading;
use crate::stats::{grouped, mean, median, robust_sigma};

/// Results with one of these flags are held only against others that have it.
const APART: [Flag; 3] = [Flag::Simulated, Flag::SharedGpu, Flag::Biased];

/// What must agree for two readings of one case to be judged against each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Method<'a> {
    timing: Option<&'a str>,
    flags: [bool; APART.len()],
}

impl<'a> Method<'a> {
    pub fn of(reading: &Reading<'a>) -> Self {
        Self { timing: reading.timing(), flags: APART.map(|flag| reading.has(flag)) }
    }

    fn objection(self, other: &Reading) -> Option<String> {
        if other.has(Flag::Disturbed) {
            return Some("another process used the GPU during the baseline".to_owned());
        }
        if let Some((flag, own)) =
            APART.iter().zip(self.flags).find(|(f, own)| other.has(**f) != *own)
        {
            let which = if own { "candidate" } else { "baseline" };
            return Some(format!("only the {which} is marked {flag}"));
        }
        let (own, theirs) =
            self.timing.zip(other.timing()).filter(|(own, theirs)| own != theirs)?;
        Some(format!("it was timed by {own} and the baseline by {theirs}"))
    }
}

/// The scores of one case in one slot, from every run that was measured by one method.
pub(super) struct Reference<'a> {
    by_hosts: HashMap<&'a [String], Vec<Point>>,
    /// Each run's median over its hosts.
    by_role: Vec<Point>,
    between_hosts: f64,
    /// Why some of the baseline was left out.
    pub objection: Option<String>,
}

/// How one place stands against its reference.
pub(super) struct Standoff {
    pub evidence: Evidence,
    pub level: f64,
    pub runs: usize,
    pub by_role: bool,
}

impl<'a> Reference<'a> {
    pub fn new(trial: &Trial, method: Method, metric: Metric, others: &[&Reading<'a>]) -> Self {
        let mut objection = None;
        let mut scores = Vec::new();
        for reading in others {
            let Some(figure) = metric.of(reading.one) else { continue };
            match method.objection(reading) {
                None => scores.push(((reading.side, reading.hosts()), metric.score(figure))),
                Some(why) if trial.roles[reading.side] == Role::Level => objection = Some(why),
                Some(_) => {}
            }
        }
        scores.sort_by_key(|((side, _), _)| *side);
        let mut by_hosts: HashMap<_, Vec<Point>> = HashMap::new();
        let mut places = Vec::new();
        for ((side, hosts), repeats) in grouped(scores, |(place, _)| *place) {
            let point = median(repeats.iter().map(|(_, score)| *score)).map(|score| (side, score));
            by_hosts.entry(hosts).or_default().extend(point);
            places.extend(point);
        }
        let (mut by_role, mut spreads) = (Vec::new(), Vec::new());
        for (side, points) in grouped(places, |point| point.0) {
            let scores: Vec<f64> = points.iter().map(|point| point.1).collect();
            spreads.extend(robust_sigma(&scores).map(|sigma| sigma * sigma));
            by_role.extend(median(scores).map(|score| (side, score)));
        }
        Self { by_hosts, by_role, between_hosts: mean(spreads).unwrap_or(0.0), objection }
    }

    /// Holds a place against its own past or, if it has too little, against other hosts' in its role.
    pub fn hold(&self, trial: &Trial, hosts: &[String], own: &[Point]) -> Option<Standoff> {
        let same = self.by_hosts.get(hosts).map_or(&[][..], Vec::as_slice);
        let usable = |points| {
            let levels = trial.with_role(Role::Level, points).len();
            if levels == 0 { 0 } else { levels + trial.with_role(Role::Earlier, points).len() }
        };
        let by_role = usable(same) < usable(&self.by_role).min(trial.options.min_runs);
        let points = if by_role { &self.by_role } else { same };
        let mut levels = trial.with_role(Role::Level, points);
        let mut evidence = Evidence::default();
        evidence.add_noise(&trial.with_role(Role::Earlier, points));
        if trial.kind == BaselineKind::History {
            let normal = normal_stretch(&levels);
            evidence.add_noise(&levels[..normal.start]);
            evidence.add_noise(&levels[normal.end..]);
            levels = levels[normal].to_vec();
        }
        let (level, runs) = evidence.add_level(&levels)?;
        let (candidate, turns) = evidence.add_level(own)?;
        evidence.change = candidate - level;
        evidence.weight = 1.0 / runs as f64 + 1.0 / turns as f64;
        evidence.between_hosts = if by_role { self.between_hosts } else { 0.0 };
        Some(Standoff { evidence, level, runs: levels.len(), by_role })
    }

    /// The score of these hosts when they were measured again.
    pub fn repeat(&self, trial: &Trial, hosts: &[String]) -> Option<f64> {
        median(trial.with_role(Role::Repeat, self.by_hosts.get(hosts)?).iter().map(|point| point.1))
    }
}
