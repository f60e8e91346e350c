//! The content of a file or a draft.
//!
//! It is kept in the pieces that it came in. One buffer would have to move as it grew, which needs
//! room for the content twice.

use std::cell::Cell;
use std::ops::Range;

/// A chunk is added to the last piece while the two are no larger than this, so that tiny chunks
/// cost little more than their bytes.
const SMALL_PIECE_BYTES: usize = 16 * 1024;

thread_local! {
    /// The bytes in all blobs. Copies of a file share one blob, so the tree cannot add them up.
    static HELD_BYTES: Cell<usize> = const { Cell::new(0) };
}

/// Returns the bytes of content that all files and drafts hold.
pub fn held_bytes() -> usize {
    HELD_BYTES.get()
}

/// Bytes that can grow at their end.
#[derive(Default)]
pub struct Blob {
    pieces: Vec<Piece>,
}

struct Piece {
    /// The position of the piece's first byte in the blob.
    start: usize,
    data: Vec<u8>,
}

impl Piece {
    fn end(&self) -> usize {
        self.start + self.data.len()
    }
}

impl Blob {
    pub fn len(&self) -> usize {
        self.pieces.last().map_or(0, Piece::end)
    }

    pub fn append(&mut self, data: Vec<u8>) {
        HELD_BYTES.set(held_bytes() + data.len());

        let start = self.len();
        match self.pieces.last_mut() {
            Some(last) if last.data.len() + data.len() <= SMALL_PIECE_BYTES => {
                last.data.reserve_exact(data.len());
                last.data.extend_from_slice(&data);
            }
            _ => {
                // Most files have one piece, and `push` alone would make room for four.
                if self.pieces.is_empty() {
                    self.pieces.reserve_exact(1);
                }
                self.pieces.push(Piece { start, data });
            }
        }
    }

    /// Returns a copy of `range`, which must be within the blob.
    pub fn copy(&self, range: Range<usize>) -> Vec<u8> {
        let first = self
            .pieces
            .partition_point(|piece| piece.end() <= range.start);
        let overlapping = self.pieces[first..]
            .iter()
            .take_while(|piece| piece.start < range.end);

        let mut copy = Vec::with_capacity(range.len());
        for piece in overlapping {
            let from = range.start.saturating_sub(piece.start);
            let to = range.end.min(piece.end()) - piece.start;
            copy.extend_from_slice(&piece.data[from..to]);
        }
        copy
    }
}

impl From<Vec<u8>> for Blob {
    fn from(data: Vec<u8>) -> Self {
        let mut blob = Self::default();
        blob.append(data);
        blob
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        HELD_BYTES.set(held_bytes() - self.len());
    }
}
