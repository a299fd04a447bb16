//! The HTTP API's documents, and a client for it.
