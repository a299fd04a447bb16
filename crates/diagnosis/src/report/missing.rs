//! Parts that are missing or down. No result is slow for them, since no test could use them.

use fabricbench_model::{Finding, FindingKind};

use super::describe::{Located, name_part};
use super::usual::{self, Usual};
use crate::fleet::{End, Fleet, Slot, is_rdma};
use crate::remedy;

pub fn parts<'a>(fleet: &Fleet<'a>, usual: &Usual<'a>) -> Vec<Located> {
    let mut found = Vec::new();
    for (host, own) in fleet.hosts().filter_map(|host| Some((host, fleet[host].inventory?))) {
        let mut report = |slot, complaint: String, next_step: &str| {
            let end = End { host, slot };
            let mut finding = Finding {
                kind: match slot {
                    Slot::Whole => FindingKind::Host,
                    Slot::Gpu(_) => FindingKind::Gpu,
                    Slot::Nic(_) => FindingKind::Nic,
                },
                host: fleet[host].name.map(str::to_owned),
                summary: format!("{} {complaint}", fleet.title(end)),
                evidence: vec![format!("the host's inventory shows that it {complaint}")],
                next_step: next_step.to_owned(),
                ..Finding::default()
            };
            name_part(fleet, end, &mut finding);
            found.push((finding, vec![host]));
        };
        if let Some(problem) = own.gpu_problem.as_ref().filter(|problem| problem.broken) {
            let complaint = format!("cannot use its GPUs ({})", problem.reason);
            report(Slot::Whole, complaint, "Run `fabricbench doctor` there.");
        }
        if let Some((count, usual)) = usual.lower(usual::gpu_count(own)) {
            let complaint = format!("has {count} GPUs on its PCI bus where its peers have {usual}");
            report(Slot::Whole, complaint, remedy::MISSING_GPU);
        }
        for gpu in &own.gpus {
            if let Some((active, usual)) = usual.lower(usual::nvlinks(gpu)) {
                let complaint = format!("has {active} NVLinks up where its peers have {usual}");
                report(Slot::Gpu(gpu.index), complaint, remedy::NVLINKS);
            }
        }
        for nic in own.nics.iter().filter(|nic| is_rdma(nic)) {
            if usual.lower(usual::nic_state(own, nic)).is_some() {
                report(
                    Slot::Nic(&nic.name),
                    "is down where its peers are up".into(),
                    remedy::CABLE,
                );
            }
        }
    }
    found
}
