//! The dashboard, in a real browser and as plain HTTP.

mod browser;
mod journeys;
mod pages;

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::Controller;

/// A run document in which `GPU 0` of each host copies at `rate` GB/s, at three sizes.
fn document(hosts: &[String], rate: f64) -> Value {
    let measurement = |host: &String, size: u64| {
        let time = size as f64 / rate / 1e3;
        json!({
            "benchmark": "host-to-device", "case": { "size_bytes": size }, "outcome": "ok",
            "placement": { "hosts": [host], "gpus": [{ "host": host, "index": 0 }] },
            "time_us": time, "bandwidth_gbs": rate, "samples_us": [time * 0.999, time, time * 1.001],
        })
    };
    let sizes = [1 << 26, 1 << 28, 1 << 30];
    json!({
        "format": 1, "state": "complete", "origin": { "kind": "imported", "tool": "script" },
        "hosts": Vec::from_iter(hosts.iter().map(|host| json!({ "name": host }))),
        "measurements": Vec::from_iter(hosts.iter().flat_map(|host| sizes.map(|size| measurement(host, size)))),
    })
}

fn import(controller: &Controller, document: &Value) -> String {
    let (status, body) = controller.request("POST", "/api/v1/imports", &document.to_string());
    assert_eq!(status, 201, "{body}");
    serde_json::from_str::<Value>(&body).unwrap()["id"].as_str().unwrap().to_owned()
}

fn hosts(prefix: &str, count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("{prefix}{number:04}")).collect()
}

fn write(folder: &TempDir, name: &str, text: &str) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    path
}

/// The arguments of `up` on a simulated host with one planted fault.
fn up_with_fault(folder: &TempDir, fault: &str) -> String {
    let host = write(folder, "host.toml", &format!("base = 'pcie4'\nfaults = [{fault}]"));
    format!("up --simulate {}", host.display())
}
