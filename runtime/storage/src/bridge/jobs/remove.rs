//! The step of a job that removes its sources. It can be taken again after a crash.

use alcove_core::resource::{Error, ErrorKind, Reason, Result};
use parking_lot::Mutex;

use super::Job;
use super::record::Action;
use super::steps::CopyVersions;
use crate::bridge::changes::Event;
use crate::bridge::concurrently::{at_once, process_concurrently};
use crate::bridge::history::{End, Kept, Origin, Recorder};
use crate::bridge::objects::{Depth, ObjectInfo};
use crate::bridge::scoped::{folder_kept_by, keep_parent};

/// The sources that had to stay.
#[derive(Default)]
pub(super) struct Left {
    pub count: usize,
    /// Why one of them did, unless all had changed.
    pub refusal: Option<Error>,
}

/// What became of an object that a job meant to remove.
pub(super) enum Removal {
    Removed,
    /// It or its copy has changed, so removing it could lose data.
    Changed,
    /// The history cannot keep it, and could not if it were tried again.
    Refused(Error),
}

impl Job {
    /// Removes the sources of a move or a delete.
    pub(super) async fn remove_sources(&self, sources: &[ObjectInfo]) -> Result<Left> {
        let backend = self.backend();
        let recorder = self.recorder.as_ref();
        keep_parent(backend, &self.files_root, &self.record.source, recorder).await;

        let left = Mutex::new(Left::default());
        process_concurrently(sources, at_once(backend), |source| async {
            let refusal = match self.remove_source(source).await? {
                Removal::Removed => return Ok(()),
                Removal::Changed => None,
                Removal::Refused(refusal) => Some(refusal),
            };
            let mut left = left.lock();
            left.count += 1;
            left.refusal = left.refusal.take().or(refusal);
            Ok(())
        })
        .await?;

        self.publish_if_tree_is_gone(&self.source_key).await;
        Ok(left.into_inner())
    }

    /// Removes one source at the version that a delete listed, or that a move copied.
    async fn remove_source(&self, source: &ObjectInfo) -> Result<Removal> {
        let key = &source.key;
        if let Some(folder) = folder_kept_by(key) {
            self.backend().delete_placeholder(folder).await?;
        }
        if source.is_stand_in() {
            return Ok(Removal::Removed);
        }

        let mut version = source.version.clone();
        if self.record.action == Action::Move {
            let Some(versions) = self.confirm_copy(key).await? else {
                return Ok(Removal::Changed);
            };
            version = Some(versions.source);
        }
        match &self.recorder {
            Some(recorder) => self.keep_and_remove(recorder, key, version).await,
            None => self.remove_object(key, version.as_deref()).await,
        }
    }

    async fn keep_and_remove(
        &self,
        recorder: &Recorder,
        key: &str,
        version: Option<String>,
    ) -> Result<Removal> {
        let Some(old) = self.backend().head(key).await? else {
            return Ok(Removal::Removed);
        };
        if version.is_some() && old.version != version {
            return Ok(Removal::Changed);
        }

        let kept = match self.keep(recorder, &old).await {
            Ok(kept) => kept,
            Err(error) if error.is(ErrorKind::Conflict) => return Ok(Removal::Changed),
            Err(error) if is_lasting(&error) => return Ok(Removal::Refused(error)),
            Err(error) => return Err(error),
        };
        let removal = self.remove_object(key, old.version.as_deref()).await?;
        if let (Removal::Changed, Some(kept)) = (&removal, &kept) {
            recorder.discard(kept).await;
        }
        Ok(removal)
    }

    async fn keep(&self, recorder: &Recorder, old: &ObjectInfo) -> Result<Option<Kept>> {
        if self.record.action == Action::Move {
            let copy_key = self.copy_key(&old.key);
            let copy = self.backend().head(&copy_key).await?;
            // A copy has no origin if a daemon with no history made it.
            if let Some(origin) = copy.as_ref().and_then(Origin::of) {
                return recorder.keep_moved(old, &copy_key, origin.time).await;
            }
        }
        let _permit = self.large_copies.permit_for(old.size).await;
        recorder.keep(old, End::Deleted).await.map(Some)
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

    /// Removes the object at `key`, unless it is at another version than `version`.
    pub(super) async fn remove_object(&self, key: &str, version: Option<&str>) -> Result<Removal> {
        let delete = || self.backend().delete(key, version);
        match self.lease.while_valid(delete).await {
            Ok(()) => {}
            Err(error) if error.is(ErrorKind::Conflict) => return Ok(Removal::Changed),
            Err(error) => return Err(error),
        }

        self.publish_removed(key);
        Ok(Removal::Removed)
    }

    /// Tells the watches if nothing is left of the tree at `key`.
    ///
    /// No object stands for a directory, so the removal of its files does not report its own. If
    /// the listing fails, the watches find out at their next poll.
    pub(super) async fn publish_if_tree_is_gone(&self, key: &str) {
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
}

/// Whether an error would come again, so that a job must not wait for it to pass.
fn is_lasting(error: &Error) -> bool {
    error.is(ErrorKind::Invalid) || matches!(error.reason(), Some(Reason::Full | Reason::OverQuota))
}
