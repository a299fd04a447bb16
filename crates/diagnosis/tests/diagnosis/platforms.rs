//! Searches on models of real machines. `benches/platforms.rs` tries far more seeds and sizes.

use fabricbench_diagnosis::HostStatus;
use fabricbench_diagnosis::accept::accept;
use fabricbench_diagnosis::doctor::{Health, examine};
use fabricbench_model::inventory::system;
use fabricbench_model::{Inventory, Run, Verdict};
use fabricbench_platform::built_in;
use fabricbench_simulator::Fault::*;
use fabricbench_simulator::Noise;

use super::*;

fn search(name: &str, hosts: usize, faults: &[(usize, Fault)]) -> Search {
    searched(cluster(name, hosts, faults).with_noise(Noise::REAL), SearchOptions::default())
}

fn problems(own: &Inventory) -> Vec<String> {
    examine(own)
        .into_iter()
        .filter(|check| check.status == Health::Problem)
        .map(|check| check.name)
        .collect()
}

/// Judges a search again, as if its hosts had been read otherwise.
fn judged_as(search: Search, change: impl Fn(&mut Inventory)) -> Diagnosis {
    let mut runs = search.into_runs();
    runs.iter_mut()
        .flat_map(|run| &mut run.hosts)
        .flat_map(|host| &mut host.inventory)
        .for_each(change);
    fabricbench_diagnosis::diagnose(&Vec::from_iter(&runs), &Default::default())
}

#[test]
fn every_healthy_platform_is_cleared_and_accepted() {
    for platform in built_in::all().iter().filter(|platform| platform.gpus.xgmi.is_none()) {
        let (id, search) = (&platform.id, search(&platform.id, 3, &[]));
        let mut order = format!("hosts = 'node[01-03]'\ngpus.count = {}\n", platform.gpus.count);
        if let Some(own) = &platform.network {
            order += &format!("nics = {{ count = {}, rate_gbit = {} }}", own.count, own.gbit);
        }
        let acceptance =
            accept(&toml::from_str(&order).unwrap(), &Vec::<&Run>::from_iter(search.runs()))
                .unwrap();
        assert_eq!(acceptance.verdict, Verdict::Pass, "{id}: {acceptance:#?}");
        assert_eq!(acceptance.diagnosis.platforms[0].platform.as_ref(), Some(id));
        assert_eq!(
            problems(search.runs()[0].hosts[0].inventory.as_ref().unwrap()),
            [""; 0],
            "{id}"
        );
        let unproven = acceptance.diagnosis.notes.iter().any(|note| note.contains("unproven"));
        assert_eq!(unproven, ["gcp-a3-high", "gcp-a3-mega"].contains(&&**id), "{id}");
    }
}

#[test]
fn each_trap_is_one_finding_with_its_cause() {
    for (platform, fault, finding, cause, doctor) in [
        ("dgx-h100", MissingGpu { gpu: 2 }, "host node02", "no GPU at 0000:52:00.0", "GPU count"),
        ("l40s-pcie", MissingGpu { gpu: 7 }, "host node02", "shows 7 GPUs", ""),
        ("hgx-b200", DeadNvswitch, "host node02", "as when an NVSwitch fails", "NVLink"),
        ("gb200-nvl72", NoImexChannel, "host node02", "no IMEX channel", "NVLink fabric"),
        ("gb200-nvl72", ImexDown, "host node02", "through IMEX", ""),
        ("gb200-nvl72", FabricIncomplete, "host node02", "in-progress", "NVLink fabric"),
        ("aws-p5", SlowNic { nic: 13, factor: 0.6, share: 1.0 }, "nic node02 rdmap131s0", "", ""),
        ("aws-p5", NicDown { nic: 0 }, "nic node02 rdmap79s0", "is down", "NIC links"),
        (
            "aws-p5",
            PcieUplink { gpu: 1, generation: 4, width: 4 },
            "gpu node02 1",
            "is PCIe 4 x4 of PCIe 4 x8",
            "PCIe uplinks",
        ),
        (
            "oci-h100",
            NicRate { nic: 3, gbit: 100.0 },
            "nic node02 mlx5_4",
            "links at 100 Gb/s",
            "NIC links",
        ),
        (
            "azure-nd-h100-v5",
            MissingNic { nic: 5 },
            "host node02",
            "mlx5_ib5 at 0106:00:00.0",
            "NIC links",
        ),
        ("cscs-alps-gh200", SlowNic { nic: 2, factor: 0.6, share: 1.0 }, "nic node02 hsn2", "", ""),
        ("aws-p4d", NoGpudirect, "host node02", "without GPUDirect", "GPUDirect RDMA"),
    ] {
        let search = search(platform, 4, &[(1, fault.clone())]);
        let diagnosis = search.conclude(&[]);
        check(&diagnosis, 1, &[finding]);
        let found = diagnosis.findings[0].cause.clone().unwrap_or_default();
        assert!(
            found.contains(cause) && found.is_empty() == cause.is_empty(),
            "{fault:?}: {found}"
        );
        assert_eq!(diagnosis.cleared_hosts, "node[01,03-04]", "{fault:?}: {diagnosis:#?}");
        assert_eq!(
            problems(search.runs()[0].hosts[1].inventory.as_ref().unwrap()).concat(),
            doctor,
            "{fault:?}"
        );
    }
}

#[test]
fn a_switch_that_a_whole_rack_shares_is_no_hosts_fault() {
    let faults = Vec::from_iter((0..4).map(|host| (host, DeadNvswitch)));
    check(&search("gb200-nvl72", 4, &faults).conclude(&[]), 1, &["group node[01-04]"]);
}

#[test]
fn a_uniformly_slow_fabric_is_caught_on_a_known_platform() {
    let faults = Vec::from_iter((0..4).map(|host| (host, slow_host(0.68))));
    check(&search("dgx-h100", 4, &faults).conclude(&[]), 1, &["group node[01-04]"]);
}

#[test]
fn far_memory_names_the_gpus_of_that_node() {
    let diagnosis = search("gb200-nvl72", 3, &[(2, FarMemory { node: 1 })]).conclude(&[]);
    check(&diagnosis, 1, &["gpu node03 2", "gpu node03 3"]);
    assert_eq!(
        diagnosis.findings[0].cause.as_deref(),
        Some("the buffer lay on NUMA node 0, and GPU 2 is on node 1")
    );
}

#[test]
fn a_lone_h100_at_39_is_slow_only_if_its_platform_is_known() {
    let faults = Vec::from_iter(
        (0..8).map(|gpu| (0, SlowPath { from: None, to: Some(gpu), factor: 39.0 / 51.0 })),
    );
    for platform in ["dgx-h100", "hgx-h100"] {
        let diagnosis = search(platform, 1, &faults).conclude(&[]);
        check(&diagnosis, 1, &["host node01"]);
        assert!(diagnosis.findings[0].summary.contains("healthy hosts of its platform reach 5"));
    }
    let unknown =
        |own: &mut Inventory| own.gpus.iter_mut().for_each(|gpu| gpu.model = Some("X".into()));
    check(&judged_as(search("hgx-h100", 1, &faults), unknown), 0, &[]);
}

#[test]
fn what_a_virtual_machine_hides_accuses_nobody_and_clears_nobody() {
    let unknown = |own: &mut Inventory| {
        own.system.set(system::PRODUCT, "p9.48xlarge");
        own.nics.iter_mut().for_each(|nic| nic.pci_address = None);
    };
    check(&judged_as(search("aws-p5", 2, &[]), unknown), 0, &[]);
    let diagnosis = judged_as(search("aws-p5", 2, &[]), |own| {
        unknown(own);
        own.gpus.iter_mut().for_each(|gpu| gpu.pcie_uplink = None);
    });
    check(&diagnosis, 3, &[]);
    assert_eq!(diagnosis.list(HostStatus::Untested), "node[01-02]");
    assert!(diagnosis.hosts[0].reason.as_ref().unwrap().contains("--platform"));
}

#[test]
fn each_nvlink_domain_is_tested_by_itself_and_rated_as_nvlink() {
    let search = search("gb200-nvl72", 20, &[]);
    let measurements = search.runs().iter().flat_map(|run| &run.measurements);
    let with_it_on = measurements.filter(|own| {
        own.case.get_named("NCCL_MNNVL_ENABLE").is_some_and(|on| on.to_string() == "1")
    });
    let groups = Vec::from_iter(with_it_on.map(|own| own.placement.host_list()));
    assert!(
        groups.contains(&"node[01-18]".into()) && groups.contains(&"node[19-20]".into()),
        "{groups:?}"
    );
    check(&search.conclude(&[]), 0, &[]);
}

#[test]
fn a_gpu_is_not_accused_for_a_nic_that_cannot_be_named() {
    let slow = Fault::SlowNic { nic: 2, factor: 0.5, share: 1.0 };
    let diagnosis = search("gcp-a3-mega", 3, &[(1, slow)]).conclude(&[]);
    check(&diagnosis, 1, &["nic node02"]);
    assert!(diagnosis.findings[0].summary.contains("(enp13s0 or enp14s0)"), "{diagnosis:#?}");
    let narrow = Fault::NicPcieLink { nic: 2, generation: 3, width: 4 };
    check(&search("gcp-a3-mega", 3, &[(1, narrow)]).conclude(&[]), 1, &["nic node02 enp13s0"]);
}

#[test]
fn a_host_that_seems_not_whole_is_not_cleared() {
    let reason = |diagnosis: Diagnosis| {
        check(&diagnosis, 3, &[]);
        diagnosis.hosts[0].reason.clone().unwrap()
    };
    let lone = |name, faults: &[Fault]| {
        search(name, 1, &Vec::from_iter(faults.iter().map(|fault| (0, fault.clone()))))
            .conclude(&[])
    };
    let hidden = judged_as(search("dgx-h100", 1, &[]), |own| own.gpus.truncate(7));
    assert!(reason(hidden).contains("7 of the 8 GPUs"));
    assert!(reason(lone("l40s-pcie", &[Fault::MissingGpu { gpu: 1 }])).contains("7 of its 8 GPUs"));
    let gone = [0, 1, 2].map(|nic| Fault::MissingNic { nic });
    assert!(reason(lone("azure-nd-h100-v5", &gone)).contains("5 of its 8 NICs"));
    assert!(reason(lone("hgx-h100", &[Fault::NicDown { nic: 1 }])).contains("mlx5_1 is down"));
    for fault in [
        Fault::NicRate { nic: 1, gbit: 100.0 },
        Fault::NicPcieLink { nic: 1, generation: 3, width: 4 },
    ] {
        check(&lone("hgx-h100", &[fault]), 1, &["nic node01 mlx5_1"]);
    }
}

#[test]
fn a_round_whose_host_has_just_left_is_planned_again_without_it() {
    let mut cluster = cluster("dgx-h100", 4, &[]);
    let mut search = Search::new("test", cluster.run_hosts(), SearchOptions::default());
    let first = search.next_round().unwrap();
    search.keep_to(|name| name != "node04");
    assert!(search.replan(&first) && !search.replan(&first));
    search.run(|spec| cluster.answer(spec)).unwrap();
    assert_eq!(search.conclude(&[]).cleared_hosts, "node[01-03]");
}

#[test]
fn a_slot_below_its_platforms_floor_on_every_host_is_no_design() {
    let spec =
        fabricbench_model::Spec { benchmarks: vec!["host-to-device".into()], ..Default::default() };
    let mut run = cluster("dgx-h100", 8, &[]).answer(&spec).unwrap();
    for result in run.measurements.iter_mut().filter(|own| own.placement.gpus[0].index == 5) {
        result.bandwidth_gbs.iter_mut().for_each(|rate| rate.0 /= 2.0);
        result.time_us.iter_mut().for_each(|time| time.0 *= 2.0);
    }
    let diagnosis = fabricbench_diagnosis::diagnose(&[&run], &Default::default());
    assert_eq!(diagnosis.verdict, Verdict::Finding, "{:?}", diagnosis.notes);
    assert!(diagnosis.findings[0].summary.contains("GPU 5"), "{:?}", diagnosis.findings);
}

/// dgx-h100 has no figure of its own between hosts, and the floor of four hosts is 0.35 of the NICs.
#[test]
fn a_collective_at_half_of_what_like_machines_give_clears_no_host() {
    use fabricbench_diagnosis::{Context, Rating, diagnose};
    let benchmarks = vec!["all-reduce".into(), "host-to-device".into()];
    let mut spec = fabricbench_model::Spec { benchmarks, ..Default::default() };
    spec.options.sizes = vec![fabricbench_model::Bytes::gib(8)];
    for (faults, rating, code) in
        [(vec![], Rating::Normal, 0), (vec![(2, slow_host(0.5))], Rating::Depends, 3)]
    {
        let run = cluster("dgx-h100", 4, &faults).answer(&spec).unwrap();
        let diagnosis = diagnose(&[&run], &Context::default());
        let rated = diagnosis.assessments.iter().find(|own| own.benchmark == "all-reduce");
        assert_eq!(rated.unwrap().rating, rating, "{diagnosis:#?}");
        check(&diagnosis, code, &[]);
    }
}
