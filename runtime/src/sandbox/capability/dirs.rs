//! Directories of the host, mounted in the guest.

use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorType, ErrorCode, HostDescriptor, OpenFlags, PathFlags,
};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use super::Ask;
use crate::resource::{Error, OwnFiles, Result};
use crate::sandbox::guest::Guest;

/// The version that `wasmtime-wasi` links. Tests fail when it moves on.
const FILESYSTEM: &str = "wasi:filesystem/types@0.2.12";

pub(super) type Answer<T> = wasmtime::Result<(Result<T, ErrorCode>,)>;
type Opening = (Resource<Descriptor>, PathFlags, String, OpenFlags, DescriptorFlags);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mount {
    pub host: PathBuf,
    pub guest: String,
    #[serde(default)]
    pub write: bool,
}

impl Mount {
    /// Resolves its links, and refuses it if it overlaps the daemon's own files.
    pub(super) fn settle(&mut self, own_files: &OwnFiles) -> Result<()> {
        let given = self.host.display().to_string();
        self.host = fs::canonicalize(&self.host).map_err(|error| Error::io(format!("its mount {given}"), error))?;
        if !self.host.is_dir() {
            return Err(Error::invalid(format!("its mount {given} is not a directory")));
        }
        match own_files.overlapped_by(&self.host, self.write) {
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
        let checked =
            openat2(CWD, &self.host, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).map_err(Error::at(&self.host))?;
        let same_directory = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&checked));
        let permissions = if self.write { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
        wasi.preopened_dir(same_directory, &self.guest, permissions).map(drop).map_err(Error::failed)
    }
}

/// Opening a pipe would hold a thread until somebody writes to it, however soon the call times out.
async fn open_unless_special(guest: &mut Guest, opening: Opening) -> Answer<Resource<Descriptor>> {
    use DescriptorType::{Directory, RegularFile, SymbolicLink};
    let ((folder, links, path, how, access), mut wasi) = (opening, guest.filesystem());
    let found = wasi.stat_at(Resource::new_borrow(folder.rep()), links, path.clone()).await;
    if found.is_ok_and(|found| !matches!(found.type_, Directory | RegularFile | SymbolicLink)) {
        return Ok((Err(ErrorCode::NotPermitted),));
    }
    Ok((match wasi.open_at(folder, links, path, how, access).await {
        Ok(opened) => Ok(opened),
        Err(error) => Err(error.downcast()?),
    },))
}

/// Replaces WASI's opening and listing, and its list of mounts with one that explains why it is empty.
pub(in crate::sandbox) fn link_over_wasi(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut types = linker.allow_shadowing(true).instance(FILESYSTEM)?;
    super::listing::link(&mut types)?;
    types.func_wrap_async("[method]descriptor.open-at", |mut store, opening| {
        Box::new(async move { open_unless_special(store.data_mut(), opening).await })
    })?;
    preopens::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

impl preopens::Host for Guest {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Resource<Descriptor>, String)>> {
        // Some languages look at start-up, whether or not they will open a file.
        if self.grants.allow.dirs.is_empty() && self.errand.is_some() {
            self.grants.deny(&Ask::Dir { guest: "/data".to_owned(), write: false });
        }
        preopens::Host::get_directories(&mut self.filesystem())
    }
}
