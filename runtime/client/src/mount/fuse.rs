//! Translates the kernel's requests into calls of the [`Mount`], and their results into replies.
//!
//! What is left out here the kernel does itself, as with locks, or refuses, as with extended
//! attributes.

use std::ffi::OsStr;
use std::io::{self, IoSlice};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::SystemTime;

use alcove_core::resource::{Result, Space};
use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags,
    Generation, INodeNo, InitFlags, KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags,
    ReplyAttr, ReplyCreate, ReplyData, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyOpen,
    ReplyStatfs, ReplyWrite, Request, TimeOrNow, WriteFlags,
};
use rustix::fs::OFlags;
use tokio::runtime::Handle;

use super::Mount;
use super::attributes::{Changes, Entry};
use super::errno::report;
use super::file::{Opened, Position};
use super::listing::{Cache, MAX_NAME_BYTES};
use super::lookup::Lookup;
use super::names::Name;
use crate::remote::IfExists;

/// What the mount needs of the kernel. Linux has had all of it since 4.7.
const CAPABILITIES: InitFlags = InitFlags::FUSE_ATOMIC_O_TRUNC
    .union(InitFlags::FUSE_AUTO_INVAL_DATA)
    .union(InitFlags::FUSE_DO_READDIRPLUS)
    .union(InitFlags::FUSE_PARALLEL_DIROPS);

/// The most reads ahead and releases that the kernel has under way. One that waits for the host
/// must not hold up the rest.
const MAX_BACKGROUND_REQUESTS: u16 = 128;

/// The unit in which `statfs` counts.
const BLOCK_BYTES: u32 = 4096;

/// No inode number is used twice, so none needs a generation to tell its uses apart.
const GENERATION: Generation = Generation(0);

/// The attributes with which a lookup says that a name is missing, for the kernel to remember.
const MISSING: FileAttr = FileAttr {
    ino: INodeNo(0),
    size: 0,
    blocks: 0,
    atime: SystemTime::UNIX_EPOCH,
    mtime: SystemTime::UNIX_EPOCH,
    ctime: SystemTime::UNIX_EPOCH,
    crtime: SystemTime::UNIX_EPOCH,
    kind: FileType::RegularFile,
    perm: 0,
    nlink: 0,
    uid: 0,
    gid: 0,
    rdev: 0,
    blksize: 0,
    flags: 0,
};

pub(super) struct Fuse {
    mount: Arc<Mount>,
    runtime: Handle,
}

impl Fuse {
    pub fn new(mount: Arc<Mount>) -> Self {
        let runtime = Handle::current();
        Self { mount, runtime }
    }

    /// Runs a request on this thread until it has to wait, and from then on as a task.
    ///
    /// Most requests are answered from memory, and a change of threads would double their cost.
    fn run<F>(&self, request: impl FnOnce(Arc<Mount>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let _context = self.runtime.enter();
        let mut future = Box::pin(request(self.mount.clone()));
        // The task polls it again at once, with a waker that works.
        let mut context = Context::from_waker(Waker::noop());
        if future.as_mut().poll(&mut context).is_pending() {
            self.runtime.spawn(future);
        }
    }
}

impl Filesystem for Fuse {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let lacks = |missing| io::Error::other(format!("this kernel's FUSE lacks {missing:?}"));
        config.add_capabilities(CAPABILITIES).map_err(lacks)?;
        // It fails only for zero.
        let _ = config.set_max_background(MAX_BACKGROUND_REQUESTS);
        Ok(())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let name = name.to_owned();
        self.run(|mount| async move {
            match mount.look_up(parent, &name).await {
                Ok(Lookup::Found(entry)) => reply_entry(reply, Ok(entry)),
                Ok(Lookup::Missing(lifetime)) => reply.entry(&lifetime, &MISSING, GENERATION),
                Err(error) => reply.error(report(&error)),
            }
        });
    }

    fn forget(&self, _: &Request, ino: INodeNo, count: u64) {
        self.mount.tree.lock().forget(ino, count);
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.run(|mount| async move { reply_attributes(reply, mount.attributes(ino).await) });
    }

    fn setattr(
        &self,
        _: &Request,
        ino: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        _accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _changed: Option<SystemTime>,
        handle: Option<FileHandle>,
        _created: Option<SystemTime>,
        _changed_on_macos: Option<SystemTime>,
        _backed_up: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _clears_setuid: bool,
        reply: ReplyAttr,
    ) {
        let changes = Changes {
            mode,
            uid,
            gid,
            size,
            modified,
            handle,
        };
        self.run(|mount| async move {
            reply_attributes(reply, mount.set_attributes(ino, changes).await);
        });
    }

    fn access(&self, _: &Request, ino: INodeNo, wanted: AccessFlags, reply: ReplyEmpty) {
        self.run(|mount| async move { reply_empty(reply, mount.check_access(ino, wanted).await) });
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        self.run(|mount| async move {
            match mount.read_link(ino).await {
                Ok(text) => reply.data(text.as_os_str().as_bytes()),
                Err(error) => reply.error(report(&error)),
            }
        });
    }

    // The protocol cannot make a link or a device. Linux says so of a filesystem with `EPERM`.
    fn symlink(&self, _: &Request, _: INodeNo, _: &OsStr, _: &Path, _: Owner, reply: ReplyEntry) {
        reply.error(Errno::EPERM);
    }

    fn link(&self, _: &Request, _: INodeNo, _: INodeNo, _: &OsStr, reply: ReplyEntry) {
        reply.error(Errno::EPERM);
    }

    fn mknod(
        &self,
        _: &Request,
        _: INodeNo,
        _: &OsStr,
        _mode: u32,
        _umask: u32,
        _device: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        reply.error(Errno::EPERM);
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        _mode: u32,
        _umask: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let name = name.to_owned();
        self.run(|mount| async move {
            reply_entry(reply, mount.make_directory(Name::new(parent, &name)).await);
        });
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let name = name.to_owned();
        self.run(|mount| async move {
            reply_empty(reply, mount.remove_file(Name::new(parent, &name)).await);
        });
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let name = name.to_owned();
        self.run(|mount| async move {
            reply_empty(
                reply,
                mount.remove_directory(Name::new(parent, &name)).await,
            );
        });
    }

    fn rename(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let if_exists = match flags {
            _ if flags.is_empty() => IfExists::Replace,
            _ if flags == RenameFlags::RENAME_NOREPLACE => IfExists::Fail,
            _ => return reply.error(Errno::EINVAL),
        };
        let name = name.to_owned();
        let new_name = new_name.to_owned();
        self.run(|mount| async move {
            let from = Name::new(parent, &name);
            let to = Name::new(new_parent, &new_name);
            reply_empty(reply, mount.rename(from, to, if_exists).await);
        });
    }

    fn open(&self, _: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        self.run(|mount| async move {
            match mount.open(ino, open_flags(flags.0)).await {
                Ok(opened) => reply.opened(opened.number, reply_flags(&opened)),
                Err(error) => reply.error(report(&error)),
            }
        });
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        flags: i32,
        _clears_setuid: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let name = name.to_owned();
        self.run(|mount| async move {
            match mount
                .create(Name::new(parent, &name), mode, open_flags(flags))
                .await
            {
                Ok((
                    Entry {
                        attributes,
                        lifetime,
                    },
                    opened,
                )) => {
                    let flags = reply_flags(&opened);
                    reply.created(&lifetime, &attributes, GENERATION, opened.number, flags);
                }
                Err(error) => reply.error(report(&error)),
            }
        });
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        self.run(|mount| async move {
            match mount.read(handle, offset, length).await {
                Ok(chunks) => {
                    let slices: Vec<_> = chunks.iter().map(|it| IoSlice::new(it)).collect();
                    reply.data_vectored(&slices);
                }
                Err(error) => reply.error(report(&error)),
            }
        });
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        write_flags: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        // The kernel writes a mapping's pages back through any handle that it finds.
        let is_of_mapping = write_flags.contains(WriteFlags::FUSE_WRITE_CACHE);
        let position = if open_flags(flags.0).contains(OFlags::APPEND) && !is_of_mapping {
            Position::End
        } else {
            Position::At(offset)
        };
        let data = data.to_vec();
        self.run(|mount| async move {
            match mount.write(handle, position, &data).await {
                Ok(()) => reply.written(data.len() as u32),
                Err(error) => reply.error(report(&error)),
            }
        });
    }

    fn flush(&self, _: &Request, _: INodeNo, handle: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        self.run(|mount| async move { reply_empty(reply, mount.flush_if_writer(handle).await) });
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        self.run(|mount| async move { reply_empty(reply, mount.flush(handle).await) });
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _flush: bool,
        reply: ReplyEmpty,
    ) {
        self.run(|mount| async move {
            mount.release(handle).await;
            reply.ok();
        });
    }

    fn opendir(&self, _: &Request, ino: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        match self.mount.open_directory(ino) {
            Ok(cache) => reply.opened(
                FileHandle(0),
                FopenFlags::FOPEN_CACHE_DIR | cache_flags(cache),
            ),
            Err(error) => reply.error(report(&error)),
        }
    }

    fn readdirplus(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        self.run(|mount| async move {
            let add = |offset, name: &OsStr, entry: &Entry| {
                let Entry {
                    attributes,
                    lifetime,
                } = entry;
                let is_full = reply.add(
                    attributes.ino,
                    offset,
                    name,
                    lifetime,
                    attributes,
                    GENERATION,
                );
                if is_full {
                    return ControlFlow::Break(());
                }
                ControlFlow::Continue(())
            };
            match mount.read_directory(ino, offset, add).await {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(report(&error)),
            }
        });
    }

    // Each change to a directory is on the host before it is answered.
    fn fsyncdir(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        reply.ok();
    }

    fn statfs(&self, _: &Request, ino: INodeNo, reply: ReplyStatfs) {
        self.run(|mount| async move {
            let (used, free) = match mount.space(ino).await {
                Ok(Some(Space { used, available })) => {
                    let block = u64::from(BLOCK_BYTES);
                    (used.div_ceil(block), available / block)
                }
                Ok(None) => (0, 0),
                Err(error) => return reply.error(report(&error)),
            };
            let longest_name = MAX_NAME_BYTES as u32;
            reply.statfs(
                used + free,
                free,
                free,
                0,
                0,
                BLOCK_BYTES,
                longest_name,
                BLOCK_BYTES,
            );
        });
    }
}

fn open_flags(flags: i32) -> OFlags {
    OFlags::from_bits_retain(flags.cast_unsigned())
}

fn reply_flags(opened: &Opened) -> FopenFlags {
    let mut flags = cache_flags(opened.cache);
    flags.set(FopenFlags::FOPEN_NOFLUSH, !opened.is_writer);
    flags
}

fn cache_flags(cache: Cache) -> FopenFlags {
    match cache {
        Cache::Keep => FopenFlags::FOPEN_KEEP_CACHE,
        Cache::Drop => FopenFlags::empty(),
        Cache::Bypass => FopenFlags::FOPEN_DIRECT_IO,
    }
}

fn reply_empty(reply: ReplyEmpty, result: Result<()>) {
    match result {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(report(&error)),
    }
}

fn reply_entry(reply: ReplyEntry, result: Result<Entry>) {
    match result {
        Ok(entry) => reply.entry(&entry.lifetime, &entry.attributes, GENERATION),
        Err(error) => reply.error(report(&error)),
    }
}

fn reply_attributes(reply: ReplyAttr, result: Result<Entry>) {
    match result {
        Ok(entry) => reply.attr(&entry.lifetime, &entry.attributes),
        Err(error) => reply.error(report(&error)),
    }
}
