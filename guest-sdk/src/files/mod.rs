//! Durable storage over the files bridge. The host holds the credential and checks the grant at
//! every call; whether the bytes are on its disk or in a bucket makes no difference here.
//!
//! Paths are relative and `/`-separated; the top is the empty path. A write makes the folders
//! that it needs. In a native test the files are in memory.
//!
//! ```
//! use alcove_guest::{Condition, files::Home};
//!
//! let version = Home::own().write("notes/a.md", b"one", Condition::Absent)?;
//! Home::own().write("notes/a.md", b"two", Condition::Matches(version))?;
//! assert_eq!(Home::own().read("notes/a.md")?.data, b"two");
//! # Ok::<(), alcove_guest::Error>(())
//! ```

#[cfg(not(target_arch = "wasm32"))]
mod pretend;

use std::ops::Deref;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[cfg(not(target_arch = "wasm32"))]
use self::pretend as bridge;
#[cfg(target_arch = "wasm32")]
use crate::abi::files as bridge;
use crate::abi::files::{self as abi, Owner, Place};
use crate::{Condition, Entry, Kind, Metadata, Result};

/// A Home: somebody's files, and an index beside them.
#[derive(Clone, Debug)]
pub struct Home(Place);

/// A team's folder. It has the calls of a [`Home`], within the folders that the member is granted,
/// and a write must name the version that it replaces, or [`Condition::Absent`].
#[derive(Clone, Debug)]
pub struct InTeam(Home);

/// A stored file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Object {
    /// Its content.
    pub data: Vec<u8>,
    /// What [`Condition::Matches`] takes.
    pub version: String,
}

/// What is at a path.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// From the top of the Home or the team's folder.
    pub path: String,
    /// A file or a directory.
    pub kind: Kind,
    /// In bytes; 0 for a directory.
    pub size: u64,
    /// None for a directory, and in a listing from a bucket that gives none there.
    pub version: Option<String>,
    /// When it was last written.
    pub modified: Option<SystemTime>,
}

impl Home {
    /// The provider's own Home. Needs `home = true`.
    pub fn own() -> Self {
        Self(Place {
            owner: Owner::Provider,
            team: None,
        })
    }

    /// The Home of whoever made the call under way, as far as their `home:` grants go. Needs
    /// `caller_home = true`, and only a write operation may change it.
    pub fn of_caller() -> Self {
        Self(Place {
            owner: Owner::Caller,
            team: None,
        })
    }

    /// The folder of a team that this Home's owner is on: `<name>` or `<account>/<name>`.
    pub fn in_team(&self, team: &str) -> InTeam {
        InTeam(Self(Place {
            owner: self.0.owner,
            team: Some(team.to_owned()),
        }))
    }

    /// A whole file.
    pub fn read(&self, path: &str) -> Result<Object> {
        Ok(object(bridge::read(&self.0, path)?))
    }

    /// What is at `path`, without its content.
    pub fn stat(&self, path: &str) -> Result<Info> {
        Ok(info(bridge::stat(&self.0, path)?))
    }

    /// Stores a whole file, and gives its new version.
    pub fn write(&self, path: &str, data: &[u8], condition: Condition) -> Result<String> {
        Ok(bridge::write(&self.0, path, data, &condition.into())?)
    }

    /// Removes a file or an empty directory, or any directory when `recursive`.
    pub fn delete(&self, path: &str, condition: Condition, recursive: bool) -> Result<()> {
        Ok(bridge::delete(&self.0, path, &condition.into(), recursive)?)
    }

    /// Makes a directory, which stays although it is empty.
    pub fn mkdir(&self, path: &str) -> Result<()> {
        Ok(bridge::mkdir(&self.0, path)?)
    }

    /// Moves a file or a tree. Nothing is removed until all of it has been copied.
    pub fn rename(&self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        Ok(bridge::rename(
            &self.0,
            source,
            destination,
            fail_if_exists,
        )?)
    }

    /// Copies a file or a tree. No content passes through the guest.
    pub fn copy(&self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        Ok(bridge::copy(&self.0, source, destination, fail_if_exists)?)
    }

    /// Has the host remove a directory and all in it, once your operation has returned `Ok`. However
    /// long that takes, it holds no instance and meets no timeout, and the client gets its outcome.
    /// An operation may defer once. In a native test the work is done at once.
    pub fn defer_delete(&self, path: &str) -> Result<()> {
        Ok(bridge::defer_delete(&self.0, path)?)
    }

    /// [`rename`](Self::rename), left to the host as in [`defer_delete`](Self::defer_delete).
    pub fn defer_rename(
        &self,
        source: &str,
        destination: &str,
        fail_if_exists: bool,
    ) -> Result<()> {
        Ok(bridge::defer_rename(
            &self.0,
            source,
            destination,
            fail_if_exists,
        )?)
    }

    /// [`copy`](Self::copy), left to the host as in [`defer_delete`](Self::defer_delete).
    pub fn defer_copy(&self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        Ok(bridge::defer_copy(
            &self.0,
            source,
            destination,
            fail_if_exists,
        )?)
    }

    /// For the [`poll`](crate::Watch::poll) that opens a watch whose root is `path`. The host then
    /// reports each change there that the reader may see, and does not call you for that watch again.
    pub fn defer_watch(&self, path: &str) -> Result<()> {
        Ok(bridge::defer_watch(&self.0, path)?)
    }

    /// The files and directories in `folder`, or all below it, sorted by path.
    pub fn list(&self, folder: &str, recursive: bool) -> Result<Vec<Info>> {
        Ok(bridge::list(&self.0, folder, recursive)?
            .into_iter()
            .map(info)
            .collect())
    }

    /// An object of the index, named `<engine>/<file>`.
    pub fn index_get(&self, name: &str) -> Result<Object> {
        Ok(object(bridge::index_get(&self.0, name)?))
    }

    /// Stores an object of the index, and gives its new version.
    pub fn index_put(&self, name: &str, data: &[u8], condition: Condition) -> Result<String> {
        Ok(bridge::index_put(&self.0, name, data, &condition.into())?)
    }

    /// The objects of one engine's index.
    pub fn index_list(&self, engine: &str) -> Result<Vec<Info>> {
        Ok(bridge::index_list(&self.0, engine)?
            .into_iter()
            .map(info)
            .collect())
    }

    /// Removes an object of the index. One that is not there is no error.
    pub fn index_delete(&self, name: &str, condition: Condition) -> Result<()> {
        Ok(bridge::index_delete(&self.0, name, &condition.into())?)
    }
}

impl Deref for InTeam {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.0
    }
}

impl From<InTeam> for Home {
    fn from(team: InTeam) -> Self {
        team.0
    }
}

impl From<Info> for Entry {
    fn from(info: Info) -> Self {
        Self::new(info.path.rsplit('/').next().unwrap_or_default(), info.kind)
    }
}

impl From<Info> for Metadata {
    fn from(info: Info) -> Self {
        match info.kind {
            Kind::Directory => Self::directory(),
            _ => Self {
                etag: info.version,
                modified: info.modified,
                ..Self::file(info.size)
            },
        }
    }
}

fn object(found: abi::Object) -> Object {
    Object {
        data: found.data,
        version: found.version,
    }
}

fn info(found: abi::Info) -> Info {
    let modified = found
        .modified_ms
        .map(|millis| UNIX_EPOCH + Duration::from_millis(millis));
    Info {
        path: found.path,
        kind: found.kind.into(),
        size: found.size,
        version: found.version,
        modified,
    }
}
