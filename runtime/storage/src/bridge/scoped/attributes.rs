//! Sets the modification time and the executable bit of a file.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_core::resource::{
    Attributes, ByteRange, Condition, Error, ErrorKind, Kind, Reason, Result, Upload,
};

use super::write::is_directory_error;
use super::{OpenFile, ScopedStore};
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
            return self.rewrite_with(path, attributes).await;
        };

        self.homes.changes.publish(Event::Touched { key, version });
        self.notify_team(path);
        Ok(())
    }

    /// Writes the file again with `attributes`, on a store that cannot change them in place. It
    /// takes a job's permit, because the store's writer may hold some parts in memory.
    async fn rewrite_with(&self, path: &str, attributes: Attributes) -> Result<()> {
        let requester = self.requester.to_string();
        let _permit = self.homes.jobs.job_permit(&requester).await?;
        let OpenFile { info, body } = self.open(path, ByteRange::ALL).await?;

        let mut merged = Attributes::new();
        merged.modified = attributes.modified.or(info.modified_ns.map(time_of));
        merged.executable = attributes.executable.or(Some(info.executable));
        let upload = Upload {
            body,
            size: Some(info.size),
            content_type: None,
            condition: Condition::Matches(info.version_or_empty().to_owned()),
            attributes: merged,
        };
        self.store_stream(path, upload, None).await?;
        Ok(())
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

/// Returns the time that is `nanos` after the Unix epoch.
pub(in crate::bridge) fn time_of(nanos: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(nanos)
}

/// Whether the file changed under a call, as opposed to a job being in its way.
fn is_lost_race(error: &Error) -> bool {
    error.is(ErrorKind::Conflict) && error.reason() != Some(Reason::Busy)
}
