//! What simulated buffers hold. They hold descriptions of their bytes, not the bytes, so that a
//! laptop can copy gigabytes among eight GPUs and still find one wrong byte.

use std::ops::Range;
use std::rc::Rc;

use crate::pattern::{Mismatch, Pattern};
use crate::system::Mapping;

/// A run of bytes, as read from a buffer or to be written to one.
#[derive(Clone)]
pub struct Piece {
    length: u64,
    source: Source,
    /// Where in the source it begins.
    start: u64,
}

#[derive(Clone)]
enum Source {
    Pattern(Pattern),
    Bytes(Rc<[u8]>),
}

pub enum Contents {
    Described(Vec<Piece>),
    /// Host memory that something outside the simulation reads and writes.
    Real(Mapping),
}

impl Piece {
    pub fn of(pattern: Pattern, length: u64) -> Self {
        Self { length, source: Source::Pattern(pattern), start: 0 }
    }

    pub fn literal(bytes: &[u8]) -> Self {
        Self { length: bytes.len() as u64, source: Source::Bytes(bytes.into()), start: 0 }
    }

    pub fn byte(&self, offset: u64) -> u8 {
        match &self.source {
            Source::Pattern(pattern) => pattern.byte(self.start + offset),
            Source::Bytes(bytes) => bytes[(self.start + offset) as usize],
        }
    }

    fn bytes(&self, all: &Rc<[u8]>) -> Range<usize> {
        self.start as usize..all.len().min((self.start + self.length) as usize)
    }

    fn write_to(&self, target: &mut [u8]) {
        match &self.source {
            Source::Pattern(pattern) => pattern.fill(self.start, target),
            Source::Bytes(all) => target.copy_from_slice(&all[self.bytes(all)]),
        }
    }

    /// Compares with `pattern` from `position` on.
    fn check(&self, pattern: Pattern, position: u64) -> Result<(), Mismatch> {
        match &self.source {
            Source::Pattern(own) if *own == pattern && self.start == position => Ok(()),
            Source::Bytes(all) => pattern.check(position, &all[self.bytes(all)]),
            Source::Pattern(_) => (0..self.length).try_for_each(|at| {
                let (offset, found) = (position + at, self.byte(at));
                let expected = pattern.byte(offset);
                if found == expected { Ok(()) } else { Err(Mismatch { offset, expected, found }) }
            }),
        }
    }
}

/// Each piece with its offset.
fn placed(pieces: &[Piece]) -> impl Iterator<Item = (u64, &Piece)> {
    pieces
        .iter()
        .scan(0, |next, piece| Some((std::mem::replace(next, *next + piece.length), piece)))
}

pub fn slice(pieces: &[Piece], range: Range<u64>) -> Vec<Piece> {
    let overlap = |(offset, piece): (u64, &Piece)| {
        let (from, to) = (range.start.max(offset), range.end.min(offset + piece.length));
        let start = piece.start + (from - offset);
        (from < to).then(|| Piece { length: to - from, start, ..piece.clone() })
    };
    placed(pieces).filter_map(overlap).collect()
}

pub fn check(pieces: &[Piece], pattern: Pattern) -> Option<Mismatch> {
    placed(pieces).find_map(|(offset, piece)| piece.check(pattern, offset).err())
}

impl Contents {
    pub fn read(&self, offset: u64, length: u64) -> Vec<Piece> {
        match self {
            Self::Described(pieces) => slice(pieces, offset..offset + length),
            Self::Real(memory) => {
                vec![Piece::literal(&memory.bytes()[offset as usize..][..length as usize])]
            }
        }
    }

    pub fn write(&mut self, offset: u64, new: Vec<Piece>) {
        match self {
            Self::Described(pieces) => {
                let end = offset + new.iter().map(|piece| piece.length).sum::<u64>();
                *pieces = [slice(pieces, 0..offset), new, slice(pieces, end..u64::MAX)].concat();
            }
            Self::Real(memory) => placed(&new).for_each(|(at, piece)| {
                piece.write_to(
                    &mut memory.bytes_mut()[(offset + at) as usize..][..piece.length as usize],
                );
            }),
        }
    }
}
