//! The short, seeded form of the `kills` benchmark.
#![cfg(target_os = "linux")]

use fabricbench_testkit::postgres_programs;

use crate::storm::{Postgres, storm};

#[test]
fn nothing_is_lost_on_sqlite() {
    assert_eq!(storm(8, 1, None).kills.len(), 2, "both kinds of victim are hit");
}

#[test]
fn nothing_is_lost_on_postgres() {
    let Some(programs) = postgres_programs() else { return };
    assert_eq!(storm(8, 1, Some(Postgres::create(&programs))).kills.len(), 3, "every kind is hit");
}
