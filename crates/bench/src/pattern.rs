//! The data that copies are checked with. `kernels/copy.cu` computes the same words.
//!
//! Each 8-byte word depends on its position and a seed, so misplaced data cannot pass, and the
//! whole does not compress. A destination starts as the [`Pattern::poison`] of what it should get,
//! which differs from it in every bit.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pattern {
    pub seed: u64,
    /// All ones or all zeros.
    pub flip: u64,
}

/// The first byte that is not what it should be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mismatch {
    pub offset: u64,
    pub expected: u8,
    pub found: u8,
}

impl Pattern {
    /// Patterns with different numbers share no word within their first 8 TiB.
    pub fn numbered(number: u64) -> Self {
        Self { seed: (number + 1) << 40, flip: 0 }
    }

    /// One that this process has not used, so that nothing left by an earlier case can pass.
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1 << 20);
        Self::numbered(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    #[must_use]
    pub fn poison(self) -> Self {
        Self { flip: !self.flip, ..self }
    }

    #[inline]
    pub fn word(self, index: u64) -> u64 {
        let mixed = index.wrapping_add(self.seed).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mixed = (mixed ^ (mixed >> 32)).wrapping_mul(0xD6E8_FEB8_6659_FD93);
        mixed ^ (mixed >> 32) ^ self.flip
    }

    pub fn byte(self, offset: u64) -> u8 {
        self.word(offset / 8).to_le_bytes()[(offset % 8) as usize]
    }

    /// Writes the part of the pattern that begins at `start`.
    pub fn fill(self, start: u64, bytes: &mut [u8]) {
        let (head, rest) = bytes.split_at_mut(unaligned(start, bytes.len()));
        let first_word = start.div_ceil(8);
        let (words, tail) = rest.as_chunks_mut::<8>();
        let tail_start = (first_word + words.len() as u64) * 8;
        for (index, word) in words.iter_mut().enumerate() {
            *word = self.word(first_word.wrapping_add(index as u64)).to_le_bytes();
        }
        for (byte, offset) in head.iter_mut().zip(start..).chain(tail.iter_mut().zip(tail_start..))
        {
            *byte = self.byte(offset);
        }
    }

    /// Compares with the part of the pattern that begins at `start`. Offsets are the pattern's.
    pub fn check(self, start: u64, bytes: &[u8]) -> Result<(), Mismatch> {
        let mut expected = [0; 4096];
        for (chunk, start) in bytes.chunks(expected.len()).zip((start..).step_by(expected.len())) {
            let expected = &mut expected[..chunk.len()];
            self.fill(start, expected);
            if expected != chunk {
                let at = chunk.iter().zip(&*expected).take_while(|(a, b)| a == b).count();
                let offset = start + at as u64;
                return Err(Mismatch { offset, expected: expected[at], found: chunk[at] });
            }
        }
        Ok(())
    }
}

/// How many of `length` bytes from `start` come before a word boundary.
fn unaligned(start: u64, length: usize) -> usize {
    ((start.next_multiple_of(8) - start) as usize).min(length)
}

impl Mismatch {
    /// `path` names what carried the data, such as `the copy from GPU 0 to GPU 1`.
    pub fn along(self, path: &str) -> Error {
        let Self { offset, expected, found } = self;
        let hint = if found == !expected { ", as if it never arrived" } else { "" };
        Error::WrongData(format!(
            "{path} delivered wrong data: the byte at offset {offset} is {found:#04x} in place of \
             {expected:#04x}{hint}. Do not trust this path; `fabricbench doctor` checks known causes"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(pattern: Pattern, start: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        pattern.fill(start, &mut bytes);
        bytes
    }

    #[test]
    fn any_slice_agrees_with_the_bytes() {
        let pattern = Pattern::numbered(3);
        for (start, length) in [(0, 0), (0, 5), (3, 2), (3, 5), (5, 30), (8, 16), (7, 9000)] {
            let bytes: Vec<u8> = (start..).take(length).map(|at| pattern.byte(at)).collect();
            assert_eq!(filled(pattern, start, length), bytes);
            assert_eq!(pattern.check(start, &bytes), Ok(()));
        }
    }

    #[test]
    fn finds_corrupt_shifted_and_missing_bytes() {
        let pattern = Pattern::numbered(1);
        let first_wrong = |spoil: fn(&mut Vec<u8>)| {
            let mut bytes = filled(pattern, 0, 10_000);
            spoil(&mut bytes);
            pattern.check(0, &bytes).unwrap_err().offset
        };
        assert_eq!(first_wrong(|bytes| bytes[9_999] ^= 1), 9_999);
        assert_eq!(first_wrong(|bytes| bytes.copy_within(4096..8192, 5000)), 5000);
        assert_eq!(
            first_wrong(|bytes| Pattern::numbered(1).poison().fill(77, &mut bytes[77..78])),
            77
        );
    }
}
