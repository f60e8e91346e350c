//! The source or the destination of a copy whose bytes pass through this program.
//!
//! Either may be on this machine or on the host. [`Location`] gives both the same operations.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use alcove_core::resource::{Attributes, Condition, Error, ErrorKind, Kind, Result};
use alcove_core::sync::blocking;

use super::entry::{Entry, EntryKind, list_local, list_on_host};
use crate::local::{self, NewFile, Source};
use crate::remote::{DeleteMode, IfExists, Remote, Symlinks};
use crate::uri::{as_directory, child_uri};

/// Where a file or a directory is, or is to be made.
#[derive(Clone)]
pub(super) enum Location<'a> {
    /// A path on this machine, which is reached without the host.
    Local(PathBuf),
    /// A URI that the host serves.
    OnHost(&'a Remote, String),
}

impl<'a> Location<'a> {
    /// Returns the location of the relative `path` below this directory. The path may be empty.
    pub fn join(&self, path: &Path) -> Self {
        match self {
            _ if path.as_os_str().is_empty() => self.clone(),
            Self::Local(directory) => Self::Local(directory.join(path)),
            Self::OnHost(remote, uri) => Self::OnHost(remote, child_uri(&as_directory(uri), path)),
        }
    }

    pub fn local_path(&self) -> Option<&Path> {
        match self {
            Self::Local(path) => Some(path),
            Self::OnHost(..) => None,
        }
    }

    pub fn remote(&self) -> Option<&'a Remote> {
        match self {
            Self::Local(_) => None,
            Self::OnHost(remote, _) => Some(remote),
        }
    }

    /// Whether a time and an executable bit can be set here.
    pub fn keeps_attributes(&self) -> bool {
        match self {
            Self::Local(_) => true,
            Self::OnHost(remote, uri) => remote.keeps_attributes(uri),
        }
    }

    /// Whether a large file here passes in chunks, and not whole.
    pub async fn can_stream(&self) -> bool {
        match self {
            Self::Local(_) => true,
            Self::OnHost(remote, uri) => remote.can_stream(uri).await,
        }
    }

    /// Returns the kind and the size of what is here, or of its target if it is a link.
    ///
    /// In a scheme without resolve, whatever can be listed is a directory.
    pub async fn describe(&self) -> Result<Entry> {
        let (remote, uri) = match self {
            Self::Local(path) => {
                let metadata = fs::metadata(path).map_err(Error::at(path))?;
                return Ok(Entry::from_local(OsString::new(), &metadata));
            }
            Self::OnHost(remote, uri) => (remote, uri),
        };

        let mut entry = Entry::new(OsString::new(), EntryKind::File);
        let is_directory = match remote.resolve(uri).await {
            Ok(metadata) => {
                entry.size = metadata["size"].as_u64();
                metadata["type"] == Kind::Directory.as_str()
            }
            Err(error) if error.is_no_such_scheme() => return Err(error),
            Err(error) if error.is(ErrorKind::Unsupported) => remote.list(uri).await.is_ok(),
            Err(error) => return Err(error),
        };
        if is_directory {
            entry.kind = EntryKind::Directory;
        }
        Ok(entry)
    }

    /// Whether something is known to be here. Any error counts as nothing being here.
    pub async fn exists(&self) -> bool {
        match self {
            Self::Local(path) => path.symlink_metadata().is_ok(),
            Self::OnHost(remote, uri) => remote.resolve(uri).await.is_ok(),
        }
    }

    /// Whether a listing here may leave out what the caller cannot reach.
    pub fn may_hide(&self) -> bool {
        match self {
            Self::Local(_) => false,
            Self::OnHost(remote, uri) => remote.has_path_rules(uri),
        }
    }

    /// Whether this name, which its folder's listing lacks, is out of the caller's reach. If it is,
    /// something may be here all the same.
    pub async fn is_out_of_reach(&self) -> Result<bool> {
        let Self::OnHost(remote, uri) = self else {
            return Ok(false);
        };
        match remote.list_page(uri, None, 1).await {
            Err(error) if error.is(ErrorKind::NotFound) => Ok(false),
            Err(error) if !error.is(ErrorKind::Denied) => Err(error),
            _ => Ok(true),
        }
    }

    /// Returns the name of this location with its links resolved, if they can be.
    pub async fn canonical_name(&self) -> OsString {
        match self {
            Self::Local(path) => fs::canonicalize(path).unwrap_or(path.clone()).into(),
            Self::OnHost(remote, uri) => {
                let metadata = remote.resolve(uri).await.unwrap_or_default();
                metadata["uri"].as_str().unwrap_or(uri).into()
            }
        }
    }

    /// Returns the entries of this directory, sorted by their names.
    pub async fn list(&self, symlinks: Symlinks) -> Result<Vec<Entry>> {
        let mut entries = match self {
            Self::Local(path) => {
                let path = path.clone();
                blocking(move || list_local(&path, symlinks)).await?
            }
            Self::OnHost(remote, uri) => list_on_host(remote, uri, symlinks).await?,
        };
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// Makes a directory here as the copy of `source`, with the parents that it needs.
    ///
    /// If both are local, other users get no more access to it than they have to `source`.
    pub async fn mkdir(&self, source: &Self, symlinks: Symlinks) -> Result<()> {
        match self {
            Self::Local(path) => local::create_directory(path, source.local_path(), symlinks),
            Self::OnHost(remote, uri) => remote.mkdir(uri).await,
        }
    }

    /// Opens this file, whose size is thought to be `size`.
    pub async fn open(&self, size: Option<u64>, symlinks: Symlinks) -> Result<Source> {
        match self {
            Self::Local(path) => Source::open(path, symlinks),
            Self::OnHost(remote, uri) => Ok(remote.fetch(uri, size).await?.into()),
        }
    }

    /// Writes `content`, which is that of `original`, as `cp` does. A local file that is here is
    /// written in place.
    pub async fn write_copy(
        &self,
        original: &Self,
        content: Source,
        if_exists: IfExists,
    ) -> Result<()> {
        if let Self::Local(path) = self
            && if_exists == IfExists::Replace
            && let Ok(existing) = path.symlink_metadata()
            && existing.is_file()
        {
            if let Some(Ok(source)) = original.local_path().map(fs::metadata)
                && existing.dev() == source.dev()
                && existing.ino() == source.ino()
            {
                let message = format!("{original} cannot be copied onto itself");
                return Err(Error::invalid(message));
            }
            return local::overwrite(path.clone(), content).await;
        }
        self.write(content, if_exists, Attributes::new()).await
    }

    /// Makes `source` the content of the file here, whole or not at all.
    pub async fn write(
        &self,
        source: Source,
        if_exists: IfExists,
        attributes: Attributes,
    ) -> Result<()> {
        match self {
            Self::Local(path) => {
                let file = NewFile {
                    path: path.clone(),
                    if_exists,
                    attributes,
                };
                file.write(source).await
            }
            Self::OnHost(remote, uri) => {
                let condition = match if_exists {
                    IfExists::Replace => Condition::Any,
                    IfExists::Fail => Condition::Absent,
                };
                let upload = source.into_upload(condition, attributes);
                remote.send(uri, upload).await
            }
        }
    }

    pub async fn set_attributes(&self, attributes: Attributes) -> Result<()> {
        match self {
            Self::Local(path) => {
                let path = path.clone();
                blocking(move || local::set_attributes(&path, attributes)).await
            }
            Self::OnHost(remote, uri) => remote.set_attributes(uri, attributes).await,
        }
    }

    /// Removes what is here, if anything still is. A link is removed, and never followed.
    pub async fn delete(&self, mode: DeleteMode) -> Result<()> {
        let result = match self {
            Self::Local(path) => {
                let path = path.clone();
                blocking(move || local::delete(&path, mode)).await
            }
            Self::OnHost(remote, uri) => remote.delete(uri, mode).await,
        };
        Error::optional(result).map(drop)
    }
}

impl Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::OnHost(_, uri) => uri.fmt(f),
        }
    }
}
