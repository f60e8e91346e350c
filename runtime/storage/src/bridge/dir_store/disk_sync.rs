//! Makes all changes to the store's filesystem durable at once, where that is safe and quick.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::fs::{CWD, OFlags, ResolveFlags, fstatfs, syncfs};

use crate::file::open_cached;

/// Such a sync also writes what other programs have left in memory. It is not begun while the
/// machine has more than this to write, so that a small write never waits long for another's data.
const MAX_UNWRITTEN_KIB: u64 = 128 * 1024;

/// The filesystems whose `syncfs` reaches the disk and reports a failed write.
const FILESYSTEMS: [u32; 3] = [
    libc::EXT4_SUPER_MAGIC as u32,
    libc::XFS_SUPER_MAGIC as u32,
    libc::BTRFS_SUPER_MAGIC as u32,
];

/// A filesystem that can be synced as a whole.
pub(super) struct DiskSync {
    directory: File,
}

impl DiskSync {
    /// Returns `None` unless a sync of the filesystem of `root` can be trusted.
    pub fn open(root: &Path) -> Option<Self> {
        // `syncfs` reports errors from Linux 5.8 on, and a cached open needs a later one still.
        let directory = open_cached(CWD, root, OFlags::RDONLY, ResolveFlags::empty())?;
        let kind = fstatfs(&directory).ok()?.f_type as u32;
        FILESYSTEMS.contains(&kind).then_some(Self { directory })
    }

    /// Whether a sync would have little to write besides the caller's own changes.
    pub fn would_be_quick(&self) -> bool {
        unwritten_kib().is_some_and(|unwritten| unwritten <= MAX_UNWRITTEN_KIB)
    }

    /// Syncs the filesystem, and blocks. An error is reported once, and may be that of any file.
    pub fn sync(&self) -> io::Result<()> {
        syncfs(&self.directory)?;
        // Without a journal, ext4 writes its last blocks after it has flushed the disk's cache.
        // This flushes that again.
        self.directory.sync_all()
    }
}

/// Returns how much the kernel has yet to write, to all disks together.
fn unwritten_kib() -> Option<u64> {
    let memory = fs::read_to_string("/proc/meminfo").ok()?;
    let field = |name: &str| -> Option<u64> {
        let value = memory.lines().find_map(|line| line.strip_prefix(name))?;
        value.split_whitespace().next()?.parse().ok()
    };
    Some(field("Dirty:")? + field("Writeback:")?)
}
