//! What earlier builds stored must open whole. Each folder here holds a backup of a small simulated
//! cluster, what its controller answered, by route, and the spec of its sweep. Never edit one.
//! Make a new one with the tests' `ADMIN_TOKEN`, and take its answers from the restored backup.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use serde_json::{Map, Value};

use crate::common::{Controller, Finish, fabricbench, folder, wait_for};

fn kept() -> impl Iterator<Item = PathBuf> {
    let here = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/stored");
    let entries = fs::read_dir(here).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    folders.into_iter()
}

fn answers(kept: &Path) -> Map<String, Value> {
    serde_json::from_slice(&fs::read(kept.join("answers.json")).unwrap()).unwrap()
}

/// Where `now` first lacks or changes a value of `then`. It may add fields, and items to a page.
fn first_loss(then: &Value, now: &Value, path: &str) -> Option<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => then
            .iter()
            .find_map(|(key, value)| first_loss(value, &now[key], &format!("{path}.{key}"))),
        (Value::Array(then), Value::Array(now)) if path.ends_with(".items") => then
            .iter()
            .find(|old| now.iter().all(|new| first_loss(old, new, "").is_some()))
            .map(|old| format!("{path} lacks {old}")),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            let mut pairs = then.iter().zip(now).enumerate();
            pairs.find_map(|(at, (old, new))| first_loss(old, new, &format!("{path}[{at}]")))
        }
        _ => (then != now).then(|| format!("{path} was {then} and is {now}")),
    }
}

/// `options` choose the database.
fn restores(kept: &Path, options: &str) {
    let data = folder();
    let backup = data.path().join("backup.db");
    let mut packed = GzDecoder::new(File::open(kept.join("backup.db.gz")).unwrap());
    std::io::copy(&mut packed, &mut File::create(&backup).unwrap()).unwrap();
    let mut restore = fabricbench(&format!("restore {options} --data"));
    restore.arg(data.path()).arg(&backup).finish().exits(0);

    let controller = Controller::start_in(data, &format!("serve {options}"));
    // A backup holds no summaries, and a host is untested until the controller has made them.
    let health = || controller.get("/api/v1/agents")["items"][0]["health"].take();
    wait_for("the summaries", || (health() != "untested").then_some(()));
    for (route, then) in answers(kept) {
        assert_eq!(first_loss(&then, &controller.get(&route), &route), None, "{kept:?}");
    }
    // Each host has its history, under its agent's id if it has an agent.
    let agents = controller.get("/api/v1/agents")["items"].take();
    for (route, run) in answers(kept).iter().filter(|(route, _)| route.starts_with("/api/v1/runs/"))
    {
        let (host, cluster) =
            (run["hosts"][0]["name"].as_str().unwrap(), run["cluster"].as_str().unwrap());
        let agent = agents.as_array().unwrap().iter().find(|agent| agent["name"] == host);
        let id = agent.map_or(format!("{cluster}/{host}").into(), |agent| agent["id"].clone());
        let benchmark = run["measurements"][0]["benchmark"].as_str().unwrap();
        let history = controller.get(&format!("/api/v1/history?benchmark={benchmark}&host={host}"));
        assert_eq!((&history[0]["host_id"], &history[0]["points"][0]["run"]), (&id, &run["id"]));
        assert!(controller.get(route)["meanings"][benchmark].is_array(), "{route}");
        let page = || controller.request("GET", &format!("/fleet/{host}"), "").1;
        wait_for("the host's results", || page().contains("Latest results").then_some(()));
    }
}

#[test]
fn backups_restore_to_sqlite() {
    kept().for_each(|kept| restores(&kept, ""));
}

#[cfg(target_os = "linux")]
#[test]
fn backups_restore_to_postgres() {
    let Some(programs) = fabricbench_testkit::postgres_programs() else { return };
    for kept in kept() {
        let postgres = crate::storm::Postgres::create(&programs);
        restores(&kept, &format!("--database {}", postgres.url()));
    }
}

#[test]
fn run_documents_and_specs_are_read() {
    for kept in kept() {
        let mut runs = answers(&kept);
        runs.retain(|route, _| route.starts_with("/api/v1/runs/"));
        assert!(!runs.is_empty(), "{kept:?}");
        for (route, then) in runs {
            let scratch = folder();
            let file = scratch.path().join("run.json");
            fs::write(&file, then.to_string()).unwrap();
            let now = fabricbench("export --json").arg(&file).finish().exits(0).json();
            assert_eq!(first_loss(&then, &now, &route), None, "{kept:?}");
        }
        let mut plan = fabricbench("run --dry-run --simulate pcie4 --spec");
        plan.arg(kept.join("spec.toml")).finish().exits(0).prints("peer-pattern");
    }
}
