//! One mount: the check of its directory at load, and the opening of it for each instance.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use alcove_core::fs::{OwnFiles, real_path};
use alcove_core::resource::{Error, Reason, Result};
use alcove_storage::file::{is_local, second_mount_of};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use serde::Deserialize;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

/// An entry of `allow.dirs`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mount {
    /// The directory on the host.
    pub host: PathBuf,
    /// The path at which the guest finds it.
    pub guest: String,
    #[serde(default)]
    pub write: bool,
    /// The device of the directory, if its cached files can be read without waiting. It is found
    /// out at load.
    #[serde(skip)]
    pub local_device: Option<u64>,
}

impl Mount {
    /// Resolves the links in the host's path, and refuses a directory that overlaps the daemon's
    /// own files.
    pub(super) fn canonicalize(&mut self, own_files: &OwnFiles) -> Result<()> {
        let subject = format!("its mount {}", self.host.display());
        self.host = fs::canonicalize(&self.host).map_err(|error| Error::io(&subject, error))?;
        if !self.host.is_dir() {
            let error = Error::invalid(format!("{subject} is not a directory"));
            return Err(error.with_reason(Reason::NotDirectory));
        }

        if let Some(own_file) = self.overlap_with(own_files)? {
            return Err(Error::invalid(format!(
                "{subject} overlaps {}, one of the daemon's own files: mount a directory apart \
                 from them",
                own_file.display()
            )));
        }

        let directory = fs::File::open(&self.host).ok().filter(is_local);
        self.local_device = directory.and_then(|it| Some(it.metadata().ok()?.dev()));
        Ok(())
    }

    /// Returns the first of `own_files` that the mount must not show, and would.
    pub(super) fn overlap_with(&self, own_files: &OwnFiles) -> Result<Option<PathBuf>> {
        let directory = real_path(&self.host);
        let closed = own_files.closed_to_mount(self.write);
        match closed.overlapped_by(&directory) {
            Some(own_file) => Ok(Some(own_file.to_owned())),
            None => second_mount_of(closed, &directory),
        }
    }

    /// Opens the directory for a new instance.
    pub(super) fn preopen(&self, wasi: &mut WasiCtxBuilder) -> Result<()> {
        // Whoever can write to a parent could have put a link here since the mount was checked. So
        // it is opened without following any, and WASI is given a path to that very directory.
        let directory = openat2(
            CWD,
            &self.host,
            OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        )
        .map_err(Error::at(&self.host))?;
        let path = format!("/proc/self/fd/{}", directory.as_raw_fd());

        let permissions = if self.write {
            FsPerms::ReadWrite
        } else {
            FsPerms::ReadOnly
        };
        wasi.preopened_dir(path, &self.guest, permissions)
            .map_err(Error::failed)?;
        Ok(())
    }
}
