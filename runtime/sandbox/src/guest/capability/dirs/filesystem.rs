//! Replacements for those of WASI's functions that open a file. They refuse a special one.
//!
//! Opening a pipe would hold a thread until its other end is opened, however soon the guest's call
//! times out.

use wasmtime::component::{LinkerInstance, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorType, ErrorCode, HostDescriptor, NewTimestamp, OpenFlags, PathFlags,
};

use super::cached::stat_at;
use crate::guest::data::Guest;

/// What a filesystem function returns to the linker: a trap, or a tuple of its one result.
pub(super) type FunctionResult<T> = wasmtime::Result<(Result<T, ErrorCode>,)>;

/// The parameters of `open-at`, as the linker passes them.
type OpenAtParams = (
    Resource<Descriptor>,
    PathFlags,
    String,
    OpenFlags,
    DescriptorFlags,
);

/// The parameters of `set-times-at`, as the linker passes them.
type SetTimesAtParams = (
    Resource<Descriptor>,
    PathFlags,
    String,
    NewTimestamp,
    NewTimestamp,
);

pub(super) fn link(types: &mut LinkerInstance<Guest>) -> wasmtime::Result<()> {
    types.func_wrap_async("[method]descriptor.open-at", |mut store, params| {
        Box::new(async move { code_or_trap(open_at(store.data_mut(), params).await) })
    })?;
    types.func_wrap_async("[method]descriptor.set-times-at", |mut store, params| {
        Box::new(async move { code_or_trap(set_times_at(store.data_mut(), params).await) })
    })
}

pub(super) async fn open_at(
    guest: &mut Guest,
    params: OpenAtParams,
) -> FsResult<Resource<Descriptor>> {
    let (directory, path_flags, path, open_flags, flags) = params;
    refuse_special_file(guest, &directory, path_flags, &path).await?;
    guest
        .filesystem()
        .open_at(directory, path_flags, path, open_flags, flags)
        .await
}

/// Wasmtime opens the file in order to set its times.
async fn set_times_at(guest: &mut Guest, params: SetTimesAtParams) -> FsResult<()> {
    let (directory, path_flags, path, accessed, modified) = params;
    refuse_special_file(guest, &directory, path_flags, &path).await?;
    guest
        .filesystem()
        .set_times_at(directory, path_flags, path, accessed, modified)
        .await
}

async fn refuse_special_file(
    guest: &mut Guest,
    directory: &Resource<Descriptor>,
    path_flags: PathFlags,
    path: &str,
) -> FsResult<()> {
    let directory = Resource::new_borrow(directory.rep());
    let found = stat_at(guest, (directory, path_flags, path.to_owned()));

    // If there is nothing to look at, the call itself makes the file or says what is wrong.
    let Ok(stat) = found.await else {
        return Ok(());
    };
    match stat.type_ {
        DescriptorType::Directory | DescriptorType::RegularFile | DescriptorType::SymbolicLink => {
            Ok(())
        }
        _ => Err(ErrorCode::NotPermitted.into()),
    }
}

/// Hands the guest an error that is one of WASI's codes, and traps on any other.
pub(super) fn code_or_trap<T>(outcome: FsResult<T>) -> FunctionResult<T> {
    let result = match outcome {
        Ok(value) => Ok(value),
        Err(error) => Err(error.downcast()?),
    };
    Ok((result,))
}
