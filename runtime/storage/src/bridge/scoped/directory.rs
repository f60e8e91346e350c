//! Directories in a store that has none, and the markers that keep empty ones.

use std::collections::BTreeSet;

use alcove_core::resource::{Attributes, Condition, Error, ErrorKind, Kind, Reason, Result};
use bytes::Bytes;

use super::{Area, Info, ScopedStore};
use crate::bridge::changes::Event;
use crate::bridge::history::Recorder;
use crate::bridge::objects::{Backend, Depth, Listing, NewObject, ObjectInfo, ancestors, join};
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
        let _reservation = self.reserve_for(Area::Files, &key, 0, None).await?;
        let object = self.new_object(Attributes::new(), None);
        let backend = &self.homes.backend;
        let storing = backend.put_object(&key, Bytes::new(), object, Condition::Absent);
        match storing.await {
            Ok(_) => {}
            Err(error) if error.is(ErrorKind::Exists) => return Ok(()),
            // After an unclear answer, it does not matter whose marker is there.
            Err(_) if matches!(backend.head(&key).await, Ok(Some(_))) => {}
            Err(error) => return Err(error),
        }

        self.homes.changes.publish(Event::Directory {
            key: self.key(path),
        });
        self.notify_team(path);
        Ok(())
    }

    /// Does what [`keep_parent`] does, in this store.
    pub(super) async fn keep_parent(&self, path: &str) {
        let recorder = self.recorder();
        keep_parent(
            &*self.homes.backend,
            &self.files_root,
            path,
            recorder.as_ref(),
        )
        .await;
    }

    /// Returns whether the directory at `path` holds nothing but its marker.
    pub(super) async fn is_empty_directory(&self, path: &str) -> Result<bool> {
        let marker = self.key(&join(path, MARKER));
        // Of any three names, at least one is neither the marker nor a console's placeholder.
        let backend = &self.homes.backend;
        let listing = backend.list(&self.key(path), Depth::Recursive, 3).await?;
        let objects = objects_and_markers(listing);
        Ok(objects.iter().all(|object| object.key == marker))
    }

    /// Returns the objects that make up a file or a directory, markers included.
    pub(super) async fn objects_of(&self, entry: &Info) -> Result<Vec<ObjectInfo>> {
        if entry.kind == Kind::File {
            return Ok(vec![self.object_of(entry)]);
        }

        let max_count = self.max_scanned();
        let key = self.key(&entry.path);
        let enough = max_count.saturating_add(1);
        let listing = self
            .homes
            .backend
            .list(&key, Depth::Recursive, enough)
            .await?;
        if listing.len() > max_count {
            let message = format!("/{} holds more than {max_count} files", entry.path);
            return Err(Error::failed(message).with_reason(Reason::TooLarge));
        }
        Ok(objects_and_markers(listing))
    }
}

/// Returns the folder that `path` is the marker of, if it is one.
pub(in crate::bridge) fn folder_kept_by(path: &str) -> Option<&str> {
    match path.rsplit_once('/').unwrap_or(("", path)) {
        (folder, MARKER) => Some(folder),
        _ => None,
    }
}

/// Returns the objects of a recursive listing, and a stand-in for the marker of each folder that
/// another program has made, unless it has a marker.
pub(in crate::bridge) fn objects_and_markers(listing: Listing) -> Vec<ObjectInfo> {
    let Listing {
        mut objects,
        folders,
    } = listing;

    let mut markers: BTreeSet<String> = folders.iter().map(|it| join(it, MARKER)).collect();
    for object in &objects {
        markers.remove(&object.key);
    }
    objects.extend(markers.into_iter().map(ObjectInfo::stand_in));
    objects
}

/// Gives the directory that holds `path` a marker, so that it outlasts its last file.
///
/// The quota is not asked, since the marker takes no room that the removal of `path` does not
/// free. A failure is only logged: neither a full store nor a marker whose key is too long may keep
/// a file from being deleted.
pub(in crate::bridge) async fn keep_parent(
    backend: &dyn Backend,
    files_root: &str,
    path: &str,
    recorder: Option<&Recorder>,
) {
    let Some(parent) = ancestors(path).next_back() else {
        return;
    };

    let marker = join(files_root, &join(parent, MARKER));
    let is_missing = matches!(backend.head(&marker).await, Ok(None));
    if !is_missing {
        return;
    }

    let object = NewObject::default().recorded_by(recorder, /* is_new */ true);
    let storing = backend.put_object(&marker, Bytes::new(), object, Condition::Any);
    if let Err(error) = storing.await {
        tracing::debug!("cannot keep a directory: {error}");
    }
}
