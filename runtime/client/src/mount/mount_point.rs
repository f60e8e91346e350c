//! The directory to mount on, and the mounting itself.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Result};
use fuser::{Config, MountOption, Session};
use rustix::mount::{UnmountFlags, unmount};

use super::fuse::Fuse;
use crate::output;

const FUSE_DEVICE: &str = "/dev/fuse";

/// The program through which somebody who is not root mounts and unmounts.
const HELPER: &str = "fusermount3";

/// An empty directory.
pub(crate) struct MountPoint(PathBuf);

impl MountPoint {
    /// Checks a directory, and clears it of a mount whose program has crashed.
    ///
    /// It must be empty. Were the token's file in it, the mount would wait for itself.
    pub fn check(given: &Path) -> Result<Self> {
        let mut entries = fs::read_dir(given);
        if entries
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::NotConnected)
        {
            clear_dead_mount(given)?;
            entries = fs::read_dir(given);
        }
        if entries.map_err(Error::at(given))?.next().is_some() {
            return Err(Error::invalid(format!(
                "{} is not empty, or is mounted already",
                given.display()
            )));
        }
        given.canonicalize().map(Self).map_err(Error::at(given))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Refuses a spool that the mount would hide.
    pub(super) fn check_outside(&self, spool: &Path) -> Result<()> {
        if real_path(spool).starts_with(&self.0) {
            return Err(Error::invalid(format!(
                "the spool {} would be inside the mount: set XDG_STATE_HOME to another place",
                spool.display()
            )));
        }
        Ok(())
    }

    /// Mounts, and returns once the kernel has greeted the filesystem. This blocks.
    pub(super) fn mount(&self, fuse: Fuse, config: &Config) -> Result<Session<Fuse>> {
        Session::new(fuse, &self.0, config).map_err(|error| {
            let subject = format!("cannot mount on {}", self.0.display());
            match advice(&error) {
                Some(advice) => Error::failed(format!("{subject}: {advice}")),
                None => Error::failed(format!("{subject}: {}", error.to_string().trim())),
            }
        })
    }
}

pub(super) fn config(uri: Option<&str>, is_read_only: bool) -> Config {
    let mut config = Config::default();
    config.mount_options = vec![
        MountOption::FSName(uri.unwrap_or("alcove").to_owned()),
        MountOption::Subtype("alcove".to_owned()),
        MountOption::NoAtime,
        MountOption::NoDev,
        MountOption::NoSuid,
    ];
    if is_read_only {
        config.mount_options.push(MountOption::RO);
    }
    config
}

/// Returns what to do about a failure to mount, where the cause is a usual one.
fn advice(error: &io::Error) -> Option<String> {
    if !Path::new(FUSE_DEVICE).exists() {
        return Some(format!(
            "there is no {FUSE_DEVICE}: run `modprobe fuse`, or give the container that device"
        ));
    }
    (error.kind() == ErrorKind::NotFound).then(|| {
        format!("without root, that needs {HELPER}: install the package fuse3, as with `apt install fuse3`")
    })
}

fn clear_dead_mount(path: &Path) -> Result<()> {
    let by_helper = || {
        let helper = Command::new(HELPER)
            .args(["-u", "-z", "--"])
            .arg(path)
            .output();
        helper.is_ok_and(|output| output.status.success())
    };
    if unmount(path, UnmountFlags::DETACH).is_err() && !by_helper() {
        return Err(Error::failed(format!(
            "{} has a mount whose program has ended, and it cannot be unmounted",
            path.display()
        )));
    }
    output::warning(format!(
        "unmounted {}, whose program had ended",
        path.display()
    ));
    Ok(())
}
