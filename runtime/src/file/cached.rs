//! Reading on the runtime's own thread, where the kernel promises not to block.

use std::fs::File;
use std::io::IoSliceMut;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags, fstatfs, makedev, openat2, statx};
use rustix::io::{ReadWriteFlags, preadv2};

/// Copying more than this would keep other connections waiting.
pub(super) const MAX_INLINE: u64 = 256 * 1024;

/// Filesystems on which opening a cached file asks no server and no other process.
const LOCAL: [u32; 5] = [
    libc::EXT4_SUPER_MAGIC as u32,
    libc::XFS_SUPER_MAGIC as u32,
    libc::BTRFS_SUPER_MAGIC as u32,
    libc::F2FS_SUPER_MAGIC as u32,
    libc::OVERLAYFS_SUPER_MAGIC as u32,
];

/// Blocks on a network filesystem.
pub(crate) fn is_local(file: &File) -> bool {
    fstatfs(file).is_ok_and(|fs| LOCAL.contains(&(fs.f_type as u32)))
}

/// None unless every name on the way is cached.
pub(crate) fn open_cached(path: &Path, flags: OFlags, resolve: ResolveFlags) -> Option<File> {
    openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve | ResolveFlags::CACHED).ok().map(File::from)
}

pub(super) struct Glance {
    pub id: super::disk::FileId,
    pub is_file: bool,
    pub links: u32,
    pub size: u64,
}

/// What the kernel already knows of a file. A plain `stat` may ask a network filesystem's server.
pub(super) fn glance(file: &File) -> Option<Glance> {
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::NLINK | StatxFlags::SIZE;
    let found = statx(file, c"", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, wanted).ok()?;
    Some(Glance {
        id: (makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino),
        is_file: FileType::from_raw_mode(found.stx_mode.into()).is_file(),
        links: found.stx_nlink,
        size: found.stx_size,
    })
}

/// None unless the file is small, cached, and has just `size` bytes.
pub(crate) fn read_cached(file: &File, size: u64) -> Option<Vec<u8>> {
    let mut data = vec![0; (size <= MAX_INLINE).then_some(size as usize + 1)?];
    let count = preadv2(file, &mut [IoSliceMut::new(&mut data)], 0, ReadWriteFlags::NOWAIT).ok()?;
    data.truncate(count);
    (count as u64 == size).then_some(data)
}
