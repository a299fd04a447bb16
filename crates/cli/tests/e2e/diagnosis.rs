//! `diagnose`, `accept` and `doctor`, on real links and on simulated hosts.

use std::fs;

use crate::common::*;
use crate::network::Network;

#[test]
fn names_the_one_host_behind_a_rate_limit_and_none_without_it() {
    let Some(network) = Network::of(8) else { return };
    let controller = network.controller("");
    let _agents = network.agents(&controller, "");
    let diagnose = || controller.command("diagnose --json").finish();

    let healthy = diagnose().json();
    assert_eq!(healthy["findings"], serde_json::json!([]), "{healthy:#}");

    network.limit(5, "50mbit");
    let limited = diagnose().exits(1).json();
    let findings = limited["findings"].as_array().unwrap();
    assert_eq!(findings.len(), 1, "{limited:#}");
    assert_eq!((&findings[0]["kind"], &findings[0]["host"]), (&"host".into(), &"node5".into()));
    let measured = findings[0]["measured_gbs"].as_f64().unwrap();
    assert!(measured <= 0.00625, "{limited:#}");
    assert_eq!(limited["faulty_hosts"], "node5");
}

#[test]
fn a_downgraded_link_fails_doctor_diagnose_and_accept() {
    let folder = folder();
    let at = |name: &str| folder.path().join(name).display().to_string();
    let (host, order, report) = (at("host.toml"), at("order.toml"), at("report.html"));
    fs::write(
        &host,
        "base = 'pcie4'\nfaults = [{ kind = 'pcie-link', gpu = 3, generation = 3, width = 4 }]",
    )
    .unwrap();
    fabricbench("doctor --simulate pcie4").finish().exits(0);
    fabricbench(&format!("doctor --simulate {host}"))
        .finish()
        .exits(1)
        .prints("GPU 3 has 4 of the lanes");

    let controller = Controller::start();
    let _agent = controller.agent("node1", &format!("--simulate {host}"));
    fs::write(&order, "hosts = 'node[1-2]'\ngpus = { count = 4, pcie_width = 16 }").unwrap();
    let accepted =
        controller.command(&format!("accept --expect {order} --report {report} --json")).finish();
    let accepted = accepted.exits(1).json();
    assert_eq!(accepted["failed_hosts"], "node[1-2]");
    let html = fs::read_to_string(&report).unwrap();
    assert!(html.contains("never joined") && html.contains("PCIe 3 x4 of PCIe 4 x16"));

    let id = html.split("--search ").nth(1).unwrap().split('<').next().unwrap();
    let again =
        controller.command(&format!("diagnose --search {id} --json")).finish().exits(1).json();
    assert_eq!(again["findings"], accepted["diagnosis"]["findings"]);
    assert_eq!((&again["findings"][0]["gpu"], &again["simulated"]), (&3.into(), &true.into()));
}

#[test]
fn bad_input_is_refused_before_anything_is_measured() {
    let folder = folder();
    let order = folder.path().join("order.toml").display().to_string();
    fs::write(&order, "hosts = 'a'\n[gpu]\ncount = 8").unwrap();
    let accept =
        |report: &str| fabricbench(&format!("accept --expect {order} --report {report}")).finish();
    accept("report.html").exits(2).warns("unknown field `gpu`");
    fs::write(&order, "hosts = 'a'").unwrap();
    accept(&format!("{order}/report.html")).exits(2).warns("cannot write");
    fabricbench(&format!("diagnose --rated {order}")).finish().exits(2).warns("rated speeds");
    fabricbench("diagnose missing.log").finish().exits(2).warns("no file");
}
