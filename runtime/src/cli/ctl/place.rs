//! One end of a copy whose bytes pass through this program.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use serde_json::json;

use super::resource::Resource;
use crate::cli::remote::{Remote, as_folder};
use crate::resource::{Error, ErrorKind, Kind, Result, Uri};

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
        Ok(if resource.is_relative { Self::Local(resource.local_path()?) } else { Self::OnHost(resource.uri.clone()) })
    }

    pub fn child(&self, name: &OsStr) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::OnHost(uri) => {
                let folder = as_folder(uri);
                let slash = if folder.ends_with('/') { "" } else { "/" };
                Self::OnHost(format!("{folder}{slash}{}", Uri::encode_path(name.as_encoded_bytes())))
            }
        }
    }

    pub async fn is_directory(&self, remote: &Remote) -> Result<bool> {
        match self {
            Self::Local(path) => Ok(fs::metadata(path).map_err(Error::at(path))?.is_dir()),
            Self::OnHost(uri) => match remote.resolve(uri).await {
                Err(error) if error.is(ErrorKind::Unsupported) => Ok(remote.list(uri).await.is_ok()),
                found => Ok(found?["type"] == Kind::Directory.word()),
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
                found["uri"].as_str().map(|real| Self::OnHost(real.to_owned()))
            }
        };
        real.unwrap_or_else(|| self.clone())
    }

    /// A link is listed as its target.
    pub async fn list(&self, remote: &Remote) -> Result<Vec<(OsString, Kind)>> {
        match self {
            Self::Local(path) => {
                let describe = |entry: fs::DirEntry| {
                    (entry.file_name(), if entry.path().is_dir() { Kind::Directory } else { Kind::File })
                };
                let entries = fs::read_dir(path).map_err(Error::at(path))?;
                entries.map(|entry| entry.map(describe).map_err(Error::at(path))).collect()
            }
            Self::OnHost(uri) => {
                Ok(remote.list(uri).await?.into_iter().map(|entry| (entry.name.into(), entry.kind)).collect())
            }
        }
    }

    pub async fn mkdir(&self, remote: &Remote) -> Result<()> {
        match self {
            Self::Local(path) => fs::create_dir_all(path).map_err(Error::at(path)),
            Self::OnHost(uri) => match remote.mkdir(uri).await {
                // Such a scheme makes what a write needs, or says so then.
                Err(error) if error.is(ErrorKind::Unsupported) => Ok(()),
                made => made,
            },
        }
    }

    pub async fn read(&self, remote: &Remote) -> Result<Vec<u8>> {
        match self {
            // Reading a pipe or a device might never end.
            Self::Local(path) if !fs::metadata(path).map_err(Error::at(path))?.is_file() => {
                Err(Error::denied(format!("{self} is not a regular file")))
            }
            Self::Local(path) => fs::read(path).map_err(Error::at(path)),
            Self::OnHost(uri) => Ok(remote.read(uri).await?.data),
        }
    }

    pub async fn write(&self, remote: &Remote, data: &[u8], create_only: bool) -> Result<()> {
        match self {
            // The host's `file:` does not write through a link either.
            Self::Local(path) if path.symlink_metadata().is_ok_and(|there| !there.is_file()) => {
                Err(Error::denied(format!("{self} is in the way, and is not a regular file")))
            }
            Self::Local(path) => {
                let mut options = OpenOptions::new();
                options.write(true).create(true).truncate(true).create_new(create_only).custom_flags(libc::O_NOFOLLOW);
                options.open(path).and_then(|mut file| file.write_all(data)).map_err(Error::at(path))
            }
            Self::OnHost(uri) => remote.write(uri, data, json!({ "createOnly": create_only })).await,
        }
    }
}
