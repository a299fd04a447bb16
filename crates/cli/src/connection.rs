//! How to reach a controller.

use std::path::PathBuf;

use fabricbench_agent::{Trust, tls};
use fabricbench_api::Client;
use fabricbench_model::listing::Page;

use crate::arguments::parse::given;
use crate::failure::bad_input;

/// The most items that a controller gives at once.
const PAGE: u32 = 1000;

#[derive(clap::Args)]
#[command(next_help_heading = "Controller")]
pub struct Connection {
    /// The controller's address, such as https://bench.example.com:7400
    #[arg(long, global = true, env = "FABRICBENCH_CONTROLLER", value_name = "URL")]
    controller: Option<String>,
    /// A token for it. Other users can read a command line, so prefer the variable
    #[arg(long, global = true, env = "FABRICBENCH_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Trust only the certificate with this fingerprint, as the controller printed it
    #[arg(long, global = true, env = "FABRICBENCH_PIN", value_name = "sha256:HEX")]
    pin: Option<String>,
    /// Trust the certificate authorities in this PEM file, in place of the system's
    #[arg(long, global = true, env = "FABRICBENCH_CA_FILE", value_name = "FILE")]
    ca_file: Option<String>,
}

impl Connection {
    pub fn url(&self) -> Option<&str> {
        given(&self.controller)
    }

    pub fn required_url(&self) -> anyhow::Result<&str> {
        self.url().ok_or_else(|| {
            bad_input(
                "this needs a controller: give --controller URL, or set FABRICBENCH_CONTROLLER",
            )
        })
    }

    pub fn token(&self) -> Option<&str> {
        given(&self.token)
    }

    pub fn trust(&self) -> Trust {
        match (given(&self.pin), given(&self.ca_file)) {
            (Some(pin), _) => Trust::Pin(pin.to_owned()),
            (None, Some(file)) => Trust::CaFile(PathBuf::from(file)),
            (None, None) => Trust::System,
        }
    }

    /// `None` if no controller was given.
    pub fn client(&self) -> anyhow::Result<Option<Client>> {
        self.url().map(|_| self.required_client()).transpose()
    }

    pub fn required_client(&self) -> anyhow::Result<Client> {
        let url = self.required_url()?;
        let token = self.token().ok_or_else(|| {
            bad_input(format!("{url} needs a token: set FABRICBENCH_TOKEN, or give --token"))
        })?;
        Ok(match self.trust() {
            Trust::System => Client::new(url, token)?,
            trust => Client::with_tls(url, token, tls::client_config(&trust)?)?,
        })
    }
}

/// The first `count` items of a long list. `fetch` takes a cursor and the number wanted.
pub async fn first<T>(
    count: u32,
    fetch: impl AsyncFn(Option<String>, u32) -> Result<Page<T>, fabricbench_api::Error>,
) -> anyhow::Result<Vec<T>> {
    let (mut items, mut cursor) = (Vec::new(), None);
    while let missing @ 1.. = count.saturating_sub(items.len() as u32) {
        let page = fetch(cursor, missing.min(PAGE)).await?;
        items.extend(page.items);
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    Ok(items)
}
