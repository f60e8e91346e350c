//! Sets the modification time and the executable bit of a file.

use std::time::{Duration, UNIX_EPOCH};

use alcove_core::resource::{Attributes, Condition, Error, Kind, Result};

use super::write::{is_directory_error, is_lost_race};
use super::{Info, ScopedStore};
use crate::bridge::changes::Event;
use crate::bridge::view::Need;

/// The latest time that is kept, in 2262. A time is passed on as 64 bits of nanoseconds.
const MAX_SINCE_EPOCH: Duration = Duration::from_nanos(i64::MAX as u64);

/// How often a change is tried while other writers keep replacing the file.
const MAX_ATTEMPTS: usize = 8;

impl ScopedStore {
    /// Sets attributes of the file at `path`. Empty attributes only check that the caller may.
    pub async fn set_attributes(&self, path: &str, attributes: Attributes) -> Result<()> {
        self.check(Need::Write(path))?;
        check_attributes(attributes)?;
        if attributes.is_empty() {
            return Ok(());
        }

        // The caller named no version, so a write that came between is no reason to refuse.
        for _ in 1..MAX_ATTEMPTS {
            match self.try_set_attributes(path, attributes).await {
                Err(error) if is_lost_race(&error) => {}
                outcome => return outcome,
            }
        }
        self.try_set_attributes(path, attributes).await
    }

    async fn try_set_attributes(&self, path: &str, attributes: Attributes) -> Result<()> {
        let guard = self.lock_for_change(&[path]).await?;
        let file = self.find_existing(path).await?;
        if file.kind == Kind::Directory {
            return Err(is_directory_error(path));
        }

        let key = self.key(path);
        let backend = &self.homes.backend;
        let changed = backend
            .set_attributes(&key, file.version_or_empty(), attributes)
            .await
            .map_err(|error| error.context(format_args!("/{path}")))?;
        let Some(version) = changed else {
            drop(guard);
            return self.rewrite_with(&file, attributes).await;
        };

        self.homes.changes.publish(Event::Touched { key, version });
        self.notify_team(path);
        Ok(())
    }

    /// Writes the file again with `attributes`, on a store that cannot change them in place. It
    /// takes a job's permit, because the store's writer may hold some parts in memory.
    async fn rewrite_with(&self, file: &Info, attributes: Attributes) -> Result<()> {
        let requester = self.requester.to_string();
        let _permit = self.homes.jobs.job_permit(&requester).await?;

        let source = self.object_of(file);
        let mut merged = source.attributes();
        merged.modified = attributes.modified.or(merged.modified);
        merged.executable = attributes.executable.or(merged.executable);
        let condition = Condition::Matches(file.version_or_empty().to_owned());
        self.store_copy(&source, &file.path, merged, condition)
            .await
    }
}

/// Refuses a time that a Home cannot keep.
pub(super) fn check_attributes(attributes: Attributes) -> Result<()> {
    let Some(time) = attributes.modified else {
        return Ok(());
    };
    match time.duration_since(UNIX_EPOCH) {
        Ok(since_epoch) if since_epoch <= MAX_SINCE_EPOCH => Ok(()),
        _ => Err(Error::invalid(
            "a Home keeps a modification time only from 1970 to 2262",
        )),
    }
}
