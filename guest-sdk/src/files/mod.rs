//! Durable storage over the files bridge. The host holds the credential and checks the grant at
//! every call. Whether the bytes are on its disk or in a bucket makes no difference here.
//!
//! Paths are relative and `/`-separated, and the root is the empty path. A call that the grants do
//! not allow fails as "denied". In a native test the files are in memory.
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
pub(crate) mod in_memory;
mod streaming;

use std::ops::Deref;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[cfg(not(target_arch = "wasm32"))]
use self::in_memory as bridge;
#[cfg(target_arch = "wasm32")]
use crate::abi::files as bridge;
use crate::abi::files::{self as abi, Owner, Place};
use crate::{Condition, Entry, Kind, Metadata, Result};

/// A handle to a Home, which holds one owner's files and an index beside them.
#[derive(Clone, Debug)]
pub struct Home(Place);

/// A handle to a team's folder.
///
/// It has the methods of a [`Home`], within the folders that the member is granted. A write must
/// name the version that it replaces, or be [`Condition::Absent`]; otherwise it fails as "invalid".
#[derive(Clone, Debug)]
pub struct InTeam(Home);

/// A stored file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Object {
    /// The file's content.
    pub data: Vec<u8>,
    /// The file's version, which [`Condition::Matches`] takes.
    pub version: String,
}

/// The metadata of a stored file or directory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The path from the root of the Home or of the team's folder.
    pub path: String,
    /// Whether this is a file or a directory.
    pub kind: Kind,
    /// The size in bytes, which is 0 for a directory.
    pub size: u64,
    /// The file's version. It is `None` for a directory, and in a listing from a bucket that does
    /// not list versions.
    pub version: Option<String>,
    /// The time of the last write, if it is known.
    pub modified: Option<SystemTime>,
}

impl Home {
    /// Returns the provider's own Home. Using it needs the grant `home = true`.
    pub fn own() -> Self {
        Self(Place {
            owner: Owner::Provider,
            team: None,
        })
    }

    /// Returns the Home of whoever made the current call, as far as their `home:` grants go.
    ///
    /// Using it needs the grant `caller_home = true`, and only a write operation may change it.
    pub fn of_caller() -> Self {
        Self(Place {
            owner: Owner::Caller,
            team: None,
        })
    }

    /// Returns the folder of a team that this Home's owner is on. `team` is `<name>` or
    /// `<account>/<name>`.
    pub fn in_team(&self, team: &str) -> InTeam {
        InTeam(Self(Place {
            owner: self.0.owner,
            team: Some(team.to_owned()),
        }))
    }

    /// Reads a complete file. Fails as "not found" if there is no file at `path`.
    pub fn read(&self, path: &str) -> Result<Object> {
        let object = bridge::read(&self.0, path)?;
        Ok(Object::from_abi(object))
    }

    /// Returns the metadata of a file or directory. Fails as "not found" if nothing is at `path`.
    pub fn stat(&self, path: &str) -> Result<Info> {
        let info = bridge::stat(&self.0, path)?;
        Ok(Info::from_abi(info))
    }

    /// Stores a complete file, creating the directories that it needs, and returns its new version.
    ///
    /// Fails as "exists" or "conflict" if `condition` does not hold.
    pub fn write(&self, path: &str, data: &[u8], condition: Condition) -> Result<String> {
        let version = bridge::write(&self.0, path, data, &condition.into())?;
        Ok(version)
    }

    /// Removes a file or a directory, if `condition` holds.
    ///
    /// Fails as "denied" for a directory that is not empty, unless `recursive` is set.
    pub fn delete(&self, path: &str, condition: Condition, recursive: bool) -> Result<()> {
        bridge::delete(&self.0, path, &condition.into(), recursive)?;
        Ok(())
    }

    /// Creates a directory, which is kept even while it is empty.
    pub fn mkdir(&self, path: &str) -> Result<()> {
        bridge::mkdir(&self.0, path)?;
        Ok(())
    }

    /// Moves a file or a tree. Nothing is removed until all of it has been copied.
    ///
    /// With `fail_if_exists`, it fails as "exists" if something is at `destination`.
    pub fn rename(&self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        bridge::rename(&self.0, source, destination, fail_if_exists)?;
        Ok(())
    }

    /// Copies a file or a tree. No content passes through the guest.
    ///
    /// With `fail_if_exists`, it fails as "exists" if something is at `destination`.
    pub fn copy(&self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        bridge::copy(&self.0, source, destination, fail_if_exists)?;
        Ok(())
    }

    /// Has the host remove a directory and all that is in it, once your operation has returned
    /// `Ok`.
    ///
    /// However long that takes, it occupies no instance and is not subject to the provider's
    /// timeout. The client gets its outcome. An operation may defer work only once. In a native
    /// test the work is done at once.
    pub fn defer_delete(&self, path: &str) -> Result<()> {
        bridge::defer_delete(&self.0, path)?;
        Ok(())
    }

    /// Leaves a [`mkdir`](Self::mkdir) to the host, as [`defer_delete`](Self::defer_delete) does a
    /// delete. Your instance can then serve other calls while the store makes it durable.
    pub fn defer_mkdir(&self, path: &str) -> Result<()> {
        bridge::defer_mkdir(&self.0, path)?;
        Ok(())
    }

    /// Leaves a [`rename`](Self::rename) to the host, as [`defer_delete`](Self::defer_delete) does
    /// a delete.
    pub fn defer_rename(
        &self,
        source: &str,
        destination: &str,
        fail_if_exists: bool,
    ) -> Result<()> {
        bridge::defer_rename(&self.0, source, destination, fail_if_exists)?;
        Ok(())
    }

    /// Leaves a [`copy`](Self::copy) to the host, as [`defer_delete`](Self::defer_delete) does a
    /// delete.
    pub fn defer_copy(&self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        bridge::defer_copy(&self.0, source, destination, fail_if_exists)?;
        Ok(())
    }

    /// Has the host serve a watch whose root is `path`. Call it from the
    /// [`poll`](crate::Watch::poll) that opens the watch.
    ///
    /// The host then reports each change there that the reader may see, and does not call the
    /// provider for that watch again.
    pub fn defer_watch(&self, path: &str) -> Result<()> {
        bridge::defer_watch(&self.0, path)?;
        Ok(())
    }

    /// Returns the children of `folder`, or all its descendants if `recursive`, sorted by path.
    ///
    /// Fails as "not found" if there is no such directory.
    pub fn list(&self, folder: &str, recursive: bool) -> Result<Vec<Info>> {
        let listing = bridge::list(&self.0, folder, recursive)?;
        Ok(listing.into_iter().map(Info::from_abi).collect())
    }

    /// Reads the object of the index that is named `<engine>/<file>`. Fails as "not found" if there
    /// is none.
    pub fn index_get(&self, name: &str) -> Result<Object> {
        let object = bridge::index_get(&self.0, name)?;
        Ok(Object::from_abi(object))
    }

    /// Stores an object of the index, and returns its new version.
    ///
    /// Fails as "exists" or "conflict" if `condition` does not hold.
    pub fn index_put(&self, name: &str, data: &[u8], condition: Condition) -> Result<String> {
        let version = bridge::index_put(&self.0, name, data, &condition.into())?;
        Ok(version)
    }

    /// Returns the objects of one engine's index.
    pub fn index_list(&self, engine: &str) -> Result<Vec<Info>> {
        let listing = bridge::index_list(&self.0, engine)?;
        Ok(listing.into_iter().map(Info::from_abi).collect())
    }

    /// Removes an object of the index. It is no error if the object does not exist.
    pub fn index_delete(&self, name: &str, condition: Condition) -> Result<()> {
        bridge::index_delete(&self.0, name, &condition.into())?;
        Ok(())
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

impl Object {
    fn from_abi(object: abi::Object) -> Self {
        Self {
            data: object.data,
            version: object.version,
        }
    }
}

impl Info {
    fn from_abi(info: abi::Info) -> Self {
        let modified = info
            .modified_ms
            .map(|millis| UNIX_EPOCH + Duration::from_millis(millis));
        Self {
            path: info.path,
            kind: info.kind.into(),
            size: info.size,
            version: info.version,
            modified,
        }
    }
}

impl From<Info> for Entry {
    fn from(info: Info) -> Self {
        let name = info.path.rsplit('/').next().unwrap_or_default();
        Self::new(name, info.kind)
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
