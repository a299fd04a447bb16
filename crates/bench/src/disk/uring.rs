//! The queue on io_uring.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use io_uring::{IoUring, Probe, opcode, types};

use super::Disk;
use super::pipeline::Layout;
use super::queue::{Queue, Request};

pub struct Ring {
    ring: IoUring,
    file: File,
    direction: Disk,
}

impl Ring {
    pub fn new(file: File, layout: Layout) -> io::Result<Self> {
        let ring = IoUring::new(layout.depth as u32)?;
        // Plain reads and writes came with Linux 5.6, as did this probe.
        ring.submitter().register_probe(&mut Probe::new())?;
        Ok(Self { ring, file, direction: layout.direction })
    }
}

impl Queue for Ring {
    unsafe fn submit(
        &mut self,
        Request { tag, offset, address, length }: Request,
    ) -> io::Result<()> {
        let (file, memory, length) =
            (types::Fd(self.file.as_raw_fd()), address as *mut u8, length as u32);
        let entry = match self.direction {
            Disk::Read => opcode::Read::new(file, memory, length).offset(offset).build(),
            Disk::Write => opcode::Write::new(file, memory, length).offset(offset).build(),
        };
        // SAFETY: the caller vouches for the memory, and the file outlives the ring.
        unsafe { self.ring.submission().push(&entry.user_data(tag as u64)) }
            .map_err(io::Error::other)?;
        // At once, so that the disk works on this request while the next is prepared. If the
        // kernel cannot take it now, it stays queued for `wait`.
        let _ = self.ring.submit();
        Ok(())
    }

    fn wait(&mut self) -> io::Result<(usize, io::Result<usize>)> {
        loop {
            if let Some(done) = self.ring.completion().next() {
                let moved = usize::try_from(done.result());
                let moved = moved.map_err(|_| io::Error::from_raw_os_error(-done.result()));
                return Ok((done.user_data() as usize, moved));
            }
            match self.ring.submit_and_wait(1) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
    }
}
