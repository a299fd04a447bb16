//! A step's traffic, from traces in the shape that PyTorch's profiler writes for NCCL.

use std::io::Read;

use fabricbench_formats::workload::{self, EXAMPLES};
use fabricbench_model::Workload;
use serde_json::{Value, json};

use crate::gzip;

/// `elements` are those that go in and those that come out.
fn call(at: u32, name: &str, elements: [u64; 2], ranks: &[u32]) -> Value {
    json!({ "ph": "X", "cat": "cpu_op", "name": "record_param_comms", "ts": at, "dur": 1, "args": {
        "Collective name": name, "dtype": "BFloat16", "In msg nelems": elements[0],
        "Out msg nelems": elements[1], "Group size": ranks.len(), "In split size": "[]",
        "Process Group Ranks": format!("{ranks:?}"), "Process Group Description": "mesh_dp",
    }})
}

fn step(number: u32) -> Value {
    let name = format!("ProfilerStep#{number}");
    json!({ "cat": "user_annotation", "name": name, "ts": number * 100, "dur": 100 })
}

fn trace(events: &[Value]) -> String {
    json!({ "distributedInfo": { "rank": 0, "world_size": 4 }, "traceEvents": events }).to_string()
}

fn read(input: impl AsRef<[u8]>, step: Option<u64>) -> Result<Workload, String> {
    workload::read("trace", input.as_ref(), step).map_err(|error| error.to_string())
}

/// Each operation's calls, name, bytes, and the ranks and stride of its group.
fn listed(workload: &Workload) -> Vec<String> {
    Vec::from_iter(workload.operations.iter().map(|own| {
        let group = own.group.map(|group| format!(" {}x{}", group.ranks, group.stride));
        let (size, group) = (own.size.unwrap().0, group.unwrap_or_default());
        format!("{} {} {size}{group}", own.count, own.collective)
    }))
}

const ALL: &[u32] = &[0, 1, 2, 3];

#[test]
fn sizes_are_of_whole_buffers_and_groups_keep_their_shape() {
    let text = trace(&[
        call(1, "_allgather_base", [100, 200], &[0, 2]),
        call(2, "wait", [0, 0], ALL),
        call(3, "_reduce_scatter_base", [400, 100], ALL),
        call(4, "_allgather_base", [100, 200], &[0, 2]),
        call(5, "allreduce", [7, 7], &[0, 1]),
    ]);
    let workload = read(&text, None).unwrap();
    let expected = ["2 all-gather 400 2x2", "1 reduce-scatter 800", "1 all-reduce 14 2x1"];
    assert_eq!(listed(&workload), expected);
    assert_eq!(workload.operations[0].dimension.as_deref(), Some("dp"));
    assert_eq!(read(gzip(text.as_bytes()), None).unwrap(), workload);
    assert_eq!(read(toml::to_string(&workload).unwrap(), None).unwrap(), workload);
}

#[test]
fn the_usual_step_is_taken_unless_one_is_asked_for() {
    let mut events = Vec::from_iter((1..=4).map(step));
    let times = [101, 102, 103, 201, 202, 301, 302, 401];
    events.extend(times.map(|at| call(at, "allreduce", [8, 8], ALL)));
    let text = trace(&events);
    let usual = read(&text, None).unwrap();
    assert_eq!(listed(&usual), ["2 all-reduce 16"]);
    assert!(usual.notes[0].contains("step 3 of a trace that has steps 1 to 4"), "{usual:?}");
    assert_eq!(listed(&read(&text, Some(1)).unwrap()), ["3 all-reduce 16"]);
    assert_eq!((&*usual.left_out[0].operation, usual.left_out[0].count), ("what step 1 adds", 1));
    assert_eq!(read(&text, Some(3)).unwrap().left_out, []);
    assert!(read(&text, Some(9)).unwrap_err().contains("there is no step 9"));
}

#[test]
fn what_cannot_be_replayed_is_listed() {
    let workload = read(
        trace(&[
            call(1, "allreduce", [8, 8], ALL),
            call(2, "allreduce", [8, 8], &[0, 1, 3]),
            json!({ "cat": "kernel", "name": "void deep_ep::intranode::dispatch<8>", "ts": 3 }),
        ]),
        None,
    );
    let left_out = workload.unwrap().left_out;
    assert!(left_out.iter().map(|own| &own.operation).eq(["DeepEP's kernels", "all-reduce"]));
}

#[test]
fn a_kernel_belongs_to_the_step_that_launched_it() {
    let event = |category: &str, name: &str, at: u32, id: u32| json!({ "cat": category, "name": name, "ts": at, "args": { "correlation": id } });
    let events = [
        step(1),
        event("kernel", "ncclDevKernel_Generic", 101, 3),
        call(110, "allreduce", [8, 8], ALL),
        event("cuda_runtime", "cudaLaunchKernelExC", 111, 50),
        event("cuda_runtime", "cudaLaunchKernel", 120, 60),
        event("kernel", "ncclDevKernel_Generic", 300, 50),
        event("kernel", "deep_ep::combine", 310, 60),
    ];
    let left_out = read(trace(&events), None).unwrap().left_out;
    assert!(left_out.iter().map(|own| &own.operation).eq(["DeepEP's kernels"]), "{left_out:?}");
}

#[test]
fn a_useless_trace_says_how_to_record_a_good_one() {
    let only = |category: &str, name: &str| trace(&[json!({ "cat": category, "name": name })]);
    let whole = trace(&[call(1, "allreduce", [8, 8], ALL)]);
    for (text, cause) in [
        (only("cpu_op", "aten::mm"), "has no collectives"),
        (only("user_annotation", "nccl:all_reduce"), "records no sizes"),
        (only("kernel", "ncclDevKernel_AllReduce"), "only the GPU is traced"),
        (whole[..whole.len() - 2].to_owned(), "breaks off"),
        ("{}".to_owned(), "no traceEvents"),
    ] {
        let error = read(text, None).unwrap_err();
        assert!(error.contains(cause) && error.contains("record_shapes=True"), "{error}");
    }
}

#[test]
fn an_entry_without_end_is_refused_at_its_limit() {
    let endless = br#"{"traceEvents": [{"name": ""#.chain(std::io::repeat(b'a'));
    let error = workload::read("trace", endless, None).unwrap_err().to_string();
    assert!(error.contains("an entry of the trace is above the limit"), "{error}");
}

#[test]
fn a_list_refuses_a_misspelt_key() {
    let error = read(EXAMPLES[0].1.replacen("dimension =", "dimention =", 1), None).unwrap_err();
    assert!(error.contains("unknown field `dimention`"), "{error}");
}

/// PyTorch 2.11 wrote it for `benchmarks/replay_job.py`, whose layers have 32, 32, 32, 32 and 16 MiB.
#[test]
fn a_real_trace_of_fsdp_on_nccl_gives_the_models_operations() {
    let workload = read(include_bytes!("../fixtures/fsdp-nccl.json.gz"), None).unwrap();
    let mut found = listed(&workload);
    found.sort();
    let expected = [
        "1 reduce-scatter 16777216",
        "2 all-gather 16777216",
        "4 reduce-scatter 33554432",
        "8 all-gather 33554432",
    ];
    assert_eq!((found, workload.left_out.len()), (expected.map(String::from).into(), 0));
}
