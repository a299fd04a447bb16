//! Logs, on standard error.

use std::io::{IsTerminal, stderr};

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct Logging {
    /// What to log: error, warn, info or debug, or a filter such as info,sqlx=debug
    #[arg(long, global = true, env = "FABRICBENCH_LOG", value_name = "FILTER", value_parser = filter)]
    log: Option<String>,
    /// Write logs as text, or as one JSON object a line
    #[arg(long, global = true, env = "FABRICBENCH_LOG_FORMAT", value_name = "FORMAT")]
    #[arg(default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self, default_filter: &str) {
        let logs = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::new(self.log.as_deref().unwrap_or(default_filter)))
            .with_writer(stderr)
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => logs.with_ansi(stderr().is_terminal()).with_target(false).init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
    }
}

fn filter(text: &str) -> Result<String, String> {
    EnvFilter::try_new(text).map(|_| text.to_owned()).map_err(|error| error.to_string())
}
