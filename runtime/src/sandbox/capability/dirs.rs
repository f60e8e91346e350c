//! Directories of the host, mounted in the guest.

use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use super::Ask;
use crate::resource::{Error, OwnFiles, Result};
use crate::sandbox::guest::Guest;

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

/// Replaces WASI's list of mounts with one that explains why it is empty.
pub(in crate::sandbox) fn link_over_wasi(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    preopens::add_to_linker::<_, HasSelf<_>>(linker.allow_shadowing(true), |guest| guest)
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
