//! A simulated driver for a described host, with noise and planted faults. It stands beneath the
//! same harness and benchmarks as the real one, and rejects what that one would.

mod driver;
mod fabric;
mod fault;
mod host;
mod memory;
mod sensor;
#[cfg(test)]
mod tests;
mod timeline;

pub use self::driver::Driver;
pub use self::host::Host;
