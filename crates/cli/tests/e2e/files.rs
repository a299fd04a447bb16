//! `import`, `export`, `show`, `compare` and `gate` on files, with no controller.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use fabricbench_model::{Outcome, Run};
use serde_json::json;

use crate::common::{Finish, Process, fabricbench, folder, write};

/// A run of one copy of 1 MB at this rate.
pub fn document(id: &str, gbs: f64) -> Run {
    serde_json::from_value(json!({
        "format": 1, "id": id, "state": "complete",
        "origin": { "kind": "measured", "tool": "fabricbench" },
        "hosts": [{ "name": "node01" }],
        "measurements": [{
            "benchmark": "host-copy", "case": { "size_bytes": 1_000_000, "threads": 1 },
            "placement": { "hosts": ["node01"] },
            "outcome": "ok", "time_us": 1000.0 / gbs, "bandwidth_gbs": gbs,
        }],
    }))
    .unwrap()
}

pub fn save(folder: &Path, run: &Run) -> PathBuf {
    let path = folder.join(format!("{}.json", run.info.id));
    fs::write(&path, serde_json::to_vec(run).unwrap()).unwrap();
    path
}

/// Runs at 10 GB/s with a little noise between them.
pub fn history() -> impl Iterator<Item = Run> {
    let rates = [10.0, 10.05, 9.96, 10.02, 9.99, 10.03, 9.97, 10.01];
    rates.into_iter().zip(1..).map(|(gbs, day)| {
        let mut run = document(&format!("day{day}"), gbs);
        run.info.started_at = Some(format!("2025-03-0{day}").parse().unwrap());
        run
    })
}

fn wrong_data() -> Run {
    let mut run = document("wrong", 10.0);
    run.measurements[0] = run.measurements[0].clone().ended(Outcome::WrongData, "offset 4");
    run
}

#[test]
fn import_reads_standard_input_and_adds_tags() {
    let folder = folder();
    let input = File::open(save(folder.path(), &document("a", 10.0))).unwrap();
    let mut import = fabricbench("import - --json --cluster lab --label k=v --at 2024-05-06");
    let run = Process::spawn_reading(&mut import, input).wait().exits(0).run();
    assert_eq!(run.measurements, document("a", 10.0).measurements);
    assert_eq!(run.info.started_at, "2024-05-06".parse().ok());
    assert_eq!((run.info.tags.cluster.as_deref(), &*run.info.tags.labels["k"]), (Some("lab"), "v"));
}

#[test]
fn import_passes_whatever_the_file_reports() {
    let folder = folder();
    let path = save(folder.path(), &wrong_data());
    fabricbench("import").arg(path).finish().exits(0).prints("WRONG DATA");
}

#[test]
fn unknown_and_missing_input_is_refused() {
    let folder = folder();
    let path = folder.path().join("recipe.txt");
    fs::write(&path, "two eggs and some flour\n").unwrap();
    fabricbench("import").arg(path).finish().exits(2).warns("recipe.txt");
    fabricbench("import missing.log").finish().exits(2).warns("missing.log");
    fabricbench("export 0123abcd").finish().exits(2).warns("--controller");
}

#[test]
fn an_export_imports_again_with_nothing_lost() {
    let folder = folder();
    let mut run = document("a", 10.0);
    run.info.tags.note = Some("=1+1, \"quoted\"".into());
    let (original, csv) = (save(folder.path(), &run), folder.path().join("a.csv"));
    fabricbench("export").arg(original).arg("--output").arg(&csv).finish().exits(0);
    assert!(fs::read_to_string(&csv).unwrap().starts_with("run_id,"));
    assert_eq!(fabricbench("import --json").arg(csv).finish().exits(0).run(), run);
}

#[test]
fn text_from_a_file_cannot_steer_the_terminal() {
    let folder = folder();
    let mut run = wrong_data();
    run.hosts[0].name = "node\x1b]0;title\x07".into();
    run.measurements[0].reason = Some("\x1b[2J\u{9b}2J".into());
    run.info.caveats.push("\rPassed".into());
    let path = save(folder.path(), &run);
    for command in ["show", "import", "import --json"] {
        let ended = fabricbench(command).arg(&path).finish().exits(0).prints("2J");
        assert!(!ended.to_string().contains(|c: char| c.is_control() && c != '\n'), "{ended:?}");
    }
    let ended = fabricbench("import --\x07\u{9b}2J").finish().exits(2);
    assert!(!ended.stderr.contains(['\x07', '\u{9b}']), "{ended:?}");
}

#[test]
fn compare_gives_the_ratio_of_speeds() {
    let folder = folder();
    let paths = [document("a", 10.0), document("b", 8.0)].map(|run| save(folder.path(), &run));
    fabricbench("compare").args(&paths).finish().exits(0).prints("host-copy");
    fabricbench("compare --format markdown").args(&paths).finish().exits(0).prints("|");
    let comparison = fabricbench("compare --json").args(&paths).finish().exits(0).json();
    assert!(comparison["rows"][0].to_string().contains("0.8"), "{comparison}");
    fabricbench("compare").arg(&paths[0]).finish().exits(2);
}

#[test]
fn the_gate_ends_with_its_verdict() {
    let (past, folder) = (folder(), folder());
    let baselines: Vec<PathBuf> = history().map(|run| save(past.path(), &run)).collect();
    let gate = |run: &Run| {
        let mut gate = fabricbench("gate");
        gate.arg(save(folder.path(), run));
        gate
    };
    let against = |run: &Run, count: usize| {
        let options = baselines[..count].iter().flat_map(|path| [Path::new("--baseline"), path]);
        gate(run).args(options).finish()
    };
    against(&document("same", 10.0), 8).exits(0);
    against(&document("slow", 8.0), 8).exits(1).prints("host-copy");
    against(&wrong_data(), 8).exits(1);
    against(&document("same", 10.0), 1).exits(3);
    against(&document("same", 10.0), 0).exits(3);

    let junit = folder.path().join("gate.xml");
    let mut both = gate(&document("slow", 8.0));
    both.arg("--history").arg(past.path()).args(["--json", "--format", "junit", "--output"]);
    assert_eq!(both.arg(&junit).finish().exits(1).json()["verdict"], "finding");
    assert!(fs::read_to_string(junit).unwrap().contains("<failure"));
}

#[test]
fn floors_need_no_baseline() {
    let folder = folder();
    let floors = folder.path().join("floors.toml");
    fs::write(&floors, "[[floor]]\nbenchmark = 'host-copy'\nmin_bandwidth_gbs = 9\n").unwrap();
    for (gbs, code) in [(10.0, 0), (8.0, 1)] {
        let run = save(folder.path(), &document("a", gbs));
        fabricbench("gate").arg(run).arg("--floors").arg(&floors).finish().exits(code);
    }
}

#[test]
fn a_repeat_that_measured_nothing_confirms_nothing() {
    let files = folder();
    let host = |name: &str, rest: &str| write(&files, name, &format!("base = 'nvlink8'\n{rest}"));
    host("narrow.toml", "faults = [{ kind = 'pcie-link', gpu = 0, generation = 3, width = 4 }]");
    host("small.toml", "memory = '128MiB'");
    let in_folder = |arguments: &str| fabricbench(arguments).current_dir(&files).finish();
    for (host, name) in [("nvlink8", "before"), ("narrow.toml", "after")] {
        in_folder(&format!(
            "run host-to-device --devices 0 --sizes 256MiB --simulate {host} --output {name}"
        ))
        .exits(0);
    }
    in_folder("gate after --baseline before --confirm --simulate small.toml")
        .exits(1)
        .warns("the repeat measured nothing");
}
