//! The file that an object's content is written to before it gets its name.

use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZero;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Advice, CWD, fadvise};

use super::attributes::{file_mode, set_time};
use super::error::DiskResult;
use super::history::write_origin;
use super::object_file::{FileStat, ObjectFile};
use crate::bridge::objects::NewObject;
use crate::file::rename_at;

/// The folder, at the top of the store, of the files that are still being written.
pub(super) const DRAFTS_FOLDER: &str = ".drafts";

/// The disk is told to start on each part of this size, while the next one is being copied.
const WRITEBACK_BYTES: u64 = 4 << 20;

/// A draft, which is locked to show that its writer is alive. Every method blocks, and so does
/// dropping it, which removes it unless it has been renamed.
pub(super) struct Draft {
    file: File,
    /// It is `None` once the draft has been renamed.
    path: Option<PathBuf>,
    modified: Option<SystemTime>,
    size: u64,
}

impl Draft {
    /// Makes an empty draft in the store at `root`.
    pub fn create(root: &Path, object: &NewObject) -> io::Result<Self> {
        let attributes = object.attributes;
        let mode = file_mode(attributes.executable.unwrap_or(false));
        let mut options = File::options();
        options.write(true).create_new(true).mode(mode);

        loop {
            let path = root.join(format!("{DRAFTS_FOLDER}/{:032x}", fastrand::u128(..)));
            let file = match options.open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                opened => opened?,
            };
            let draft = Self {
                file,
                path: Some(path),
                modified: attributes.modified,
                size: 0,
            };
            draft.file.lock()?;

            // A daemon that started just before the lock may have removed it as abandoned.
            if draft.file.metadata()?.nlink() == 0 {
                continue;
            }
            if let Some(origin) = &object.origin {
                write_origin(&draft.file, origin)?;
            }
            return Ok(draft);
        }
    }

    /// Adds `data` to the content.
    pub fn append(&mut self, data: &[u8]) -> io::Result<()> {
        for part in data.chunks(WRITEBACK_BYTES as usize) {
            let unfinished_part = self.size / WRITEBACK_BYTES;
            self.file.write_all(part)?;
            self.size += part.len() as u64;

            if self.size / WRITEBACK_BYTES > unfinished_part {
                let offset = unfinished_part * WRITEBACK_BYTES;
                let length = NonZero::new(WRITEBACK_BYTES);
                let _ = fadvise(&self.file, offset, length, Advice::DontNeed);
            }
        }
        Ok(())
    }

    /// Ends the content, and returns the version that it will have.
    pub fn seal(&self) -> DiskResult<String> {
        let stat = match self.modified {
            Some(time) => set_time(&self.file, time)?,
            None => {
                // The kernel's own times are too coarse to tell two versions apart.
                self.file.set_modified(SystemTime::now())?;
                FileStat::of(&self.file)?
            }
        };
        Ok(stat.version())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }

    /// Gives the draft the name `to`. It stays locked until it is dropped.
    pub fn rename(&mut self, to: &Path, fail_if_exists: bool) -> io::Result<()> {
        let from = self.path.as_ref().ok_or(io::ErrorKind::NotFound)?;
        rename_at(CWD, from, CWD, to, fail_if_exists)?;
        self.path = None;
        Ok(())
    }

    /// Whether it is still in the folder of drafts.
    pub fn exists(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.exists())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            let _ = fs::remove_file(path);
        }
    }
}

/// Removes a draft that nobody has locked, which was left by a process that died.
pub(super) fn remove_if_abandoned(path: &Path) {
    let Ok(Some(draft)) = ObjectFile::open(path) else {
        return;
    };
    if draft.file.try_lock().is_ok() {
        let _ = fs::remove_file(path);
    }
}
