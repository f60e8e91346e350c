//! One daemon's hold on a job's record.
//!
//! The holder saves the record again every [`RENEW_INTERVAL`]. Another daemon may take it over once
//! it has seen the record unchanged for [`TAKE_OVER_AFTER`]. The holder changes no file unless a
//! save that began within [`VALID_FOR`] has succeeded, so it has stopped well before that. Each
//! daemon measures on its own clock, and the clocks need not agree.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Condition, Error, ErrorKind, Result};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::record::{Action, MAX_RECORD_BYTES, Record};
use crate::bridge::objects::Backend;

/// The pause between renewals. One can fail without the lease running out.
const RENEW_INTERVAL: Duration = Duration::from_secs(2);

/// How long after the start of a successful save the holder may begin to change a file.
const VALID_FOR: Duration = Duration::from_secs(5);

/// How long a record must stay unchanged before it is taken over. The margin over [`VALID_FOR`] is
/// the time that the holder's last change has to land.
pub(super) const TAKE_OVER_AFTER: Duration = Duration::from_secs(10);

/// The right to run a job. Dropping it stops the renewals, and leaves the record to be taken over.
pub(super) struct Lease {
    shared: Arc<Shared>,
    _renewal_task: AbortOnDropHandle<()>,
}

/// What a lease shares with its renewal task.
struct Shared {
    backend: Arc<dyn Backend>,
    key: String,
    /// It is locked throughout a save, so that no renewal can bring back a released record.
    stored: AsyncMutex<StoredRecord>,
    /// When the last successful save began. It may be locked while `stored` is.
    renewed_at: Mutex<Instant>,
}

/// A record and its version in the store.
struct StoredRecord {
    record: Record,
    /// It is `None` if the record was released, or if the store never took it.
    version: Option<String>,
}

impl Lease {
    /// Stores the record as this daemon's, if `condition` holds, and starts to renew it.
    ///
    /// The condition is `Absent` for a new job. For a takeover, it is the version that was seen.
    pub async fn acquire(
        backend: Arc<dyn Backend>,
        key: String,
        mut record: Record,
        condition: Condition,
    ) -> Result<Self> {
        record.holder = Uuid::new_v4().simple().to_string();
        let is_new_delete = condition == Condition::Absent && record.action == Action::Delete;

        let began = Instant::now();
        let version = match backend.put_record(&key, record.encode()?, condition).await {
            Ok(version) => Some(version),
            // A full store takes no record, and a delete is how room is made in it.
            Err(error) if is_new_delete && error.is(ErrorKind::Failed) => {
                tracing::warn!(
                    "a delete goes ahead with no record, \
                     so it is not finished after a crash: {error}"
                );
                None
            }
            Err(error) => return Err(error),
        };

        let shared = Arc::new(Shared {
            backend,
            key,
            stored: AsyncMutex::new(StoredRecord { record, version }),
            renewed_at: Mutex::new(began),
        });
        let renewal_task = tokio::spawn(shared.clone().keep_renewing());
        Ok(Self {
            shared,
            _renewal_task: AbortOnDropHandle::new(renewal_task),
        })
    }

    /// Returns the key of the record.
    pub fn key(&self) -> &str {
        &self.shared.key
    }

    /// Changes the record, and saves it.
    pub async fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut stored = self.shared.stored.lock().await;
        change(&mut stored.record);
        self.shared.save(&mut stored).await
    }

    /// Renews the lease if it has run out. This must succeed just before each change to a file.
    pub async fn ensure_valid(&self) -> Result<()> {
        if self.shared.is_valid() {
            return Ok(());
        }

        let mut stored = self.shared.stored.lock().await;
        // Whoever had the lock may just have renewed the lease.
        if !self.shared.is_valid() {
            self.shared.save(&mut stored).await?;
        }
        // The lease counts from the start of a save, so a slow save leaves none of it.
        if !self.shared.is_valid() {
            return Err(Error::timed_out(
                "the store of Homes is too slow to keep a job's record alive",
            ));
        }
        Ok(())
    }

    /// Runs a change that is safe to repeat, and only while the lease is valid.
    ///
    /// A bucket may send a request again for longer than the lease lasts. So the change is dropped
    /// when the lease runs out, and begun again once that has been renewed.
    pub async fn while_valid<F: Future<Output = Result<()>>>(
        &self,
        change: impl Fn() -> F,
    ) -> Result<()> {
        loop {
            self.ensure_valid().await?;
            tokio::select! {
                biased;
                () = self.shared.run_out() => {}
                outcome = change() => return outcome,
            }
        }
    }

    /// Deletes the record, which lets other changes in.
    pub async fn release(&self) -> Result<()> {
        self.ensure_valid().await?;

        let mut stored = self.shared.stored.lock().await;
        self.shared.backend.delete(&self.shared.key, None).await?;
        stored.version = None;
        Ok(())
    }
}

impl Shared {
    fn is_valid(&self) -> bool {
        self.renewed_at.lock().elapsed() < VALID_FOR
    }

    async fn run_out(&self) {
        while self.is_valid() {
            let renewed_at = *self.renewed_at.lock();
            sleep_until(renewed_at + VALID_FOR).await;
        }
    }

    async fn keep_renewing(self: Arc<Self>) {
        loop {
            sleep(RENEW_INTERVAL).await;
            let mut stored = self.stored.lock().await;
            if let Err(error) = self.save(&mut stored).await {
                tracing::debug!("cannot renew a job's record: {error}");
            }
        }
    }

    /// Saves the record and so renews the lease. With no record in the store, it only renews.
    async fn save(&self, stored: &mut StoredRecord) -> Result<()> {
        let began = Instant::now();

        if let Some(version) = stored.version.clone() {
            stored.record.serial += 1;
            let json = stored.record.encode()?;
            let new_version = match self.replace(json.clone(), version).await {
                Ok(new_version) => new_version,
                // An earlier save that seemed to fail may have landed after all.
                Err(error) if error.is(ErrorKind::Conflict) => {
                    let current_version = self.version_if_held_by(&stored.record.holder).await?;
                    self.replace(json, current_version).await?
                }
                Err(error) => return Err(error),
            };
            stored.version = Some(new_version);
        }

        *self.renewed_at.lock() = began;
        Ok(())
    }

    /// Overwrites the record if it is still at `version`, and returns the new version.
    async fn replace(&self, json: Bytes, version: String) -> Result<String> {
        let condition = Condition::Matches(version);
        self.backend.put_record(&self.key, json, condition).await
    }

    /// Returns the version of the stored record, or fails if `holder` has lost it.
    async fn version_if_held_by(&self, holder: &str) -> Result<String> {
        if let Some(object) = self.backend.get(&self.key, MAX_RECORD_BYTES).await?
            && let Some(record) = Record::parse(&object.data)
            && record.holder == holder
        {
            return Ok(object.version);
        }
        Err(Error::failed("another daemon has taken the job over"))
    }
}
