//! What a store of objects must do.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use alcove_core::resource::{Condition, Error, Kind, Result};

/// S3's limit, which holds for every store so that Homes can move between them.
pub(super) const MAX_KEY: usize = 1024;
/// Most disks' limit.
pub(super) const MAX_PART: usize = 255;

pub struct Object {
    pub data: Vec<u8>,
    pub version: String,
}

pub(super) struct Stored {
    pub key: String,
    pub size: u64,
    /// Some buckets give none in a listing.
    pub version: Option<String>,
    pub modified_ns: Option<u64>,
}

/// In no order.
#[derive(Default)]
pub(super) struct Found {
    pub objects: Vec<Stored>,
    /// With no slash at the end, and only in a listing that is not recursive.
    pub folders: Vec<String>,
}

impl Found {
    pub fn len(&self) -> usize {
        self.objects.len() + self.folders.len()
    }
}

/// Keys are `/`-separated, with no empty part. A failed condition is `Exists` or `Conflict`.
#[async_trait]
pub(super) trait Objects: Send + Sync {
    /// Refuses an object of more than `largest` bytes without fetching it.
    async fn get(&self, key: &str, largest: u64) -> Result<Option<Object>>;
    async fn head(&self, key: &str) -> Result<Option<Stored>>;
    /// Gives the new version.
    async fn put(&self, key: &str, data: Bytes, condition: Condition) -> Result<String>;
    /// An object that is not there is no error, whatever the version.
    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()>;
    /// What is in `folder`, which is empty for the top. May stop once it has `enough`.
    async fn list(&self, folder: &str, recursive: bool, enough: usize) -> Result<Found>;

    /// As [`Self::put`], for a job's record, which takes none of a credential's headroom. A record is
    /// small and soon deleted, but it is saved many times, and a job that cannot save it cannot end.
    async fn put_record(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.put(key, data, condition).await
    }

    /// Whether it has [`Self::rename`].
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

    /// Where it is on this machine, which makes it one of the daemon's own files.
    fn directory(&self) -> Option<&Path> {
        None
    }
}

/// Where Homes are kept: a [`DirStore`](super::DirStore), a [`Bucket`](super::Bucket), or a
/// [`Crypt`](super::Crypt) over either.
#[derive(Clone)]
pub struct Storage(pub(super) Arc<dyn Objects>);

macro_rules! storage_from {
    ($($store:ty),*) => {$(
        impl From<$store> for Storage {
            fn from(store: $store) -> Self {
                Self(Arc::new(store))
            }
        }
    )*};
}

storage_from!(super::DirStore, super::Bucket, super::Crypt);

pub(super) fn check_key(key: &str) -> Result<()> {
    if key.len() > MAX_KEY || key.split('/').any(|part| part.len() > MAX_PART) {
        return Err(Error::invalid(format!(
            "the name is too long: as stored, a name may have {MAX_PART} bytes and a path {MAX_KEY}"
        )));
    }
    Ok(())
}

/// For a caller's text, before any message quotes it.
pub fn check_length(text: &str) -> Result<()> {
    if text.len() > MAX_KEY {
        return Err(Error::invalid(format!(
            "the name is too long: a path or a team may have {MAX_KEY} bytes"
        )));
    }
    Ok(())
}

pub(super) fn check_size(size: u64, largest: u64) -> Result<()> {
    if size > largest {
        return Err(Error::invalid(format!(
            "it has {size} bytes, too many to read (limits.resource)"
        )));
    }
    Ok(())
}

/// `folder/name`, where the top is the empty folder.
pub(super) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() {
        format!("{folder}{name}")
    } else {
        format!("{folder}/{name}")
    }
}

/// The folders above `path`, from the top down, without the top itself.
pub(super) fn ancestors(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// Stops at the first that is there, whose own ancestors are added in its turn.
pub(super) fn add_ancestors<'a>(folders: &mut HashSet<&'a str>, path: &'a str) {
    ancestors(path).rev().find(|folder| !folders.insert(folder));
}
