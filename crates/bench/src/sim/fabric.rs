//! Which parts of a simulated host a copy passes through, and how fast each is.

use super::fault::Fault;
use super::host::Host;

/// What is left of a link's rate after packet overhead.
const PCIE_EFFICIENCY: f64 = 0.87;
const NVLINK_EFFICIENCY: f64 = 0.85;
/// A PCIe link that carries both directions loses some rate to acknowledgements.
const DUPLEX_EFFICIENCY: f64 = 0.9;
/// The driver's one thread copies pageable memory through a pinned buffer.
const PAGEABLE_GBS: f64 = 9.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Gpu(u32),
    Host { node: u32, pinned: bool },
}

impl End {
    pub fn gpu(self) -> Option<u32> {
        if let Self::Gpu(gpu) = self { Some(gpu) } else { None }
    }
}

/// Something that concurrent copies share equally.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    GpuMemory(u32),
    Pcie { gpu: u32, inward: bool },
    PcieBothWays(u32),
    Nvlink { gpu: u32, inward: bool },
    SocketMemory(u32),
    SocketLink { from: u32 },
    Staging,
    Path(Option<u32>, Option<u32>),
}

/// Resources with their rates in GB/s.
pub type Path = Vec<(Resource, f64)>;

impl Host {
    pub fn path(&self, from: End, to: End, direct: bool) -> Path {
        let mut path = match (from, to) {
            (End::Gpu(a), End::Gpu(b)) if a == b => vec![(Resource::GpuMemory(a), self.memory_gbs)],
            (End::Gpu(a), End::Gpu(b)) if direct && self.nvlink_gbs.is_some() => {
                [(a, false), (b, true)]
                    .map(|(gpu, inward)| {
                        (Resource::Nvlink { gpu, inward }, self.peer_rate(gpu) * NVLINK_EFFICIENCY)
                    })
                    .into()
            }
            _ => {
                [self.leg(from, false), self.leg(to, true), self.between_sockets(from, to)].concat()
            }
        };
        if from.gpu().zip(to.gpu()).is_some_and(|(a, b)| a != b && !direct) {
            let slowest = path.iter().map(|(_, rate)| *rate).fold(f64::INFINITY, f64::min);
            path.push((Resource::Staging, 0.7 * slowest));
        }
        for fault in &self.faults {
            if let Fault::SlowPath { from: a, to: b, factor } = *fault
                && (a, b) == (from.gpu(), to.gpu())
            {
                let slowest = path.iter().map(|(_, rate)| *rate).fold(f64::INFINITY, f64::min);
                path.push((Resource::Path(a, b), factor * slowest));
            }
        }
        path
    }

    fn leg(&self, end: End, inward: bool) -> Path {
        match end {
            End::Gpu(gpu) => {
                let rate = self.pcie_of(gpu).rate().unwrap_or_default().0 * PCIE_EFFICIENCY;
                let both = (Resource::PcieBothWays(gpu), 2.0 * DUPLEX_EFFICIENCY * rate);
                vec![(Resource::Pcie { gpu, inward }, rate), both]
            }
            End::Host { node, pinned } => {
                let memory = (Resource::SocketMemory(node), self.socket_memory_gbs);
                [memory]
                    .into_iter()
                    .chain((!pinned).then_some((Resource::Staging, PAGEABLE_GBS)))
                    .collect()
            }
        }
    }

    fn between_sockets(&self, from: End, to: End) -> Path {
        let [from, to] = [from, to].map(|end| match end {
            End::Gpu(gpu) => self.node_of(gpu),
            End::Host { node, .. } => node,
        });
        Vec::from_iter(
            (from != to).then_some((Resource::SocketLink { from }, self.socket_link_gbs)),
        )
    }

    /// One dependent load, in microseconds.
    pub fn latency(&self, reader: u32, memory: End, cached: bool) -> f64 {
        let far = 0.15 * self.between_sockets(End::Gpu(reader), memory).len() as f64;
        let own = if cached { 0.15 } else { 0.35 };
        match memory {
            End::Gpu(owner) if owner == reader => own,
            End::Gpu(_) if self.nvlink_gbs.is_some() => own + 0.55,
            End::Gpu(_) => own + 0.9 + far,
            End::Host { .. } => 0.85 + far,
        }
    }
}
