//! `tokens`: who may use a controller.

use std::time::SystemTime;

use fabricbench_api::{NewToken, TokenRequest};
use fabricbench_model::Verdict;
use fabricbench_model::access::{Role, Token};
use serde_json::json;

use crate::arguments::parse;
use crate::connection::Connection;
use crate::report::minute;
use crate::terminal::{self, Table};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fabricbench tokens create nightly-ci --role runner --expires 90d
  fabricbench tokens create new-rack --role join
  fabricbench tokens revoke nightly-ci")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print the outcome as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the tokens. Their secrets are not kept
    List,
    /// Make a token, and print its secret this once
    Create {
        /// What the audit log calls its holder
        name: String,
        /// viewer reads; runner also launches and imports; admin does anything; join enrols agents
        #[arg(long)]
        role: Role,
        /// How long it lasts, such as 90d [default: a day for join, otherwise until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = parse::seconds)]
        expires: Option<u64>,
    },
    /// End a token at once
    Revoke {
        /// Its name or id
        #[arg(value_name = "NAME")]
        which: String,
    },
}

pub async fn execute(args: Args) -> anyhow::Result<Verdict> {
    let client = args.connection.required_client()?;
    match args.action {
        Action::List => {
            let tokens = client.tokens().await?;
            terminal::answer(args.json, &tokens, &table(&tokens).to_string())?;
        }
        Action::Create { name, role, expires } => {
            let request = TokenRequest { name, role, expires_in_s: expires };
            let made = client.create_token(&request).await?;
            terminal::answer(args.json, &made, &made.secret)?;
            terminal::note(&advice(&made));
        }
        Action::Revoke { which } => {
            client.revoke_token(&which).await?;
            terminal::answer(args.json, &json!({ "revoked": which }), &format!("Revoked {which}"))?;
        }
    }
    Ok(Verdict::Pass)
}

fn advice(made: &NewToken) -> String {
    let kept = format!("This secret is not shown again. The token is {}.", state(&made.token));
    match &made.enrol_command {
        Some(command) => format!("{kept} On each new host, run:\n  {command}"),
        None => kept,
    }
}

fn table(tokens: &[Token]) -> Table {
    let mut table = Table::new(&["Name", "Role", "State", "Made", "By", "Id"]);
    for token in tokens {
        let (state, made) = (state(token), minute(token.created_at));
        table.row([&token.name, token.role.as_str(), &state, &made, &token.created_by, &token.id]);
    }
    table
}

fn state(token: &Token) -> String {
    match (token.revoked_at, token.expires_at) {
        (Some(_), _) => "revoked".to_owned(),
        _ if !token.is_valid(SystemTime::now().into()) => "expired".to_owned(),
        (None, Some(expiry)) => format!("valid until {}", minute(expiry)),
        (None, None) => "valid until revoked".to_owned(),
    }
}
