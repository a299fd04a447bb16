//! Coordinates runs, and serves the API, the dashboard and agents.

pub mod engine;
pub mod grpc;
