//! What the kernel says of a file.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, StatxFlags, StatxTimestamp, Timespec, makedev, statx};
use rustix::io::Errno;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::file) struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// It stands in for [`std::fs::Metadata`], which knows no mounts and cannot be had relative to a descriptor.
#[derive(Clone, Copy)]
pub(in crate::file) struct Stat {
    pub id: FileId,
    /// The mount that the file was reached through.
    pub mount: u64,
    pub kind: FileType,
    pub mode: u32,
    pub owner: u32,
    pub group: u32,
    pub links: u32,
    pub size: u64,
    pub modified: Timespec,
    pub changed: Timespec,
    pub born: Option<Timespec>,
}

impl Stat {
    pub fn of(file: impl AsFd) -> Result<Self, Errno> {
        Self::ask(file, OsStr::new(""), AtFlags::EMPTY_PATH)
    }

    /// A link is described itself.
    pub fn at(directory: impl AsFd, name: &OsStr) -> Result<Self, Errno> {
        Self::ask(directory, name, AtFlags::SYMLINK_NOFOLLOW)
    }

    /// Gives what the kernel already knows, where [`Self::of`] may ask a network filesystem's server.
    pub fn cached(file: impl AsFd) -> Option<Self> {
        Self::ask(
            file,
            OsStr::new(""),
            AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC,
        )
        .ok()
    }

    fn ask(directory: impl AsFd, name: &OsStr, flags: AtFlags) -> Result<Self, Errno> {
        let found = statx(
            directory,
            name,
            flags,
            StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID,
        )?;
        let time = |stamp: StatxTimestamp| Timespec {
            tv_sec: stamp.tv_sec,
            tv_nsec: stamp.tv_nsec.into(),
        };
        let knows_birth = found.stx_mask & StatxFlags::BTIME.bits() != 0;
        Ok(Self {
            id: FileId {
                device: makedev(found.stx_dev_major, found.stx_dev_minor),
                inode: found.stx_ino,
            },
            mount: found.stx_mnt_id,
            kind: FileType::from_raw_mode(found.stx_mode.into()),
            mode: found.stx_mode.into(),
            owner: found.stx_uid,
            group: found.stx_gid,
            links: found.stx_nlink,
            size: found.stx_size,
            modified: time(found.stx_mtime),
            changed: time(found.stx_ctime),
            born: knows_birth.then(|| time(found.stx_btime)),
        })
    }

    /// The change time is in it because, unlike the modification time, no program can set it back.
    pub fn etag(&self) -> String {
        let Self {
            id,
            size,
            modified,
            changed,
            ..
        } = self;
        format!(
            "\"{:x}-{size:x}-{:x}.{:x}-{:x}.{:x}\"",
            id.inode, modified.tv_sec, modified.tv_nsec, changed.tv_sec, changed.tv_nsec
        )
    }
}

pub(in crate::file) fn system_time(time: Timespec) -> Option<SystemTime> {
    let seconds = Duration::from_secs(time.tv_sec.unsigned_abs());
    let whole = if time.tv_sec < 0 {
        SystemTime::UNIX_EPOCH.checked_sub(seconds)
    } else {
        SystemTime::UNIX_EPOCH.checked_add(seconds)
    };
    whole?.checked_add(Duration::from_nanos(time.tv_nsec.try_into().ok()?))
}
