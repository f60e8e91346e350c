//! Open directories, and the names in them. Every system call here takes a descriptor and one name.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{
    FileType, Mode, OFlags, RawDir, ResolveFlags, mkdirat, openat, openat2, readlinkat,
};
use rustix::io::Errno;

use super::guard::{Guard, Standing};
use super::stat::Stat;
use alcove_core::resource::{Error, Result};

const TO_PASS_THROUGH: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// A directory that has been opened and judged.
pub(in crate::file) struct Dir {
    descriptor: OwnedFd,
    pub stat: Stat,
    /// The real path that it had when it was opened.
    pub path: PathBuf,
    /// It is missing for the operator, to whom nothing is closed.
    guard: Option<Arc<Guard>>,
    pub standing: Standing,
}

/// A name in an open directory. Nothing need be there.
#[derive(Clone)]
pub(in crate::file) struct Name {
    pub dir: Arc<Dir>,
    pub name: OsString,
    pub path: PathBuf,
    by_name: Standing,
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Dir {
    pub fn root(guard: Option<&Arc<Guard>>) -> Result<Arc<Self>> {
        let path = Path::new("/");
        let descriptor =
            rustix::fs::open(path, TO_PASS_THROUGH, Mode::empty()).map_err(Error::at(path))?;
        Ok(Arc::new(Self {
            stat: Stat::of(&descriptor).map_err(Error::at(path))?,
            descriptor,
            path: path.to_owned(),
            standing: guard.map(|guard| guard.by_path(path)).unwrap_or_default(),
            guard: guard.cloned(),
        }))
    }

    /// Opens a path with no link on it in one step, and so without judging it.
    pub(super) fn unguarded(path: &Path) -> Option<Arc<Self>> {
        let descriptor = openat2(
            rustix::fs::CWD,
            path,
            TO_PASS_THROUGH,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        );
        let descriptor = descriptor.ok()?;
        let stat = Stat::of(&descriptor).ok()?;
        Some(Arc::new(Self {
            descriptor,
            stat,
            path: path.to_owned(),
            guard: None,
            standing: Standing::default(),
        }))
    }

    /// Refuses a name of the daemon's own before it looks, so nobody learns whether that exists.
    pub fn name(self: &Arc<Self>, name: &OsStr) -> Result<Name> {
        let path = self.path.join(name);
        let by_name = self
            .guard
            .as_ref()
            .map(|guard| guard.by_name_in(&**self, &self.standing, name))
            .unwrap_or_default();
        refuse_if(by_name.is_own(), &path)?;
        Ok(Name {
            dir: self.clone(),
            name: name.to_owned(),
            path,
            by_name,
        })
    }

    /// The name that stands for the directory itself, since the root has no other.
    pub fn itself(self: &Arc<Self>) -> Name {
        Name {
            dir: self.clone(),
            name: ".".into(),
            path: self.path.clone(),
            by_name: self.standing.clone(),
        }
    }

    pub fn check_tree(&self) -> Result<()> {
        refuse_if(self.standing.holds_own(), &self.path)
    }

    /// The directory must come from [`Name::open_directory`]. The kind of an entry may be unknown.
    pub fn for_each_entry(
        &self,
        mut visit: impl FnMut(&OsStr, FileType) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = vec![MaybeUninit::uninit(); 64 * 1024];
        let mut entries = RawDir::new(self, &mut buffer);
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(Error::at(&self.path))?;
            let name = entry.file_name().to_bytes();
            if !matches!(name, b"." | b"..") {
                visit(OsStr::from_bytes(name), entry.file_type())?;
            }
        }
        Ok(())
    }

    /// Takes the kind that a listing gave, and asks again only on a filesystem whose listings give none.
    pub fn is_directory(&self, name: &OsStr, listed: FileType) -> bool {
        match listed {
            FileType::Unknown => Stat::at(self, name).is_ok_and(|found| found.kind.is_dir()),
            known => known.is_dir(),
        }
    }

    /// Makes the coming and going of its names durable.
    pub fn sync(&self) -> Result<()> {
        match openat(self, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(readable) => sync(&readable.into()).map_err(Error::at(&self.path)),
            // A directory that may be written but not read cannot be synced.
            Err(_) => Ok(()),
        }
    }
}

impl Name {
    /// Another name beside this one, which is judged and spoken of as this one is.
    pub fn stand_in(&self, name: OsString) -> Self {
        Self {
            name,
            ..self.clone()
        }
    }

    pub fn error(&self, error: impl Into<std::io::Error>) -> Error {
        Error::io(self.path.display(), error)
    }

    fn judge(&self, found: &Stat) -> Result<Standing> {
        match &self.dir.guard {
            Some(guard) => guard.by_identity(&self.by_name, found, &self.dir.stat),
            None => Ok(Standing::default()),
        }
    }

    /// What is there now, a link being itself.
    pub fn look(&self) -> Result<Option<Stat>> {
        let found = match Stat::at(&*self.dir, &self.name) {
            Err(Errno::NOENT) => return Ok(None),
            found => found.map_err(|error| self.error(error))?,
        };
        refuse_if(self.judge(&found)?.is_own(), &self.path)?;
        Ok(Some(found))
    }

    pub fn stat(&self) -> Result<Stat> {
        self.look()?.ok_or_else(|| self.error(Errno::NOENT))
    }

    /// Whether what is there is closed by the guard, and not merely by its permissions.
    pub fn is_own(&self) -> bool {
        let standing = Stat::at(&*self.dir, &self.name).map(|found| self.judge(&found));
        matches!(standing, Ok(Ok(standing)) if standing.is_own())
    }

    /// For an operation that takes along everything under the name.
    pub fn check_tree(&self) -> Result<()> {
        if self.dir.guard.is_none() {
            return Ok(());
        }
        let holds_own = match self.look()? {
            Some(found) => self.judge(&found)?.holds_own(),
            None => self.by_name.holds_own(),
        };
        refuse_if(holds_own, &self.path)
    }

    /// For an operation that would make the names of `relative` below this one.
    pub fn check_below(&self, relative: &Path) -> Result<()> {
        let Some(guard) = &self.dir.guard else {
            return Ok(());
        };
        let standing = relative
            .iter()
            .fold(self.by_name.clone(), |standing, name| {
                guard.by_name(&standing, name)
            });
        refuse_if(standing.is_own(), &self.path.join(relative))
    }

    /// For an operation on a file's content, which its other names share.
    pub fn check_content(&self, file: &Stat) -> Result<()> {
        refuse_if(
            self.dir
                .guard
                .as_ref()
                .is_some_and(|guard| guard.is_hard_link_to_own(file)),
            &self.path,
        )
    }

    pub fn require_regular(&self, file: &Stat) -> Result<()> {
        let what = match file.kind {
            FileType::RegularFile => return Ok(()),
            FileType::Directory => "a directory",
            FileType::Symlink => "a symbolic link",
            _ => "a pipe, socket or device",
        };
        Err(Error::denied(format!(
            "{} is {what}, not a regular file",
            self.path.display()
        )))
    }

    pub fn read_link(&self) -> Result<PathBuf> {
        let text =
            readlinkat(&*self.dir, &self.name, Vec::new()).map_err(|error| self.error(error))?;
        Ok(OsString::from_vec(text.into_bytes()).into())
    }

    /// Opens a regular file. Look first, since merely opening a device has effects. The flags
    /// cover a file that was swapped for something else since then.
    pub fn open_file(&self, access: OFlags) -> Result<(File, Stat)> {
        let (descriptor, stat, _) =
            self.open(access | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty())?;
        self.require_regular(&stat)?;
        self.check_content(&stat)?;
        Ok((descriptor.into(), stat))
    }

    pub fn create_file(&self, mode: u32) -> Result<File> {
        let (descriptor, ..) = self.open(
            OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL,
            Mode::from_raw_mode(mode),
        )?;
        Ok(descriptor.into())
    }

    pub fn make_directory(&self, mode: Mode) -> Result<()> {
        check_depth(&self.path)?;
        mkdirat(&*self.dir, &self.name, mode).map_err(|error| self.error(error))
    }

    /// Opens a directory to reach the names in it, which needs no right to read it.
    pub fn enter(&self) -> Result<Arc<Dir>> {
        self.directory(TO_PASS_THROUGH)
    }

    /// Opens a directory to list it or to change its attributes.
    pub fn open_directory(&self) -> Result<Arc<Dir>> {
        self.directory(OFlags::RDONLY | OFlags::DIRECTORY)
    }

    fn directory(&self, flags: OFlags) -> Result<Arc<Dir>> {
        check_depth(&self.path)?;
        let (descriptor, stat, standing) = self.open(flags, Mode::empty())?;
        Ok(Arc::new(Dir {
            descriptor,
            stat,
            path: self.path.clone(),
            guard: self.dir.guard.clone(),
            standing,
        }))
    }

    fn open(&self, flags: OFlags, mode: Mode) -> Result<(OwnedFd, Stat, Standing)> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let descriptor =
            openat(&*self.dir, &self.name, flags, mode).map_err(|error| self.error(error))?;
        let stat = Stat::of(&descriptor).map_err(|error| self.error(error))?;
        let standing = self.judge(&stat)?;
        refuse_if(standing.is_own(), &self.path)?;
        Ok((descriptor, stat, standing))
    }
}

/// Descriptors would reach a deeper directory, but a watch and most programs would not.
pub(in crate::file) fn check_depth(directory: &Path) -> Result<()> {
    if directory.as_os_str().len() >= libc::PATH_MAX as usize {
        return Err(Error::io(directory.display(), Errno::NAMETOOLONG));
    }
    Ok(())
}

fn refuse_if(is_refused: bool, path: &Path) -> Result<()> {
    if is_refused {
        return Err(Error::denied(format!(
            "{} is, or holds, one of the daemon's own files",
            path.display()
        )));
    }
    Ok(())
}

pub(in crate::file) fn sync(file: &File) -> std::io::Result<()> {
    match file.sync_data() {
        // A filesystem such as /proc has nothing to sync.
        Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => Ok(()),
        other => other,
    }
}
