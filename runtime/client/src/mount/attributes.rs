//! The attributes that programs see, and those that they may set.
//!
//! A host keeps a file's time and whether it is a program, and nothing else. All belongs to whoever
//! mounted, with the usual modes, and the token decides what may be done.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use alcove_core::fs::mode;
use alcove_core::resource::{Attributes, Kind, Result};
use fuser::{AccessFlags, FileAttr, FileHandle, FileType, INodeNo, TimeOrNow};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use super::Mount;
use super::errno::refusal;
use super::path_lock::{Access, Target};
use super::stat::whole_millis;
use super::tree::{Presence, Tree};

/// The size in which programs are asked to read and write. Each write is a call of the mount.
const PREFERRED_IO_BYTES: u32 = 128 * 1024;

/// The unit in which `stat` counts the room that a file takes.
const STAT_BLOCK_BYTES: u64 = 512;

/// The largest size that the kernel takes. A provider may claim any.
const MAX_SIZE: u64 = i64::MAX as u64;

/// The user and the group of whoever mounted.
static OWNER: LazyLock<(u32, u32)> = LazyLock::new(|| (geteuid().as_raw(), getegid().as_raw()));

/// The time of a file whose host gives none.
static MOUNT_TIME: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

/// A node as the kernel is told of it.
pub(super) struct Entry {
    pub attributes: FileAttr,
    pub lifetime: Duration,
}

/// What a program asks to set.
pub(super) struct Changes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub modified: Option<TimeOrNow>,
    /// It is set if the size is set through an open file.
    pub handle: Option<FileHandle>,
}

impl Entry {
    pub fn of(tree: &Tree, ino: INodeNo) -> Result<Self> {
        let node = tree.node(ino)?;
        let (kind, perm, size) = match node.stat.kind {
            Kind::Directory => (FileType::Directory, 0o755, 0),
            Kind::Symlink => (FileType::Symlink, 0o777, 0),
            _ if node.is_executable() => (FileType::RegularFile, 0o755, node.size()),
            _ => (FileType::RegularFile, 0o644, node.size()),
        };
        let size = size.min(MAX_SIZE);
        let modified = node.modified().unwrap_or(*MOUNT_TIME);
        let (uid, gid) = *OWNER;

        let attributes = FileAttr {
            ino,
            size,
            blocks: size.div_ceil(STAT_BLOCK_BYTES),
            atime: modified,
            mtime: modified,
            ctime: modified,
            crtime: modified,
            kind,
            perm,
            // For a directory, 1 tells `find` that its subdirectories are not counted.
            nlink: node.has_name().into(),
            uid,
            gid,
            rdev: 0,
            blksize: PREFERRED_IO_BYTES,
            flags: 0,
        };
        Ok(Self {
            attributes,
            lifetime: node.lifetime(),
        })
    }

    /// Returns the entry for an answer that gives the kernel a reference to the node.
    pub fn hand_out(tree: &mut Tree, ino: INodeNo) -> Result<Self> {
        tree.node_mut(ino)?.lookups += 1;
        Self::of(tree, ino)
    }
}

impl Mount {
    pub async fn attributes(&self, ino: INodeNo) -> Result<Entry> {
        self.refresh_if_expired(ino).await?;

        let tree = self.tree.lock();
        let node = tree.node(ino)?;
        if node.presence == Presence::Vanished && !node.is_open() {
            return Err(refusal(Errno::STALE));
        }
        Entry::of(&tree, ino)
    }

    pub async fn set_attributes(&self, ino: INodeNo, changes: Changes) -> Result<Entry> {
        let (uid, gid) = *OWNER;
        if changes.uid.is_some_and(|it| it != uid) || changes.gid.is_some_and(|it| it != gid) {
            return Err(refusal(Errno::PERM));
        }
        if let Some(size) = changes.size {
            self.truncate(ino, changes.handle, size).await?;
        }
        self.refresh_if_expired(ino).await?;

        let mut attributes = Attributes::new();
        attributes.modified = match changes.modified {
            Some(TimeOrNow::SpecificTime(time)) => Some(whole_millis(time)),
            // A new size has set the time already.
            Some(TimeOrNow::Now) if changes.size.is_none() => Some(whole_millis(SystemTime::now())),
            _ => None,
        };
        let (kind, is_executable) = {
            let tree = self.tree.lock();
            let node = tree.node(ino)?;
            (node.stat.kind, node.is_executable())
        };
        let wanted = changes.mode.map(mode::is_executable);
        attributes.executable = wanted.filter(|&it| kind == Kind::File && it != is_executable);

        if !attributes.is_empty() {
            let is_touch =
                attributes.executable.is_none() && matches!(changes.modified, Some(TimeOrNow::Now));
            match (kind, self.keeps_attributes(ino).await?) {
                (Kind::File, true) => self.set_file_attributes(ino, attributes).await?,
                // A file that has only just been written has the present time as it is.
                (Kind::File, false) if is_touch && self.is_open_for_writing(ino) => {}
                (Kind::File, false) => return Err(refusal(Errno::OPNOTSUPP)),
                (Kind::Directory, true) => self.set_directory_time(ino, attributes).await?,
                _ => {}
            }
        }
        self.attributes(ino).await
    }

    /// Answers `access`, by which programs also ask whether a file is a program.
    pub async fn check_access(&self, ino: INodeNo, wanted: AccessFlags) -> Result<()> {
        let attributes = self.attributes(ino).await?.attributes;
        if wanted.contains(AccessFlags::X_OK) && !mode::is_executable(attributes.perm.into()) {
            return Err(refusal(Errno::ACCESS));
        }
        if !wanted.contains(AccessFlags::W_OK) {
            return Ok(());
        }
        let locked = self.lock_path(Target::Node(ino), Access::Look).await?;
        self.check_writable(&locked.path).await
    }

    /// Sets the attributes of a file that has no unsaved writes.
    pub async fn send_attributes(&self, ino: INodeNo, attributes: Attributes) -> Result<()> {
        let locked = self.lock_path(Target::Node(ino), Access::Change).await?;
        let presence = self.tree.lock().node(ino)?.presence;
        match presence {
            Presence::Vanished => return Err(refusal(Errno::STALE)),
            Presence::Unlinked => {}
            Presence::Present | Presence::New => {
                let uri = &self.uri_at(&locked.path)?;
                let setting = self
                    .host
                    .call(|remote, _| async move { remote.set_attributes(uri, attributes).await });
                setting.await?;
            }
        }

        let mut tree = self.tree.lock();
        let mut stat = tree.node(ino)?.stat.clone();
        stat.modified = attributes.modified.or(stat.modified);
        stat.executable = attributes.executable.unwrap_or(stat.executable);
        stat.forget_etag();
        tree.record_own_change(ino, stat)
    }

    /// `tar` and `rsync -a` fail if a directory's time is refused, and only `file:` keeps one. So
    /// elsewhere this succeeds, and the directory goes on showing the time that it has.
    async fn set_directory_time(&self, ino: INodeNo, attributes: Attributes) -> Result<()> {
        let path = self.tree.lock().path(ino)?;
        if self.layout.uri(&path)?.scheme() != "file" {
            return Ok(());
        }
        self.send_attributes(ino, attributes).await
    }

    async fn keeps_attributes(&self, ino: INodeNo) -> Result<bool> {
        let path = self.tree.lock().path(ino)?;
        let Ok(uri) = self.uri_at(&path) else {
            return Ok(false);
        };
        Ok(self.host.remote().await?.keeps_attributes(&uri))
    }
}
