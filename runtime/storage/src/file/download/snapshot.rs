//! Judges whether another program has changed the bytes of a file since its download began.
//!
//! Any write gives a file a new etag. So do two things that leave its bytes alone, and must not
//! fail a download: an append, and a change to the file's names or its mode. Those are accepted if
//! the first and the last block of the old content are still there. Only a checksum of every
//! byte could prove more, and every download would pay for it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use alcove_core::resource::{Error, Result};

use super::overtaken;
use crate::file::path::Stat;

/// The bytes that are compared at each end of the content. One page costs no more than one byte.
const SAMPLE_BYTES: usize = 4096;

/// What a file was like when it was opened.
pub(super) struct Snapshot {
    path: PathBuf,
    stat: Stat,
    ends_checksum: u32,
}

impl Snapshot {
    pub fn take(file: &File, path: &Path, stat: Stat) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            stat,
            ends_checksum: checksum_of_ends(file, path, stat.size)?,
        })
    }

    /// Fails unless `file` still begins with the content that it had. This blocks.
    pub fn verify(&self, file: &File) -> Result<()> {
        let now = Stat::of(file).map_err(Error::at(&self.path))?;
        if now.is_same_version(&self.stat) {
            return Ok(());
        }

        let has_grown = now.size > self.stat.size;
        if (has_grown || self.has_only_names_or_mode_changed(&now))
            && checksum_of_ends(file, &self.path, self.stat.size)? == self.ends_checksum
        {
            return Ok(());
        }
        Err(overtaken(&self.path))
    }

    /// A program can write and then set the time back. So the old time is not enough, and
    /// something else must account for the new change time.
    fn has_only_names_or_mode_changed(&self, now: &Stat) -> bool {
        let old = &self.stat;
        if now.size != old.size || now.modified != old.modified {
            return false;
        }

        let is_at_path = fs::metadata(&self.path).is_ok_and(|found| found.ino() == old.id.inode);
        !is_at_path || now.links != old.links || now.mode != old.mode
    }
}

/// Returns a checksum of both ends of the first `size` bytes of `file`.
fn checksum_of_ends(file: &File, path: &Path, size: u64) -> Result<u32> {
    let length = size.min(SAMPLE_BYTES as u64);
    let mut buffer = [0; SAMPLE_BYTES];
    let sample = &mut buffer[..length as usize];

    let mut hasher = crc32fast::Hasher::new();
    for offset in [0, size - length] {
        match file.read_exact_at(sample, offset) {
            Ok(()) => hasher.update(sample),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                return Err(overtaken(path));
            }
            Err(error) => return Err(Error::io(path.display(), error)),
        }
    }
    Ok(hasher.finalize())
}
