//! Where a curve runs: the ranks and placements that its scope gives on the chosen hosts.

mod across;
mod inside;

use fabricbench_model::{Case, Grouping, Host, Placement, Rank, Scope, Variant};

use crate::gpus::Lack;
use crate::steps::Step;
use crate::{PlanError, groups};

/// A set of hosts, and what can be measured on it.
pub struct Site<'a> {
    pub hosts: Vec<&'a Host>,
    /// Absent for work inside one host, which other hosts' work does not disturb.
    pub round: Option<RoundId>,
    pub work: Result<Work, Lack<'a>>,
}

/// Sites of the same round run at once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RoundId {
    grouping: usize,
    round: usize,
}

pub struct Work {
    pub ranks: Vec<Rank>,
    pub placements: Vec<Placement>,
    /// What the case gains from the site, such as its number of ranks.
    pub shape: Case,
}

/// Numbers the groupings of a run, so that steps with the same one share their rounds.
#[derive(Default)]
pub struct Groupings(Vec<Grouping>);

impl Groupings {
    fn number(&mut self, grouping: &Grouping) -> usize {
        self.0.iter().position(|known| known == grouping).unwrap_or_else(|| {
            self.0.push(grouping.clone());
            self.0.len() - 1
        })
    }
}

pub fn sites<'a>(
    step: &Step,
    variant: &Variant,
    hosts: &[&'a Host],
    groupings: &mut Groupings,
) -> Result<Vec<Site<'a>>, PlanError> {
    match variant.scope {
        Scope::GpuRanks { .. } | Scope::CpuRanks { .. } | Scope::HostPairs => {
            across::sites(step, &variant.scope, hosts, groupings)
        }
        _ => inside::sites(step, variant, &groups::members(&step.options.groups, hosts)?),
    }
}

fn rank(host: &Host, gpus: Vec<fabricbench_model::GpuRef>) -> Rank {
    Rank { host: host.id.clone(), host_name: host.name.clone(), gpus }
}
