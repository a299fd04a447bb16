//! Joins a controller and supervises the workers of one host.
