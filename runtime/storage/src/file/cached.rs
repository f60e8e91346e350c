//! Reading on the runtime's own thread, where the kernel promises not to block.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::IoSliceMut;
use std::os::fd::AsFd;
use std::path::Path;

use arc_swap::ArcSwap;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, Timespec, fstatfs, openat2};
use rustix::io::{ReadWriteFlags, preadv2};

use super::disk::FsContext;
use super::locks::Key;
use super::path::{Dir, FileId, Guard, Standing, Stat};
use alcove_core::sync::Reserved;

/// Copying more than this would keep other connections waiting.
const MAX_INLINE: u64 = 256 * 1024;
/// The list of local devices is searched at every read.
const MAX_DEVICES: usize = 64;
/// Past this many judged directories, or files, all are forgotten.
const MAX_PATHS: usize = 1024;

/// Filesystems on which opening a cached file asks no server and no other process.
const LOCAL: [u32; 5] = [
    libc::EXT4_SUPER_MAGIC as u32,
    libc::XFS_SUPER_MAGIC as u32,
    libc::BTRFS_SUPER_MAGIC as u32,
    libc::F2FS_SUPER_MAGIC as u32,
    libc::OVERLAYFS_SUPER_MAGIC as u32,
];

/// What earlier reads have learnt, which lets later ones do with less.
#[derive(Default)]
pub(super) struct Shortcuts {
    /// Devices whose cached files can be opened without waiting.
    local_devices: ArcSwap<Vec<u64>>,
    /// Directories that a person's walk has reached.
    directories: ByPath<JudgedDirectory>,
    /// Files that a person has read in those directories.
    files: ByPath<JudgedFile>,
}

struct JudgedDirectory {
    id: FileId,
    mount: u64,
    standing: Standing,
}

/// The change time is in it because an inode may be used again, and because a new link or name moves it.
#[derive(Clone, Copy, PartialEq)]
struct JudgedFile {
    id: FileId,
    mount: u64,
    changed: Timespec,
}

impl JudgedFile {
    fn of(stat: &Stat) -> Self {
        Self {
            id: stat.id,
            mount: stat.mount,
            changed: stat.changed,
        }
    }
}

/// A bounded map from real paths. Its keys are bytes, which hash faster than a path's components.
struct ByPath<T>(RwLock<HashMap<OsString, T>>);

impl<T> Default for ByPath<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T> ByPath<T> {
    fn get(&self, path: &Path) -> Option<MappedRwLockReadGuard<'_, T>> {
        RwLockReadGuard::try_map(self.0.read(), |all| all.get(path.as_os_str())).ok()
    }

    fn insert(&self, path: &Path, value: T) {
        let mut all = self.0.write();
        if all.len() >= MAX_PATHS {
            all.clear();
        }
        all.insert(path.into(), value);
    }
}

impl Shortcuts {
    /// Takes note of a file that was opened in `dir`. On a network filesystem, this blocks.
    pub fn learn(&self, visit: &FsContext, dir: &Dir, file: &File, stat: &Stat) {
        let device = stat.id.device;
        if !self.local_devices.load().contains(&device) {
            if !is_local(file) {
                return;
            }
            self.local_devices.rcu(|known| {
                known
                    .iter()
                    .copied()
                    .take(MAX_DEVICES)
                    .chain([device])
                    .collect::<Vec<_>>()
            });
        }
        if visit.view.guard.is_some() {
            let judged = JudgedDirectory {
                id: dir.stat.id,
                mount: dir.stat.mount,
                standing: dir.standing.clone(),
            };
            self.directories.insert(&dir.path, judged);
        }
    }
}

/// Reads a small file that the kernel can give without waiting, since a hop to another thread would
/// cost more than the whole read. Anything out of the ordinary gives None, and is left to a thread.
pub(super) fn read(visit: &FsContext, path: &Path) -> Option<Reserved<Vec<u8>>> {
    match &visit.view.guard {
        Some(guard) => {
            read_judged_file(visit, path).or_else(|| read_in_judged_directory(visit, guard, path))
        }
        None => SmallFile::find(visit, |flags| {
            open_cached(CWD, path, flags, ResolveFlags::empty())
        })?
        .read(visit),
    }
}

/// Reads `path` if it leads to the very file that was judged there, unchanged.
fn read_judged_file(visit: &FsContext, path: &Path) -> Option<Reserved<Vec<u8>>> {
    let judged = *visit.disk.shortcuts.files.get(path)?;
    let file = SmallFile::find(visit, |flags| {
        open_cached(CWD, path, flags, ResolveFlags::NO_SYMLINKS)
    })?;
    if JudgedFile::of(&file.stat) != judged {
        return None;
    }
    file.read(visit)
}

/// Reads `path` if its parent is the very directory that a walk has judged, and its name is open.
fn read_in_judged_directory(
    visit: &FsContext,
    guard: &Guard,
    path: &Path,
) -> Option<Reserved<Vec<u8>>> {
    let shortcuts = &visit.disk.shortcuts;
    let (parent_path, name) = (path.parent()?, path.file_name()?);
    let parent = open_cached(CWD, parent_path, OFlags::PATH, ResolveFlags::NO_SYMLINKS)?;
    let found = Stat::cached(&parent)?;
    let is_open = shortcuts
        .directories
        .get(parent_path)
        .is_some_and(|judged| {
            judged.id == found.id
                && judged.mount == found.mount
                && !guard.by_name(&judged.standing, name).is_own()
        });
    if !is_open {
        return None;
    }
    // Only a link or a mount could lead from a judged directory to something else.
    let open = |flags| {
        open_cached(
            &parent,
            name.as_ref(),
            flags,
            ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV,
        )
    };
    let file = SmallFile::find(visit, open)?;
    shortcuts.files.insert(path, JudgedFile::of(&file.stat));
    file.read(visit)
}

/// A small regular file on a local device, which has not been opened for reading yet.
struct SmallFile<Open> {
    open: Open,
    stat: Stat,
    /// While this is open, no other file can get the same inode.
    _held: File,
}

impl<Open: Fn(OFlags) -> Option<File>> SmallFile<Open> {
    fn find(visit: &FsContext, open: Open) -> Option<Self> {
        // O_PATH comes first, because merely opening a device or a pipe has effects.
        let held = open(OFlags::PATH)?;
        let stat = Stat::cached(&held)?;
        let may_be_own = visit.view.guard.is_some() && stat.links > 1;
        let is_small = stat.size <= MAX_INLINE.min(visit.disk.limits.resource.0);
        let is_local = visit
            .disk
            .shortcuts
            .local_devices
            .load()
            .contains(&stat.id.device);
        (stat.kind.is_file() && is_small && is_local && !may_be_own).then_some(Self {
            open,
            stat,
            _held: held,
        })
    }

    fn read(&self, visit: &FsContext) -> Option<Reserved<Vec<u8>>> {
        let _content = visit
            .disk
            .locks
            .of(Key::Content(self.stat.id))
            .try_read_owned()
            .ok()?;
        let file = (self.open)(OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let opened = Stat::cached(&file)
            .filter(|opened| opened.id == self.stat.id && opened.size == self.stat.size)?;
        let reservation = visit.budget.try_reserve(opened.size as usize).ok()?;
        Some(Reserved {
            value: read_cached(&file, opened.size)?,
            reservation,
        })
    }
}

/// Blocks on a network filesystem.
pub(crate) fn is_local(file: &File) -> bool {
    fstatfs(file).is_ok_and(|fs| LOCAL.contains(&(fs.f_type as u32)))
}

/// None unless every name on the way is cached.
pub(crate) fn open_cached(
    from: impl AsFd,
    path: &Path,
    flags: OFlags,
    resolve: ResolveFlags,
) -> Option<File> {
    openat2(
        from,
        path,
        flags | OFlags::CLOEXEC,
        Mode::empty(),
        resolve | ResolveFlags::CACHED,
    )
    .ok()
    .map(File::from)
}

/// None unless the file is small, cached, and has just `size` bytes.
pub(crate) fn read_cached(file: &File, size: u64) -> Option<Vec<u8>> {
    let mut data = vec![0; (size <= MAX_INLINE).then(|| size as usize + 1)?];
    let count = preadv2(
        file,
        &mut [IoSliceMut::new(&mut data)],
        0,
        ReadWriteFlags::NOWAIT,
    )
    .ok()?;
    data.truncate(count);
    (count as u64 == size).then_some(data)
}
