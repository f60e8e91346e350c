//! Opens, locks and reads the file of one object.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_core::fs::{FileStream, mode};
use alcove_core::resource::ByteRange;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat, fstat, openat2, statat,
};
use rustix::io::Errno;
use rustix::path::Arg;

use super::error::none_if_missing;
use super::history::read_origin;
use crate::bridge::objects::{Object, ObjectInfo, ObjectStream};
use crate::file::read_cached;

/// The flags that an object is opened with. Without `NONBLOCK`, opening a FIFO would hang.
pub(super) const READ_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK);

/// An open regular file. Dropping it releases any lock on it.
pub(super) struct ObjectFile {
    pub file: File,
    pub stat: FileStat,
}

/// What the kernel's caches say is at a path.
pub(super) enum Cached {
    Object(ObjectFile),
    /// Something is there that is no object, such as a folder.
    Other,
    Nothing,
    /// The caches cannot tell, so it takes a thread to find out.
    Unknown,
}

impl ObjectFile {
    /// Returns `None` unless a regular file is at `path`. It follows no symbolic link.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        match open_without_links(path, READ_FLAGS)? {
            Some(descriptor) => Self::if_regular(descriptor),
            None => Ok(None),
        }
    }

    /// Looks `path` up without blocking, if it is on a local filesystem. That saves the hop to a
    /// thread, which costs several times as much as the look-up.
    pub fn open_cached(path: &Path) -> Cached {
        let flags = READ_FLAGS | OFlags::CLOEXEC;
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::CACHED;
        match openat2(CWD, path, flags, Mode::empty(), resolve).map(Self::if_regular) {
            Ok(Ok(Some(object))) => Cached::Object(object),
            Ok(Ok(None)) => Cached::Other,
            Err(Errno::NOENT | Errno::NOTDIR) => Cached::Nothing,
            Ok(Err(_)) | Err(_) => Cached::Unknown,
        }
    }

    pub fn if_regular(descriptor: OwnedFd) -> io::Result<Option<Self>> {
        let file = File::from(descriptor);
        let stat = FileStat::of(&file)?;
        if stat.kind() != FileType::RegularFile {
            return Ok(None);
        }
        Ok(Some(Self { file, stat }))
    }

    /// Opens and locks the object at `path`, so that nobody else can change or remove it.
    ///
    /// A lock is on a file and not on its name. If the file was replaced or removed during the wait
    /// for its lock, or got new attributes, this starts again with whatever is at `path` by then.
    pub fn open_locked(path: &Path) -> io::Result<Option<Self>> {
        Self::open_and(path, File::lock)
    }

    /// Does what [`Self::open_locked`] does, but fails with `WouldBlock` where that would wait.
    pub fn try_open_locked(path: &Path) -> io::Result<Option<Self>> {
        Self::open_and(path, |file| Ok(file.try_lock()?))
    }

    fn open_and(path: &Path, lock: fn(&File) -> io::Result<()>) -> io::Result<Option<Self>> {
        while let Some(object) = Self::open(path)? {
            lock(&object.file)?;
            if object.is_still_at(path) {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }

    /// Whether `path` still has the version that was opened.
    pub fn is_still_at(&self, path: &Path) -> bool {
        FileStat::at(CWD, path).is_ok_and(|current| current.version() == self.version())
    }

    pub fn inode(&self) -> u64 {
        self.stat.0.st_ino
    }

    pub fn size(&self) -> u64 {
        self.stat.size()
    }

    pub fn version(&self) -> String {
        self.stat.version()
    }

    /// Returns all the metadata of the object at `key`, whose file this is.
    pub fn describe(&self, key: String) -> ObjectInfo {
        ObjectInfo {
            origin: read_origin(&self.file),
            ..self.stat.describe(key)
        }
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

    /// Reads the contents without blocking, or returns `None` unless they are small and cached.
    pub fn read_cached(&self) -> Option<Object> {
        Some(Object {
            data: read_cached(&self.file, self.size())?,
            version: self.version(),
        })
    }

    /// Returns `range` of the object at `key`. A content is never changed in place, so the stream
    /// keeps to its version whatever happens to the key.
    pub fn into_stream(self, key: String, range: ByteRange, is_local: bool) -> ObjectStream {
        let range = range.within(self.size());
        let chunks = FileStream::new(self.file, range).local(is_local);
        ObjectStream {
            info: self.stat.describe(key),
            body: chunks.into_stream(),
        }
    }
}

/// Opens `path` through no symbolic link, or returns `None` if it is not there.
pub(super) fn open_without_links(path: &Path, flags: OFlags) -> io::Result<Option<OwnedFd>> {
    let flags = flags | OFlags::CLOEXEC;
    let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    none_if_missing(opened.map_err(io::Error::from))
}

/// What the kernel says of a file.
pub(super) struct FileStat(Stat);

impl FileStat {
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(Self(fstat(file)?))
    }

    /// Describes `path` in `directory`, without following a link at its end.
    pub fn at(directory: impl AsFd, path: impl Arg) -> io::Result<Self> {
        Ok(Self(statat(directory, path, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.0.st_mode)
    }

    fn size(&self) -> u64 {
        self.0.st_size as u64
    }

    /// Returns an object's version, which is made of its file's modification time, inode and size.
    pub fn version(&self) -> String {
        let stat = &self.0;
        format!(
            "{:x}.{:x}-{:x}-{:x}",
            stat.st_mtime, stat.st_mtime_nsec, stat.st_ino, stat.st_size
        )
    }

    pub fn modified(&self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(self.modified_since_epoch()?)
    }

    fn modified_since_epoch(&self) -> Option<Duration> {
        let seconds = Duration::from_secs(self.0.st_mtime.try_into().ok()?);
        seconds.checked_add(Duration::from_nanos(self.0.st_mtime_nsec))
    }

    /// Returns the metadata of the object at `key`, whose file this is.
    pub fn describe(&self, key: String) -> ObjectInfo {
        let modified = self.modified_since_epoch();
        ObjectInfo {
            key,
            size: self.size(),
            version: Some(self.version()),
            modified_ns: modified.and_then(|modified| modified.as_nanos().try_into().ok()),
            executable: mode::is_executable(self.0.st_mode),
            origin: None,
        }
    }
}
