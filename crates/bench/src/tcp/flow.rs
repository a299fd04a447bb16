//! The bytes of one TCP stream. They repeat a pattern that fits the CPU's cache, so that every byte
//! can be checked as it arrives, at any size.

use super::link::Link;
use crate::error::Result;
use crate::pattern::{Mismatch, Pattern};

/// The kernel's copies run at half their speed from a buffer that is not aligned to this.
pub const CACHE_LINE: usize = 64;
/// A prime number of lines, so that no shift by a packet, a page or a buffer goes unseen.
const PERIOD: usize = CACHE_LINE * 4093;

pub struct Flow {
    pub link: Link,
    pattern: Period,
    arrived: Period,
    sent: u64,
    received: u64,
    pub first_mismatch: Option<Mismatch>,
}

/// [`PERIOD`] bytes that start on a cache line.
struct Period(Vec<u8>);

impl Period {
    fn new() -> Self {
        Self(vec![0; PERIOD + CACHE_LINE])
    }

    /// The bytes for a stream's `position`, up to the stream's `end` or the period's.
    fn block(&mut self, position: u64, end: u64) -> &mut [u8] {
        let aligned = self.0.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        let start = (position % PERIOD as u64) as usize;
        let length = (end - position).min((PERIOD - start) as u64) as usize;
        &mut self.0[aligned + start..][..length]
    }
}

impl Flow {
    pub fn new(link: Link, number: usize) -> Self {
        let (mut pattern, arrived) = (Period::new(), Period::new());
        Pattern::numbered(number as u64).fill(0, pattern.block(0, u64::MAX));
        Self { link, pattern, arrived, sent: 0, received: 0, first_mismatch: None }
    }

    /// Skips to the next cache line of the pattern. Both ends must call it at the same point.
    pub fn align(&mut self) {
        self.sent = self.sent.next_multiple_of(CACHE_LINE as u64);
        self.received = self.received.next_multiple_of(CACHE_LINE as u64);
    }

    pub fn send(&mut self, bytes: u64) -> Result<()> {
        let end = self.sent.saturating_add(bytes);
        while self.sent < end {
            let block = self.pattern.block(self.sent, end);
            self.link.write(block)?;
            self.sent += block.len() as u64;
        }
        Ok(())
    }

    pub fn receive(&mut self, bytes: u64, verify: bool) -> Result<()> {
        let end = self.received.saturating_add(bytes);
        while self.received < end {
            let found = self.arrived.block(self.received, end);
            self.link.read(found)?;
            let expected = self.pattern.block(self.received, end);
            if verify && found != expected && self.first_mismatch.is_none() {
                let at = found.iter().zip(&*expected).take_while(|(a, b)| a == b).count();
                let offset = self.received + at as u64;
                self.first_mismatch =
                    Some(Mismatch { offset, expected: expected[at], found: found[at] });
            }
            self.received += found.len() as u64;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_wrong_byte_is_found_at_its_offset() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut sender = Flow::new(Link::new(near, "b").unwrap(), 0);
        let mut receiver = Flow::new(Link::new(listener.accept().unwrap().0, "a").unwrap(), 0);
        let sending = std::thread::spawn(move || {
            sender.send(300_000).unwrap();
            sender.pattern.block(300_005, u64::MAX)[0] ^= 1;
            sender.send(10).unwrap();
        });
        receiver.receive(300_000, true).unwrap();
        assert_eq!(receiver.first_mismatch, None);
        receiver.receive(10, true).unwrap();
        assert_eq!(receiver.first_mismatch.unwrap().offset, 300_005);
        sending.join().unwrap();
    }
}
