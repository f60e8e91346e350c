//! What the kernel says of a file, as `statx` gives it.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};

use alcove_core::fs::mode;
use rustix::fs::{AtFlags, FileType, StatxFlags, StatxTimestamp, Timespec, makedev, statx};
use rustix::io::Errno;

/// The identity of a file, which all of its names share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::file) struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// The attributes of a file.
///
/// [`std::fs::Metadata`] would not do: it knows no mounts, and cannot be had for a name relative
/// to a descriptor.
#[derive(Clone, Copy)]
pub(in crate::file) struct Stat {
    pub id: FileId,
    /// The id of the mount that the file was reached through.
    pub mount: u64,
    pub kind: FileType,
    pub mode: u32,
    pub owner: u32,
    pub group: u32,
    /// The number of hard links.
    pub links: u32,
    pub size: u64,
    /// When the content last changed (`mtime`).
    pub modified: Timespec,
    /// When the content or an attribute last changed (`ctime`).
    pub changed: Timespec,
    /// When the file was created (`btime`), if its filesystem records that.
    pub created: Option<Timespec>,
}

impl Stat {
    /// Describes an open file.
    pub fn of(file: impl AsFd) -> Result<Self, Errno> {
        Self::query(file, OsStr::new(""), AtFlags::EMPTY_PATH)
    }

    /// Describes `name` in `directory`, without following a link.
    pub fn at(directory: impl AsFd, name: &OsStr) -> Result<Self, Errno> {
        Self::query(directory, name, AtFlags::SYMLINK_NOFOLLOW)
    }

    /// Describes an open file by what the kernel already knows, whereas [`Self::of`] may ask the
    /// server of a network filesystem.
    pub fn cached(file: impl AsFd) -> Option<Self> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        Self::query(file, OsStr::new(""), flags).ok()
    }

    fn query(directory: impl AsFd, name: &OsStr, flags: AtFlags) -> Result<Self, Errno> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID;
        let raw = statx(directory, name, flags, wanted)?;
        let has_birth_time = raw.stx_mask & StatxFlags::BTIME.bits() != 0;

        Ok(Self {
            id: FileId {
                device: makedev(raw.stx_dev_major, raw.stx_dev_minor),
                inode: raw.stx_ino,
            },
            mount: raw.stx_mnt_id,
            kind: FileType::from_raw_mode(raw.stx_mode.into()),
            mode: raw.stx_mode.into(),
            owner: raw.stx_uid,
            group: raw.stx_gid,
            links: raw.stx_nlink,
            size: raw.stx_size,
            modified: timespec(raw.stx_mtime),
            changed: timespec(raw.stx_ctime),
            created: has_birth_time.then_some(timespec(raw.stx_btime)),
        })
    }

    /// Returns whether this is a file that is marked as a program. As in git, its owner's bit
    /// decides.
    pub fn is_executable(&self) -> bool {
        self.kind.is_file() && mode::is_executable(self.mode)
    }

    /// Returns whether `other` has the same etag.
    pub fn is_same_version(&self, other: &Self) -> bool {
        self.id == other.id
            && self.size == other.size
            && self.modified == other.modified
            && self.changed == other.changed
    }

    /// Returns the etag of this version of the file. It includes the change time because, unlike
    /// the modification time, no program can set that back.
    pub fn etag(&self) -> String {
        format!(
            "\"{:x}-{:x}-{:x}.{:x}-{:x}.{:x}\"",
            self.id.inode,
            self.size,
            self.modified.tv_sec,
            self.modified.tv_nsec,
            self.changed.tv_sec,
            self.changed.tv_nsec,
        )
    }
}

fn timespec(timestamp: StatxTimestamp) -> Timespec {
    Timespec {
        tv_sec: timestamp.tv_sec,
        tv_nsec: timestamp.tv_nsec.into(),
    }
}

/// Converts a file's time. Returns `None` if it is out of the range of [`SystemTime`].
pub(in crate::file) fn system_time(time: Timespec) -> Option<SystemTime> {
    let seconds = Duration::from_secs(time.tv_sec.unsigned_abs());
    let nanoseconds = Duration::from_nanos(time.tv_nsec.try_into().ok()?);

    let to_the_second = if time.tv_sec < 0 {
        SystemTime::UNIX_EPOCH.checked_sub(seconds)?
    } else {
        SystemTime::UNIX_EPOCH.checked_add(seconds)?
    };
    to_the_second.checked_add(nanoseconds)
}
