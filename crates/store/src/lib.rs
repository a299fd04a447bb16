//! Keeps runs, hosts and tokens in SQLite or Postgres.
