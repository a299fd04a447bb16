//! What a training job does: layouts, uneven exchanges, the replay of a step, and tuning.

use std::path::Path;
use std::process::Command;

use fabricbench_model::{Flag, Measurement, Outcome, Run, case, observed};
use serde_json::json;

use crate::collectives::{NINE, ONCE, gloo, has_nccl, passing};
use crate::common::{Agent, Controller, Finish, Process, fabricbench, folder, wait_for, write};

const STEP: &str = "name = 'small'
layout = 'tp=2,dp=auto'
operations = [
  { collective = 'all-reduce', size = '64KiB', count = 10, dimension = 'tp' },
  { collective = 'all-gather', size = '1MiB', count = 3, dtype = 'bf16', dimension = 'dp' },
]";

fn total(run: &Run) -> &Measurement {
    run.measurements.iter().find(|own| own.benchmark == "replay").unwrap()
}

/// Its ranks in a group, groups and stride.
fn shape(result: &Measurement) -> [u64; 3] {
    [case::RANKS, case::GROUPS, case::STRIDE].map(|key| result.case.count(key).unwrap())
}

fn replay_on_gloo(file: &Path, ranks: u32) -> Command {
    let mut command = fabricbench(&format!("replay --library gloo -g {ranks} {ONCE} --env"));
    command.arg(format!("torch={}", fabricbench_testkit::pytorch().unwrap().display())).arg(file);
    command
}

/// Two simulated hosts of eight GPUs, whose site sets these variables.
fn cluster(controller: &Controller, name: &str, site: &[(&str, &str)]) -> [Agent; 2] {
    [1, 2].map(|number| {
        let mut command =
            controller.command(&format!("agent --simulate dgx-h100 --cluster {name}"));
        command.envs(site.iter().copied());
        controller.agent_from(&format!("{name}{number}"), command)
    })
}

#[test]
fn gloo_runs_every_collective_in_all_groups_of_each_dimension() {
    let split = "--layout tp=2,dp=auto --set dimension=tp,dp --sizes 64KiB -g 4";
    let Some(mut command) = gloo(&format!("{NINE} {split} {ONCE}")) else { return };
    let run = passing(&mut command);
    assert_eq!(run.measurements.len(), 9 * 2);
    for result in &run.measurements {
        let stride = if result.case.text(case::DIMENSION) == Some("tp") { 1 } else { 2 };
        assert_eq!((shape(result), result.parts.len()), ([2, 2, stride], 4));
    }
}

#[test]
fn the_group_of_a_late_rank_is_the_slowest() {
    let late = "--layout tp=2,dp=2 --set dimension=dp --set delay_us=400000 --set delay_rank=3";
    let Some(mut command) = gloo(&format!("all-reduce --sizes 1KiB -g 4 {late} {ONCE}")) else {
        return;
    };
    let seen = passing(&mut command).measurements.remove(0).observed;
    assert!(seen.number(observed::SLOWEST_GROUP_US).unwrap() > 200_000.0, "{seen:?}");
    assert!(seen.get(observed::SLOWEST_GROUP).unwrap().to_string().contains('3'), "{seen:?}");
}

#[test]
fn a_layout_that_does_not_fit_is_refused_with_both_counts() {
    fabricbench("run all-reduce --simulate nvlink8 --layout tp=8,dp=64,pp=2,ep=8")
        .finish()
        .exits(2)
        .warns("needs 1024 ranks, and the hosts have 8");
}

#[test]
fn gloo_verifies_uneven_exchanges() {
    let experts = "--set tokens=100 --set hidden=64 --set experts=6 --set top_k=2 --set skew=0,2";
    let Some(mut command) = gloo(&format!("all-to-all-v -g 3 -d f32 {experts} {ONCE}")) else {
        return;
    };
    let run = passing(&mut command);
    let imbalance = |own: &Measurement| own.observed.number(observed::IMBALANCE).unwrap();
    let [even, skewed] = [0, 1].map(|index| imbalance(&run.measurements[index]));
    assert!(even < 1.05 && skewed > 1.4, "{even} {skewed}");

    let files = folder();
    let counts = write(&files, "counts.csv", "0,4096,16\n0,0,0\n1024,8192,64\n");
    let with_counts = |ranks| {
        let mut command = gloo(&format!("all-to-all-v -g {ranks} {ONCE}")).unwrap();
        command.arg("--counts").arg(&counts);
        command
    };
    let run = passing(&mut with_counts(3));
    assert_eq!(run.measurements[0].case.count(case::SIZE_BYTES), Some(4096 + 8192));
    with_counts(2).finish().exits(2).warns("is 3 by 3, and a group has 2 ranks");
}

#[test]
fn a_step_on_gloo_sums_its_slowest_groups_and_says_what_it_lacks() {
    let Some(_) = fabricbench_testkit::pytorch() else { return };
    let files = folder();
    let lacking = "left_out = [{ operation = 'DeepEP', count = 4, reason = 'it is not NCCL' }]";
    let step = write(&files, "step.toml", &format!("{STEP}\n{lacking}"));
    let run = replay_on_gloo(&step, 4).finish().exits(3).run();
    let slowest = |name: &str| {
        let result = run.measurements.iter().find(|own| own.benchmark == name).unwrap();
        result.observed.number(observed::SLOWEST_GROUP_US).unwrap()
    };
    let total = run.measurements.iter().find(|own| own.case.flag(case::INCOMPLETE).is_some());
    let expected = 10.0 * slowest("all-reduce") + 3.0 * slowest("all-gather");
    assert!((total.unwrap().time_us.unwrap().0 / expected - 1.0).abs() < 1e-3, "{run:?}");
    let skipped = run.measurements.iter().find(|own| own.outcome == Outcome::Skipped).unwrap();
    assert!(skipped.reason.as_ref().unwrap().contains("4 calls of DeepEP"));
    assert!(run.info.caveats.iter().any(|caveat| caveat.contains("no overlap with compute")));
}

/// The job works out its own operations, from its model.
#[test]
fn traces_of_real_ddp_and_fsdp_jobs_replay_exactly_their_operations() {
    let Some(pytorch) = fabricbench_testkit::pytorch() else { return };
    let job = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../benchmarks/replay_job.py");
    for kind in ["ddp", "fsdp"] {
        let files = folder();
        let ranks = ["0", "1"].map(|rank| {
            let mut command = Command::new(pytorch.join("bin/python3"));
            command.arg(&job).args(["record", "--width", "384", "--trace", "trace.json.gz"]);
            command
                .args(["--kind", kind, "--rank", rank, "--store"])
                .arg(files.path().join("store"));
            Process::spawn(command.current_dir(&files).env("GLOO_SOCKET_IFNAME", "lo"))
        });
        let [mut expected, _] = ranks.map(|mut rank| rank.wait().exits(0).json());
        let trace = files.path().join("trace.json.gz");
        let run = passing(&mut replay_on_gloo(&trace, 2));
        let mut found = Vec::from_iter(total(&run).parts.iter().map(|part| {
            let count = |key| part.observed.count(key);
            json!([part.name, count(observed::CALL_BYTES), count(observed::CALLS)])
        }));
        let expected = expected.as_array_mut().unwrap();
        [&mut found, expected].into_iter().for_each(|all| all.sort_by_key(ToString::to_string));
        assert_eq!(&found, expected, "{kind}");
        replay_on_gloo(&trace, 3).finish().exits(2).warns("on 2 ranks, and the hosts have 3");
    }
}

#[test]
fn simulated_clusters_compare_by_the_time_of_a_step() {
    let controller = Controller::start();
    let _east = cluster(&controller, "east", &[]);
    let _west = cluster(&controller, "west", &[("NCCL_MAX_NCHANNELS", "8")]);
    let [east, west] = ["east", "west"].map(|name| {
        passing(&mut controller.command(&format!("replay moe --cluster {name} --json")));
        let run =
            passing(&mut controller.command(&format!("replay dense --cluster {name} --json")));
        controller.get(&format!("/api/v1/runs/{}/findings", run.info.id));
        assert!(total(&run).has(Flag::Simulated));
        total(&run).time_us.unwrap().0
    });
    assert!((1.5..2.1).contains(&(west / east)), "{east} {west}");
    let compared = controller.command("compare --clusters east,west").finish().exits(0);
    compared
        .prints("slower than east in communication per step")
        .prints(&format!("{:.3} s", east / 1e6));
}

#[test]
fn only_whole_steps_of_the_same_traffic_get_a_plain_verdict() {
    let files = folder();
    let replay = |name: &str, step: &str, code| {
        let mut command =
            fabricbench(&format!("replay step.toml --simulate nvlink8 --output {name}"));
        write(&files, "step.toml", step);
        command.current_dir(&files).finish().exits(code);
    };
    let run = |arguments: &str| fabricbench(arguments).current_dir(&files).finish();
    replay("auto", STEP, 0);
    replay("four", &STEP.replace("auto", "4"), 0);
    replay("tiny", &STEP.replace("64KiB", "4").replace("1MiB", "64"), 0);
    replay(
        "part",
        &format!("{STEP}\nleft_out = [{{ operation = 'x', count = 1, reason = 'y' }}]"),
        3,
    );
    run("compare auto four").prints("no real difference from auto in communication per step");
    let unlike = run("compare auto tiny").prints("replayed different steps");
    assert!(!unlike.stdout.contains("is slower"), "{unlike}");
    run("compare auto part").prints("replayed different steps").prints("is incomplete");
    run("replay step.toml --convert ./step.toml").exits(2).warns("would write over");
}

#[test]
fn tuning_undoes_a_simulated_site_setting_and_otherwise_keeps_the_defaults() {
    let (controller, files) = (Controller::start(), folder());
    let _capped = cluster(&controller, "capped", &[("NCCL_MAX_NCHANNELS", "4")]);
    let _sound = cluster(&controller, "sound", &[]);
    let tune = |name: &str, values: &str| {
        let arguments = format!("tune all-reduce --sizes 1GiB --cluster {name} {values} --output");
        controller.command(&arguments).arg(files.path().join(name)).finish().exits(0)
    };
    tune("capped", "--setting NCCL_MAX_NCHANNELS=2,8,32").prints("(simulated)");
    let written = std::fs::read_to_string(files.path().join("capped")).unwrap();
    assert!(written.lines().filter(|line| !line.starts_with('#')).eq(["NCCL_MAX_NCHANNELS=32"]));
    tune("sound", "--setting NCCL_MAX_NCHANNELS=2,8").prints("The defaults are best");
    assert!(!files.path().join("sound").exists());
    assert_eq!(controller.get("/api/v1/findings")["items"], json!([]));
}

#[test]
fn nccl_runs_layouts_uneven_exchanges_and_a_step_through_a_controller() {
    if !has_nccl() {
        return;
    }
    let (controller, files) = (Controller::start_with("up"), folder());
    let on_four = |what: &str| controller.command(&format!("{what} --devices 0,0,0,0 {ONCE}"));
    let split = format!("run {NINE} --layout tp=2,dp=2 --set dimension=dp --sizes 1MiB");
    let run = passing(&mut on_four(&split));
    assert!(run.measurements.iter().all(|own| shape(own) == [2, 2, 2] && own.has(Flag::SharedGpu)));
    passing(&mut on_four("run all-to-all-v --set tokens=256"));
    let run = passing(on_four("replay").arg(write(&files, "step.toml", STEP)));
    assert_eq!(total(&run).parts.len(), 2);
}

#[test]
fn products_run_beside_a_copy_and_a_collective_on_a_gpu() {
    if !has_nccl() {
        return;
    }
    let loaded = "run host-to-device all-gather --devices 0 --sizes 64MiB --set load=gemm --json";
    for result in passing(&mut fabricbench(loaded)).measurements {
        assert!(result.observed.number(observed::TFLOPS_ALONE).unwrap() > 1.0, "{result:?}");
        assert!((0.0..=1.0).contains(&result.observed.number(observed::COMPUTE_LOST).unwrap()));
    }
}

/// nccl-tests wrote both logs on one H200 that the ranks shared.
#[test]
fn real_logs_of_split_groups_and_uneven_exchanges_match_our_cases() {
    let (files, logs) =
        (folder(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../formats/tests/fixtures"));
    let uneven = std::fs::read_to_string(logs.join("nccl-tests-alltoallv.txt")).unwrap();
    let uneven =
        write(&files, "uneven.log", &format!("mpirun -np 3 alltoallv_perf -b 1M\n{uneven}"));
    for (log, ours, compared) in [
        (
            logs.join("nccl-tests-split.txt"),
            "all-reduce -g 4 --layout tp=2,dp=2 --set dimension=dp",
            "Of 4 cases",
        ),
        (uneven, "all-to-all-v -g 3 -d f32 --set routing=distance", "Of 2 cases"),
    ] {
        let run = format!("run {ours} --sizes 1MiB,16MiB --simulate nvlink8 --output ours.json");
        fabricbench(&run).current_dir(&files).finish().exits(0);
        fabricbench("compare ours.json")
            .arg(log)
            .current_dir(&files)
            .finish()
            .exits(0)
            .prints(compared);
    }
}

#[test]
fn tuning_one_rank_is_refused_before_anything_runs() {
    for one in ["--devices 3", "-g 1"] {
        let ended = fabricbench(&format!("tune all-reduce --simulate nvlink8 {one}")).finish();
        assert!(!ended.exits(2).warns("nothing to tune").stderr.contains("Tuning:"));
    }
}

/// The simulator must be as strict as NCCL, so both are asked the same.
#[test]
fn a_misspelt_algorithm_is_skipped_and_blames_no_host() {
    let hosts = [Some("--simulate nvlink8"), has_nccl().then_some("--devices 0,0")];
    for host in hosts.into_iter().flatten() {
        let settings = "--setting NCCL_ALGO=allreduce:ring,Rnig --set in_place=true";
        let mut command =
            fabricbench(&format!("run all-reduce --sizes 1KiB {host} {settings} {ONCE}"));
        let [right, wrong] = &command.finish().exits(3).run().measurements[..] else {
            panic!("two cases")
        };
        assert_eq!(
            (right.outcome, wrong.outcome, &wrong.fault),
            (Outcome::Ok, Outcome::Skipped, &None)
        );
        assert!(wrong.reason.as_ref().unwrap().contains("\"Rnig\""), "{wrong:?}");
    }
}

#[test]
fn a_cluster_that_lost_a_host_says_so_and_is_not_called_faster() {
    let controller = Controller::start();
    let (_east, [_west, lost]) =
        (cluster(&controller, "east", &[]), cluster(&controller, "west", &[]));
    drop(lost);
    wait_for("the loss", || (!controller.is_online("west2")).then_some(()));
    let files = folder();
    let step = write(&files, "step.toml", STEP);
    let replay = |name: &str| {
        controller.command(&format!("replay --cluster {name}")).arg(&step).finish().exits(0)
    };
    replay("east");
    replay("west").prints("Left out: west2 is offline");
    let compared = controller
        .command("compare --clusters east,west")
        .finish()
        .prints("on different numbers of ranks");
    assert!(!compared.stdout.contains("than east in communication per step"), "{compared}");
}

#[test]
fn tuning_what_the_hosts_skip_is_undecided() {
    fabricbench("tune all-reduce --simulate nvlink8 --sizes 128GiB")
        .finish()
        .exits(3)
        .prints("Undecided");
    fabricbench("tune allreduce --simulate nvlink8")
        .finish()
        .exits(2)
        .warns("did you mean `all-reduce`");
}
