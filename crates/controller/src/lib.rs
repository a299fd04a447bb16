//! Coordinates runs, and serves the API, the dashboard and agents.
