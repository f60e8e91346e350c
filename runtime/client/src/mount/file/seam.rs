//! Keeps a read from running on out of one version of a file into another.
//!
//! A file that has changed under a reader may only have grown, as a log does, or may have been
//! replaced. The host does not say which. So the last bytes that the reader was given are fetched
//! again with the next, and must be the same.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use bytes::Bytes;

use super::reader::{Reader, SLACK_BYTES};

/// The most bytes that are compared.
const SEAM_BYTES: usize = 4096;

/// The last bytes that were read from the host. It is small, since each cached file has one.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::mount) struct Seam {
    offset: u64,
    length: u64,
    hash: u64,
}

impl Seam {
    /// Returns the end of `data`, which was read at `offset`, unless it is empty.
    pub fn at_end_of(data: &[Bytes], offset: u64) -> Option<Self> {
        let last = data.last()?;
        let bytes = &last[last.len().saturating_sub(SEAM_BYTES)..];
        let length: usize = data.iter().map(Bytes::len).sum();
        Some(Self::of(bytes, offset + (length - bytes.len()) as u64))
    }

    fn of(bytes: &[u8], offset: u64) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(bytes);
        Self {
            offset,
            length: bytes.len() as u64,
            hash: hasher.finish(),
        }
    }

    /// Whether `reader` has just read the same bytes.
    pub(super) fn is_held_by(&self, reader: &Reader) -> bool {
        *self == Self::of(&reader.held_part(self.range()).concat(), self.offset)
    }

    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.length
    }

    /// Whether a read at `offset` goes on from this. The kernel reads ahead, and so goes back a
    /// little once it has dropped its pages. A read from the start begins afresh.
    pub fn is_continued_at(&self, offset: u64) -> bool {
        offset > 0 && offset.abs_diff(self.offset) <= SLACK_BYTES
    }
}
