//! `up`: a controller and an agent for this machine, in one process.

use std::path::Path;

use fabricbench_agent::{Agent, Config, Trust};
use fabricbench_controller::Controller;
use fabricbench_model::Verdict;

use super::serve::announce;
use crate::arguments::{ControllerArgs, SetupArgs};
use crate::session::default_scratch;
use crate::signals::Stop;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fabricbench up
  fabricbench up --scratch /mnt/nvme --env torch=/opt/venv")]
pub struct Args {
    /// Once it is ready, print its addresses as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    controller: ControllerArgs,
    #[command(flatten)]
    setup: SetupArgs,
}

pub async fn execute(args: Args) -> anyhow::Result<Verdict> {
    let data = args.controller.store.folder()?;
    let setup = args.setup.setup_with_scratch(default_scratch())?;
    let controller = Controller::start(args.controller.config()?).await?;
    let agent = Config { setup, ..agent_config(&controller, &data.join("agent")) };
    let ended = serve_with(&controller, agent, args.json).await;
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

async fn serve_with(controller: &Controller, agent: Config, as_json: bool) -> anyhow::Result<()> {
    let agent = Agent::start(agent).await?;
    agent.joined().await?;
    let mut stop = Stop::listen()?;
    announce(controller, as_json, true)?;
    stop.requested().await;
    stop.unless_requested(agent.shutdown()).await;
    Ok(())
}
