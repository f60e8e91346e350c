//! The part of a file that a change in place covers, and its division into blocks.
//!
//! The kernel copies a write page by page, and acts on a kill only between two pages. So after a
//! kill, each block of a write is either all old or all new.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::iter;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The size of a block. It is part of the journal's format.
pub(super) const BLOCK_BYTES: u64 = 4096;

/// The size of a [`BlockReader`]'s buffer, which lets one system call read many blocks.
const READ_BUFFER_BYTES: usize = 128 * 1024;

/// The span of a change in place. The names of its fields are part of the journal's format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::file) struct Extent {
    /// The offset of the first byte that is written.
    pub start: u64,
    /// The offset just past the last byte that is written, where the file then ends.
    pub end: u64,
    /// The size of the file before the change.
    pub old_size: u64,
}

impl Extent {
    /// Returns whether one system call makes the change, in a step that no kill can cut in two.
    pub fn is_atomic(&self) -> bool {
        let writes_nothing = self.start == self.end;
        if writes_nothing {
            return true;
        }

        let needs_truncation = self.end < self.old_size;
        let is_in_one_block = self.start / BLOCK_BYTES == (self.end - 1) / BLOCK_BYTES;
        is_in_one_block && !needs_truncation
    }

    /// Returns the range of old bytes that are overwritten.
    pub(super) fn replaced(&self) -> Range<u64> {
        self.start..self.end.min(self.old_size)
    }
}

/// Returns the lengths of the pieces into which the file's block boundaries divide `range`.
pub(super) fn block_lengths(range: Range<u64>) -> impl Iterator<Item = usize> {
    let mut position = range.start;
    iter::from_fn(move || {
        if position >= range.end {
            return None;
        }

        let to_boundary = BLOCK_BYTES - position % BLOCK_BYTES;
        let length = to_boundary.min(range.end - position);
        position += length;
        Some(length as usize)
    })
}

/// Reads a file in pieces of at most one block.
pub(super) struct BlockReader<'a> {
    reader: BufReader<&'a File>,
    block: [u8; BLOCK_BYTES as usize],
}

impl<'a> BlockReader<'a> {
    /// Returns a reader that begins at `offset`. This moves the position of `file`.
    pub fn new(mut file: &'a File, offset: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self {
            reader: BufReader::with_capacity(READ_BUFFER_BYTES, file),
            block: [0; BLOCK_BYTES as usize],
        })
    }

    /// Returns the next `length` bytes.
    pub fn read(&mut self, length: usize) -> io::Result<&[u8]> {
        let block = &mut self.block[..length];
        self.reader.read_exact(block)?;
        Ok(block)
    }
}
