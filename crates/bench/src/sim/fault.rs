//! What can be planted in a simulated host.

use fabricbench_model::Bytes;
use serde::Deserialize;

use super::host::NVLINKS;
use super::memory::{self, Piece};

/// In a path, an absent end is the host.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Fault {
    PcieLink {
        gpu: u32,
        generation: u32,
        width: u32,
    },
    NvlinksDown {
        gpu: u32,
        links: u32,
    },
    NoPeerAccess {
        gpu: u32,
    },
    SlowPath {
        from: Option<u32>,
        to: Option<u32>,
        factor: f64,
    },
    /// One byte arrives with a bit flipped.
    Corrupt {
        from: Option<u32>,
        to: Option<u32>,
        offset: u64,
    },
    /// From the offset on, each byte is the one that should lie `by` further on.
    Shift {
        from: Option<u32>,
        to: Option<u32>,
        offset: u64,
        by: u64,
    },
    /// Nothing from the offset on arrives.
    Drop {
        from: Option<u32>,
        to: Option<u32>,
        offset: u64,
    },
    /// Another process uses the GPU, once this many operations were queued.
    Busy {
        gpu: u32,
        #[serde(default)]
        after: u64,
    },
    /// A copy of this size kills the worker.
    Crash {
        size: Bytes,
    },
    /// A copy of this size never ends.
    Hang {
        size: Bytes,
    },
}

impl Fault {
    /// Whether a host with so many GPUs can have it.
    pub fn fits(&self, gpus: u32) -> bool {
        match *self {
            Self::NvlinksDown { gpu, links } => gpu < gpus && links < NVLINKS,
            Self::PcieLink { gpu, .. } | Self::NoPeerAccess { gpu } | Self::Busy { gpu, .. } => {
                gpu < gpus
            }
            Self::SlowPath { factor, .. } if !(0.001..=1.0).contains(&factor) => false,
            Self::SlowPath { from, to, .. }
            | Self::Corrupt { from, to, .. }
            | Self::Shift { from, to, .. }
            | Self::Drop { from, to, .. } => from.max(to).is_some_and(|gpu| gpu < gpus),
            Self::Crash { .. } | Self::Hang { .. } => true,
        }
    }

    /// Kills or stalls the worker, if this fault does that to a copy of this size.
    pub fn strike(&self, size: Bytes) {
        match *self {
            Self::Crash { size: at } if at == size => {
                eprintln!("simulated crash in a copy of {size}");
                std::process::abort();
            }
            Self::Hang { size: at } if at == size => loop {
                std::thread::park();
            },
            _ => {}
        }
    }

    /// What arrives of the data between these ends.
    pub fn spoil(&self, ends: (Option<u32>, Option<u32>), data: Vec<Piece>) -> Vec<Piece> {
        let before = |offset| memory::slice(&data, 0..offset);
        let after = |offset| memory::slice(&data, offset..u64::MAX);
        match *self {
            Self::Corrupt { from, to, offset } if (from, to) == ends => {
                let flipped = after(offset).first().map(|rest| Piece::literal(&[rest.byte(0) ^ 4]));
                [before(offset), Vec::from_iter(flipped), after(offset + 1)].concat()
            }
            Self::Shift { from, to, offset, by } if (from, to) == ends => {
                [before(offset), after(offset + by)].concat()
            }
            Self::Drop { from, to, offset } if (from, to) == ends => before(offset),
            _ => data,
        }
    }
}
