//! Kills the controller, its agents and Postgres at random during sweeps. It fails if an
//! acknowledged result is lost, if one is stored twice, or if a run does not end.
//!
//! `cargo bench -p fabricbench --bench kills -- [--postgres /usr/lib/postgresql/15/bin]`

#[path = "../tests/common/mod.rs"]
mod common;
#[path = "../tests/storm/mod.rs"]
mod storm;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 200)]
    kills: u32,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The folder of `initdb` and `postgres`, with which to run a server in place of SQLite
    #[arg(long, value_name = "DIR")]
    postgres: Option<PathBuf>,
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let args = Args::parse();
    let postgres = args.postgres.as_deref().map(storm::Postgres::create);
    println!("{}", storm::storm(args.kills, args.seed, postgres));
}
