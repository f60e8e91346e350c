//! Reads a small file on the runtime's own thread, where the kernel promises not to block.
//!
//! A hop to a blocking thread would cost more than such a read. The kernel is told to use only its
//! caches, both for the path (`RESOLVE_CACHED`) and for the data (`RWF_NOWAIT`). Anything out of
//! the ordinary gives `None`, and the read then goes to a thread. So no error is ever made here.
//!
//! A caller with path rules is served here only through no link, so that the path which the
//! pipeline has judged is the real one.
//!
//! A person's read cannot walk its path name by name here, and relies on an earlier walk instead.
//! A read on a thread records the directory that its walk has checked. A later read opens that
//! directory by its path, through no link, and goes on only if it has the same inode and mount. It
//! checks the last name against the guard, opens it through no link and no mount, and records the
//! file too. From then on, it is enough that the path still leads to that very file, unchanged.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::IoSliceMut;
use std::os::fd::AsFd;
use std::path::Path;

use alcove_core::sync::Reserved;
use arc_swap::ArcSwap;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, Timespec, fstatfs, openat2};
use rustix::io::{ReadWriteFlags, preadv2};

use super::disk::FsContext;
use super::locks::LockKey;
use super::path::{Classification, Dir, FileId, Guard, Stat, View};
use super::version::current_tick;

/// The largest file that is read here. Copying more would keep other connections waiting.
pub(super) const MAX_INLINE_BYTES: u64 = 256 * 1024;

/// The most local devices that are kept besides the newest, since every read searches the list.
const MAX_DEVICES: usize = 64;

/// The most entries of a [`PathMap`]. A full one is emptied, which only costs later reads a walk.
const MAX_PATHS: usize = 1024;

/// The filesystems on which opening a cached file asks no server and no other process.
const LOCAL_FILESYSTEMS: [u32; 5] = [
    libc::EXT4_SUPER_MAGIC as u32,
    libc::XFS_SUPER_MAGIC as u32,
    libc::BTRFS_SUPER_MAGIC as u32,
    libc::F2FS_SUPER_MAGIC as u32,
    libc::OVERLAYFS_SUPER_MAGIC as u32,
];

/// What earlier reads have learnt, which lets later ones do without a thread.
#[derive(Default)]
pub(super) struct ReadHints {
    /// The devices whose cached files can be opened without waiting.
    local_devices: ArcSwap<Vec<u64>>,
    /// The directories that a person's walk has reached.
    directories: PathMap<CheckedDirectory>,
    /// The files that a person has read in those directories.
    files: PathMap<CheckedFile>,
}

/// A directory that the guard has let through.
struct CheckedDirectory {
    guard_id: u64,
    id: FileId,
    mount: u64,
    classification: Classification,
}

/// A file that the guard has let through.
#[derive(Clone, Copy, PartialEq)]
struct CheckedFile {
    guard_id: u64,
    id: FileId,
    mount: u64,
    /// This tells the file from a later one with the same inode. A new link or name alters it too.
    changed: Timespec,
}

impl CheckedFile {
    fn of(stat: &Stat, guard: &Guard) -> Self {
        Self {
            guard_id: guard.id,
            id: stat.id,
            mount: stat.mount,
            changed: stat.changed,
        }
    }
}

/// A bounded map from real paths.
struct PathMap<T> {
    /// The keys are plain bytes, which hash faster than a path's components.
    entries: RwLock<HashMap<OsString, T>>,
}

impl<T> Default for PathMap<T> {
    fn default() -> Self {
        Self {
            entries: RwLock::default(),
        }
    }
}

impl<T> PathMap<T> {
    fn get(&self, path: &Path) -> Option<MappedRwLockReadGuard<'_, T>> {
        let entries = self.entries.read();
        RwLockReadGuard::try_map(entries, |entries| entries.get(path.as_os_str())).ok()
    }

    fn insert(&self, path: &Path, value: T) {
        let mut entries = self.entries.write();
        if entries.len() >= MAX_PATHS {
            entries.clear();
        }
        entries.insert(path.into(), value);
    }
}

impl ReadHints {
    /// Records that a walk in `view` has opened `file` in `dir`. On a network filesystem, this
    /// blocks.
    pub fn record(&self, view: &View, dir: &Dir, file: &File, stat: &Stat) {
        let device = stat.id.device;
        if !self.is_local_device(device) {
            if !is_local(file) {
                return;
            }
            self.add_local_device(device);
        }

        // The operator's walk checks nothing, so it cannot vouch for a directory.
        if let Some(guard) = &view.guard {
            let checked = CheckedDirectory {
                guard_id: guard.id,
                id: dir.stat.id,
                mount: dir.stat.mount,
                classification: dir.classification.clone(),
            };
            self.directories.insert(&dir.path, checked);
        }
    }

    /// Returns whether an earlier read has found `device` to be local.
    pub fn is_local_device(&self, device: u64) -> bool {
        self.local_devices.load().contains(&device)
    }

    fn add_local_device(&self, device: u64) {
        self.local_devices.rcu(|known| {
            let kept = known.iter().copied().take(MAX_DEVICES);
            kept.chain([device]).collect::<Vec<_>>()
        });
    }

    /// Returns whether `parent` is the very directory that a walk has checked at `parent_path`,
    /// and the guard allows `name` in it.
    fn allows(&self, guard: &Guard, parent_path: &Path, parent: &Stat, name: &OsStr) -> bool {
        let Some(checked) = self.directories.get(parent_path) else {
            return false;
        };
        if checked.guard_id != guard.id || checked.id != parent.id || checked.mount != parent.mount
        {
            return false;
        }
        !guard.classify_name(&checked.classification, name).is_own()
    }
}

/// A file that has been read, with what it was like on either side of the read.
struct CachedRead {
    data: Reserved<Vec<u8>>,
    before: Stat,
    after: Stat,
}

/// Reads `path` without blocking, or returns `None` if the read needs a thread.
pub(super) fn try_read(context: &FsContext, path: &Path) -> Option<Reserved<Vec<u8>>> {
    Some(find_and_read(context, path)?.data)
}

/// Does what [`try_read`] does, and describes the very version that it read. A file that has
/// changed within this tick of the clock needs a thread, on which its etag can be waited for.
pub(super) fn try_read_version(
    context: &FsContext,
    path: &Path,
) -> Option<(Reserved<Vec<u8>>, Stat)> {
    let now = current_tick();
    let read = find_and_read(context, path)?;
    let is_one_version = read.before.changed < now && read.after.is_same_version(&read.before);
    is_one_version.then_some((read.data, read.before))
}

fn find_and_read(context: &FsContext, path: &Path) -> Option<CachedRead> {
    let Some(guard) = &context.view.guard else {
        let resolve = match context.view.rules {
            Some(_) => ResolveFlags::NO_SYMLINKS,
            None => ResolveFlags::empty(),
        };
        let open = |flags| open_cached(CWD, path, flags, resolve);
        return SmallFile::find(context, open)?.read(context);
    };

    if let Some(read) = read_checked_file(context, guard, path) {
        return Some(read);
    }
    read_in_checked_directory(context, guard, path)
}

/// Reads `path` if it leads to the very file that was checked there, unchanged.
fn read_checked_file(context: &FsContext, guard: &Guard, path: &Path) -> Option<CachedRead> {
    let checked = *context.disk.read_hints.files.get(path)?;

    let open = |flags| open_cached(CWD, path, flags, ResolveFlags::NO_SYMLINKS);
    let file = SmallFile::find(context, open)?;
    if CheckedFile::of(&file.stat, guard) != checked {
        return None;
    }
    file.read(context)
}

/// Reads `path` if its parent is the very directory that a walk has checked, and the guard allows
/// its name.
fn read_in_checked_directory(
    context: &FsContext,
    guard: &Guard,
    path: &Path,
) -> Option<CachedRead> {
    let hints = &context.disk.read_hints;
    let parent_path = path.parent()?;
    let name = path.file_name()?;

    // The parent stays open from one system call to the next, as it does in a walk.
    let _layout_guard = match context.layout_key() {
        Some(key) => Some(context.disk.locks.get(key).try_read_owned().ok()?),
        None => None,
    };
    let parent = open_cached(CWD, parent_path, OFlags::PATH, ResolveFlags::NO_SYMLINKS)?;
    let parent_stat = Stat::cached(&parent)?;
    if !hints.allows(guard, parent_path, &parent_stat, name) {
        return None;
    }

    // Only a link or a mount could lead from a checked directory to something else.
    let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    let open = |flags| open_cached(&parent, Path::new(name), flags, resolve);
    let file = SmallFile::find(context, open)?;

    hints.files.insert(path, CheckedFile::of(&file.stat, guard));
    file.read(context)
}

/// A small regular file on a local device, which has not been opened for reading yet.
struct SmallFile<Open> {
    /// Opens the file's path with the given flags.
    open: Open,
    stat: Stat,
    /// While this is open, no other file can get the same inode.
    _descriptor: File,
}

impl<Open: Fn(OFlags) -> Option<File>> SmallFile<Open> {
    /// Returns the file that `open` leads to, if it can be read without a thread.
    fn find(context: &FsContext, open: Open) -> Option<Self> {
        // `O_PATH` comes first, because merely opening a device or a pipe has effects.
        let descriptor = open(OFlags::PATH)?;
        let stat = Stat::cached(&descriptor)?;

        let is_small = stat.size <= MAX_INLINE_BYTES.min(context.disk.limits.resource.0);
        let is_local = context.disk.read_hints.is_local_device(stat.id.device);
        // Telling whether a hard link leads to an own file would block.
        let may_be_own = context.view.guard.is_some() && stat.links > 1;
        if !stat.kind.is_file() || !is_small || !is_local || may_be_own {
            return None;
        }

        Some(Self {
            open,
            stat,
            _descriptor: descriptor,
        })
    }

    /// Reads the file, unless a writer has it locked or its path leads elsewhere by now.
    fn read(&self, context: &FsContext) -> Option<CachedRead> {
        let lock = context.disk.locks.get(LockKey::Content(self.stat.id));
        let _guard = lock.try_read_owned().ok()?;

        let file = (self.open)(OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let reservation = context.budget.try_reserve(self.stat.size as usize).ok()?;
        let data = Reserved {
            value: read_cached(&file, self.stat.size)?,
            reservation,
        };

        // One look after the read shows both which file was opened and whether it has changed.
        let after = Stat::cached(&file)?;
        let is_that_file = after.id == self.stat.id && after.size == self.stat.size;
        is_that_file.then_some(CachedRead {
            data,
            before: self.stat,
            after,
        })
    }
}

/// Returns whether `file` is on one of the `LOCAL_FILESYSTEMS`. On a network filesystem, this blocks.
pub fn is_local(file: &File) -> bool {
    fstatfs(file).is_ok_and(|filesystem| LOCAL_FILESYSTEMS.contains(&(filesystem.f_type as u32)))
}

/// Opens `path`, relative to `directory`. Returns `None` unless the kernel has every name of the
/// path cached.
pub(crate) fn open_cached(
    directory: impl AsFd,
    path: &Path,
    flags: OFlags,
    resolve: ResolveFlags,
) -> Option<File> {
    let flags = flags | OFlags::CLOEXEC;
    let resolve = resolve | ResolveFlags::CACHED;
    let descriptor = openat2(directory, path, flags, Mode::empty(), resolve).ok()?;
    Some(descriptor.into())
}

/// Reads all of `file`. Returns `None` unless it is small, is cached, and has just `size` bytes.
pub(crate) fn read_cached(file: &File, size: u64) -> Option<Vec<u8>> {
    if size > MAX_INLINE_BYTES {
        return None;
    }

    // The extra byte shows whether the file has grown.
    let mut data = vec![0; size as usize + 1];
    let mut buffers = [IoSliceMut::new(&mut data)];
    let count = preadv2(file, &mut buffers, 0, ReadWriteFlags::NOWAIT).ok()?;
    if count as u64 != size {
        return None;
    }

    data.truncate(count);
    Some(data)
}
