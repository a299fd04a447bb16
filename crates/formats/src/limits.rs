//! The bounds on what is read. Input above one is refused as soon as that shows.

use fabricbench_model::Bytes;

/// One input, as stored and again after decompression.
pub const INPUT: Bytes = Bytes::mib(256);
/// Levels of arrays and objects in JSON.
pub const NESTING: usize = 32;
/// Files in one import.
pub const FILES: usize = 20_000;
/// Levels of folders below one that is imported.
pub const FOLDER_DEPTH: usize = 16;
/// Rows in an edge list.
pub const EDGES: usize = 1 << 22;
