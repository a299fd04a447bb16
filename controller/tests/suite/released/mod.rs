//! Agents are upgraded after their controller, so it must work with every released one. Each folder
//! here holds a real conversation between a release's agent and its controller. Never edit one.
//!
//! To record a release, make a folder that is named after it, with the release's `control.proto`
//! and a `launch.json` (a body for `POST /runs`) that reaches whatever is new in it. Then run:
//!
//! ```sh
//! export RECORD_BINARY=/path/to/fabricbench RECORD_RELEASE=0.3.0
//! cargo test --workspace --test suite released::record -- --ignored
//! ```
//!
//! If a type inside the release's `Task` newly denies unknown fields, add its field to [`CLOSED`].

mod record;
mod wire;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value as Json, json};

use self::wire::{Connection, Protocol, Recording};
use crate::common::{PATIENCE, Served, send};

/// Objects that may gain no field. Released agents refuse an unknown one in `sampling`, and in the
/// others a new key asks for another measurement.
const CLOSED: [&str; 4] = ["sampling", "case", "controls", "settings"];

fn releases_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/released")
}

#[tokio::test]
async fn released_agents_join_and_complete_a_run() {
    let entries = fs::read_dir(releases_folder()).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let replayed = tokio::time::timeout(PATIENCE, replay(&release)).await;
        replayed.unwrap_or_else(|_| panic!("the conversation of {release:?} stalled"));
    }
}

/// Sends the agent's bytes in their recorded order, each once the controller has said all that the
/// agent had heard by then.
async fn replay(release: &Path) {
    let protocol = Protocol::of(release);
    let mut recording = Recording::read(release);
    let served = Served::start().await;
    let api = Api { url: served.controller.url(), token: served.controller.admin_token() };
    let join_token = served.token(fabricbench_model::access::Role::Join).await;

    let answer = wire::enrol(api.url, &join_token, &recording.enrol_request).await;
    let enrolment = protocol.read("Enrolment", &answer);
    let recorded_host = protocol.read("Enrolment", &recording.enrolment)["host_id"].take();
    recording.substitute(&recorded_host, &enrolment["host_id"]);

    let mut messages = recording.messages(&protocol);
    let credential = enrolment["credential"].as_str().unwrap();
    let mut connection = Connection::open(api.url, credential, &messages[0].frames).await;
    let mut heard: BTreeMap<String, Json> = BTreeMap::new();
    let mut run = None;
    for position in 1..messages.len() {
        let recorded_run = messages[position].content["assign"]["attempt"]["run"].clone();
        if run.is_none() && !recorded_run.is_null() {
            recording.substitute(&recorded_run, run.insert(api.launch(release).await));
            messages = recording.messages(&protocol);
        }
        let message = &messages[position];
        if message.from_agent {
            connection.send(&message.frames);
        } else if let Some(subject) = subject(&message.content) {
            while !heard.contains_key(&subject) {
                let now = connection.receive(&protocol).await;
                let Some(subject) = self::subject(&now) else { continue };
                let was_recorded = |old: &wire::Message| {
                    !old.from_agent && self::subject(&old.content).as_ref() == Some(&subject)
                };
                assert!(messages.iter().any(was_recorded), "the release was never sent {now}");
                heard.insert(subject, now);
            }
            assert_keeps(&message.content, &heard[&subject], &CLOSED, &subject);
        }
    }

    let stored = api.ended_run(&run.expect("the recording holds a run")).await;
    assert_eq!(stored["state"], "complete");
    let inventory = &messages[0].content["hello"]["inventory_json"];
    assert_keeps(inventory, &stored["hosts"][0]["inventory"], &[], "inventory");
    let results = messages.iter().filter_map(|message| message.content.get("measured"));
    assert_eq!(results.clone().count(), stored["measurements"].as_array().unwrap().len());
    assert!(results.clone().any(|result| result["measurement_json"]["time_us"].is_f64()));
    for result in results {
        let index = result["index"].as_u64().unwrap() as usize;
        let mut recorded = result["measurement_json"].clone();
        // A step's total has no samples of its own.
        if recorded["outcome"] == "ok" && recorded["benchmark"] != "replay" {
            recorded["samples_us"] = result["samples_us"].clone();
        }
        assert_keeps(&recorded, &stored["measurements"][index], &[], &format!("result {index}"));
    }
}

/// What a message to the agent is about, which its repeats share. `None` for those that the release
/// passes over: pulses, and kinds that it does not know.
fn subject(message: &Json) -> Option<String> {
    let (kind, body) = message.as_object()?.iter().find(|(kind, _)| *kind != "pulse")?;
    let attempt = body.get("attempt").unwrap_or(body);
    let parts = [&attempt["task"], &attempt["number"], &body["index"], &body["round"]];
    Some(format!("{kind} {}", json!(parts)))
}

/// `now` must hold every value of `then`. It may add fields, except to the objects in `closed`.
#[track_caller]
fn assert_keeps(then: &Json, now: &Json, closed: &[&str], path: &str) {
    match (then, now) {
        (Json::Object(then), Json::Object(now)) => {
            for (key, value) in then {
                let path = format!("{path}.{key}");
                let kept = now.get(key).unwrap_or_else(|| panic!("{path} is gone"));
                assert_keeps(value, kept, closed, &path);
            }
            if path.rsplit('.').next().is_some_and(|name| closed.contains(&name)) {
                let added = now.keys().find(|key| !then.contains_key(*key));
                assert_eq!(added, None, "{path} has a field that the release does not know");
            }
        }
        (Json::Array(then), Json::Array(now)) if then.len() == now.len() => {
            for (at, (then, now)) in then.iter().zip(now).enumerate() {
                assert_keeps(then, now, closed, &format!("{path}[{at}]"));
            }
        }
        _ => assert_eq!(then, now, "{path} has changed"),
    }
}

/// The HTTP API of a controller of any release, as untyped JSON.
struct Api<'a> {
    url: &'a str,
    token: &'a str,
}

impl Api<'_> {
    fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        let http = crate::common::http().build().unwrap();
        http.request(method, format!("{}/api/v1{path}", self.url)).bearer_auth(self.token)
    }

    async fn get(&self, path: &str) -> Json {
        let response = send(self.request(reqwest::Method::GET, path)).await;
        response.error_for_status().unwrap().json().await.unwrap()
    }

    /// Waits until the host is online, and returns the id of the run.
    async fn launch(&self, release: &Path) -> Json {
        while self.get("/agents").await["items"][0]["online"] != true {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let launch: Json =
            serde_json::from_slice(&fs::read(release.join("launch.json")).unwrap()).unwrap();
        let response = send(self.request(reqwest::Method::POST, "/runs").json(&launch)).await;
        let mut answer: Json = response.json().await.unwrap();
        assert!(answer["id"].is_string(), "{answer}");
        answer["id"].take()
    }

    async fn ended_run(&self, id: &Json) -> Json {
        let path = format!("/runs/{}", id.as_str().unwrap());
        self.get(&format!("{path}/status?wait_s=60")).await;
        self.get(&path).await
    }
}
