//! Small plans over hosts that are named by number.

use fabricbench_model::{HostId, Placement, Plan, PlannedCase, Rank, Task};

pub const CASE_TIMEOUT_S: u64 = 30;

pub fn host(number: usize) -> HostId {
    HostId(format!("h{number}"))
}

/// Each task is its stage, the host of each of its ranks, and its number of cases.
pub fn plan(tasks: &[(u32, &[usize], usize)]) -> Plan {
    let mut plan = Plan::default();
    for (stage, hosts, cases) in tasks {
        let ranks: Vec<Rank> = (hosts.iter().map(|number| host(*number)))
            .map(|host| Rank { host_name: host.to_string(), host, gpus: Vec::new() })
            .collect();
        let case = |index| PlannedCase {
            index: index as u32,
            benchmark: "all-reduce".to_owned(),
            placement: Placement::on_host(&ranks[0].host_name).into(),
            ..PlannedCase::default()
        };
        let cases = (plan.case_count()..).take(*cases).map(case).collect();
        plan.hosts.extend(ranks.iter().map(|rank| rank.host.clone()));
        let case_timeout_s = CASE_TIMEOUT_S;
        plan.tasks.push(Task { stage: *stage, ranks, cases, case_timeout_s, ..Task::default() });
    }
    plan.hosts.sort();
    plan.hosts.dedup();
    plan
}
