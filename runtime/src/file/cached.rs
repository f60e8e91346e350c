//! Reading on the runtime's own thread, where the kernel promises not to block.

use std::collections::HashMap;
use std::fs::File;
use std::io::IoSliceMut;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use arc_swap::ArcSwap;
use parking_lot::RwLock;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fstatfs, openat2};
use rustix::io::{ReadWriteFlags, preadv2};

use super::disk::Visit;
use super::locks::Key;
use super::path::{Dir, FileId, Guard, Standing, Stat};
use crate::resource::Charged;

/// Copying more than this would keep other connections waiting.
const MAX_INLINE: u64 = 256 * 1024;
/// The list of local devices is searched at every read.
const MAX_DEVICES: usize = 64;
/// Past this many judged directories, all are forgotten.
const MAX_DIRECTORIES: usize = 1024;

/// Filesystems on which opening a cached file asks no server and no other process.
const LOCAL: [u32; 5] = [
    libc::EXT4_SUPER_MAGIC as u32,
    libc::XFS_SUPER_MAGIC as u32,
    libc::BTRFS_SUPER_MAGIC as u32,
    libc::F2FS_SUPER_MAGIC as u32,
    libc::OVERLAYFS_SUPER_MAGIC as u32,
];

/// What reads on a thread have learnt, which lets later ones do without.
#[derive(Default)]
pub(super) struct Shortcuts {
    /// Devices whose cached files can be opened without waiting.
    local_devices: ArcSwap<Vec<u64>>,
    /// Directories that a person's walk has reached, by real path.
    judged: RwLock<HashMap<PathBuf, Judged>>,
}

struct Judged {
    id: FileId,
    mount: u64,
    standing: Standing,
}

impl Shortcuts {
    /// Takes note of a file that was opened in `dir`. On a network filesystem, this blocks.
    pub fn learn(&self, visit: &Visit, dir: &Dir, file: &File, stat: &Stat) {
        let device = stat.id.device;
        if !self.local_devices.load().contains(&device) {
            if !is_local(file) {
                return;
            }
            self.local_devices.rcu(|known| known.iter().copied().take(MAX_DEVICES).chain([device]).collect::<Vec<_>>());
        }
        if visit.view.guard.is_some() {
            let mut judged = self.judged.write();
            if judged.len() >= MAX_DIRECTORIES {
                judged.clear();
            }
            let entry = Judged { id: dir.stat.id, mount: dir.stat.mount, standing: dir.standing.clone() };
            judged.insert(dir.path.clone(), entry);
        }
    }

    /// Opens the parent of `path`, if it is the very directory that a walk has judged and the name is open.
    fn open_judged_parent(&self, guard: &Guard, path: &Path) -> Option<File> {
        let parent_path = path.parent()?;
        let parent = open_cached(CWD, parent_path, OFlags::PATH, ResolveFlags::NO_SYMLINKS)?;
        let found = Stat::cached(&parent)?;
        let all = self.judged.read();
        let judged = all.get(parent_path).filter(|judged| judged.id == found.id && judged.mount == found.mount)?;
        (!guard.by_name(&judged.standing, path.file_name()?).is_own()).then_some(parent)
    }
}

/// Reads a small file that the kernel can give without waiting, since a hop to another thread would
/// cost more than the whole read. Anything out of the ordinary gives None, and is left to a thread.
pub(super) fn read(visit: &Visit, path: &Path) -> Option<Charged<Vec<u8>>> {
    let shortcuts = &visit.disk.shortcuts;
    let parent = match &visit.view.guard {
        Some(guard) => Some(shortcuts.open_judged_parent(guard, path)?),
        None => None,
    };
    let open = |flags| match &parent {
        // Only a link or a mount could lead from a judged directory to something else.
        Some(parent) => {
            open_cached(parent, path.file_name()?.as_ref(), flags, ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV)
        }
        None => open_cached(CWD, path, flags, ResolveFlags::empty()),
    };

    // O_PATH comes first, because merely opening a device or a pipe has effects.
    let handle = open(OFlags::PATH)?;
    let seen = Stat::cached(&handle)?;
    let may_be_own = parent.is_some() && seen.links > 1;
    let is_small = seen.size <= MAX_INLINE.min(visit.disk.limits.resource.0);
    if !seen.kind.is_file() || may_be_own || !is_small || !shortcuts.local_devices.load().contains(&seen.id.device) {
        return None;
    }
    let _content = visit.disk.locks.of(Key::Content(seen.id)).try_read_owned().ok()?;
    let file = open(OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
    let opened = Stat::cached(&file).filter(|opened| opened.id == seen.id && opened.size == seen.size)?;
    let lease = visit.allowance.try_take(opened.size as usize).ok()?;
    Some(Charged { value: read_cached(&file, opened.size)?, lease })
}

/// Blocks on a network filesystem.
pub(crate) fn is_local(file: &File) -> bool {
    fstatfs(file).is_ok_and(|fs| LOCAL.contains(&(fs.f_type as u32)))
}

/// None unless every name on the way is cached.
pub(crate) fn open_cached(from: impl AsFd, path: &Path, flags: OFlags, resolve: ResolveFlags) -> Option<File> {
    openat2(from, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve | ResolveFlags::CACHED).ok().map(File::from)
}

/// None unless the file is small, cached, and has just `size` bytes.
pub(crate) fn read_cached(file: &File, size: u64) -> Option<Vec<u8>> {
    let mut data = vec![0; (size <= MAX_INLINE).then(|| size as usize + 1)?];
    let count = preadv2(file, &mut [IoSliceMut::new(&mut data)], 0, ReadWriteFlags::NOWAIT).ok()?;
    data.truncate(count);
    (count as u64 == size).then_some(data)
}
