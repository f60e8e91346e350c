//! Keeps jobs and short changes out of each other's way.
//!
//! Tree locks order the changes of this daemon, and the records in the store order them against
//! the jobs of every daemon. A caller that finds a job in its way lets go of its tree locks, pauses
//! and tries again, until its timeout.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Condition, Error, Reason, Result};
use alcove_core::sync::TreeGuard;
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::lease::Lease;
use super::record::{MAX_LISTED_RECORDS, MAX_RECORD_BYTES, RECORDS_FOLDER, Record, Step};
use super::{Job, Jobs};
use crate::bridge::objects::{Depth, join};

/// How long to wait for a tree's job. It may run for minutes, so a quick refusal is of more use.
const TREE_JOB_TIMEOUT: Duration = Duration::from_millis(250);

/// How long to wait for one file's job, or for a job that is still checking. Either is soon over,
/// and calls that race for a name expect to be served one after the other.
const SHORT_JOB_TIMEOUT: Duration = Duration::from_secs(5);

/// How long to wait for a job whose outcome the caller needs, as when it repeats that very job. It
/// is long enough for the job to be recovered first.
const OUTCOME_TIMEOUT: Duration = Duration::from_secs(60);

/// The bound on a pause starts from this many milliseconds, and doubles before each pause.
const INITIAL_PAUSE_MS: u64 = 8;

/// The bound stops doubling here, so that the end of a long job is noticed soon.
const MAX_PAUSE_MS: u64 = 512;

/// The result of one attempt to claim a job's trees.
enum Claim {
    Granted(Box<Job>),
    /// The job of this record is in the way.
    Blocked(Record),
}

impl Jobs {
    /// Waits until no job claims `paths`, and returns the guard to hold during a short change.
    pub async fn lock_for_change(
        self: &Arc<Self>,
        owner: &str,
        paths: &[&str],
    ) -> Result<TreeGuard> {
        let mut backoff = Backoff::new();
        loop {
            let guard = self.lock_trees(owner, paths).await;
            let Some(blocker) = self.find_blocker(owner, paths, None).await? else {
                return Ok(guard);
            };
            drop(guard);
            backoff.pause(&blocker, timeout_for(&blocker)).await?;
        }
    }

    /// Waits until no job claims `path`, and takes no lock.
    pub async fn wait_until_unclaimed(self: &Arc<Self>, owner: &str, path: &str) -> Result<()> {
        let mut backoff = Backoff::new();
        while let Some(blocker) = self.find_blocker(owner, &[path], None).await? {
            backoff.pause(&blocker, OUTCOME_TIMEOUT).await?;
        }
        Ok(())
    }

    /// Claims the trees of a new job. The caller must then run the job or withdraw it.
    pub async fn claim(self: &Arc<Self>, owner: &str, record: Record) -> Result<Job> {
        let mut backoff = Backoff::new();
        loop {
            let blocker = match self.try_claim(owner, &record).await? {
                Claim::Granted(job) => return Ok(*job),
                Claim::Blocked(blocker) => blocker,
            };
            let timeout = if blocker.is_same_job(&record) {
                OUTCOME_TIMEOUT
            } else {
                timeout_for(&blocker)
            };
            backoff.pause(&blocker, timeout).await?;
        }
    }

    async fn try_claim(self: &Arc<Self>, owner: &str, record: &Record) -> Result<Claim> {
        let _guard = self.lock_trees(owner, &record.claimed_paths()).await;
        let paths = record.used_paths();
        if let Some(blocker) = self.find_blocker(owner, &paths, None).await? {
            return Ok(Claim::Blocked(blocker));
        }

        let key = format!("{RECORDS_FOLDER}/{owner}/{}", Uuid::new_v4().simple());
        let backend = self.backend.clone();
        let lease = Lease::acquire(backend, key.clone(), record.clone(), Condition::Absent).await?;
        let job = Job::new(self.clone(), owner, record.clone(), lease);

        // Another daemon may have stored its record since the first look.
        match self.find_blocker(owner, &paths, Some(&key)).await {
            Ok(None) => Ok(Claim::Granted(Box::new(job))),
            Ok(Some(blocker)) => {
                job.withdraw().await;
                Ok(Claim::Blocked(blocker))
            }
            Err(error) => {
                job.withdraw().await;
                Err(error)
            }
        }
    }

    async fn lock_trees(&self, owner: &str, paths: &[&str]) -> TreeGuard {
        let trees: Vec<String> = paths.iter().map(|path| join(owner, path)).collect();
        let names: Vec<Vec<&[u8]>> = trees
            .iter()
            .map(|tree| tree.split('/').map(str::as_bytes).collect())
            .collect();
        self.tree_locks.lock(&names).await
    }

    /// Returns the record of a job, of any daemon, whose claim overlaps one of `paths`. The record
    /// at `own_key` is passed over.
    async fn find_blocker(
        self: &Arc<Self>,
        owner: &str,
        paths: &[&str],
        own_key: Option<&str>,
    ) -> Result<Option<Record>> {
        let folder = join(RECORDS_FOLDER, owner);
        let listing = self
            .backend
            .list(&folder, Depth::Recursive, MAX_LISTED_RECORDS)
            .await?;

        let mut reads = Vec::new();
        for object in &listing.objects {
            let is_own = own_key == Some(object.key.as_str());
            if !is_own && object.size <= MAX_RECORD_BYTES {
                reads.push(self.read_and_monitor(&object.key));
            }
        }
        let records = try_join_all(reads).await?;

        let is_blocker = |record: &Record| paths.iter().any(|path| record.blocks(path));
        Ok(records.into_iter().flatten().find(is_blocker))
    }

    /// Reads the record at `key`, and monitors it in case its daemon has died.
    async fn read_and_monitor(self: &Arc<Self>, key: &str) -> Result<Option<Record>> {
        let object = self.backend.get(key, MAX_RECORD_BYTES).await?;
        self.monitor(key);
        Ok(object.and_then(|object| Record::parse(&object.data)))
    }
}

/// Returns how long a call waits for the job of `blocker` to end.
fn timeout_for(blocker: &Record) -> Duration {
    if blocker.is_tree && blocker.step != Step::Checking {
        TREE_JOB_TIMEOUT
    } else {
        SHORT_JOB_TIMEOUT
    }
}

/// The growing pauses of a call that waits for a job to end.
struct Backoff {
    began: Instant,
    /// The bound on the latest pause.
    pause_ms: u64,
}

impl Backoff {
    fn new() -> Self {
        Self {
            began: Instant::now(),
            pause_ms: INITIAL_PAUSE_MS,
        }
    }

    /// Sleeps before the next attempt, or refuses if the call has waited for `timeout` in all.
    async fn pause(&mut self, blocker: &Record, timeout: Duration) -> Result<()> {
        if self.began.elapsed() >= timeout {
            // The message names no path of the other job, which this caller may not be allowed to
            // see.
            let action = blocker.action;
            let message = format!("a {action} is still running there; try again once it has ended");
            return Err(Error::conflict(message).with_reason(Reason::Busy));
        }

        self.pause_ms = (self.pause_ms * 2).min(MAX_PAUSE_MS);
        // The jitter separates two jobs that each backed off for the other.
        let jittered_ms = fastrand::u64(self.pause_ms / 4..=self.pause_ms);
        sleep(Duration::from_millis(jittered_ms)).await;
        Ok(())
    }
}
