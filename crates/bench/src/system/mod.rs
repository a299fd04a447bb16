//! Host memory, CPUs and NUMA nodes. Only Linux can bind to them; elsewhere binding does nothing.

pub mod library;
pub mod limits;
mod mapping;
pub mod numa;

pub use self::mapping::Mapping;

/// The number after `key` in a file of lines such as `MemAvailable: 123 kB`.
pub fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

/// The contents of a file in `/proc` or `/sys`, or nothing.
pub fn read(path: impl AsRef<std::path::Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}
