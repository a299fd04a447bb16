//! The page cache's rate: each operation maps the file and copies it, and nothing is flushed.

use std::time::Instant;

use fabricbench_model::{Flag, Measurement, Micros, Sampling};

use super::scratch::ScratchFile;
use super::{Disk, PACE};
use crate::error::Result;
use crate::harness::{self, Batch, Pace, Probe};
use crate::pattern::Pattern;
use crate::session::Session;
use crate::system::Mapping;

struct Mapped {
    direction: Disk,
    file: ScratchFile,
    memory: Mapping,
    pattern: Pattern,
}

pub fn measure(
    session: &Session,
    direction: Disk,
    file: ScratchFile,
    sampling: Sampling,
    result: &mut Measurement,
) -> Result<()> {
    result.flags.insert(Flag::Cached);
    let (mut memory, pattern) = (Mapping::preferring_huge_pages(file.size)?, Pattern::fresh());
    pattern.fill(0, memory.bytes_mut());
    file.fill(pattern)?;
    harness::measure(session, &mut Mapped { direction, file, memory, pattern }, sampling, result)
}

impl Mapped {
    fn map(&self) -> Result<Mapping> {
        Mapping::of_file(&self.file.file, self.file.size).map_err(|error| self.file.failed(error))
    }
}

impl Probe for Mapped {
    fn pace(&self) -> Pace {
        PACE
    }

    fn run(&mut self, iterations: u32) -> Result<Batch> {
        let start = Instant::now();
        for _ in 0..iterations {
            let mut file = self.map()?;
            match self.direction {
                Disk::Read => self.memory.bytes_mut().copy_from_slice(file.bytes()),
                Disk::Write => file.bytes_mut().copy_from_slice(self.memory.bytes()),
            }
        }
        Ok(Micros::from(start.elapsed()).into())
    }

    fn poison(&mut self) -> Result<()> {
        match self.direction {
            Disk::Read => self.pattern.poison().fill(0, self.memory.bytes_mut()),
            Disk::Write => self.pattern.poison().fill(0, self.map()?.bytes_mut()),
        }
        Ok(())
    }

    fn verify(&mut self) -> Result<()> {
        match self.direction {
            Disk::Read => self
                .pattern
                .check(0, self.memory.bytes())
                .map_err(|wrong| wrong.along("the page cache")),
            Disk::Write => self.file.check(self.pattern, &self.file.describe()),
        }
    }
}
