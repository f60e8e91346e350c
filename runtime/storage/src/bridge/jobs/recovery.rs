//! Finds the jobs that nobody runs any more, and takes them over.
//!
//! Each record that this daemon comes across gets a monitor: a task that reads the record every
//! [`TAKE_OVER_AFTER`] until it is gone. A live holder saves more often than that, so the same
//! version twice in a row means that the job is abandoned. The tasks hold [`Jobs`] only weakly
//! while they sleep, and end once it has been dropped.

use std::ops::ControlFlow;
use std::sync::{Arc, Weak};
use std::time::Duration;

use alcove_core::resource::{Condition, Result};
use alcove_core::text::printable;
use tokio::time::sleep;

use super::lease::{Lease, TAKE_OVER_AFTER};
use super::record::{MAX_LISTED_RECORDS, MAX_RECORD_BYTES, RECORDS_FOLDER, Record};
use super::{Job, Jobs};

/// The pause between scans for records. A change in a Home finds that Home's records at once, so
/// the scan matters only for a Home that nobody changes.
const SCAN_INTERVAL: Duration = Duration::from_secs(60);

/// Monitors every record in the store, at once and then every [`SCAN_INTERVAL`].
pub(super) async fn scan_periodically(jobs: Weak<Jobs>) {
    while let Some(jobs) = jobs.upgrade() {
        if let Err(error) = jobs.monitor_all().await {
            tracing::debug!("cannot look for unfinished jobs: {error}");
        }
        drop(jobs);
        sleep(SCAN_INTERVAL).await;
    }
}

/// Checks the record at `key` until that is no longer needed, or the daemon shuts down.
async fn run_monitor(jobs: Weak<Jobs>, key: String) {
    let mut last_version = None;
    while let Some(jobs) = jobs.upgrade() {
        if jobs.tasks.is_closed() {
            return;
        }

        match jobs.check_record(&key, &mut last_version).await {
            Ok(ControlFlow::Break(())) => {
                jobs.monitored.lock().remove(&key);
                return;
            }
            Ok(ControlFlow::Continue(())) => {}
            Err(error) => {
                tracing::warn!(key, "an interrupted job: {}", printable(&error.to_string()));
            }
        }
        drop(jobs);
        sleep(TAKE_OVER_AFTER).await;
    }
}

impl Jobs {
    /// Starts a monitor for the record at `key`, unless it has one.
    pub(super) fn monitor(self: &Arc<Self>, key: &str) {
        let is_new = self.monitored.lock().insert(key.to_owned());
        if is_new {
            tokio::spawn(run_monitor(Arc::downgrade(self), key.to_owned()));
        }
    }

    async fn monitor_all(self: &Arc<Self>) -> Result<()> {
        let objects = &self.objects;
        let found = objects
            .list(RECORDS_FOLDER, true, MAX_LISTED_RECORDS)
            .await?;
        for object in &found.objects {
            if object.size <= MAX_RECORD_BYTES {
                self.monitor(&object.key);
            }
        }
        Ok(())
    }

    /// Reads the record at `key`, and takes its job over if it is still at `last_version`. Returns
    /// whether the monitor should go on.
    async fn check_record(
        self: &Arc<Self>,
        key: &str,
        last_version: &mut Option<String>,
    ) -> Result<ControlFlow<()>> {
        let Some(object) = self.objects.get(key, MAX_RECORD_BYTES).await? else {
            return Ok(ControlFlow::Break(()));
        };
        let record = Record::parse(&object.data);
        let owner = key.split('/').nth(1);
        let (Some(record), Some(owner)) = (record, owner) else {
            tracing::warn!(
                key,
                "this is no job's record that this Alcove can read, so it is passed over"
            );
            return Ok(ControlFlow::Break(()));
        };

        if last_version.as_ref() != Some(&object.version) {
            *last_version = Some(object.version);
            return Ok(ControlFlow::Continue(()));
        }
        self.take_over(key, owner, record, object.version).await?;
        Ok(ControlFlow::Break(()))
    }

    /// Takes the lease of the record that was read at `version`, and runs what is left of its job.
    async fn take_over(
        self: &Arc<Self>,
        key: &str,
        owner: &str,
        record: Record,
        version: String,
    ) -> Result<()> {
        let objects = self.objects.clone();
        let condition = Condition::Matches(version);
        let lease = Lease::acquire(objects, key.to_owned(), record.clone(), condition).await?;

        let action = record.action;
        let source = record.source.clone();
        let job = Job::new(self.clone(), owner, record, lease);
        self.run_detached(job.resume()).await?;
        tracing::info!(owner, source, "an interrupted {action} was finished");
        Ok(())
    }
}
