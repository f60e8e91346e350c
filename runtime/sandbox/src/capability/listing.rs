//! A guest's listing of a mounted directory, read a batch at a time. Wasmtime's own holds the whole
//! directory for each handle, where no memory limit sees it.

use std::collections::VecDeque;
use std::fs::{self, DirEntry, ReadDir};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;

use tokio::task::spawn_blocking;
use wasmtime::component::{LinkerInstance, Resource, ResourceType};
use wasmtime_wasi::WasiView;
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorType, DirectoryEntry, ErrorCode};

use super::dirs::Answer;
use crate::guest::Guest;

const BATCH: usize = 256;

struct Listing {
    ready: VecDeque<Result<DirectoryEntry, ErrorCode>>,
    rest: Option<ReadDir>,
}

impl Listing {
    /// Blocks.
    fn next_batch(mut entries: ReadDir) -> Self {
        let ready: VecDeque<_> = entries.by_ref().take(BATCH).map(described).collect();
        Self {
            rest: (ready.len() == BATCH).then_some(entries),
            ready,
        }
    }
}

fn described(entry: io::Result<DirEntry>) -> Result<DirectoryEntry, ErrorCode> {
    let entry = entry?;
    let type_ = match entry.file_type()? {
        kind if kind.is_file() => DescriptorType::RegularFile,
        kind if kind.is_dir() => DescriptorType::Directory,
        kind if kind.is_symlink() => DescriptorType::SymbolicLink,
        kind if kind.is_block_device() => DescriptorType::BlockDevice,
        kind if kind.is_char_device() => DescriptorType::CharacterDevice,
        _ => DescriptorType::Unknown,
    };
    Ok(DirectoryEntry {
        type_,
        name: entry
            .file_name()
            .into_string()
            .map_err(|_| ErrorCode::IllegalByteSequence)?,
    })
}

async fn open(guest: &mut Guest, descriptor: Resource<Descriptor>) -> Answer<Resource<Listing>> {
    let table = guest.ctx().table;
    let Descriptor::Dir(directory) = table.get(&descriptor)? else {
        return Ok((Err(ErrorCode::NotDirectory),));
    };
    let directory = directory.dir.clone();
    let first = move || {
        fs::read_dir(format!("/proc/self/fd/{}", directory.as_raw_fd())).map(Listing::next_batch)
    };
    Ok((match spawn_blocking(first).await? {
        Ok(listing) => Ok(table.push(listing)?),
        Err(error) => Err(error.into()),
    },))
}

async fn next(guest: &mut Guest, listing: Resource<Listing>) -> Answer<Option<DirectoryEntry>> {
    let listing = guest.ctx().table.get_mut(&listing)?;
    if let Some(rest) = listing.rest.take_if(|_| listing.ready.is_empty()) {
        *listing = spawn_blocking(|| Listing::next_batch(rest)).await?;
    }
    Ok((listing.ready.pop_front().transpose(),))
}

pub(super) fn link(types: &mut LinkerInstance<Guest>) -> wasmtime::Result<()> {
    types.resource(
        "directory-entry-stream",
        ResourceType::host::<Listing>(),
        |mut store, handle| {
            Ok(store
                .data_mut()
                .ctx()
                .table
                .delete(Resource::<Listing>::new_own(handle))
                .map(drop)?)
        },
    )?;
    types.func_wrap_async(
        "[method]descriptor.read-directory",
        |mut store, (descriptor,)| {
            Box::new(async move { open(store.data_mut(), descriptor).await })
        },
    )?;
    types.func_wrap_async(
        "[method]directory-entry-stream.read-directory-entry",
        |mut store, (listing,)| Box::new(async move { next(store.data_mut(), listing).await }),
    )
}
