//! One controller process and many agents of 8 simulated GPUs. The agents are the real ones, each
//! on a TLS connection of its own, but they share this process and their workers measure nothing.
//!
//! `cargo bench -p fabricbench --bench fleet -- [--postgres /usr/lib/postgresql/15/bin]`

#[path = "../../tests/common/mod.rs"]
mod common;
#[allow(dead_code, reason = "this benchmark kills no database")]
#[path = "../../tests/storm/postgres.rs"]
mod postgres;
mod workers;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use common::{ADMIN_TOKEN, Controller};
use fabricbench_agent::{Agent, Config, Trust, WorkerCommand, tls};
use fabricbench_api::Client;
use fabricbench_model::worker::{HostSetup, Survey};
use fabricbench_model::{Bytes, RunId, RunState, Spec, Tags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{mpsc, watch};

/// Four sizes on each of eight GPUs.
const CASES_A_HOST: usize = 32;
const PREVIEW: &str = "/launch?benchmarks=host-to-device&sizes=1M,4M,16M,64M";

#[derive(Parser)]
struct Args {
    #[arg(long, value_delimiter = ',', default_value = "100,256,512,1024")]
    agents: Vec<usize>,
    /// The folder of `initdb` and `postgres`, with which to run a server in place of SQLite
    #[arg(long, value_name = "DIR")]
    postgres: Option<PathBuf>,
    #[arg(long, hide = true)]
    bench: bool,
}

struct Fleet {
    agents: Vec<Agent>,
    controller: Controller,
    client: Client,
    starts: mpsc::UnboundedReceiver<Instant>,
    allowed: watch::Sender<usize>,
    browser: reqwest::Client,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let program = common::binary().into();
    let worker = WorkerCommand { program: Some(program), ..WorkerCommand::default() };
    let setup = HostSetup { simulate: Some("nvlink8".to_owned()), ..HostSetup::default() };
    let survey = Arc::new(fabricbench_agent::survey(&worker, "node", &setup).await?);

    println!(
        "| Agents | All enrolled | All started | Results a second | All back | Peak memory \
         | Launch preview | Live page | Its refresh | Peak memory with those |\n|{}",
        " --- |".repeat(10)
    );
    for count in args.agents {
        let postgres = args.postgres.as_deref().map(postgres::Postgres::create);
        let database = postgres.iter().map(|postgres| format!("--database {}", postgres.url()));
        let controller =
            Controller::start_with(&format!("serve --tls {}", database.collect::<String>()));
        println!("| {count} | {} |", measure(controller, count, &survey).await?);
    }
    Ok(())
}

async fn measure(controller: Controller, count: usize, survey: &Arc<Survey>) -> Result<String> {
    let start = Instant::now();
    let mut fleet = Fleet::join(controller, count, survey).await?;
    let enrolled = start.elapsed();

    let (run, started) = fleet.launch().await?;
    let start = Instant::now();
    let rate = f64::from(fleet.complete(&run).await?) / start.elapsed().as_secs_f64();

    let (run, _) = fleet.launch().await?;
    let peak_before = fleet.peak_memory()?;
    let back = fleet.restart(&run).await?;
    fleet.complete(&run).await?;
    // The review that follows a run counts too.
    fleet.page(&format!("/api/v1/runs/{run}/findings")).await?;
    let peak = peak_before.max(fleet.peak_memory()?).0 / 1_000_000;

    let (preview, [live, refresh]) = (fleet.page(PREVIEW).await?, fleet.live_page().await?);
    let with_pages = peak.max(fleet.peak_memory()?.0 / 1_000_000);
    Ok(format!(
        "{enrolled:.2?} | {started:.2?} | {rate:.0} | {back:.2?} | {peak} MB | {preview:.0?} \
         | {live:.0?} | {refresh:.0?} | {with_pages} MB"
    ))
}

impl Fleet {
    async fn join(controller: Controller, count: usize, survey: &Arc<Survey>) -> Result<Self> {
        let ready: serde_json::Value = serde_json::from_str(&controller.process.stdout())?;
        let trust = Trust::Pin(ready["pin"].as_str().context("no pin")?.to_owned());
        let client = Client::with_tls(&controller.url, ADMIN_TOKEN, tls::client_config(&trust)?)?;
        let browser = reqwest::Client::builder().use_preconfigured_tls(tls::client_config(&trust)?);
        let browser = browser.no_proxy().build()?;
        let ((started, starts), allowed) = (mpsc::unbounded_channel(), watch::Sender::new(0));
        let mut agents = Vec::new();
        for name in (0..count).map(|number| format!("node{number:04}")) {
            let config = Config {
                token: Some(ADMIN_TOKEN.to_owned()),
                name: Some(name.clone()),
                trust: trust.clone(),
                ..Config::new(&controller.url)
            };
            let (survey, starts, allowed) = (survey.clone(), started.clone(), allowed.subscribe());
            let workers = Arc::new(workers::StandIn { name, survey, starts, allowed });
            agents.push(Agent::start_with(config, workers).await?);
        }
        for agent in &agents {
            agent.joined().await?;
        }
        Ok(Self { agents, controller, client, starts, allowed, browser })
    }

    /// Gives the time from the request until the last worker started.
    async fn launch(&mut self) -> Result<(RunId, Duration)> {
        let mut spec = Spec { benchmarks: vec!["host-to-device".to_owned()], ..Spec::default() };
        spec.options.sizes = [1, 4, 16, 64].map(Bytes::mib).into();
        self.allowed.send_replace(0);
        let launched = Instant::now();
        let run = self.client.launch(&spec, &Tags::default()).await?.info.id;
        let mut last = launched;
        for _ in &self.agents {
            last = last.max(self.starts.recv().await.context("the agents are gone")?);
        }
        Ok((run, last - launched))
    }

    /// Lets the workers report, and gives the number of results.
    async fn complete(&self, run: &RunId) -> Result<u32> {
        self.allowed.send_replace(CASES_A_HOST);
        loop {
            let summary = self.client.status(run, Duration::from_secs(30)).await?.summary;
            if summary.info.state.has_ended() {
                ensure!(summary.info.state == RunState::Complete, "{:?}", summary.info.reason);
                ensure!(
                    Some(summary.outcomes.ok) == summary.info.planned_cases,
                    "results are missing"
                );
                ensure!(self.starts.is_empty(), "a host started a second worker");
                return Ok(summary.outcomes.ok);
            }
        }
    }

    /// Kills the controller in mid-run. Gives the time until every host is back in that run.
    async fn restart(&mut self, run: &RunId) -> Result<Duration> {
        let killed = Instant::now();
        self.controller.restart();
        loop {
            let progress = self.client.status(run, Duration::ZERO).await?.progress;
            if progress.context("the run ended")?.hosts.iter().all(|host| host.online) {
                return Ok(killed.elapsed());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn page(&self, path: &str) -> Result<Duration> {
        let asked = Instant::now();
        let request = self.browser.get(format!("{}{path}", self.controller.url));
        request.bearer_auth(ADMIN_TOKEN).send().await?.error_for_status()?.bytes().await?;
        Ok(asked.elapsed())
    }

    /// A first view near a run's end, and the slowest of three refreshes, each after a new result
    /// from every host.
    async fn live_page(&mut self) -> Result<[Duration; 2]> {
        let ((run, _), mut times) = (self.launch().await?, Vec::new());
        for cases in CASES_A_HOST - 4..CASES_A_HOST {
            self.allowed.send_replace(cases);
            let expected = (cases * self.agents.len()) as u32;
            while self.client.status(&run, Duration::from_millis(50)).await?.summary.outcomes.ok
                < expected
            {}
            times.push(self.page(&format!("/runs/{run}")).await?);
        }
        self.complete(&run).await?;
        Ok([times[0], times[1..].iter().copied().max().unwrap_or_default()])
    }

    fn peak_memory(&self) -> Result<Bytes> {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.controller.process.id()))?;
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(Bytes::kib(peak.context("the kernel does not tell")?.parse()?))
    }
}
