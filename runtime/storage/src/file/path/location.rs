//! A name in an open directory, and what can be done with it.
//!
//! Every system call here takes the directory's descriptor and a single name, and none follows a
//! link. Another program can still swap what the name stands for at any time. So whatever is
//! opened is checked again by its new descriptor, and no earlier `stat` is relied on.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::resource::{Error, Reason, Result};
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, linkat, mkdirat, openat, readlinkat, unlinkat,
};
use rustix::io::Errno;

use super::dir::LOOKUP_ONLY;
use super::guard::own_file_denial;
use super::rename::rename_at;
use super::{Classification, Dir, IfExists, Stat, check_depth};

/// A name in an open directory. Nothing need exist there.
#[derive(Clone)]
pub(in crate::file) struct Location {
    pub dir: Arc<Dir>,
    pub name: OsString,
    /// The real path, as it was when the directory was opened.
    pub path: PathBuf,
    /// What the guard concluded from the name alone.
    pub(super) by_name: Classification,
}

/// A descriptor that the guard has let through.
struct Opened {
    descriptor: OwnedFd,
    stat: Stat,
    classification: Classification,
}

impl Location {
    /// Returns a location with another name in the same directory, such as a draft's. It keeps
    /// this one's path and classification, so it is checked and reported as this one is.
    pub fn substitute(&self, name: OsString) -> Self {
        Self {
            name,
            ..self.clone()
        }
    }

    /// Returns the path of this very name, which for a substitute is not [`Self::path`].
    pub fn actual_path(&self) -> PathBuf {
        self.dir.path.join(&self.name)
    }

    /// Returns the operating system's error as an error about this path.
    pub fn error(&self, error: impl Into<io::Error>) -> Error {
        Error::io(self.path.display(), error)
    }

    /// Describes what is here, without following a link. Returns `None` if nothing is.
    pub fn try_stat(&self) -> Result<Option<Stat>> {
        let stat = match Stat::at(&self.dir, &self.name) {
            Ok(stat) => stat,
            Err(Errno::NOENT) => return Ok(None),
            Err(errno) => return Err(self.error(errno)),
        };
        if self.classify(&stat)?.is_own() {
            return Err(own_file_denial(&self.path));
        }
        Ok(Some(stat))
    }

    /// Describes what is here, without following a link. Fails if nothing is.
    pub fn stat(&self) -> Result<Stat> {
        self.try_stat()?.ok_or_else(|| self.error(Errno::NOENT))
    }

    /// Returns whether what is here is closed by the guard, and not merely by its permissions.
    pub fn is_own(&self) -> bool {
        match Stat::at(&self.dir, &self.name) {
            Ok(stat) => self.classify(&stat).is_ok_and(|found| found.is_own()),
            Err(_) => false,
        }
    }

    /// Refuses a location that is, or holds, an own file. This is for an operation that takes
    /// along everything below the name.
    pub fn check_tree(&self) -> Result<()> {
        if self.dir.guard.is_none() {
            return Ok(());
        }

        let holds_own = match self.try_stat()? {
            Some(stat) => self.classify(&stat)?.holds_own(),
            None => self.by_name.holds_own(),
        };
        if holds_own {
            return Err(own_file_denial(&self.path));
        }
        Ok(())
    }

    /// Refuses a path below this location that would be an own file. This is for an operation
    /// that is about to make the names of that path.
    pub fn check_below(&self, relative_path: &Path) -> Result<()> {
        let Some(guard) = &self.dir.guard else {
            return Ok(());
        };

        let mut classification = self.by_name.clone();
        for name in relative_path {
            classification = guard.classify_name(&classification, name);
        }
        if classification.is_own() {
            return Err(own_file_denial(&self.path.join(relative_path)));
        }
        Ok(())
    }

    /// Refuses a hard link to an own file. This is for an operation on a file's content, which
    /// all of its names share.
    pub fn check_content(&self, file: &Stat) -> Result<()> {
        if let Some(guard) = &self.dir.guard
            && guard.is_hard_link_to_own(file)
        {
            return Err(own_file_denial(&self.path));
        }
        Ok(())
    }

    /// Refuses anything but a regular file.
    pub fn check_regular(&self, file: &Stat) -> Result<()> {
        let denial = |kind: &str| {
            let path = self.path.display();
            Error::denied(format!("{path} is {kind}, not a regular file"))
        };
        match file.kind {
            FileType::RegularFile => Ok(()),
            FileType::Directory => Err(denial("a directory").with_reason(Reason::IsDirectory)),
            FileType::Symlink => Err(denial("a symbolic link")),
            _ => Err(denial("a pipe, socket or device")),
        }
    }

    pub fn read_link(&self) -> Result<PathBuf> {
        let target =
            readlinkat(&self.dir, &self.name, Vec::new()).map_err(Error::at(&self.path))?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// Opens a regular file.
    ///
    /// The caller should have seen a regular file here first, since merely opening a device has
    /// effects. The added flags cover a file that was swapped for a pipe or a terminal since then.
    pub fn open_file(&self, access: OFlags) -> Result<(File, Stat)> {
        let flags = access | OFlags::NONBLOCK | OFlags::NOCTTY;
        let opened = self.open(flags, Mode::empty())?;
        self.check_regular(&opened.stat)?;
        self.check_content(&opened.stat)?;
        Ok((opened.descriptor.into(), opened.stat))
    }

    /// Creates a file and opens it to write and to read. Fails if anything is here.
    pub fn create_file(&self, mode: Mode) -> Result<File> {
        let opened = self.open(OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, mode)?;
        Ok(opened.descriptor.into())
    }

    /// Gives this name to a file from [`Dir::create_unnamed_file`]. Fails if anything is here.
    pub fn link_to(&self, file: &File) -> Result<(), Errno> {
        // Before Linux 6.10, only root may link a descriptor without the help of `/proc`.
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        linkat(CWD, source, &self.dir, &self.name, AtFlags::SYMLINK_FOLLOW)
    }

    pub fn create_directory(&self, mode: Mode) -> Result<()> {
        check_depth(&self.path)?;
        mkdirat(&self.dir, &self.name, mode).map_err(Error::at(&self.path))
    }

    /// Opens a directory to look up names in it, which needs no right to read it.
    pub fn enter(&self) -> Result<Arc<Dir>> {
        self.open_directory_with(LOOKUP_ONLY)
    }

    /// Opens a directory to list it or to change its attributes.
    pub fn open_directory(&self) -> Result<Arc<Dir>> {
        self.open_directory_with(OFlags::RDONLY | OFlags::DIRECTORY)
    }

    /// Removes the name. A directory needs [`AtFlags::REMOVEDIR`].
    pub fn unlink(&self, flags: AtFlags) -> Result<(), Errno> {
        unlinkat(&self.dir, &self.name, flags)
    }

    pub fn rename(&self, to: &Self, if_exists: IfExists) -> Result<(), Errno> {
        rename_at(
            &self.dir,
            Path::new(&self.name),
            &to.dir,
            Path::new(&to.name),
            if_exists == IfExists::Fail,
        )
    }

    fn open_directory_with(&self, flags: OFlags) -> Result<Arc<Dir>> {
        check_depth(&self.path)?;
        let opened = self.open(flags, Mode::empty())?;

        Ok(Arc::new(Dir {
            descriptor: opened.descriptor,
            stat: opened.stat,
            path: self.path.clone(),
            guard: self.dir.guard.clone(),
            classification: opened.classification,
        }))
    }

    /// Opens what is here, and then checks the very thing that was opened.
    fn open(&self, flags: OFlags, mode: Mode) -> Result<Opened> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let descriptor =
            openat(&self.dir, &self.name, flags, mode).map_err(Error::at(&self.path))?;

        let stat = Stat::of(&descriptor).map_err(Error::at(&self.path))?;
        let classification = self.classify(&stat)?;
        if classification.is_own() {
            return Err(own_file_denial(&self.path));
        }

        Ok(Opened {
            descriptor,
            stat,
            classification,
        })
    }

    /// Classifies the file that was found here, by both its name and its identity.
    fn classify(&self, file: &Stat) -> Result<Classification> {
        match &self.dir.guard {
            Some(guard) => guard.classify_file(&self.by_name, file, &self.dir.stat),
            None => Ok(Classification::default()),
        }
    }
}
