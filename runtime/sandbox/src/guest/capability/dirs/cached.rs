//! Replacements for WASI's `stat` and positioned `read`, which stay on the caller's thread where the
//! kernel has the answer in its caches.
//!
//! Wasmtime moves each of them to a blocking thread, and that hop costs ten times the call. Anything
//! out of the ordinary is still left to it, so the only error made here is "no such entry".

use std::fs::File;
use std::io::IoSliceMut;

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, StatxFlags, makedev, openat2, statx};
use rustix::io::{Errno, ReadWriteFlags, preadv2};
use wasmtime::component::{LinkerInstance, Resource};
use wasmtime_wasi::filesystem::{Descriptor, File as WasiFile, WasiFilesystemView};
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorStat, ErrorCode, HostDescriptor, MetadataHashValue, PathFlags,
};

use super::filesystem::code_or_trap;
use crate::guest::data::Guest;

/// The most bytes of one read, as in Wasmtime.
const MAX_READ_BYTES: u64 = 64 * 1024;

/// The parameters of a call about a path, as the linker passes them.
type PathParams = (Resource<Descriptor>, PathFlags, String);

/// The parameters of `read`: the file, the length and the offset.
type ReadParams = (Resource<Descriptor>, u64, u64);

pub(super) fn link(types: &mut LinkerInstance<Guest>) -> wasmtime::Result<()> {
    types.func_wrap_async("[method]descriptor.stat-at", |mut store, params| {
        Box::new(async move { code_or_trap(stat_at(store.data_mut(), params).await) })
    })?;
    // The C library asks this with each `stat`, for the number of the inode.
    types.func_wrap_async(
        "[method]descriptor.metadata-hash-at",
        |mut store, params| {
            Box::new(async move { code_or_trap(hash_at(store.data_mut(), params).await) })
        },
    )?;
    types.func_wrap_async("[method]descriptor.read", |mut store, params| {
        Box::new(async move { code_or_trap(read(store.data_mut(), params).await) })
    })
}

pub(super) async fn stat_at(guest: &mut Guest, params: PathParams) -> FsResult<DescriptorStat> {
    let (directory, flags, path) = params;
    let Some(found) = open_cached(guest, &directory, flags, &path)? else {
        return guest.filesystem().stat_at(directory, flags, path).await;
    };
    let stat = guest.filesystem().stat(borrow(&found)).await;
    guest.table.delete(found)?;
    stat
}

async fn hash_at(guest: &mut Guest, params: PathParams) -> FsResult<MetadataHashValue> {
    let (directory, flags, path) = params;
    let Some(found) = open_cached(guest, &directory, flags, &path)? else {
        let mut filesystem = guest.filesystem();
        return filesystem.metadata_hash_at(directory, flags, path).await;
    };
    let hash = guest.filesystem().metadata_hash(borrow(&found)).await;
    guest.table.delete(found)?;
    hash
}

async fn read(guest: &mut Guest, params: ReadParams) -> FsResult<(Vec<u8>, bool)> {
    let (file, length, offset) = params;
    if let Some(data) = read_cached(guest, &file, length, offset) {
        let has_ended = false;
        return Ok((data, has_ended));
    }
    guest.filesystem().read(file, length, offset).await
}

/// Returns a handle of what `path` leads to, on which Wasmtime makes no hop, or fails if it leads
/// nowhere. Returns `None` if the kernel cannot tell from its caches.
fn open_cached(
    guest: &mut Guest,
    directory: &Resource<Descriptor>,
    path_flags: PathFlags,
    path: &str,
) -> FsResult<Option<Resource<Descriptor>>> {
    let opened = match guest.table.get(directory) {
        Ok(Descriptor::Dir(opened)) if is_on_local_disk(guest, &opened.dir) => opened,
        _ => return Ok(None),
    };

    // Nothing can be read or written through `O_PATH`.
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    if !path_flags.contains(PathFlags::SYMLINK_FOLLOW) {
        flags |= OFlags::NOFOLLOW;
    }
    let resolve = ResolveFlags::CACHED | ResolveFlags::BENEATH | ResolveFlags::NO_XDEV;
    let found = match openat2(&opened.dir, path, flags, Mode::empty(), resolve) {
        Ok(found) => found,
        Err(Errno::NOENT) => return Err(ErrorCode::NoEntry.into()),
        Err(_) => return Ok(None),
    };

    let may_block = true;
    let file = WasiFile::new(found.into(), opened.perms, opened.open_mode, may_block);
    Ok(guest.table.push(Descriptor::File(file)).ok())
}

fn borrow(handle: &Resource<Descriptor>) -> Resource<Descriptor> {
    Resource::new_borrow(handle.rep())
}

/// Returns at least one byte, if the kernel has it cached.
fn read_cached(
    guest: &Guest,
    file: &Resource<Descriptor>,
    length: u64,
    offset: u64,
) -> Option<Vec<u8>> {
    let Descriptor::File(opened) = guest.table.get(file).ok()? else {
        return None;
    };
    // To the kernel the last offset means the file's own position.
    if offset == u64::MAX || !is_on_local_disk(guest, &opened.file) {
        return None;
    }

    let mut data = vec![0; length.min(MAX_READ_BYTES) as usize];
    let buffers = &mut [IoSliceMut::new(&mut data)];
    let count = preadv2(&opened.file, buffers, offset, ReadWriteFlags::NOWAIT).ok()?;
    data.truncate(count);
    (count > 0).then_some(data)
}

/// Whether `file` is on the device of a mount that is local. This asks no server.
fn is_on_local_disk(guest: &Guest, file: &File) -> bool {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let Ok(found) = statx(file, "", flags, StatxFlags::empty()) else {
        return false;
    };
    let device = Some(makedev(found.stx_dev_major, found.stx_dev_minor));
    let mut mounts = guest.grants.allow.dirs.iter();
    mounts.any(|mount| mount.local_device == device)
}
