//! The short, seeded form of the `kills` benchmark.
#![cfg(target_os = "linux")]

#[path = "../storm/mod.rs"]
mod storm;

use std::path::PathBuf;

use storm::{Postgres, storm};

/// On `PATH`, or where Debian keeps them.
fn postgres_programs() -> Option<PathBuf> {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders =
        std::env::split_paths(&path).chain(versions.map(|one| one.path().join("bin")));
    fabricbench_testkit::need("initdb", folders.find(|folder| folder.join("initdb").is_file()))
}

#[test]
fn nothing_is_lost_on_sqlite() {
    assert_eq!(storm(8, 1, None).kills.len(), 2, "both kinds of victim are hit");
}

#[test]
fn nothing_is_lost_on_postgres() {
    let Some(programs) = postgres_programs() else { return };
    assert_eq!(storm(8, 1, Some(Postgres::create(&programs))).kills.len(), 3, "every kind is hit");
}
