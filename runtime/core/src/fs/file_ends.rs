//! Tells a file that has only been appended to, as a log is, from one that has been rewritten.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The bytes that are compared at each end of the content. One page costs no more than one byte.
const SAMPLE_BYTES: u64 = 4096;

/// The first and the last block of a file's content. Only a checksum of every byte could prove
/// more, and every read would pay for it.
pub struct FileEnds {
    size: u64,
    samples: Vec<u8>,
}

impl FileEnds {
    /// Reads both ends of the first `size` bytes of `file`. This blocks.
    pub fn read(file: &File, size: u64) -> io::Result<Self> {
        let length = size.min(SAMPLE_BYTES);
        let mut samples = vec![0; 2 * length as usize];
        let (first, last) = samples.split_at_mut(length as usize);
        file.read_exact_at(first, 0)?;
        file.read_exact_at(last, size - length)?;
        Ok(Self { size, samples })
    }

    /// Whether `file` still has both blocks where they were. This blocks.
    pub fn are_in(&self, file: &File) -> io::Result<bool> {
        match Self::read(file, self.size) {
            Ok(now) => Ok(now.samples == self.samples),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            Err(error) => Err(error),
        }
    }
}
