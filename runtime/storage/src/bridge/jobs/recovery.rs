//! Finding the jobs that nobody runs any more, and taking them over.

use std::ops::ControlFlow;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::sleep;

use super::lease::{Lease, MAX_RECORD, TAKE_OVER_AFTER};
use super::record::{FOLDER, Record};
use super::{Job, Jobs, MAX_RECORDS};
use alcove_core::resource::{Condition, Result};
use alcove_core::text::printable;

/// A change in a Home finds its records at once. The sweep is for a Home that nobody changes.
const SWEEP_EVERY: Duration = Duration::from_secs(60);

pub(super) async fn sweep(jobs: Weak<Jobs>) {
    while let Some(jobs) = jobs.upgrade() {
        match jobs.objects.list(FOLDER, true, MAX_RECORDS).await {
            Ok(found) => {
                for record in found
                    .objects
                    .iter()
                    .filter(|object| object.size <= MAX_RECORD)
                {
                    jobs.follow(&record.key);
                }
            }
            Err(error) => tracing::debug!("cannot look for unfinished jobs: {error}"),
        }
        drop(jobs);
        sleep(SWEEP_EVERY).await;
    }
}

impl Jobs {
    /// Keeps an eye on the record at `key` until it is gone.
    pub(super) fn follow(self: &Arc<Self>, key: &str) {
        if self.followed.lock().insert(key.to_owned()) {
            tokio::spawn(follow(Arc::downgrade(self), key.to_owned()));
        }
    }

    /// `last_seen` is the version that the record had at the previous look.
    async fn look_at(
        self: &Arc<Self>,
        key: &str,
        last_seen: &mut Option<String>,
    ) -> Result<ControlFlow<()>> {
        let Some(stored) = self.objects.get(key, MAX_RECORD).await? else {
            return Ok(ControlFlow::Break(()));
        };
        let Some((record, owner)) = Record::parse(&stored.data).zip(key.split('/').nth(1)) else {
            tracing::warn!(
                key,
                "this is no job's record that this Alcove can read, so it is passed over"
            );
            return Ok(ControlFlow::Break(()));
        };
        if last_seen.replace(stored.version.clone()) != Some(stored.version.clone()) {
            return Ok(ControlFlow::Continue(()));
        }
        let condition = Condition::Matches(stored.version);
        let lease = Lease::acquire(
            self.objects.clone(),
            key.to_owned(),
            record.clone(),
            condition,
        )
        .await?;
        let action = record.action;
        let source = record.source.clone();
        self.detach(Job::new(self.clone(), owner, record, lease).resume())
            .await?;
        tracing::info!(owner, source, "an interrupted {action} was finished");
        Ok(ControlFlow::Break(()))
    }
}

async fn follow(jobs: Weak<Jobs>, key: String) {
    let mut last_seen = None;
    while let Some(jobs) = jobs.upgrade().filter(|jobs| !jobs.tasks.is_closed()) {
        match jobs.look_at(&key, &mut last_seen).await {
            Ok(ControlFlow::Break(())) => {
                jobs.followed.lock().remove(&key);
                return;
            }
            Ok(ControlFlow::Continue(())) => {}
            Err(error) => {
                tracing::warn!(key, "an interrupted job: {}", printable(&error.to_string()))
            }
        }
        drop(jobs);
        sleep(TAKE_OVER_AFTER).await;
    }
}
