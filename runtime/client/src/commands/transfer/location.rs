//! The source or the destination of a copy whose bytes pass through this program.
//!
//! Either may be on this machine or on the host. [`Location`] gives both the same operations.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};

use alcove_core::resource::{Error, ErrorKind, Kind, Result};

use super::local_file;
use crate::commands::resource_arg::ResourceArg;
use crate::remote::{IfExists, Remote, WriteOptions};
use crate::uri::{as_directory, child_uri};

/// Where a file or a directory is, or is to be made.
#[derive(Clone, PartialEq)]
pub(super) enum Location {
    /// A path on this machine, which is reached without the host.
    Local(PathBuf),
    /// A URI that the host serves.
    OnHost(String),
}

/// One name in a directory. Unlike a name that a host lists, a local one need not be UTF-8.
pub(super) struct DirectoryEntry {
    pub name: OsString,
    /// A link has the kind of its target.
    pub kind: Kind,
}

impl Location {
    /// Returns a local location for a relative path, and one on the host for anything else.
    pub fn new(resource: &ResourceArg) -> Result<Self> {
        if resource.is_relative {
            Ok(Self::Local(resource.local_path()?))
        } else {
            Ok(Self::OnHost(resource.uri.clone()))
        }
    }

    /// Returns the location of the entry `name` in this directory.
    pub fn child(&self, name: &OsStr) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::OnHost(uri) => Self::OnHost(child_uri(&as_directory(uri), name)),
        }
    }

    /// Whether this is a directory. In a scheme without resolve, whatever can be listed is one.
    pub async fn is_directory(&self, remote: &Remote) -> Result<bool> {
        match self {
            Self::Local(path) => {
                let metadata = fs::metadata(path).map_err(Error::at(path))?;
                Ok(metadata.is_dir())
            }
            Self::OnHost(uri) => match remote.resolve(uri).await {
                Ok(metadata) => Ok(metadata["type"] == Kind::Directory.as_str()),
                Err(error) if error.is(ErrorKind::Unsupported) => {
                    Ok(remote.list(uri).await.is_ok())
                }
                Err(error) => Err(error),
            },
        }
    }

    /// Whether something is known to be here. Any error counts as nothing being here.
    pub async fn exists(&self, remote: &Remote) -> bool {
        match self {
            Self::Local(path) => path.symlink_metadata().is_ok(),
            Self::OnHost(uri) => remote.resolve(uri).await.is_ok(),
        }
    }

    /// Returns this location with its links resolved, or unchanged if they cannot be.
    pub async fn canonicalize(&self, remote: &Remote) -> Self {
        match self {
            Self::Local(path) => match fs::canonicalize(path) {
                Ok(canonical) => Self::Local(canonical),
                Err(_) => self.clone(),
            },
            Self::OnHost(uri) => {
                let metadata = remote.resolve(uri).await.unwrap_or_default();
                let canonical = metadata["uri"].as_str().unwrap_or(uri);
                Self::OnHost(canonical.to_owned())
            }
        }
    }

    /// Returns the entries of this directory.
    pub async fn list(&self, remote: &Remote) -> Result<Vec<DirectoryEntry>> {
        match self {
            Self::Local(path) => list_local(path),
            Self::OnHost(uri) => list_on_host(remote, uri).await,
        }
    }

    /// Makes a directory here as the copy of `source`, with the parents that it needs.
    ///
    /// If both are local, other users get no more access to it than they have to `source`.
    pub async fn mkdir(&self, remote: &Remote, source: &Self) -> Result<()> {
        match self {
            Self::Local(path) => local_file::create_directory(path, source.local_path()),
            Self::OnHost(uri) => match remote.mkdir(uri).await {
                // A scheme without mkdir makes the parents that a write needs, or fails that write.
                Err(error) if error.is(ErrorKind::Unsupported) => Ok(()),
                result => result,
            },
        }
    }

    /// Copies the file at this location to `to`.
    pub async fn copy_file(&self, remote: &Remote, to: &Self, if_exists: IfExists) -> Result<()> {
        match (self, to) {
            (Self::Local(source), Self::Local(destination)) => {
                local_file::copy(source, destination, if_exists)
            }
            (Self::OnHost(source), Self::Local(destination)) => {
                let content = remote.read(source).await?;
                local_file::write(destination, &content.data, if_exists)
            }
            (_, Self::OnHost(destination)) => {
                let data = self.read(remote).await?;
                let options = WriteOptions::if_exists(if_exists);
                remote.write(destination, &data, &options).await
            }
        }
    }

    /// Reads this file in order to send it to the host.
    async fn read(&self, remote: &Remote) -> Result<Vec<u8>> {
        match self {
            Self::Local(path) => local_file::read(path, remote.max_resource_bytes()),
            Self::OnHost(uri) => Ok(remote.read(uri).await?.data),
        }
    }

    fn local_path(&self) -> Option<&Path> {
        match self {
            Self::Local(path) => Some(path),
            Self::OnHost(_) => None,
        }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::OnHost(uri) => uri.fmt(f),
        }
    }
}

fn list_local(path: &Path) -> Result<Vec<DirectoryEntry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path).map_err(Error::at(path))? {
        let entry = entry.map_err(Error::at(path))?;
        let name = entry.file_name();
        let kind = if entry.path().is_dir() {
            Kind::Directory
        } else {
            Kind::File
        };
        entries.push(DirectoryEntry { name, kind });
    }
    Ok(entries)
}

async fn list_on_host(remote: &Remote, uri: &str) -> Result<Vec<DirectoryEntry>> {
    let listing = remote.list(uri).await?;
    let entries = listing.into_iter().map(|entry| DirectoryEntry {
        name: entry.name.into(),
        kind: entry.kind,
    });
    Ok(entries.collect())
}
