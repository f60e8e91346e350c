//! Writes one file, within its owner's quota.

use alcove_core::resource::{Condition, Error, ErrorKind, Kind, Reason, Result};
use bytes::Bytes;

use super::{Area, ScopedStore};
use crate::bridge::changes::Event;
use crate::bridge::quota::Amount;
use crate::bridge::team::Need;

impl ScopedStore {
    /// Writes the file at `path`, with the folders that it needs, and returns its new version.
    pub async fn write(&self, path: &str, data: Vec<u8>, condition: Condition) -> Result<String> {
        self.check_access(Need::Write(path))?;
        self.require_version(&condition)?;

        let _guard = self.lock_for_change(&[path]).await?;
        let old_size = match self.find(path).await? {
            Some(old) if old.kind == Kind::Directory => {
                // A failed condition is reported first. A directory counts as the empty version.
                condition.check(format_args!("/{path}"), Some(""))?;
                let error = Error::denied(format!("/{path} is a directory"));
                return Err(error.with_reason(Reason::IsDirectory));
            }
            Some(old) => Some(old.size),
            None => {
                let checked = self.require_no_file_above(path).await;
                checked.map_err(as_missing_parent)?;
                None
            }
        };
        self.put_file(path, data.into(), condition, old_size).await
    }

    /// Stores a file, reports the change, and returns the new version.
    ///
    /// The caller must have [locked](Self::lock_for_change) `path`. `old_size` is the size of the
    /// file that is replaced.
    pub(super) async fn put_file(
        &self,
        path: &str,
        data: Bytes,
        condition: Condition,
        old_size: Option<u64>,
    ) -> Result<String> {
        let key = self.key(path);
        let with_path = |error: Error| error.context(format_args!("/{path}"));
        let data_for_rewrite = if self.homes.objects.deletes_atomically() {
            None
        } else {
            Some(data.clone())
        };

        let mut version = self
            .put_within_quota(Area::Files, &key, data, condition, old_size)
            .await
            .map_err(with_path)?;

        if let Some(data) = data_for_rewrite {
            match self.rewrite_if_lost(path, data).await {
                Ok(Some(rewritten)) => version = rewritten,
                Ok(None) => {}
                Err(error) => {
                    let done = "it was written, but may not have lasted";
                    return Err(with_path(error.after_partial_change(done)));
                }
            }
        }

        self.homes.changes.publish(Event::Stored {
            key,
            version: Some(version.clone()),
        });
        self.notify_team(path);
        Ok(version)
    }

    /// Makes sure that a write lasted, on a store whose delete can remove a newer version than the
    /// one that it names. Returns the new version if the file had to be written again.
    ///
    /// Another daemon's move may have begun during the write, copied the old content, and then
    /// removed the new content in its place. So this waits for any such job, and then looks.
    async fn rewrite_if_lost(&self, path: &str, data: Bytes) -> Result<Option<String>> {
        let objects = &self.homes.objects;
        let owner = self.owner.to_string();
        let key = self.key(path);

        let mut new_version = None;
        loop {
            self.homes.jobs.wait_until_unclaimed(&owner, path).await?;
            if objects.head(&key).await?.is_some() {
                return Ok(new_version);
            }

            match objects.put(&key, data.clone(), Condition::Absent).await {
                Ok(version) => new_version = Some(version),
                Err(error) if error.is(ErrorKind::Exists) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Stores one object if the quota has room for it, and returns the new version. `old_size` is
    /// the size of the object that is replaced.
    pub(super) async fn put_within_quota(
        &self,
        area: Area,
        key: &str,
        data: Bytes,
        condition: Condition,
        old_size: Option<u64>,
    ) -> Result<String> {
        let size = data.len() as u64;
        self.homes.limits.check_resource("it", size)?;

        let growth = match old_size {
            Some(old_size) => Amount {
                bytes: size.saturating_sub(old_size),
                names: 0,
            },
            // Each folder on the way to a new object may be new too.
            None => Amount {
                bytes: size,
                names: key.matches('/').count() as u64,
            },
        };

        let objects = &self.homes.objects;
        let quota = self.quota_of(area);
        let _reservation = self.homes.quotas.reserve(objects, &quota, growth).await?;
        objects.put(key, data, condition).await
    }
}

/// Turns the refusal of a path that leads through a file into "not found". From a write, "exists"
/// would say that the file itself is there.
fn as_missing_parent(error: Error) -> Error {
    if error.is(ErrorKind::Exists) {
        Error::not_found(error).with_reason(Reason::NotDirectory)
    } else {
        error
    }
}
