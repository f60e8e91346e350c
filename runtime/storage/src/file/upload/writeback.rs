//! Sends a large file to the disk while it is written, so that the sync at its end is short.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::num::NonZeroU64;

use rustix::fs::{Advice, fadvise};

/// The bytes that are sent to the disk together. Any disk writes this much in a moment, and it is
/// enough to be laid out in one piece.
const BATCH_BYTES: u64 = 8 * 1024 * 1024;

/// How much of a file that is written from its start has been sent to the disk.
#[derive(Default)]
pub(super) struct Writeback {
    sent: u64,
}

impl Writeback {
    /// Takes note that the first `written` bytes of `file` are complete.
    pub fn advance(&mut self, file: &File, written: u64) {
        let unsent = written - self.sent;
        if unsent >= BATCH_BYTES {
            // Linux answers this advice by starting to write the range, and does not wait for it.
            // A failure to write is reported by the sync.
            let _ = fadvise(file, self.sent, NonZeroU64::new(unsent), Advice::DontNeed);
            self.sent = written;
        }
    }
}

/// Copies all of `source` to the start of `target`, which has just been opened. Returns the size.
pub(super) fn copy(mut source: &File, mut target: &File) -> io::Result<u64> {
    source.rewind()?;
    let mut writeback = Writeback::default();
    let mut size = 0;
    loop {
        let copied = io::copy(&mut source.take(BATCH_BYTES), &mut target)?;
        if copied == 0 {
            return Ok(size);
        }
        size += copied;
        writeback.advance(target, size);
    }
}
