//! A replacement for WASI's listing of a directory, which reads a batch at a time.
//!
//! Wasmtime's own holds the whole directory for each handle, where no memory limit sees it.

use std::collections::VecDeque;
use std::fs::{self, DirEntry, FileType, ReadDir};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;

use tokio::task::spawn_blocking;
use wasmtime::StoreContextMut;
use wasmtime::component::{LinkerInstance, Resource, ResourceType};
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorType, DirectoryEntry, ErrorCode};

use super::filesystem::FunctionResult;
use crate::guest::data::Guest;

/// The number of entries that one handle holds at a time.
const BATCH_SIZE: usize = 256;

/// The host's side of a `directory-entry-stream`.
struct Listing {
    batch: VecDeque<Result<DirectoryEntry, ErrorCode>>,
    /// The entries after the batch, or `None` once the directory has ended.
    rest: Option<ReadDir>,
}

impl Listing {
    /// Reads the next batch of `entries`. This blocks.
    fn read_batch(mut entries: ReadDir) -> Self {
        let batch: VecDeque<_> = entries.by_ref().take(BATCH_SIZE).map(lower_entry).collect();
        let may_have_more = batch.len() == BATCH_SIZE;
        Self {
            batch,
            rest: may_have_more.then_some(entries),
        }
    }
}

pub(super) fn link(types: &mut LinkerInstance<Guest>) -> wasmtime::Result<()> {
    let listing_type = ResourceType::host::<Listing>();
    types.resource("directory-entry-stream", listing_type, drop_listing)?;
    types.func_wrap_async(
        "[method]descriptor.read-directory",
        |mut store, (descriptor,)| {
            Box::new(async move { read_directory(store.data_mut(), descriptor).await })
        },
    )?;
    types.func_wrap_async(
        "[method]directory-entry-stream.read-directory-entry",
        |mut store, (listing,)| {
            Box::new(async move { read_entry(store.data_mut(), listing).await })
        },
    )
}

async fn read_directory(
    guest: &mut Guest,
    descriptor: Resource<Descriptor>,
) -> FunctionResult<Resource<Listing>> {
    let Descriptor::Dir(directory) = guest.table.get(&descriptor)? else {
        return Ok((Err(ErrorCode::NotDirectory),));
    };

    let directory = directory.dir.clone();
    let first_batch = spawn_blocking(move || {
        let path = format!("/proc/self/fd/{}", directory.as_raw_fd());
        fs::read_dir(path).map(Listing::read_batch)
    });

    let result = match first_batch.await? {
        Ok(listing) => Ok(guest.table.push(listing)?),
        Err(error) => Err(error.into()),
    };
    Ok((result,))
}

async fn read_entry(
    guest: &mut Guest,
    listing: Resource<Listing>,
) -> FunctionResult<Option<DirectoryEntry>> {
    let listing = guest.table.get_mut(&listing)?;
    if listing.batch.is_empty()
        && let Some(rest) = listing.rest.take()
    {
        *listing = spawn_blocking(|| Listing::read_batch(rest)).await?;
    }
    Ok((listing.batch.pop_front().transpose(),))
}

fn drop_listing(mut store: StoreContextMut<'_, Guest>, handle: u32) -> wasmtime::Result<()> {
    let listing = Resource::<Listing>::new_own(handle);
    store.data_mut().table.delete(listing)?;
    Ok(())
}

fn lower_entry(entry: io::Result<DirEntry>) -> Result<DirectoryEntry, ErrorCode> {
    let entry = entry?;
    let type_ = lower_file_type(entry.file_type()?);
    let Ok(name) = entry.file_name().into_string() else {
        return Err(ErrorCode::IllegalByteSequence);
    };
    Ok(DirectoryEntry { type_, name })
}

fn lower_file_type(file_type: FileType) -> DescriptorType {
    if file_type.is_file() {
        DescriptorType::RegularFile
    } else if file_type.is_dir() {
        DescriptorType::Directory
    } else if file_type.is_symlink() {
        DescriptorType::SymbolicLink
    } else if file_type.is_block_device() {
        DescriptorType::BlockDevice
    } else if file_type.is_char_device() {
        DescriptorType::CharacterDevice
    } else {
        DescriptorType::Unknown
    }
}
