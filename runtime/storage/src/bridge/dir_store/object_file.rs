//! Opens, locks and reads the file of one object.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::error::none_if_missing;
use crate::bridge::objects::{Object, ObjectInfo};
use crate::file::{open_cached, read_cached};

/// The flags that an object is opened with. Without `NONBLOCK`, opening a FIFO would hang.
const READ_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK);

/// An open regular file. Dropping it releases any lock on it.
pub(super) struct ObjectFile {
    pub file: File,
    pub metadata: Metadata,
}

impl ObjectFile {
    /// Returns `None` unless a regular file is at `path`. It follows no symbolic link.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let flags = READ_FLAGS | OFlags::CLOEXEC;
        let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        let Some(descriptor) = none_if_missing(opened.map_err(io::Error::from))? else {
            return Ok(None);
        };

        let file = File::from(descriptor);
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Ok(None);
        }
        Ok(Some(Self { file, metadata }))
    }

    /// Opens and locks the object at `path`, so that nobody else can replace or remove it.
    ///
    /// A lock is on a file and not on its name. If the file was replaced or removed during the wait
    /// for its lock, this starts again with whatever is at `path` by then.
    pub fn open_locked(path: &Path) -> io::Result<Option<Self>> {
        while let Some(object) = Self::open(path)? {
            object.file.lock()?;
            if object.is_still_at(path) {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }

    pub fn is_still_at(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|current| current.ino() == self.inode())
    }

    pub fn inode(&self) -> u64 {
        self.metadata.ino()
    }

    pub fn size(&self) -> u64 {
        self.metadata.len()
    }

    pub fn version(&self) -> String {
        version_of(&self.metadata)
    }

    /// Reads the contents, up to the size that the file had when it was opened.
    pub fn read(&self) -> io::Result<Object> {
        let mut data = Vec::with_capacity(self.size() as usize);
        (&self.file).take(self.size()).read_to_end(&mut data)?;
        Ok(Object {
            data,
            version: self.version(),
        })
    }
}

/// Reads a small object from the kernel's caches, which saves the hop to a blocking thread.
///
/// It returns `None` on any obstacle, and leaves it to the blocking read to find out which.
pub(super) fn read_if_cached(path: &Path, max_size: u64) -> Option<Object> {
    let file = open_cached(CWD, path, READ_FLAGS, ResolveFlags::NO_SYMLINKS)?;
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > max_size {
        return None;
    }

    Some(Object {
        data: read_cached(&file, metadata.len())?,
        version: version_of(&metadata),
    })
}

/// Returns an object's version, which is made of its file's modification time, inode and size.
pub(super) fn version_of(metadata: &Metadata) -> String {
    format!(
        "{:x}.{:x}-{:x}-{:x}",
        metadata.mtime(),
        metadata.mtime_nsec(),
        metadata.ino(),
        metadata.len()
    )
}

/// Converts the metadata of a file to that of the object at `key`.
pub(super) fn describe(key: String, metadata: &Metadata) -> ObjectInfo {
    ObjectInfo {
        key,
        size: metadata.len(),
        version: Some(version_of(metadata)),
        modified_ns: modified_ns(metadata),
        executable: false,
    }
}

fn modified_ns(metadata: &Metadata) -> Option<u64> {
    let modified = metadata.modified().ok()?;
    let since_epoch = modified.duration_since(UNIX_EPOCH).ok()?;
    Some(since_epoch.as_nanos() as u64)
}
