//! A directory that a walk has opened and checked.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use rustix::fs::{CWD, FileType, Mode, OFlags, RawDir, ResolveFlags, open, openat, openat2};
use rustix::io::Errno;

use super::guard::own_file_denial;
use super::{Classification, Guard, Location, Stat};

/// The flags that open a directory only to look up names in it, which needs no right to read it.
pub(super) const LOOKUP_ONLY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// The size of the buffer that one system call fills with a directory's entries.
const LISTING_BUFFER_BYTES: usize = 64 * 1024;

/// An open directory that the caller's guard has let through.
pub(in crate::file) struct Dir {
    pub(super) descriptor: OwnedFd,
    pub stat: Stat,
    /// The real path that the directory had when it was opened.
    pub path: PathBuf,
    /// This is `None` for the operator, to whom nothing is closed.
    pub(super) guard: Option<Arc<Guard>>,
    pub classification: Classification,
}

/// An entry of a directory, as the kernel lists it.
pub(in crate::file) struct ListedEntry<'a> {
    pub name: &'a OsStr,
    pub kind: FileType,
    /// The offset to seek to for the entries after this one.
    pub next_offset: u64,
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Dir {
    /// Opens `/`. Whatever is reached from there is checked against `guard`.
    pub fn root(guard: Option<&Arc<Guard>>) -> Result<Arc<Self>> {
        let path = Path::new("/");
        let descriptor = open(path, LOOKUP_ONLY, Mode::empty()).map_err(Error::at(path))?;
        let stat = Stat::of(&descriptor).map_err(Error::at(path))?;
        let classification = match guard {
            Some(guard) => guard.classify_path(path),
            None => Classification::default(),
        };

        Ok(Arc::new(Self {
            descriptor,
            stat,
            path: path.to_owned(),
            guard: guard.cloned(),
            classification,
        }))
    }

    /// Opens `path` in one step, and so without checking it. Returns `None` if the path leads
    /// through a link, or on any other failure.
    pub(super) fn open_unguarded(path: &Path) -> Option<Arc<Self>> {
        let resolve = ResolveFlags::NO_SYMLINKS;
        let descriptor = openat2(CWD, path, LOOKUP_ONLY, Mode::empty(), resolve).ok()?;
        let stat = Stat::of(&descriptor).ok()?;

        Some(Arc::new(Self {
            descriptor,
            stat,
            path: path.to_owned(),
            guard: None,
            classification: Classification::default(),
        }))
    }

    /// Returns the location of `name` in this directory.
    ///
    /// The name of an own file is refused before it is looked up, so that nobody learns whether
    /// that file exists.
    pub fn locate(self: &Arc<Self>, name: &OsStr) -> Result<Location> {
        let path = self.path.join(name);
        let by_name = match &self.guard {
            Some(guard) => guard.classify_name_in(self, &self.classification, name),
            None => Classification::default(),
        };
        if by_name.is_own() {
            return Err(own_file_denial(&path));
        }

        Ok(Location {
            dir: self.clone(),
            name: name.to_owned(),
            path,
            by_name,
        })
    }

    /// Returns the location of the directory itself, as its own `.`. The root has no other.
    pub fn location(self: &Arc<Self>) -> Location {
        Location {
            dir: self.clone(),
            name: ".".into(),
            path: self.path.clone(),
            by_name: self.classification.clone(),
        }
    }

    /// Refuses a directory that is, or holds, one of the daemon's own files.
    pub fn check_tree(&self) -> Result<()> {
        if self.classification.holds_own() {
            return Err(own_file_denial(&self.path));
        }
        Ok(())
    }

    /// Calls `on_entry` with the name and the type of each entry but `.` and `..`. Some
    /// filesystems give every type as [`FileType::Unknown`].
    ///
    /// The directory must come from [`Location::open_directory`].
    pub fn for_each_entry(
        &self,
        mut on_entry: impl FnMut(&OsStr, FileType) -> Result<()>,
    ) -> Result<()> {
        self.scan(|entry| on_entry(entry.name, entry.kind).map(ControlFlow::Continue))
    }

    /// Does what [`Self::for_each_entry`] does, from the descriptor's offset on, until `on_entry`
    /// breaks off.
    pub fn scan(
        &self,
        mut on_entry: impl FnMut(ListedEntry) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut buffer = vec![MaybeUninit::uninit(); LISTING_BUFFER_BYTES];
        let mut entries = RawDir::new(self, &mut buffer);

        while let Some(entry) = entries.next() {
            let entry = entry.map_err(Error::at(&self.path))?;
            let name = entry.file_name().to_bytes();
            if matches!(name, b"." | b"..") {
                continue;
            }

            let listed = ListedEntry {
                name: OsStr::from_bytes(name),
                kind: entry.file_type(),
                next_offset: entry.next_entry_cookie(),
            };
            if on_entry(listed)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Creates a file that has no name until [`Location::link_to`] gives it one. Not every
    /// filesystem can.
    pub fn create_unnamed_file(&self, mode: Mode) -> Result<File, Errno> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(openat(self, ".", flags, mode)?.into())
    }

    /// Returns the type of an entry. The kernel is asked only if the listing gave none.
    pub fn kind_of(&self, name: &OsStr, listed_type: FileType) -> FileType {
        match listed_type {
            FileType::Unknown => Stat::at(self, name).map_or(listed_type, |stat| stat.kind),
            known => known,
        }
    }

    pub fn is_subdirectory(&self, name: &OsStr, listed_type: FileType) -> bool {
        self.kind_of(name, listed_type).is_dir()
    }

    /// Makes the names that were added to the directory, or removed from it, durable.
    pub fn sync(&self) -> Result<()> {
        match openat(self, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(readable) => sync_data(&readable.into()).map_err(Error::at(&self.path)),
            // A directory that may be written but not read cannot be synced.
            Err(_) => Ok(()),
        }
    }
}

/// Refuses a directory whose path does not fit in `PATH_MAX`. Descriptors could reach it, but a
/// watch and most programs could not.
pub(in crate::file) fn check_depth(directory: &Path) -> Result<()> {
    if directory.as_os_str().len() >= libc::PATH_MAX as usize {
        return Err(Error::io(directory.display(), Errno::NAMETOOLONG));
    }
    Ok(())
}

/// Makes the data of `file` durable, where its filesystem can.
pub(in crate::file) fn sync_data(file: &File) -> io::Result<()> {
    ignore_unsyncable(file.sync_data())
}

/// Makes both the data and the attributes of `file` durable, where its filesystem can.
pub(in crate::file) fn sync_all(file: &File) -> io::Result<()> {
    ignore_unsyncable(file.sync_all())
}

fn ignore_unsyncable(result: io::Result<()>) -> io::Result<()> {
    match result {
        // A filesystem such as `/proc` has nothing to sync.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        result => result,
    }
}
