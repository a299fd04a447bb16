//! What happened during a measurement. It is shown as differences and never makes another case.
//!
//! The site's library settings, such as `NCCL_IB_HCA`, stand under their own names.

use crate::{Fields, word_enum};

/// The circumstances of one measurement. What is unknown is absent.
pub type Observed = Fields;

/// A [`Timing`].
pub const TIMING: &str = "timing";
/// A [`Statistic`].
pub const STATISTIC: &str = "statistic";
/// Operations in one sample.
pub const ITERATIONS: &str = "iterations";
pub const WARMUP: &str = "warmup";
/// Present if the case's size differs from the one that was asked for.
pub const REQUESTED_SIZE_BYTES: &str = "requested_size_bytes";
/// A [`Transport`].
pub const TRANSPORT: &str = "transport";
/// Between two GPUs, a [`crate::inventory::LinkKind`].
pub const LINK: &str = "link";
/// The link's rate in one direction, as it ran.
pub const LINK_RATE_GBS: &str = "link_rate_gbs";
/// Read under load.
pub const PCIE_GENERATION: &str = "pcie_generation";
/// Read under load.
pub const PCIE_WIDTH: &str = "pcie_width";
/// Of one byte, on the idle path between two hosts.
pub const ROUND_TRIP_US: &str = "round_trip_us";
/// Present if traffic between agents never left their machine.
pub const LOOPBACK: &str = "loopback";
pub const PEER_ACCESS: &str = "peer_access";
/// Whether the driver sees the host buffer as pinned.
pub const DRIVER_PINNED: &str = "driver_pinned";
/// Whether the host buffer's pages cannot be swapped out, by the driver's doing or by `mlock`.
pub const PAGE_LOCKED: &str = "page_locked";
/// The NUMA node that the host buffer's pages were found on.
pub const MEMORY_NUMA_NODE: &str = "memory_numa_node";
/// Why the GPU slowed its clocks, separated by commas.
pub const THROTTLING: &str = "throttling";
/// Followed by a counter's name: how much that error counter grew.
pub const ERRORS_PREFIX: &str = "errors.";
pub const DRIVER_VERSION: &str = "driver_version";
pub const NCCL_VERSION: &str = "nccl_version";
pub const NVSHMEM_VERSION: &str = "nvshmem_version";
/// Of sustained traffic: the time of one operation in the slowest interval.
pub const WORST_INTERVAL_US: &str = "worst_interval_us";
/// Of sustained traffic: how many batches took many times the median.
pub const STALLS: &str = "stalls";
/// Of a graph: the time of the kernels that move rows.
pub const KERNEL_US: &str = "kernel_us";
/// That time over the whole operation's.
pub const KERNEL_SHARE: &str = "kernel_share";
/// Of a graph: the time of a plain copy of as many bytes inside the GPU.
pub const COPY_US: &str = "copy_us";

word_enum! {
    /// How time was taken. Figures from different methods are not judged against each other.
    pub enum Timing {
        /// GPU events around a batch that was queued behind a gate.
        GatedEvents = "gated-events",
        /// GPU events around a batch, with launch cost inside.
        Events = "events",
        HostClock = "host-clock",
    }
}

word_enum! {
    /// What `time_us` is of the samples.
    pub enum Statistic {
        Median = "median",
        Mean = "mean",
        Minimum = "minimum",
        Maximum = "maximum",
    }
}

word_enum! {
    /// The route that the data really took.
    pub enum Transport {
        Nvlink = "nvlink",
        Pcie = "pcie",
        /// Through host memory.
        Staged = "staged",
        SharedMemory = "shared-memory",
        InfinibandGpudirect = "infiniband-gpudirect",
        Infiniband = "infiniband",
        RoceGpudirect = "roce-gpudirect",
        Roce = "roce",
        /// A network plugin, such as EFA's.
        Plugin = "plugin",
        Sockets = "sockets",
        Unknown = "unknown",
    }
}
