//! `serve`: the controller.

use std::io::{IsTerminal, stdout};

use fabricbench_controller::Controller;
use fabricbench_model::Verdict;
use fabricbench_model::command_line::quote;
use serde_json::json;

use crate::arguments::ControllerArgs;
use crate::signals::Stop;
use crate::terminal;

#[derive(clap::Args)]
#[command(
    after_help = "The first administrator token is FABRICBENCH_ADMIN_TOKEN, or else one that is made and kept
in the data folder.

Examples:
  fabricbench serve --listen 0.0.0.0:7400 --data /var/lib/fabricbench
  fabricbench serve --database postgres://bench@db/bench --tls-cert cert.pem --tls-key key.pem"
)]
pub struct Args {
    /// Once it listens, print its addresses as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    controller: ControllerArgs,
}

pub async fn execute(args: Args) -> anyhow::Result<Verdict> {
    let controller = Controller::start(args.controller.config()?).await?;
    let mut stop = Stop::listen()?;
    // A service's output goes into a log, which is no place for a link that signs anyone in.
    announce(&controller, args.json, stdout().is_terminal())?;
    stop.requested().await;
    tracing::info!("stopping");
    stop.unless_requested(controller.shutdown()).await;
    Ok(Verdict::Pass)
}

/// Says that the controller is ready, and how to reach it.
pub fn announce(controller: &Controller, as_json: bool, with_link: bool) -> anyhow::Result<()> {
    let document = json!({
        "url": controller.url(),
        "public_url": controller.public_url(),
        "sign_in_url": controller.sign_in_link(),
        "pin": controller.pin(),
        "admin_token_file": controller.admin_token_file(),
    });
    let mut text = match with_link {
        true => format!("Open this link, which signs you in:\n\n  {}\n", controller.sign_in_link()),
        false => format!("Listening on {}\n", controller.public_url()),
    };
    let token = match controller.admin_token_file() {
        Some(file) => format!("$(cat {})", quote(&file.display().to_string())),
        None => "$FABRICBENCH_ADMIN_TOKEN".to_owned(),
    };
    text += "\nTo use it from a shell:\n\n";
    text += &format!("  export FABRICBENCH_CONTROLLER={}\n", quote(controller.public_url()));
    text += &format!("  export FABRICBENCH_TOKEN={token}\n");
    text.extend(controller.pin().map(|pin| format!("  export FABRICBENCH_PIN={pin}\n")));
    terminal::answer(as_json, &document, &text)
}
