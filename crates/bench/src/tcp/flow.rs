//! The bytes of one TCP stream. They repeat a pattern that fits the CPU's cache, so that every byte
//! can be checked as it arrives, at any size.

use super::link::Link;
use crate::error::Result;
use crate::pattern::{Mismatch, Pattern};

/// A prime number of words, so that no shift by a packet, a page or a buffer goes unseen.
const PERIOD: usize = 8 * 16_381;

pub struct Flow {
    pub link: Link,
    /// Two periods, so that a block can start anywhere in the first.
    pattern: Vec<u8>,
    block: Vec<u8>,
    sent: u64,
    received: u64,
    pub first_mismatch: Option<Mismatch>,
}

impl Flow {
    pub fn new(link: Link, number: usize) -> Self {
        let mut block = vec![0; PERIOD];
        Pattern::numbered(number as u64).fill(0, &mut block);
        Self { link, pattern: block.repeat(2), block, sent: 0, received: 0, first_mismatch: None }
    }

    pub fn send(&mut self, bytes: u64) -> Result<()> {
        for length in blocks(bytes) {
            self.link.write(window(&self.pattern, self.sent, length))?;
            self.sent += length as u64;
        }
        Ok(())
    }

    pub fn receive(&mut self, bytes: u64, verify: bool) -> Result<()> {
        for length in blocks(bytes) {
            let found = &mut self.block[..length];
            self.link.read(found)?;
            let expected = window(&self.pattern, self.received, length);
            if verify && found != expected && self.first_mismatch.is_none() {
                let at = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
                let offset = self.received + at as u64;
                self.first_mismatch =
                    Some(Mismatch { offset, expected: expected[at], found: found[at] });
            }
            self.received += length as u64;
        }
        Ok(())
    }
}

fn blocks(bytes: u64) -> impl Iterator<Item = usize> {
    (0..bytes).step_by(PERIOD).map(move |start| (bytes - start).min(PERIOD as u64) as usize)
}

fn window(pattern: &[u8], position: u64, length: usize) -> &[u8] {
    &pattern[(position % PERIOD as u64) as usize..][..length]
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
            sender.pattern[300_005 % PERIOD] ^= 1;
            sender.send(10).unwrap();
        });
        receiver.receive(300_000, true).unwrap();
        assert_eq!(receiver.first_mismatch, None);
        receiver.receive(10, true).unwrap();
        assert_eq!(receiver.first_mismatch.unwrap().offset, 300_005);
        sending.join().unwrap();
    }
}
