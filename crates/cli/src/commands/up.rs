//! `up`: a controller and an agent for this machine, in one process.

use std::path::Path;

use fabricbench_agent::{Agent, Config, Trust};
use fabricbench_controller::Controller;
use fabricbench_model::Verdict;
use futures::future::join_all;

use super::demo;
use super::serve::announce;
use crate::arguments::{ControllerArgs, SetupArgs};
use crate::failure::bad_input;
use crate::session::default_scratch;
use crate::signals::Stop;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fabricbench up
  fabricbench up --demo
  fabricbench up --scratch /mnt/nvme --env torch=/opt/venv")]
pub struct Args {
    /// Once it is ready, print its addresses as JSON
    #[arg(long)]
    json: bool,
    /// Start simulated clusters with a history and planted faults, in place of this machine. They
    /// are kept in `demo` below the data folder, never in --database
    #[arg(long, conflicts_with_all = ["simulate", "scratch"])]
    demo: bool,
    #[command(flatten)]
    controller: ControllerArgs,
    #[command(flatten)]
    setup: SetupArgs,
}

pub async fn execute(args: Args) -> anyhow::Result<Verdict> {
    if args.controller.has_certificate() {
        // Its agent dials the listening address, which such a certificate does not name.
        return Err(bad_input(
            "`up` makes its own certificate: to use yours, start `serve` and `agent`",
        ));
    }
    let data = args.controller.store.folder()?;
    if args.demo {
        return demonstrate(&args, &data.join("demo")).await;
    }
    let setup = args.setup.setup_with_scratch(default_scratch())?;
    let controller = Controller::start(args.controller.config()?).await?;
    let agent = Config { setup, ..agent_config(&controller, &data.join("agent")) };
    let ended = serve_with(&controller, vec![agent], args.json).await;
    controller.shutdown().await;
    ended.map(|()| Verdict::Pass)
}

async fn demonstrate(args: &Args, data: &Path) -> anyhow::Result<Verdict> {
    let mut config = args.controller.config()?;
    (config.data, config.database, config.webhook) = (Some(data.to_owned()), None, None);
    let controller = Controller::start(config).await?;
    let serving = async {
        demo::seed(controller.service()).await?;
        let agents = demo::agents(&agent_config(&controller, data), data)?;
        serve_with(&controller, agents, args.json).await
    };
    let ended = serving.await;
    controller.shutdown().await;
    ended.map(|()| Verdict::Pass)
}

fn agent_config(controller: &Controller, data: &Path) -> Config {
    Config {
        token: Some(controller.admin_token().to_owned()),
        trust: controller.pin().map_or(Trust::System, |pin| Trust::Pin(pin.to_owned())),
        data: Some(data.to_owned()),
        ..Config::new(controller.url())
    }
}

async fn serve_with(
    controller: &Controller,
    configs: Vec<Config>,
    as_json: bool,
) -> anyhow::Result<()> {
    let mut agents = Vec::new();
    for config in configs {
        let agent = Agent::start(config).await?;
        agent.joined().await?;
        agents.push(agent);
    }
    let mut stop = Stop::listen()?;
    announce(controller, as_json, true)?;
    stop.requested().await;
    stop.unless_requested(join_all(agents.into_iter().map(Agent::shutdown))).await;
    Ok(())
}
