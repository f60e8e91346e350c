//! Judges whether another program has changed the bytes of a file since its download began.
//!
//! Any write gives a file a new etag. So do two things that leave its bytes alone, and must not
//! fail a download: an append, and a change to the file's names or its mode. Those are accepted if
//! the first and the last block of the old content are still there.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use alcove_core::fs::FileEnds;
use alcove_core::resource::{Error, Result};

use super::overtaken;
use crate::file::path::Stat;

/// What a file was like when it was opened.
pub(super) struct Snapshot {
    path: PathBuf,
    stat: Stat,
    ends: FileEnds,
}

impl Snapshot {
    pub fn take(file: &File, path: &Path, stat: Stat) -> Result<Self> {
        let ends = FileEnds::read(file, stat.size).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => overtaken(path),
            _ => Error::io(path.display(), error),
        })?;
        Ok(Self {
            path: path.to_owned(),
            stat,
            ends,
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
            && self.ends.are_in(file).map_err(Error::at(&self.path))?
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
