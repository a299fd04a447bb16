//! One pass over a file, in blocks, with the disk's queue kept full.

use std::collections::VecDeque;
use std::io;

use fabricbench_model::Bytes;

use super::Disk;
use super::queue::{Queue, Request};
use super::scratch::ScratchFile;
use super::stage::Stage;
use crate::error::Result;

#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub direction: Disk,
    pub size: Bytes,
    pub block: u64,
    pub depth: usize,
}

/// A part of the file on its way through a slot.
#[derive(Debug, Clone, Copy, Default)]
pub struct Block {
    pub slot: usize,
    pub offset: u64,
    pub size: Bytes,
}

impl Layout {
    /// Twice the depth, so that a stage works on one half while the disk has the other.
    pub fn slots(self) -> usize {
        (2 * self.depth).min(self.size.0.div_ceil(self.block) as usize)
    }
}

pub struct Pass<'a> {
    pub file: &'a ScratchFile,
    pub layout: Layout,
    pub queue: &'a mut dyn Queue,
    pub stage: &'a mut dyn Stage,
}

impl Pass<'_> {
    pub fn run(mut self) -> Result<()> {
        let mut in_flight = 0;
        let outcome = self.pump(&mut in_flight);
        // After an error, the disk must be done with the memory before anything frees it.
        for _ in 0..in_flight {
            let _ = self.queue.wait();
        }
        outcome.and(self.stage.finish())
    }

    fn pump(&mut self, in_flight: &mut usize) -> Result<()> {
        let Layout { size, block, depth, .. } = self.layout;
        let failed = |error| self.file.failed(error);
        let mut offsets = (0..size.0).step_by(block as usize);
        let mut blocks = vec![Block::default(); self.layout.slots()];
        let (mut free, mut ready) = (VecDeque::from_iter(0..blocks.len()), VecDeque::new());
        loop {
            for (slot, offset) in free.drain(..).zip(&mut offsets) {
                blocks[slot] = Block { slot, offset, size: Bytes(block.min(size.0 - offset)) };
                self.stage.before(blocks[slot])?;
                ready.push_back(blocks[slot]);
            }
            for next in ready.drain(..ready.len().min(depth - *in_flight)) {
                let (address, length) = (self.stage.memory(next)? as usize, next.size.0 as usize);
                let request = Request { tag: next.slot, offset: next.offset, address, length };
                // SAFETY: the stage leaves a block's memory alone until `after`, and `run` waits
                // for every request.
                unsafe { self.queue.submit(request) }.map_err(failed)?;
                *in_flight += 1;
            }
            if *in_flight == 0 {
                return Ok(());
            }
            let (slot, moved) = self.queue.wait().map_err(failed)?;
            *in_flight -= 1;
            let (done, moved) = (blocks[slot], moved.map_err(failed)?);
            if moved as u64 != done.size.0 {
                let short =
                    format!("{moved} of {} bytes moved at offset {}", done.size.0, done.offset);
                return Err(failed(io::Error::other(short)));
            }
            self.stage.after(done)?;
            free.push_back(slot);
        }
    }
}
