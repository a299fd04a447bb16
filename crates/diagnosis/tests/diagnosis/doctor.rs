use fabricbench_diagnosis::doctor::{Health, examine};
use fabricbench_model::Inventory;
use fabricbench_model::inventory::GpuProblem;

use super::*;

/// The checks that find a problem after a change to a healthy host.
fn problems(
    profile: &str,
    faults: &[(usize, Fault)],
    change: impl Fn(&mut Inventory),
) -> Vec<String> {
    let mut inventory = Inventory::clone(&cluster(profile, 1, faults).hosts()[0].inventory);
    change(&mut inventory);
    let found = examine(&inventory).into_iter().filter(|check| check.status == Health::Problem);
    found.inspect(|check| assert!(check.remedy.is_some())).map(|check| check.name).collect()
}

#[test]
fn finds_each_known_cause() {
    let with = |key, value: fabricbench_model::Value| {
        problems(NVLINK8, &[], |own| own.system.set(key, value.clone()))
    };
    assert_eq!(with("iommu", "passthrough".into()), [""; 0]);
    assert_eq!(with("iommu", "translated".into()), ["IOMMU"]);
    assert_eq!(with("acs_bridges", 4.into()), ["ACS"]);
    assert_eq!(with("shm_bytes", (64 << 20).into()), ["/dev/shm"]);
    assert_eq!(with("memlock_limit", 65536.into()), ["Locked memory"]);
    assert_eq!(with("NCCL_IB_DISABLE", "1".into()), ["RDMA"]);
    assert_eq!(with("verbs_library", false.into()), ["RDMA"]);
    assert_eq!(with("NCCL_NET_GDR_LEVEL", "LOC".into()), ["GPUDirect RDMA"]);
    assert_eq!(problems(NVLINK8, &[(0, narrow(1))], |_| {}), ["PCIe"]);
    assert_eq!(
        problems(NVLINK8, &[(0, Fault::NvlinksDown { gpu: 1, links: 6 })], |_| {}),
        ["NVLink"]
    );
    assert_eq!(
        problems(NVLINK8, &[], |own| own.gpu_links[0].peer_access = Some(false)),
        ["Peer access"]
    );
    assert_eq!(
        problems(NVLINK8, &[], |own| own.gpus[2].errors = [("ecc_uncorrected".into(), 1)].into()),
        ["GPU errors"]
    );
}

#[test]
fn an_idle_link_or_an_absent_gpu_is_no_problem_but_a_broken_driver_is() {
    assert!(
        problems(PCIE4, &[], |own| own.gpus[0].pcie.as_mut().unwrap().generation = 1).is_empty()
    );
    for broken in [false, true] {
        let found = problems(CPU, &[], |own| {
            own.gpu_problem = Some(GpuProblem { reason: "why".into(), broken })
        });
        assert_eq!(found.len(), usize::from(broken));
    }
}

#[test]
fn gpus_below_their_generation_are_not_said_to_run_at_it() {
    let mut inventory = Inventory::clone(&cluster(NVLINK8, 1, &[]).hosts()[0].inventory);
    inventory.gpus.iter_mut().for_each(|gpu| gpu.pcie.as_mut().unwrap().generation = 4);
    let check = examine(&inventory).into_iter().find(|check| check.name == "PCIe").unwrap();
    assert!(check.found.contains("all 16 lanes, now at generation 4 of 5"), "{check:?}");
}
