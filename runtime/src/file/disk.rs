//! What every operation does first: find the real path, check it, and lock it.

use std::fs::{self, File, Metadata};
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use rustix::fs::{Mode, OFlags};
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use crate::resource::{Allowance, Error, Limits, Locks, OwnFiles, Result, real_path};

/// Device and inode.
pub(super) type FileId = (u64, u64);

pub(super) fn id_of(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

/// Names are locked before contents, and two of a kind in order, so that no two calls deadlock.
pub(super) struct Disk {
    pub limits: Limits,
    own: OwnFiles,
    /// By real path: who may make, replace or remove that name.
    pub names: Locks<PathBuf>,
    /// By inode, since a file can have many names.
    pub contents: Locks<FileId>,
    /// Devices whose cached files can be opened without waiting.
    pub local_devices: ArcSwap<Vec<u64>>,
}

impl Disk {
    pub fn new(limits: Limits, own: OwnFiles) -> Self {
        Self { limits, own, names: Locks::default(), contents: Locks::default(), local_devices: ArcSwap::default() }
    }
}

/// The disk as one caller may see it.
#[derive(Clone)]
pub(super) struct Visit {
    pub disk: Arc<Disk>,
    /// A person, to whom the daemon's own files are closed.
    pub guarded: bool,
    pub allowance: Allowance,
}

impl Visit {
    pub fn hides(&self, real: &Path) -> bool {
        self.guarded && self.disk.own.covers(real)
    }

    pub fn check(&self, real: &Path) -> Result<()> {
        refuse_own(real, self.hides(real))
    }

    pub fn check_file(&self, real: &Path, file: &Metadata) -> Result<()> {
        refuse_own(real, self.guarded && self.disk.own.has_hard_link(file))
    }

    /// For an operation that takes everything under `real` along.
    pub fn check_tree(&self, real: &Path) -> Result<()> {
        refuse_own(real, self.hides(real) || (self.guarded && self.disk.own.held_by(real)))
    }

    /// The real path of what is at `path`, through every link.
    pub fn follow(&self, path: &Path) -> Result<PathBuf> {
        let real = fs::canonicalize(path);
        if self.guarded {
            // Whether a name exists among the daemon's files is not theirs to learn either.
            self.check(&real.as_ref().map_or_else(|_| real_path(path), PathBuf::clone))?;
        }
        real.map_err(Error::at(path))
    }

    /// The real path of the name itself: its parent is resolved, and it need not exist.
    pub fn aim(&self, path: &Path) -> Result<PathBuf> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(Error::denied("the root directory cannot be changed"));
        };
        // The empty name adds a slash, which only a directory takes.
        let real = self.follow(&parent.join(""))?.join(name);
        self.check(&real)?;
        Ok(real)
    }

    pub fn lock_name(&self, real: &Path) -> OwnedRwLockWriteGuard<()> {
        exclusive(self.disk.names.of(real.to_owned()))
    }

    pub fn lock_content(&self, file: FileId) -> OwnedRwLockWriteGuard<()> {
        exclusive(self.disk.contents.of(file))
    }

    /// The two must differ.
    pub fn lock_names(&self, a: &Path, b: &Path) -> [OwnedRwLockWriteGuard<()>; 2] {
        [self.lock_name(a.min(b)), self.lock_name(a.max(b))]
    }
}

/// Shares `source` with readers and takes `target` alone, in the order of their keys. The two must differ.
pub(super) fn lock_for_copy<K: Hash + Ord>(locks: &Locks<K>, source: K, target: K) -> impl Sized + use<K> {
    if source < target {
        (shared(locks.of(source)), exclusive(locks.of(target)))
    } else {
        let target = exclusive(locks.of(target));
        (shared(locks.of(source)), target)
    }
}

fn shared(lock: Arc<RwLock<()>>) -> OwnedRwLockReadGuard<()> {
    tokio::runtime::Handle::current().block_on(lock.read_owned())
}

fn exclusive(lock: Arc<RwLock<()>>) -> OwnedRwLockWriteGuard<()> {
    tokio::runtime::Handle::current().block_on(lock.write_owned())
}

fn refuse_own(real: &Path, refused: bool) -> Result<()> {
    if refused {
        return Err(Error::denied(format!("{} is, or holds, one of the daemon's own files", real.display())));
    }
    Ok(())
}

/// What is at `real`, a link being itself.
pub(super) fn look(real: &Path) -> Result<Option<Metadata>> {
    Error::optional(fs::symlink_metadata(real).map_err(Error::at(real)))
}

pub(super) fn require_regular(real: &Path, file: &Metadata) -> Result<()> {
    let what = match file.file_type() {
        kind if kind.is_file() => return Ok(()),
        kind if kind.is_dir() => "a directory",
        kind if kind.is_symlink() => "a symbolic link",
        _ => "a pipe, socket or device",
    };
    Err(Error::denied(format!("{} is {what}, not a regular file", real.display())))
}

/// Opens a regular file. The flags and the second look cover one that was swapped for
/// something else since the caller looked.
pub(super) fn open_regular(real: &Path, access: OFlags, mode: u32) -> Result<(File, Metadata)> {
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(real, flags, Mode::from_raw_mode(mode)).map_err(Error::at(real))?);
    let metadata = file.metadata().map_err(Error::at(real))?;
    require_regular(real, &metadata)?;
    Ok((file, metadata))
}

pub(super) fn sync(file: &File) -> std::io::Result<()> {
    match file.sync_data() {
        // A filesystem with nothing to sync, such as /proc.
        Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => Ok(()),
        other => other,
    }
}

/// Makes the name's coming or going durable.
pub(super) fn sync_parent(real: &Path) -> Result<()> {
    // A directory that may be written but not read cannot be synced.
    match real.parent().map(File::open) {
        Some(Ok(parent)) => sync(&parent).map_err(Error::at(real)),
        _ => Ok(()),
    }
}
