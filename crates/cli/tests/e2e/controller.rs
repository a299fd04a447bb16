//! `up`, `serve` and `agent`, and the commands that talk to them.

use std::net::TcpListener;

use fabricbench_model::{Micros, Outcome, RunState};

use crate::common::{Controller, Finish, SMALL_COPY, fabricbench, folder, wait_for};
use crate::files::{document, history, save};

const ENDLESS: &str = "run host-copy --sizes 8KiB --threads 1 --duration 10m --detach";

#[test]
fn up_measures_this_machine_and_keeps_the_run_across_a_kill() {
    let mut up = Controller::start_with("up");
    assert!(up.sign_in.starts_with(&up.url));
    let run = up.command(SMALL_COPY).arg("--json").finish().exits(0).run();
    assert_eq!(run.measurements[0].outcome, Outcome::Ok);

    up.restart();
    let id = run.info.id.as_str();
    assert_eq!(up.command("export").arg(id).finish().exits(0).run(), run);
    up.command("runs list --benchmark host-copy").finish().exits(0).prints(id);
    let again = up.command(SMALL_COPY).arg("--json").finish().exits(0).run();
    assert_eq!(again.hosts[0].id, run.hosts[0].id);
    up.command("compare").args([id, again.info.id.as_str()]).finish().exits(0).prints("host-copy");

    up.process.signal("TERM");
    up.process.wait().exits(0);
}

#[test]
fn up_speaks_tls_with_a_certificate_of_its_own() {
    let up = Controller::start_with("up --tls");
    let ready: serde_json::Value = serde_json::from_str(&up.process.stdout()).unwrap();
    up.command(SMALL_COPY).finish().exits(4).warns("certificate");
    up.command(SMALL_COPY).env("FABRICBENCH_PIN", ready["pin"].as_str().unwrap()).finish().exits(0);
    fabricbench("up --tls-cert a.pem --tls-key b.pem").finish().exits(2).warns("`serve`");
}

#[test]
fn hosts_are_chosen_paused_and_retired() {
    let controller = Controller::start();
    let _first = controller.agent("node1", "--cluster lab --label rack=a");
    let mut second = controller.agent("node2", "--cluster lab");
    let hosts = |options: &str| -> Vec<String> {
        let command = format!("{SMALL_COPY} --json {options}");
        let run = controller.command(&command).finish().exits(0).run();
        run.hosts.into_iter().map(|host| host.name).collect()
    };
    assert_eq!(hosts("--cluster lab"), ["node1", "node2"]);
    assert_eq!(hosts("--host-label rack=a"), ["node1"]);
    controller.command(SMALL_COPY).arg("--dry-run").finish().exits(0).prints("2 cases on 2 hosts");

    controller.command("list tcp-stream").finish().exits(0).prints("Runs here: yes");

    controller.command("hosts pause node[2-3]").finish().exits(2).warns("node3");
    controller.command("hosts pause node1 --reason fan").finish().exits(0).prints("paused (fan)");
    assert_eq!(hosts(""), ["node2"]);
    let on = |hosts: &str| controller.command(&format!("{SMALL_COPY} --hosts {hosts}")).finish();
    on("node[1-2]").exits(0).prints("Left out: node1 is paused (fan).");
    on("node[1-2] --dry-run").exits(0).prints("Left out: node1 is paused (fan).");
    on("node1").exits(2).warns("--include-paused");
    assert_eq!(hosts("--hosts node1 --include-paused"), ["node1"]);
    controller.command("hosts resume node1").finish().exits(0);
    controller.command("hosts move node1 spare").finish().exits(0).prints("spare");
    controller.command("hosts rename node1 old1").finish().exits(0);
    assert_eq!(hosts("--cluster spare"), ["old1"]);

    second.process.signal("TERM");
    second.process.wait().exits(0);
    controller.command("hosts retire node2").finish().exits(0);
    controller.command("hosts list").finish().exits(0).prints("retired");
}

#[test]
fn a_detached_run_is_cancelled_followed_and_deleted() {
    let up = Controller::start_with("up");
    let id = up.command(ENDLESS).finish().exits(0).stdout.trim().to_owned();
    wait_for("the run to start", || (up.run(&id).info.state == RunState::Running).then_some(()));
    up.command(SMALL_COPY).args(["--queue-timeout", "1s"]).finish().exits(3);
    up.command("runs cancel").arg(&id).finish().exits(0).prints("cancelled");
    let run = up.command("runs wait --json").arg(&id).finish().exits(3).run();
    assert_eq!(run.info.state, RunState::Cancelled);
    up.command("runs delete").arg(&id).finish().exits(0);
    up.command("show").arg(&id).finish().exits(2);
    up.command("audit").finish().exits(0).prints(&id);
}

#[test]
fn a_saved_sweep_is_launched_by_its_name() {
    let (up, folder) = (Controller::start_with("up"), folder());
    let spec = folder.path().join("spec.toml");
    up.command(SMALL_COPY).args(["--dry-run", "--save-spec"]).arg(&spec).finish().exits(0);
    let mut save = up.command("sweeps save weekly --label k=v --spec");
    save.arg(&spec).args(["--schedule", "sun 02:30"]).finish().exits(0).prints("sun 02:30");
    let id = up.command("sweeps launch weekly").finish().exits(0).stdout.trim().to_owned();
    let run = up.command("runs wait --json").arg(&id).finish().exits(0).run();
    assert_eq!((run.measurements.len(), &*run.info.tags.labels["k"]), (1, "v"));
    up.command("sweeps list").finish().exits(0).prints(&id);
    up.command("sweeps delete weekly").finish().exits(0);
    up.command("sweeps launch weekly").finish().exits(2);
}

#[test]
fn a_token_does_what_its_role_allows_until_it_is_revoked() {
    let (controller, folder) = (Controller::start(), folder());
    let path = save(folder.path(), &document("a", 10.0));
    let made = controller.command("tokens create reader --role viewer --expires 1h").finish();
    let secret = made.exits(0).stdout.trim().to_owned();
    let as_reader = |arguments: &str| {
        let mut command = controller.command(arguments);
        command.env("FABRICBENCH_TOKEN", &secret);
        command
    };
    as_reader("import").arg(&path).finish().exits(2);
    controller.command("import --cluster lab").arg(&path).finish().exits(0).warns("Stored");
    let listed = as_reader("runs list --cluster lab --json").finish().exits(0).json();
    assert_eq!(listed.as_array().unwrap().len(), 1);
    as_reader("agent --transient").finish().exits(2);

    let tokens = controller.command("tokens list").finish().exits(0).prints("reader");
    assert!(!tokens.stdout.contains(&secret));
    controller.command("tokens revoke reader").finish().exits(0);
    as_reader("runs list").finish().exits(2).warns("token");
    assert!(!controller.process.stderr().contains(&secret));
}

#[test]
fn the_gate_uses_stored_history_until_a_run_is_pinned_or_accepted() {
    let (controller, folder) = (Controller::start(), folder());
    for run in history() {
        controller.command("import").arg(save(folder.path(), &run)).finish().exits(0);
    }
    let gate = |id: &str, gbs| {
        controller.command("gate --json").arg(save(folder.path(), &document(id, gbs))).finish()
    };
    assert_eq!(gate("same", 10.0).exits(0).json()["baseline_kind"], "history");
    let report = gate("slow", 8.0).exits(1).json();
    let slow = report["candidate"].as_str().unwrap();
    assert_eq!(gate("slow", 8.0).exits(1).json()["candidate"], slow);
    let runs = controller.command("runs list --json").finish().exits(0).json();
    assert_eq!(runs.as_array().unwrap().len(), history().count() + 2);
    controller.command("gate --baseline day1 --noise 1%").arg(slow).finish().exits(1);

    controller.command("baselines pin").arg(slow).finish().exits(0);
    controller.command("baselines list").finish().exits(0).prints(slow);
    assert_eq!(gate("next", 8.01).exits(0).json()["baseline_kind"], "pinned");
    controller.command("baselines unpin").arg(slow).finish().exits(0);
    controller.command("baselines accept").arg(slow).finish().exits(0).prints("accepted");
    gate("after", 7.99).exits(0);
}

#[test]
fn a_loss_that_does_not_repeat_is_cleared() {
    let (up, folder) = (Controller::start_with("up --simulate pcie4"), folder());
    let measure =
        || up.command("run device-copy --sizes 1MiB --devices 0 --json").finish().exits(0).run();
    let mut dip = measure();
    for _history in 0..4 {
        dip = measure();
    }
    let measurement = &mut dip.measurements[0];
    measurement
        .set_samples(measurement.samples_us.iter().map(|time| Micros(time.0 * 1.5)).collect());
    measurement.set_bandwidth_from_size();
    dip.info.id = "dip".into();
    let path = save(folder.path(), &dip);
    up.command("gate").arg(&path).finish().exits(1);
    let report = up.command("gate --confirm --json").arg(&path).finish().exits(0).json();
    assert_eq!(report["cases"][0]["status"], "cleared");
}

#[test]
fn a_request_cannot_name_a_path_on_an_agent() {
    let controller = Controller::start();
    for option in ["--scratch /tmp", "--env torch=/opt/venv", "--env ../venv"] {
        controller
            .command(&format!("{SMALL_COPY} {option}"))
            .finish()
            .exits(2)
            .warns("takes a name");
    }
    controller.command(SMALL_COPY).finish().exits(2).warns("no host is online");
}

#[test]
fn a_controller_that_is_gone_is_a_failure_of_the_infrastructure() {
    let mut controller = Controller::start();
    controller.process.signal("TERM");
    controller.process.wait().exits(0);
    controller.command(SMALL_COPY).finish().exits(4).warns("cannot reach");
    controller.command("runs list").env("FABRICBENCH_TOKEN", "").finish().exits(2).warns("token");
    fabricbench("runs list").finish().exits(2).warns("--controller");
}

#[test]
fn a_port_in_use_is_named() {
    let (taken, data) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder());
    let address = taken.local_addr().unwrap().to_string();
    let mut serve = fabricbench(&format!("serve --listen {address} --data"));
    serve.arg(data.path()).finish().exits(2).warns(&address);
}

#[test]
fn logs_can_be_json_lines() {
    let controller = Controller::start_with("serve --log-format json");
    let _agent = controller.agent("node1", "");
    let log = wait_for("a log line", || {
        Some(controller.process.stderr()).filter(|log| log.ends_with('\n'))
    });
    for line in log.lines() {
        let entry: serde_json::Value = serde_json::from_str(line).unwrap();
        assert!(entry["level"].is_string() && entry["message"].is_string(), "{line}");
    }
}

#[test]
fn a_larger_size_does_not_hide_a_clusters_other_sizes() {
    let controller = Controller::start();
    let _agents = ["east", "west"]
        .map(|name| controller.agent(name, &format!("--simulate nvlink8 --cluster {name}")));
    for (cluster, sizes) in [("east", "256MiB..1GiB"), ("west", "256MiB..1GiB"), ("east", "2GiB")] {
        let run = format!("run all-reduce --set in_place=true --cluster {cluster} --sizes {sizes}");
        controller.command(&run).finish().exits(0);
    }
    let compared = controller
        .command("compare --clusters east,west")
        .finish()
        .exits(0)
        .prints("Of 3 cases compared");
    assert!(!compared.stdout.contains("different sizes"), "{compared}");
}
