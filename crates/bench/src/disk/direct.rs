//! The disk's own rate: passes over a file that bypass the page cache.

use std::time::Instant;

use fabricbench_model::{Flag, Measurement, Micros, Sampling};

use super::pipeline::{Layout, Pass};
use super::queue::Queue;
use super::scratch::ScratchFile;
use super::stage::Stage;
use super::{Disk, PACE};
use crate::error::Result;
use crate::harness::{self, Batch, Pace, Probe};
use crate::pattern::Pattern;
use crate::session::Session;
use crate::system;

pub struct Direct<'a, S> {
    file: &'a ScratchFile,
    layout: Layout,
    queue: Box<dyn Queue>,
    stage: S,
    pattern: Pattern,
}

/// One of the counters in `/proc/self/io`.
pub fn io_counter(name: &str) -> Option<u64> {
    system::field(&system::read("/proc/self/io"), name)
}

impl<'a, S: Stage> Direct<'a, S> {
    pub fn new(
        file: &'a ScratchFile,
        layout: Layout,
        queue: Box<dyn Queue>,
        mut stage: S,
    ) -> Result<Self> {
        let pattern = Pattern::fresh();
        match layout.direction {
            Disk::Read => file.fill(pattern)?,
            // Written once beforehand too, so that no timed pass allocates blocks.
            Disk::Write => stage.fill(pattern).and_then(|()| file.fill(pattern.poison()))?,
        }
        file.ensure_uncached()?;
        Ok(Self { file, layout, queue, stage, pattern })
    }

    pub fn measure(
        mut self,
        session: &Session,
        sampling: Sampling,
        result: &mut Measurement,
    ) -> Result<()> {
        let before = io_counter("read_bytes:");
        harness::measure(session, &mut self, sampling, result)?;
        self.file.ensure_uncached()?;
        // A file system with a cache of its own, as ZFS has, may serve reads with no I/O at all.
        let fetched = before.zip(io_counter("read_bytes:")).map(|(before, after)| after - before);
        let least = self.layout.size.0 * result.samples_us.len() as u64 / 2;
        if self.layout.direction == Disk::Read && fetched.is_some_and(|fetched| fetched < least) {
            result.flags.insert(Flag::Cached);
        }
        Ok(())
    }
}

impl<S: Stage> Probe for Direct<'_, S> {
    fn pace(&self) -> Pace {
        PACE
    }

    fn run(&mut self, iterations: u32) -> Result<Batch> {
        let (file, layout, start) = (self.file, self.layout, Instant::now());
        for _ in 0..iterations {
            Pass { file, layout, queue: &mut *self.queue, stage: &mut self.stage }.run()?;
            if layout.direction == Disk::Write {
                file.flush()?;
            }
        }
        Ok(Micros::from(start.elapsed()).into())
    }

    fn poison(&mut self) -> Result<()> {
        match self.layout.direction {
            Disk::Read => self.stage.fill(self.pattern.poison()),
            // What is on the disk becomes wrong, which spares it a pass of writes.
            Disk::Write => {
                self.pattern = Pattern::fresh();
                self.stage.fill(self.pattern)
            }
        }
    }

    fn verify(&mut self) -> Result<()> {
        let path = format!("the path between {} and {}", self.file.describe(), self.stage.name());
        match self.layout.direction {
            Disk::Read => {
                self.stage.check(self.pattern)?.map_or(Ok(()), |wrong| Err(wrong.along(&path)))
            }
            Disk::Write => self.file.check(self.pattern, &path),
        }
    }
}
