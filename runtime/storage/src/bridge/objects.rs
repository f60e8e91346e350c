//! The trait that every store of objects implements, and the rules for its keys.
//!
//! A key is a list of names joined by `/`, none of them empty. A folder is only a prefix that keys
//! have in common, and the top of the store is the folder whose key is empty.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Condition, Error, Kind, Reason, Result};
use async_trait::async_trait;
use bytes::Bytes;

use super::{Bucket, Crypt, DirStore};

/// The longest key, in bytes. It is S3's limit, and holds for every store so that Homes can move
/// between them.
const MAX_KEY_LENGTH: usize = 1024;

/// The longest name in a key, in bytes. It is the limit of most disks.
const MAX_NAME_LENGTH: usize = 255;

/// The contents of an object, and the version that they were read at.
pub struct Object {
    pub data: Vec<u8>,
    pub version: String,
}

/// The metadata of an object.
pub(super) struct Stored {
    pub key: String,
    pub size: u64,
    /// Some buckets give no version in a listing.
    pub version: Option<String>,
    /// When it was last written, in nanoseconds since the Unix epoch.
    pub modified_ns: Option<u64>,
}

/// The listing of a folder, in no particular order.
#[derive(Default)]
pub(super) struct Found {
    pub objects: Vec<Stored>,
    /// The keys of the folders in it, with no slash at the end. A recursive listing has none.
    pub folders: Vec<String>,
}

impl Found {
    /// Returns the number of objects and folders together.
    pub fn len(&self) -> usize {
        self.objects.len() + self.folders.len()
    }
}

/// A store of versioned objects, with conditional writes.
///
/// A condition that does not hold gives an error of the kind `Exists` or `Conflict`.
#[async_trait]
pub(super) trait Objects: Send + Sync {
    /// Reads an object. It refuses one of more than `max_size` bytes without fetching it.
    async fn get(&self, key: &str, max_size: u64) -> Result<Option<Object>>;

    /// Returns the metadata of an object.
    async fn head(&self, key: &str) -> Result<Option<Stored>>;

    /// Writes an object if `condition` holds, and returns its new version.
    async fn put(&self, key: &str, data: Bytes, condition: Condition) -> Result<String>;

    /// Deletes an object, which must be at `version` if one is given.
    ///
    /// An object that is not there is no error, whatever the version.
    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()>;

    /// Lists `folder`. It may stop once it has `enough` names, and it may return more.
    async fn list(&self, folder: &str, recursive: bool, enough: usize) -> Result<Found>;

    /// Writes a job's record as [`Self::put`] does, but takes none of a credential's headroom.
    ///
    /// A record is small and soon deleted, but it is saved many times, and a job that cannot save
    /// it cannot end.
    async fn put_record(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.put(key, data, condition).await
    }

    /// Whether the store supports [`Self::rename`].
    fn renames(&self) -> bool {
        false
    }

    /// Moves an object or a whole folder in one step. Only an object can be replaced.
    async fn rename(
        &self,
        _from: &str,
        _to: &str,
        _kind: Kind,
        _fail_if_exists: bool,
    ) -> Result<()> {
        Err(Error::unsupported("this store cannot rename"))
    }

    /// Whether a delete of one version can never remove a newer one.
    fn deletes_atomically(&self) -> bool {
        true
    }

    /// Checks, at start-up, that the store keeps the promises above.
    async fn probe(&self) -> Result<()> {
        Ok(())
    }

    /// Returns the store's local directory, if it has one. It is one of the daemon's own files.
    fn directory(&self) -> Option<&Path> {
        None
    }
}

/// Where Homes are kept: a [`DirStore`], a [`Bucket`], or a [`Crypt`] over either.
#[derive(Clone)]
pub struct Storage(pub(super) Arc<dyn Objects>);

impl From<DirStore> for Storage {
    fn from(store: DirStore) -> Self {
        Self(Arc::new(store))
    }
}

impl From<Bucket> for Storage {
    fn from(store: Bucket) -> Self {
        Self(Arc::new(store))
    }
}

impl From<Crypt> for Storage {
    fn from(store: Crypt) -> Self {
        Self(Arc::new(store))
    }
}

/// Refuses a key that is too long, or that has a name that is too long, for some store.
pub(super) fn check_key(key: &str) -> Result<()> {
    if key.len() > MAX_KEY_LENGTH || key.split('/').any(|name| name.len() > MAX_NAME_LENGTH) {
        return Err(Error::invalid(format!(
            "the name is too long: as stored, \
             a name may have {MAX_NAME_LENGTH} bytes and a path {MAX_KEY_LENGTH}"
        )));
    }
    Ok(())
}

/// Refuses a caller's path or team that is longer than any key, before a message can quote it.
pub fn check_length(text: &str) -> Result<()> {
    if text.len() > MAX_KEY_LENGTH {
        return Err(Error::invalid(format!(
            "the name is too long: a path or a team may have {MAX_KEY_LENGTH} bytes"
        )));
    }
    Ok(())
}

/// Refuses to read an object of more than `max_size` bytes.
pub(super) fn check_size(size: u64, max_size: u64) -> Result<()> {
    if size > max_size {
        let message = format!("it has {size} bytes, too many to read (limits.resource)");
        return Err(Error::invalid(message).with_reason(Reason::TooLarge));
    }
    Ok(())
}

/// Returns `folder/name`, without the slash if either is empty.
pub(super) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() {
        format!("{folder}{name}")
    } else {
        format!("{folder}/{name}")
    }
}

/// Returns the folders above `path`, from the top down, without the top itself.
pub(super) fn ancestors(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// Adds the folders above `path` to `folders`, from the bottom up.
///
/// It stops at the first that is in the set already. A caller who puts a folder in the set by other
/// means must therefore call this for that folder too.
pub(super) fn add_ancestors<'a>(folders: &mut HashSet<&'a str>, path: &'a str) {
    for folder in ancestors(path).rev() {
        let is_new = folders.insert(folder);
        if !is_new {
            break;
        }
    }
}
