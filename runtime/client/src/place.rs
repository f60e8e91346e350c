//! One end of a copy whose bytes pass through this program.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::remote::{Remote, as_folder};
use crate::resource_arg::Resource;
use alcove_core::resource::{Error, ErrorKind, Kind, Result, Uri};
use alcove_core::units::Size;

#[derive(Clone, PartialEq)]
pub(super) enum Place {
    Local(PathBuf),
    OnHost(String),
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::OnHost(uri) => uri.fmt(f),
        }
    }
}

impl Place {
    pub fn of(resource: &Resource) -> Result<Self> {
        Ok(if resource.is_relative {
            Self::Local(resource.local_path()?)
        } else {
            Self::OnHost(resource.uri.clone())
        })
    }

    pub fn child(&self, name: &OsStr) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::OnHost(uri) => {
                let folder = as_folder(uri);
                let slash = if folder.ends_with('/') { "" } else { "/" };
                Self::OnHost(format!(
                    "{folder}{slash}{}",
                    Uri::encode_path(name.as_encoded_bytes())
                ))
            }
        }
    }

    pub async fn is_directory(&self, remote: &Remote) -> Result<bool> {
        match self {
            Self::Local(path) => Ok(fs::metadata(path).map_err(Error::at(path))?.is_dir()),
            Self::OnHost(uri) => match remote.resolve(uri).await {
                Err(error) if error.is(ErrorKind::Unsupported) => {
                    Ok(remote.list(uri).await.is_ok())
                }
                found => Ok(found?["type"] == Kind::Directory.as_str()),
            },
        }
    }

    pub async fn exists(&self, remote: &Remote) -> bool {
        match self {
            Self::Local(path) => path.symlink_metadata().is_ok(),
            Self::OnHost(uri) => remote.resolve(uri).await.is_ok(),
        }
    }

    /// The same place with its links resolved, as far as that can be learnt.
    pub async fn real(&self, remote: &Remote) -> Self {
        let real = match self {
            Self::Local(path) => fs::canonicalize(path).ok().map(Self::Local),
            Self::OnHost(uri) => {
                let found = remote.resolve(uri).await.unwrap_or_default();
                found["uri"]
                    .as_str()
                    .map(|real| Self::OnHost(real.to_owned()))
            }
        };
        real.unwrap_or_else(|| self.clone())
    }

    /// A link is listed as its target.
    pub async fn list(&self, remote: &Remote) -> Result<Vec<(OsString, Kind)>> {
        match self {
            Self::Local(path) => {
                let describe = |entry: fs::DirEntry| {
                    (
                        entry.file_name(),
                        if entry.path().is_dir() {
                            Kind::Directory
                        } else {
                            Kind::File
                        },
                    )
                };
                let entries = fs::read_dir(path).map_err(Error::at(path))?;
                entries
                    .map(|entry| entry.map(describe).map_err(Error::at(path)))
                    .collect()
            }
            Self::OnHost(uri) => Ok(remote
                .list(uri)
                .await?
                .into_iter()
                .map(|entry| (entry.name.into(), entry.kind))
                .collect()),
        }
    }

    /// A local directory is no more open than a local `source`.
    pub async fn mkdir(&self, remote: &Remote, source: &Self) -> Result<()> {
        match self {
            Self::Local(path) => {
                let mode = source.mode().unwrap_or(0o777) | 0o700;
                DirBuilder::new()
                    .recursive(true)
                    .mode(mode)
                    .create(path)
                    .map_err(Error::at(path))
            }
            Self::OnHost(uri) => match remote.mkdir(uri).await {
                // Such a scheme makes what a write needs, or says so then.
                Err(error) if error.is(ErrorKind::Unsupported) => Ok(()),
                made => made,
            },
        }
    }

    fn mode(&self) -> Option<u32> {
        let Self::Local(path) = self else { return None };
        Some(fs::metadata(path).ok()?.mode() & 0o777)
    }

    pub async fn copy_file(&self, remote: &Remote, to: &Self, create_only: bool) -> Result<()> {
        match (self, to) {
            (Self::Local(source), Self::Local(path)) => {
                let (mut input, found) = open_regular(source)?;
                if fs::metadata(path)
                    .is_ok_and(|there| there.dev() == found.dev() && there.ino() == found.ino())
                {
                    return Err(Error::invalid(format!(
                        "{self} cannot be copied onto itself"
                    )));
                }
                let mut output = create(path, found.mode() & 0o777, create_only)?;
                io::copy(&mut input, &mut output)
                    .map(drop)
                    .map_err(Error::at(path))
            }
            (Self::OnHost(source), Self::Local(path)) => {
                let data = remote.read(source).await?.data;
                create(path, 0o666, create_only)?
                    .write_all(&data)
                    .map_err(Error::at(path))
            }
            (_, Self::OnHost(uri)) => {
                remote
                    .write(
                        uri,
                        &self.read(remote).await?,
                        json!({ "createOnly": create_only }),
                    )
                    .await
            }
        }
    }

    async fn read(&self, remote: &Remote) -> Result<Vec<u8>> {
        match self {
            Self::Local(path) => {
                let (mut file, found) = open_regular(path)?;
                // Sending it takes several times its size in memory, so it is refused here already.
                if let Some(limit) = remote.advertised["alcove.maxResource"].as_u64()
                    && found.len() > limit
                {
                    let limit = Size(limit);
                    return Err(Error::invalid(format!(
                        "{self} is too large: the limit is {limit} (limits.resource)"
                    )));
                }
                let mut data = Vec::new();
                file.read_to_end(&mut data).map_err(Error::at(path))?;
                Ok(data)
            }
            Self::OnHost(uri) => Ok(remote.read(uri).await?.data),
        }
    }
}

fn open_regular(path: &Path) -> Result<(File, fs::Metadata)> {
    let found = fs::metadata(path).map_err(Error::at(path))?;
    // Reading a pipe or a device might never end.
    if !found.is_file() {
        return Err(Error::denied(format!(
            "{} is not a regular file",
            path.display()
        )));
    }
    Ok((File::open(path).map_err(Error::at(path))?, found))
}

/// Like the host's `file:`, it does not write through a link.
fn create(path: &Path, mode: u32, create_only: bool) -> Result<File> {
    if path.symlink_metadata().is_ok_and(|there| !there.is_file()) {
        return Err(Error::denied(format!(
            "{} is in the way, and is not a regular file",
            path.display()
        )));
    }
    let mut options = File::options();
    options
        .write(true)
        .create(true)
        .truncate(true)
        .create_new(create_only);
    options
        .mode(mode)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)
        .map_err(Error::at(path))
}
