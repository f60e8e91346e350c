//! Directories of the host, mounted in the guest.

use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorType, ErrorCode, HostDescriptor, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use super::Permission;
use crate::guest::Guest;
use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Error, Result};

/// The version that `wasmtime-wasi` links. Tests fail when it moves on.
const FILESYSTEM: &str = "wasi:filesystem/types@0.2.12";

pub(super) type Answer<T> = wasmtime::Result<(Result<T, ErrorCode>,)>;
type Opening = (
    Resource<Descriptor>,
    PathFlags,
    String,
    OpenFlags,
    DescriptorFlags,
);
type Touching = (
    Resource<Descriptor>,
    PathFlags,
    String,
    NewTimestamp,
    NewTimestamp,
);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub host: PathBuf,
    pub guest: String,
    #[serde(default)]
    pub write: bool,
}

impl Mount {
    /// Resolves its links, and refuses it if it overlaps the daemon's own files.
    pub(super) fn settle(&mut self, own_files: &OwnFiles) -> Result<()> {
        let given = self.host.display().to_string();
        self.host = fs::canonicalize(&self.host)
            .map_err(|error| Error::io(format!("its mount {given}"), error))?;
        if !self.host.is_dir() {
            return Err(Error::invalid(format!(
                "its mount {given} is not a directory"
            )));
        }
        let closed = own_files.closed_to_mount(self.write);
        let overlap = match closed.overlapped_by(&self.host) {
            Some(own) => Some(own.to_owned()),
            None => alcove_storage::file::second_mount_of(closed, &self.host)?,
        };
        match overlap {
            Some(own) => Err(Error::invalid(format!(
                "its mount {given} overlaps {}, one of the daemon's own files: mount a directory apart from them",
                own.display()
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn open(&self, wasi: &mut WasiCtxBuilder) -> Result<()> {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        // Whoever can write to a parent could have put a link here since the mount was checked.
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let checked = openat2(
            CWD,
            &self.host,
            flags,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        )
        .map_err(Error::at(&self.host))?;
        let same_directory = format!(
            "/proc/self/fd/{}",
            std::os::fd::AsRawFd::as_raw_fd(&checked)
        );
        let permissions = if self.write {
            FsPerms::ReadWrite
        } else {
            FsPerms::ReadOnly
        };
        wasi.preopened_dir(same_directory, &self.guest, permissions)
            .map(drop)
            .map_err(Error::failed)
    }
}

/// Opening a pipe would hold a thread until its other end is opened, however soon the call times out.
async fn refuse_special(
    guest: &mut Guest,
    folder: u32,
    links: PathFlags,
    path: &str,
) -> FsResult<()> {
    use DescriptorType::{Directory, RegularFile, SymbolicLink};
    match guest
        .filesystem()
        .stat_at(Resource::new_borrow(folder), links, path.to_owned())
        .await
    {
        Ok(found) if !matches!(found.type_, Directory | RegularFile | SymbolicLink) => {
            Err(ErrorCode::NotPermitted.into())
        }
        _ => Ok(()),
    }
}

async fn open(
    guest: &mut Guest,
    (folder, links, path, how, access): Opening,
) -> FsResult<Resource<Descriptor>> {
    refuse_special(guest, folder.rep(), links, &path).await?;
    guest
        .filesystem()
        .open_at(folder, links, path, how, access)
        .await
}

/// Wasmtime opens the file for this.
async fn touch(
    guest: &mut Guest,
    (folder, links, path, accessed, modified): Touching,
) -> FsResult<()> {
    refuse_special(guest, folder.rep(), links, &path).await?;
    guest
        .filesystem()
        .set_times_at(folder, links, path, accessed, modified)
        .await
}

/// An error that is no code is a trap.
fn answer<T>(outcome: FsResult<T>) -> Answer<T> {
    Ok((match outcome {
        Ok(value) => Ok(value),
        Err(error) => Err(error.downcast()?),
    },))
}

/// Replaces WASI's opening and listing, and its list of mounts with one that explains why it is empty.
pub fn link_over_wasi(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut types = linker.allow_shadowing(true).instance(FILESYSTEM)?;
    super::listing::link(&mut types)?;
    types.func_wrap_async("[method]descriptor.open-at", |mut store, opening| {
        Box::new(async move { answer(open(store.data_mut(), opening).await) })
    })?;
    types.func_wrap_async("[method]descriptor.set-times-at", |mut store, touching| {
        Box::new(async move { answer(touch(store.data_mut(), touching).await) })
    })?;
    preopens::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

impl preopens::Host for Guest {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Resource<Descriptor>, String)>> {
        // Some languages look at start-up, whether or not they will open a file.
        if self.grants.allow.dirs.is_empty() && self.context.is_some() {
            self.grants.deny(&Permission::Dir {
                guest: "/data".to_owned(),
                write: false,
            });
        }
        preopens::Host::get_directories(&mut self.filesystem())
    }
}
