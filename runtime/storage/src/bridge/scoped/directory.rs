//! Directories in a store that has none, and the markers that keep empty ones.

use alcove_core::resource::{Condition, Error, ErrorKind, Kind, Reason, Result};
use bytes::Bytes;

use super::{Area, Info, ScopedStore};
use crate::bridge::changes::Event;
use crate::bridge::objects::{Backend, Depth, ObjectInfo, ancestors, join};
use crate::bridge::view::Need;

/// The name of the empty object that keeps its directory in existence. No caller can name it, and
/// no listing shows it.
pub(in crate::bridge) const MARKER: &str = ".alcove-dir";

impl ScopedStore {
    /// Makes the directory at `path` and its parents. One that is there already is no error.
    pub async fn mkdir(&self, path: &str) -> Result<()> {
        self.check(Need::Write(path))?;
        if path.is_empty() {
            return Ok(());
        }

        let marker = join(path, MARKER);
        let _guard = self.lock_for_change(&[&marker]).await?;
        if self.has_marker_on_disk(path).await? {
            return Ok(());
        }
        self.require_no_file_above(&marker).await?;

        let key = self.key(&marker);
        let stored = self
            .put_within_quota(Area::Files, &key, Bytes::new(), Condition::Absent, None)
            .await;
        match stored {
            Ok(_) => {}
            Err(error) if error.is(ErrorKind::Exists) => return Ok(()),
            Err(error) => return Err(error),
        }

        self.homes.changes.publish(Event::Directory {
            key: self.key(path),
        });
        self.notify_team(path);
        Ok(())
    }

    /// Returns whether the directory at `path` holds nothing but its marker.
    pub(super) async fn is_empty_directory(&self, path: &str) -> Result<bool> {
        let marker = self.key(&join(path, MARKER));
        // Of any two objects, at least one is not the marker.
        let backend = &self.homes.backend;
        let key = self.key(path);
        let listing = backend.list(&key, Depth::Recursive, 2).await?;
        Ok(listing.objects.iter().all(|object| object.key == marker))
    }

    /// Returns the objects that make up a file or a directory, markers included.
    pub(super) async fn objects_of(&self, entry: &Info) -> Result<Vec<ObjectInfo>> {
        self.objects_up_to(entry, self.homes.limits.entries).await
    }

    /// Does what [`Self::objects_of`] does, for a tree of at most `max_count` objects.
    pub(super) async fn objects_up_to(
        &self,
        entry: &Info,
        max_count: usize,
    ) -> Result<Vec<ObjectInfo>> {
        let key = self.key(&entry.path);
        if entry.kind == Kind::File {
            return Ok(vec![ObjectInfo {
                key,
                size: entry.size,
                version: entry.version.clone(),
                modified_ns: entry.modified_ns,
                executable: entry.executable,
            }]);
        }

        let enough = max_count.saturating_add(1);
        let backend = &self.homes.backend;
        let listing = backend.list(&key, Depth::Recursive, enough).await?;
        if listing.objects.len() > max_count {
            return Err(self.too_many_files(&entry.path));
        }
        Ok(listing.objects)
    }

    /// Refuses a job on more of the objects of the tree at `path` than `limits.entries` allows.
    pub(super) fn check_job_size(&self, path: &str, objects: &[ObjectInfo]) -> Result<()> {
        if objects.len() > self.homes.limits.entries {
            return Err(self.too_many_files(path));
        }
        Ok(())
    }

    fn too_many_files(&self, path: &str) -> Error {
        let limit = self.homes.limits.entries;
        let message = format!("/{path} holds more than {limit} files (limits.entries)");
        Error::failed(message).with_reason(Reason::TooLarge)
    }
}

/// Gives the directory that holds `path` a marker, so that it outlasts its last file.
///
/// The quota is not asked, since the marker takes no room that the removal of `path` does not
/// free. A failure is only logged: neither a full store nor a marker whose key is too long may keep
/// a file from being deleted.
pub(in crate::bridge) async fn keep_parent(backend: &dyn Backend, files_root: &str, path: &str) {
    let Some(parent) = ancestors(path).next_back() else {
        return;
    };

    let marker = join(files_root, &join(parent, MARKER));
    let is_missing = matches!(backend.head(&marker).await, Ok(None));
    if !is_missing {
        return;
    }

    if let Err(error) = backend.put(&marker, Bytes::new(), Condition::Any).await {
        tracing::debug!("cannot keep a directory: {error}");
    }
}
