//! Reads a host's hardware, software and settings.
