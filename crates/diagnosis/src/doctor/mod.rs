//! Looks in an inventory for the known causes of bad figures, without measuring.

mod gpus;
mod host;

use fabricbench_model::{Inventory, Verdict, word_enum};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: Health,
    pub found: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

word_enum! {
    pub enum Health {
        Ok = "ok",
        /// It could not be read here.
        Unknown = "unknown",
        /// It limits what can be measured, or slows some workloads.
        Warning = "warning",
        /// It is broken, or it makes figures low.
        Problem = "problem",
    }
}

/// Only the checks that bear on the host's hardware.
pub fn examine(own: &Inventory) -> Vec<Check> {
    let mut checks = Checks { own, made: Vec::new() };
    checks.gpus();
    if !own.gpus.is_empty() {
        checks.pcie();
        checks.numa();
        checks.nvlinks();
        checks.gpu_errors();
        checks.peer_traffic();
    }
    checks.limits();
    checks.network();
    checks.libraries();
    checks.made
}

pub fn verdict<'a>(checks: impl IntoIterator<Item = &'a Check>) -> Verdict {
    let any = checks.into_iter().any(|check| check.status == Health::Problem);
    if any { Verdict::Finding } else { Verdict::Pass }
}

struct Checks<'a> {
    own: &'a Inventory,
    made: Vec<Check>,
}

impl Checks<'_> {
    fn add(&mut self, name: &str, status: Health, found: impl Into<String>, remedy: &str) {
        let remedy = (status != Health::Ok && !remedy.is_empty()).then(|| remedy.to_owned());
        self.made.push(Check { name: name.to_owned(), status, found: found.into(), remedy });
    }

    /// Adds the complaints with this status or, if there are none, that all is well.
    fn each(
        &mut self,
        name: &str,
        status: Health,
        complaints: Vec<String>,
        well: &str,
        remedy: &str,
    ) {
        match complaints.is_empty() {
            true => self.add(name, Health::Ok, well, ""),
            false => self.add(name, status, complaints.join("; "), remedy),
        }
    }
}
