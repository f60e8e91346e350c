//! Writes one file, within its owner's quota.

use alcove_core::resource::{Attributes, Condition, Error, ErrorKind, Kind, Reason, Result};
use bytes::Bytes;

use super::{Area, Info, ScopedStore};
use crate::bridge::changes::Event;
use crate::bridge::copying::put_with_attributes;
use crate::bridge::quota::{Amount, QuotaReservation};
use crate::bridge::view::Need;

/// A write that the store has accepted.
pub(super) struct Written {
    pub version: String,
    pub attributes: Attributes,
    /// The content, if it is still at hand to be written again.
    pub data: Option<Bytes>,
}

impl ScopedStore {
    /// Writes the file at `path`, with the folders that it needs, and returns its new version.
    pub async fn write(&self, path: &str, data: Vec<u8>, condition: Condition) -> Result<String> {
        self.check(Need::Write(path))?;
        self.require_version(&condition)?;
        self.check_new_parent(path).await?;

        let _guard = self.lock_for_change(&[path]).await?;
        let old = self.find_replaced(path, &condition).await?;

        let key = self.key(path);
        let data = Bytes::from(data);
        let attributes = inherit_attributes(Attributes::new(), old.as_ref());
        let storing = async {
            let old_size = old.as_ref().map(|old| old.size);
            let _reservation = self.reserve_for(Area::Files, &key, &data, old_size).await?;
            let backend = &*self.homes.backend;
            put_with_attributes(backend, &key, data.clone(), attributes, condition).await
        };
        let version = storing
            .await
            .map_err(|error| error.context(format_args!("/{path}")))?;

        let written = Written {
            version,
            attributes,
            data: Some(data),
        };
        self.conclude_write(path, written, old.as_ref()).await
    }

    /// Returns the file that a write to `path` would replace, and refuses a path that cannot be a
    /// file's.
    pub(super) async fn find_replaced(
        &self,
        path: &str,
        condition: &Condition,
    ) -> Result<Option<Info>> {
        match self.find(path).await? {
            Some(old) if old.kind == Kind::Directory => {
                // A failed condition is reported first.
                condition.check(format_args!("/{path}"), Some(old.version_or_empty()))?;
                Err(is_directory_error(path))
            }
            Some(old) => Ok(Some(old)),
            None => {
                let checked = self.require_no_file_above(path).await;
                checked.map_err(as_missing_parent)?;
                Ok(None)
            }
        }
    }

    /// Makes sure that a write lasted, reports the change, and returns the file's version.
    ///
    /// The caller must have [locked](Self::lock_for_change) `path`. `old` is what was replaced.
    pub(super) async fn conclude_write(
        &self,
        path: &str,
        mut written: Written,
        old: Option<&Info>,
    ) -> Result<String> {
        if !self.homes.backend.deletes_atomically()
            && let Err(error) = self.rewrite_if_lost(path, &mut written).await
        {
            let error = error.after_partial_change("it was written, but may not have lasted");
            return Err(error.context(format_args!("/{path}")));
        }

        let key = self.key(path);
        let version = written.version.clone();
        let keeps_version = old.is_some_and(|old| old.version_or_empty() == version);
        let event = if keeps_version && !written.attributes.is_empty() {
            Event::Touched { key, version }
        } else {
            let version = Some(version);
            Event::Stored { key, version }
        };
        self.homes.changes.publish(event);
        self.notify_team(path);
        Ok(written.version)
    }

    /// Makes sure that a write lasted, on a store whose delete can remove a newer version than the
    /// one that it names. If the file has to be written again, `written` gets its new version.
    ///
    /// Another daemon's move may have begun during the write, copied the old content, and then
    /// removed the new content in its place. So this waits for any such job, and then looks.
    async fn rewrite_if_lost(&self, path: &str, written: &mut Written) -> Result<()> {
        let backend = &*self.homes.backend;
        let owner = self.owner.to_string();
        let key = self.key(path);

        loop {
            self.homes.jobs.wait_until_unclaimed(&owner, path).await?;
            if backend.head(&key).await?.is_some() {
                return Ok(());
            }

            let Some(data) = written.data.clone() else {
                return Err(Error::failed(
                    "another daemon moved or deleted it at the same moment; send it again",
                ));
            };
            let attributes = written.attributes;
            match put_with_attributes(backend, &key, data, attributes, Condition::Absent).await {
                Ok(version) => written.version = version,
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
        let _reservation = self.reserve_for(area, key, &data, old_size).await?;
        self.homes.backend.put(key, data, condition).await
    }

    /// Checks the size of an object that is in memory, and reserves its room in the quota.
    async fn reserve_for(
        &self,
        area: Area,
        key: &str,
        data: &[u8],
        old_size: Option<u64>,
    ) -> Result<QuotaReservation> {
        let size = data.len() as u64;
        self.homes.limits.check_resource("it", size)?;

        let backend = &self.homes.backend;
        let growth = growth_of(key, size, old_size);
        let quota = self.quota_of(area);
        self.homes.quotas.reserve(backend, quota, growth).await
    }
}

/// Returns what an object of `size` bytes adds to its quota. `old_size` is the size of the object
/// that it replaces.
pub(super) fn growth_of(key: &str, size: u64, old_size: Option<u64>) -> Amount {
    match old_size {
        Some(old_size) => Amount {
            bytes: size.saturating_sub(old_size),
            names: 0,
        },
        // Each folder on the way to a new object may be new too.
        None => Amount {
            bytes: size,
            names: key.matches('/').count() as u64,
        },
    }
}

/// Returns the attributes of a write over `old`. A program stays one unless the writer says not.
pub(super) fn inherit_attributes(given: Attributes, old: Option<&Info>) -> Attributes {
    if given.executable.is_none() && old.is_some_and(|old| old.executable) {
        return given.executable(true);
    }
    given
}

/// Returns the refusal to treat the directory at `path` as a file.
pub(super) fn is_directory_error(path: &str) -> Error {
    Error::denied(format!("/{path} is a directory")).with_reason(Reason::IsDirectory)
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
