//! The steps of a job: copying the sources, undoing the copies, and removing the sources.
//!
//! Each step can be taken again after a crash. A run remembers the copies that it made itself, and
//! recognises those of an earlier run by comparing their bytes with the source.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use alcove_core::resource::{
    Attributes, ByteRange, Condition, Error, ErrorKind, Result, have_same_bytes, stream_of,
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::record::Action;
use super::{Job, Plan};
use crate::bridge::changes::Event;
use crate::bridge::copying::prepare_copy;
use crate::bridge::objects::{Backend, Depth, ObjectInfo, ObjectStream};
use crate::bridge::quota::MAX_NAMES;
use crate::bridge::scoped::{MARKER, keep_parent, time_of};

/// The number of objects that a step handles at once, as long as all of them are small.
const MAX_CONCURRENT_OBJECTS: usize = 16;

/// If any object is larger than this, a step handles one at a time. The writer of each may hold
/// several parts in memory.
const MAX_SMALL_OBJECT_BYTES: u64 = 1 << 20;

/// The versions at which a source and its copy are known to have the same bytes.
pub(super) struct CopyVersions {
    source: String,
    copy: String,
}

/// What became of an object that a job meant to remove.
#[derive(PartialEq, Eq)]
enum Removal {
    Removed,
    /// It or its copy has changed, so removing it could lose data.
    Kept,
}

impl Job {
    /// Returns the objects of the source or of the destination, whichever `key` names.
    pub(super) async fn objects_at(&self, key: &str) -> Result<Vec<ObjectInfo>> {
        if self.record.is_tree {
            let listing = self
                .backend()
                .list(key, Depth::Recursive, MAX_NAMES as usize)
                .await?;
            Ok(listing.objects)
        } else {
            let file = self.backend().head(key).await?;
            Ok(file.into_iter().collect())
        }
    }

    /// Copies every source to the destination.
    pub(super) async fn copy_sources(&self, plan: &Plan) -> Result<()> {
        let existing: HashMap<&str, &ObjectInfo> = plan
            .existing
            .iter()
            .map(|object| (object.key.as_str(), object))
            .collect();
        let existing = &existing;

        process_concurrently(&plan.sources, |source| async move {
            let replaced = existing.get(self.copy_key(&source.key).as_str()).copied();
            self.copy_object(&source.key, replaced).await?;

            if let Some(reservation) = &plan.reservation {
                let old_size = replaced.map_or(0, |object| object.size);
                reservation.spend(source.size.saturating_sub(old_size));
            }
            Ok(())
        })
        .await
    }

    /// Copies one object. `replaced` is what the plan found at its destination.
    async fn copy_object(&self, source_key: &str, replaced: Option<&ObjectInfo>) -> Result<()> {
        let key = self.copy_key(source_key);
        let source = match self.open(source_key).await? {
            Some(source) => source,
            None if self.may_copy_as_new_marker(source_key) => ObjectStream {
                info: ObjectInfo::empty(source_key.to_owned()),
                body: stream_of(Bytes::new()),
            },
            None => return Err(Error::conflict("the source changed while it was copied")),
        };
        let condition = match replaced {
            Some(replaced) => match &replaced.version {
                Some(version) => Condition::Matches(version.clone()),
                // Some buckets give no version in a listing.
                None => Condition::Any,
            },
            None => Condition::Absent,
        };

        let source_version = version_of(&source.info)?;
        let mut attributes = Attributes::new().executable(source.info.executable);
        if self.record.action == Action::Move {
            attributes.modified = source.info.modified_ns.map(time_of);
        }
        let mut writer = prepare_copy(self.backend(), source, &key, attributes).await?;

        self.lease.ensure_valid().await?;
        let stored = writer.commit(condition).await;
        drop(writer);
        let versions = match stored {
            Ok(copy) => CopyVersions {
                source: source_version,
                copy,
            },
            // An interrupted run may have made the copy.
            Err(error) if error.is(ErrorKind::Exists) => self
                .compare_with_copy(source_key)
                .await?
                .ok_or_else(|| Error::conflict("the destination changed while it was copied to"))?,
            Err(error) => return Err(error),
        };

        self.jobs.changes.publish(Event::Stored {
            key,
            version: Some(versions.copy.clone()),
        });
        self.copies.lock().insert(source_key.to_owned(), versions);
        Ok(())
    }

    /// Whether `source_key` may be that of a marker which only the plan has. A confined copy adds
    /// one for a folder whose files it leaves out.
    fn may_copy_as_new_marker(&self, source_key: &str) -> bool {
        self.record.is_confined
            && self.record.action == Action::Copy
            && source_key.rsplit('/').next() == Some(MARKER)
    }

    /// Removes the new copies, and nothing that somebody else has put at the destination.
    pub(super) async fn undo_copies(&self, plan: &Plan) -> Result<()> {
        let existing: HashSet<&str> = plan
            .existing
            .iter()
            .map(|object| object.key.as_str())
            .collect();
        let mut added = self.objects_at(&self.destination_key).await?;
        added.retain(|object| !existing.contains(object.key.as_str()));

        process_concurrently(&added, |object| self.remove_if_copy(&object.key)).await?;
        self.publish_if_tree_is_gone(&self.destination_key).await;
        Ok(())
    }

    /// Removes the object at `key` in the destination, if it is a copy of its source.
    async fn remove_if_copy(&self, key: &str) -> Result<()> {
        let source_key = self.original_key(key);
        let mut versions = self.copies.lock().remove(&source_key);
        // A write that seemed to fail may have landed, and an earlier run's are not known at all.
        if versions.is_none() {
            versions = self.compare_with_copy(&source_key).await?;
        }

        if let Some(versions) = versions {
            self.remove_object(key, Some(&versions.copy)).await?;
        }
        Ok(())
    }

    /// Removes the sources of a move or a delete, and returns how many had to stay.
    pub(super) async fn remove_sources(&self, sources: &[ObjectInfo]) -> Result<usize> {
        keep_parent(self.backend(), &self.files_root, &self.record.source).await;

        let kept = &AtomicUsize::new(0);
        process_concurrently(sources, |source| async move {
            if self.remove_source(source).await? == Removal::Kept {
                kept.fetch_add(1, Relaxed);
            }
            Ok(())
        })
        .await?;

        self.publish_if_tree_is_gone(&self.source_key).await;
        Ok(kept.load(Relaxed))
    }

    /// Removes one source at the version that a delete listed, or that a move copied.
    async fn remove_source(&self, source: &ObjectInfo) -> Result<Removal> {
        let key = &source.key;
        if self.record.action == Action::Delete {
            return self.remove_object(key, source.version.as_deref()).await;
        }

        match self.confirm_copy(key).await? {
            Some(versions) => self.remove_object(key, Some(&versions.source)).await,
            None => Ok(Removal::Kept),
        }
    }

    /// Looks at the copy of a source, and returns their versions if the copy is intact.
    async fn confirm_copy(&self, source_key: &str) -> Result<Option<CopyVersions>> {
        let remembered = self.copies.lock().remove(source_key);
        let Some(versions) = remembered else {
            return self.compare_with_copy(source_key).await;
        };

        let copy = self.backend().head(&self.copy_key(source_key)).await?;
        match copy.and_then(|copy| copy.version) {
            Some(version) if version == versions.copy => Ok(Some(versions)),
            _ => Ok(None),
        }
    }

    /// Reads a source and its copy, and returns their versions if both exist with the same bytes.
    async fn compare_with_copy(&self, source_key: &str) -> Result<Option<CopyVersions>> {
        let Some(source) = self.open(source_key).await? else {
            return Ok(None);
        };
        let Some(copy) = self.open(&self.copy_key(source_key)).await? else {
            return Ok(None);
        };
        if source.info.size != copy.info.size || !have_same_bytes(source.body, copy.body).await? {
            return Ok(None);
        }

        Ok(Some(CopyVersions {
            source: version_of(&source.info)?,
            copy: version_of(&copy.info)?,
        }))
    }

    /// Removes the object at `key`, unless it is at another version than `version`.
    async fn remove_object(&self, key: &str, version: Option<&str>) -> Result<Removal> {
        self.lease.ensure_valid().await?;
        match self.backend().delete(key, version).await {
            Ok(()) => {}
            Err(error) if error.is(ErrorKind::Conflict) => return Ok(Removal::Kept),
            Err(error) => return Err(error),
        }

        self.publish_removed(key);
        Ok(Removal::Removed)
    }

    /// Tells the watches if nothing is left of the tree at `key`.
    ///
    /// No object stands for a directory, so the removal of its files does not report its own. If
    /// the listing fails, the watches find out at their next poll.
    async fn publish_if_tree_is_gone(&self, key: &str) {
        if !self.record.is_tree {
            return;
        }
        if let Ok(listing) = self.backend().list(key, Depth::Recursive, 1).await
            && listing.len() == 0
        {
            self.publish_removed(key);
        }
    }

    fn publish_removed(&self, key: &str) {
        self.jobs.changes.publish(Event::Removed {
            key: key.to_owned(),
        });
    }

    fn backend(&self) -> &dyn Backend {
        &*self.jobs.backend
    }

    async fn open(&self, key: &str) -> Result<Option<ObjectStream>> {
        self.backend().open(key, ByteRange::ALL).await
    }

    /// Returns the key that the source object at `key` is copied to.
    fn copy_key(&self, key: &str) -> String {
        let relative_path = &key[self.source_key.len()..];
        format!("{}{relative_path}", self.destination_key)
    }

    /// Returns the key of the source object that would be copied to `key`.
    fn original_key(&self, key: &str) -> String {
        let relative_path = &key[self.destination_key.len()..];
        format!("{}{relative_path}", self.source_key)
    }
}

/// Returns the version of an open object. Without one, no source could safely be removed.
fn version_of(object: &ObjectInfo) -> Result<String> {
    let version = object.version.clone();
    version.ok_or_else(|| Error::failed("the store of Homes gave no version with a file"))
}

/// Runs `process` on each object, several at once, and returns the first error.
///
/// After a failure no more are begun. Those under way are left to finish, so that none of their
/// writes lands after the job has been undone.
async fn process_concurrently<'a, F>(
    objects: &'a [ObjectInfo],
    process: impl Fn(&'a ObjectInfo) -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let is_small = |object: &ObjectInfo| object.size <= MAX_SMALL_OBJECT_BYTES;
    let concurrency = if objects.iter().all(is_small) {
        MAX_CONCURRENT_OBJECTS
    } else {
        1
    };

    let first_error = OnceLock::new();
    let attempt = |index: usize| {
        let first_error = &first_error;
        let work = match first_error.get() {
            None => Some(process(&objects[index])),
            Some(_) => None,
        };
        async move {
            if let Some(work) = work
                && let Err(error) = work.await
            {
                let _ = first_error.set(error);
            }
        }
    };
    stream::iter(0..objects.len())
        .for_each_concurrent(concurrency, attempt)
        .await;

    match first_error.into_inner() {
        Some(error) => Err(error),
        None => Ok(()),
    }
}
