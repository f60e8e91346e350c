//! The steps of a job that copy its sources, and that undo the copies.
//!
//! Each step can be taken again after a crash. A run remembers the copies that it made itself, and
//! recognises those of an earlier run by comparing their bytes with the source.

use std::collections::{HashMap, HashSet};

use alcove_core::resource::{ByteRange, Condition, Error, ErrorKind, Result, have_same_bytes};
use bytes::Bytes;

use super::record::Action;
use super::{Job, Plan};
use crate::bridge::changes::Event;
use crate::bridge::concurrently::{at_once, process_concurrently};
use crate::bridge::copying::{MAX_COPY_ATTEMPTS, has_changed, prepare_copy, source_changed};
use crate::bridge::history::End;
use crate::bridge::objects::{Backend, Depth, NewObject, ObjectInfo, ObjectStream};
use crate::bridge::quota::MAX_NAMES;
use crate::bridge::scoped::objects_and_markers;

/// The versions at which a source and its copy are known to have the same bytes.
pub(super) struct CopyVersions {
    pub source: String,
    pub copy: String,
}

impl Job {
    /// Returns the objects of the source or of the destination, whichever `key` names.
    pub(super) async fn objects_at(&self, key: &str) -> Result<Vec<ObjectInfo>> {
        if self.record.is_tree {
            let listing = self
                .backend()
                .list(key, Depth::Recursive, MAX_NAMES as usize)
                .await?;
            Ok(objects_and_markers(listing))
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

        let concurrency = at_once(self.backend());
        process_concurrently(&plan.sources, concurrency, |source| async move {
            let replaced = existing.get(self.copy_key(&source.key).as_str()).copied();
            let replaced = replaced.filter(|object| !object.is_stand_in());
            let _permit = self.large_copies.permit_for(source.size).await;
            self.copy_object(source, replaced).await?;

            if let Some(reservation) = &plan.reservation {
                let old_size = replaced.map_or(0, |object| object.size);
                reservation.spend(source.size.saturating_sub(old_size));
            }
            Ok(())
        })
        .await
    }

    /// Copies one object. `replaced` is what the plan found at its destination.
    async fn copy_object(&self, listed: &ObjectInfo, replaced: Option<&ObjectInfo>) -> Result<()> {
        let key = self.copy_key(&listed.key);
        let versions = if listed.is_stand_in() {
            self.make_marker(&key, replaced).await?
        } else {
            self.copy_latest(&listed.key, &key, replaced).await?
        };

        self.jobs.changes.publish(Event::Stored {
            key,
            version: Some(versions.copy.clone()),
        });
        self.copies.lock().insert(listed.key.clone(), versions);
        Ok(())
    }

    /// Writes the copy of a marker that only the plan has.
    async fn make_marker(&self, key: &str, replaced: Option<&ObjectInfo>) -> Result<CopyVersions> {
        let object = NewObject::default().recorded_by(self.recorder.as_ref(), replaced.is_none());
        self.lease.ensure_valid().await?;
        let backend = self.backend();
        let writing = backend.put_object(key, Bytes::new(), object, Condition::Any);
        Ok(CopyVersions {
            source: String::new(),
            copy: writing.await?,
        })
    }

    /// Copies the version that a source has by now. A copy does not keep its source's writers out.
    async fn copy_latest(
        &self,
        source_key: &str,
        key: &str,
        replaced: Option<&ObjectInfo>,
    ) -> Result<CopyVersions> {
        for _ in 0..MAX_COPY_ATTEMPTS {
            let source = self.backend().head(source_key).await?;
            let source = source.ok_or_else(source_changed)?;
            match self.copy_version(&source, key, replaced).await {
                Ok(copy) => {
                    let source = version_of(&source)?;
                    return Ok(CopyVersions { source, copy });
                }
                Err(_) if has_changed(self.backend(), &source).await => {}
                // An interrupted run may have made the copy.
                Err(error) if error.is(ErrorKind::Exists) => {
                    let versions = self.compare_with_copy(source_key).await?;
                    return versions.ok_or_else(destination_changed);
                }
                Err(error) => return Err(error),
            }
        }
        Err(source_changed())
    }

    async fn copy_version(
        &self,
        source: &ObjectInfo,
        key: &str,
        replaced: Option<&ObjectInfo>,
    ) -> Result<String> {
        let mut attributes = source.attributes();
        if self.record.action == Action::Copy {
            attributes.modified = None;
        }
        let object =
            NewObject::with(attributes).recorded_by(self.recorder.as_ref(), replaced.is_none());
        let mut prepared = prepare_copy(self.backend(), source, key, object).await?;

        let condition = match replaced.map(|replaced| replaced.version.clone()) {
            Some(Some(version)) => Condition::Matches(version),
            // Some buckets give no version in a listing.
            Some(None) => Condition::Any,
            None => Condition::Absent,
        };
        let commit = |condition| async move {
            self.lease.ensure_valid().await?;
            prepared.commit(condition).await
        };
        let Some(recorder) = self.recorder.as_ref().filter(|_| replaced.is_some()) else {
            return commit(condition).await;
        };

        let old = self.backend().head(key).await?;
        let old = old.ok_or_else(destination_changed)?;
        condition.check("the destination", old.version.as_deref())?;
        let committing = commit(Condition::Matches(version_of(&old)?));
        recorder.keep_then(&old, End::Replaced, committing).await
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

        let concurrency = at_once(self.backend());
        process_concurrently(&added, concurrency, |it| self.remove_if_copy(&it.key)).await?;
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

    /// Reads a source and its copy, and returns their versions if both exist with the same bytes.
    pub(super) async fn compare_with_copy(&self, source_key: &str) -> Result<Option<CopyVersions>> {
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

    pub(super) fn backend(&self) -> &dyn Backend {
        &*self.jobs.backend
    }

    async fn open(&self, key: &str) -> Result<Option<ObjectStream>> {
        self.backend().open(key, ByteRange::ALL).await
    }

    /// Returns the key that the source object at `key` is copied to.
    pub(super) fn copy_key(&self, key: &str) -> String {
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

fn destination_changed() -> Error {
    Error::conflict("the destination changed while it was copied to")
}
