//! One daemon's hold on a job's record.
//!
//! The holder saves the record again every [`RENEW_EVERY`]. Another daemon may take it over once it
//! has seen the record unchanged for [`TAKE_OVER_AFTER`]. The holder changes no file unless a save
//! that began within [`TRUSTED_FOR`] has succeeded, so it has stopped well before that. Each daemon
//! measures on its own clock, and the clocks need not agree.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::record::{Action, Record};
use crate::bridge::objects::Objects;
use alcove_core::resource::{Condition, Error, ErrorKind, Result};

const RENEW_EVERY: Duration = Duration::from_secs(2);
const TRUSTED_FOR: Duration = Duration::from_secs(5);
pub(super) const TAKE_OVER_AFTER: Duration = Duration::from_secs(10);
/// A record holds two paths, so anything larger is not one.
pub(super) const MAX_RECORD: u64 = 16 * 1024;

pub(super) struct Lease {
    shared: Arc<Shared>,
    _renewing: AbortOnDropHandle<()>,
}

struct Shared {
    objects: Arc<dyn Objects>,
    key: String,
    /// Held during a save, so that no renewal can bring back a record that was released.
    stored: tokio::sync::Mutex<StoredRecord>,
    renewed_at: Mutex<Instant>,
}

struct StoredRecord {
    record: Record,
    /// None if the record is not in the store.
    version: Option<String>,
}

impl Lease {
    /// Stores the record as this daemon's, if `condition` holds.
    pub async fn acquire(
        objects: Arc<dyn Objects>,
        key: String,
        mut record: Record,
        condition: Condition,
    ) -> Result<Self> {
        record.holder = uuid::Uuid::new_v4().simple().to_string();
        let began = Instant::now();
        let is_new = condition == Condition::Absent;
        let version = match objects.put_record(&key, encode(&record)?, condition).await {
            Ok(version) => Some(version),
            // A full store takes no record, and a delete is how room is made in it.
            Err(error)
                if is_new && record.action == Action::Delete && error.is(ErrorKind::Failed) =>
            {
                tracing::warn!(
                    "a delete goes ahead with no record, so it is not finished after a crash: {error}"
                );
                None
            }
            Err(error) => return Err(error),
        };
        let stored = tokio::sync::Mutex::new(StoredRecord { record, version });
        let shared = Arc::new(Shared {
            objects,
            key,
            stored,
            renewed_at: Mutex::new(began),
        });
        let renewing = AbortOnDropHandle::new(tokio::spawn(shared.clone().keep_renewing()));
        Ok(Self {
            shared,
            _renewing: renewing,
        })
    }

    pub fn key(&self) -> &str {
        &self.shared.key
    }

    pub async fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut stored = self.shared.stored.lock().await;
        change(&mut stored.record);
        self.shared.save(&mut stored).await
    }

    /// Must succeed just before each change to a file.
    pub async fn confirm(&self) -> Result<()> {
        if !self.shared.is_trusted() {
            let mut stored = self.shared.stored.lock().await;
            if !self.shared.is_trusted() {
                self.shared.save(&mut stored).await?;
            }
            if !self.shared.is_trusted() {
                return Err(Error::failed(
                    "the store of Homes is too slow to keep a job's record alive",
                ));
            }
        }
        Ok(())
    }

    /// Removes the record, which lets other changes in.
    pub async fn release(&self) -> Result<()> {
        self.confirm().await?;
        let mut stored = self.shared.stored.lock().await;
        self.shared.objects.delete(&self.shared.key, None).await?;
        stored.version = None;
        Ok(())
    }
}

impl Shared {
    fn is_trusted(&self) -> bool {
        self.renewed_at.lock().elapsed() < TRUSTED_FOR
    }

    async fn keep_renewing(self: Arc<Self>) {
        loop {
            sleep(RENEW_EVERY).await;
            if let Err(error) = self.save(&mut *self.stored.lock().await).await {
                tracing::debug!("cannot renew a job's record: {error}");
            }
        }
    }

    async fn save(&self, stored: &mut StoredRecord) -> Result<()> {
        let began = Instant::now();
        if let Some(version) = stored.version.clone() {
            stored.record.serial += 1;
            let data = encode(&stored.record)?;
            let saved = match self
                .objects
                .put_record(&self.key, data.clone(), Condition::Matches(version))
                .await
            {
                // An earlier save that seemed to fail may have landed after all.
                Err(error) if error.is(ErrorKind::Conflict) => {
                    let version = self.version_if_held_by(&stored.record.holder).await?;
                    self.objects
                        .put_record(&self.key, data, Condition::Matches(version))
                        .await
                }
                saved => saved,
            };
            stored.version = Some(saved?);
        }
        *self.renewed_at.lock() = began;
        Ok(())
    }

    async fn version_if_held_by(&self, holder: &str) -> Result<String> {
        match self.objects.get(&self.key, MAX_RECORD).await? {
            Some(found)
                if Record::parse(&found.data).is_some_and(|record| record.holder == holder) =>
            {
                Ok(found.version)
            }
            _ => Err(Error::failed("another daemon has taken the job over")),
        }
    }
}

fn encode(record: &Record) -> Result<bytes::Bytes> {
    serde_json::to_vec(record)
        .map(Into::into)
        .map_err(Error::failed)
}
