//! Long work in a Home: a move, a copy, or the delete of a tree.
//!
//! A store changes one object at a time, so such work is a job that the host owns. It runs in a task
//! of its own, whatever becomes of its caller, and three rules keep it from losing a file:
//!
//! 1. A job first stores a [`Record`] of the trees that it claims, and then looks for the records of
//!    others. Of two that race, at least one sees the other and backs off. Every other change looks
//!    at the records too, and is refused if one is in its way.
//! 2. A source is removed only at the version that was copied, and only once its copy has been seen.
//! 3. A record that nobody renews is taken over, and its job is finished or undone.
//!
//! A change from another daemon may have looked just before a record was stored, and land during the
//! job. Rule 2 keeps it, except on a store that ignores the version on a delete: there the writer
//! waits for the job, and looks again.

mod lease;
mod record;
mod recovery;
mod run;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use self::lease::{Lease, MAX_RECORD};
pub(super) use self::record::{Action, Record};
use self::record::{FOLDER, Step};
pub(super) use self::run::{Job, Plan};
use super::changes::Changes;
use super::objects::{Objects, join};
use alcove_core::resource::{Condition, Error, Result};
use alcove_core::sync::{FairPermit, FairSemaphore, TreeGuard, TreeLocks};

/// Jobs at once for one person. Each may hold a file in memory.
const JOBS_PER_PERSON: usize = 4;
/// Renames at once for one person. Each takes a thread.
const RENAMES_PER_PERSON: usize = 16;
const MAX_WAITING_PER_PERSON: usize = 1024;
/// More records than this in one listing are not looked at.
const MAX_RECORDS: usize = 10_000;

/// A tree's job may run for minutes, so a change in its way gets a quick refusal.
const WAIT_FOR_TREE: Duration = Duration::from_millis(250);
/// One file's job is soon over, and calls that race for a name expect to be served in turn.
const WAIT_FOR_FILE: Duration = Duration::from_secs(5);
/// Whoever repeats a job wants its outcome, and may have to wait for its recovery.
const WAIT_FOR_OUTCOME: Duration = Duration::from_secs(60);
const LONGEST_PAUSE_MS: u64 = 512;

pub(super) struct Jobs {
    objects: Arc<dyn Objects>,
    changes: Arc<Changes>,
    /// Orders this daemon's own changes. A job holds its locks only until its record is stored.
    locks: TreeLocks,
    job_turns: FairSemaphore,
    rename_turns: FairSemaphore,
    tasks: TaskTracker,
    /// The keys of the records that a task is keeping an eye on.
    followed: Mutex<HashSet<String>>,
}

/// The pauses of a call that waits for a job to end.
struct Backoff {
    began: Instant,
    pause_ms: u64,
}

impl Backoff {
    fn new() -> Self {
        Self {
            began: Instant::now(),
            pause_ms: 8,
        }
    }

    /// Refuses once the call has waited for `longest`. The message names no path of the other job,
    /// which this caller may not be allowed to see.
    async fn pause(&mut self, other: &Record, longest: Duration) -> Result<()> {
        if self.began.elapsed() >= longest {
            let action = other.action;
            return Err(Error::conflict(format!(
                "a {action} is still running there; try again once it has ended"
            )));
        }
        self.pause_ms = (self.pause_ms * 2).min(LONGEST_PAUSE_MS);
        // The jitter parts two jobs that each backed off for the other.
        sleep(Duration::from_millis(fastrand::u64(
            self.pause_ms / 4..=self.pause_ms,
        )))
        .await;
        Ok(())
    }
}

fn longest_wait_for(other: &Record) -> Duration {
    if other.is_tree && other.step != Step::Checking {
        WAIT_FOR_TREE
    } else {
        WAIT_FOR_FILE
    }
}

impl Jobs {
    /// Also starts to look for jobs that a crash left unfinished.
    pub fn start(objects: Arc<dyn Objects>, changes: Arc<Changes>) -> Arc<Self> {
        let jobs = Arc::new(Self {
            objects,
            changes,
            locks: TreeLocks::default(),
            job_turns: FairSemaphore::new(usize::MAX).per_person(JOBS_PER_PERSON),
            rename_turns: FairSemaphore::new(usize::MAX).per_person(RENAMES_PER_PERSON),
            tasks: TaskTracker::new(),
            followed: Mutex::default(),
        });
        tokio::spawn(recovery::sweep(Arc::downgrade(&jobs)));
        jobs
    }

    /// Runs `work` to its end, even if the result is dropped.
    pub async fn detach(
        &self,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<()> {
        self.tasks.spawn(work).await.map_err(Error::failed)?
    }

    /// Waits for the jobs under way, and takes over no more.
    pub async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub async fn job_turn(&self, person: &str) -> Result<FairPermit> {
        wait_for_turn(&self.job_turns, person).await
    }

    pub async fn rename_turn(&self, person: &str) -> Result<FairPermit> {
        wait_for_turn(&self.rename_turns, person).await
    }

    /// Leave to make a short change at `paths`, for as long as the guard is held.
    pub async fn enter(self: &Arc<Self>, owner: &str, paths: &[&str]) -> Result<TreeGuard> {
        let mut backoff = Backoff::new();
        loop {
            let guard = self.lock(owner, paths).await;
            let Some(other) = self.find_in_the_way(owner, paths, None).await? else {
                return Ok(guard);
            };
            drop(guard);
            backoff.pause(&other, longest_wait_for(&other)).await?;
        }
    }

    /// Waits until no job claims `path`.
    pub async fn outlast(self: &Arc<Self>, owner: &str, path: &str) -> Result<()> {
        let mut backoff = Backoff::new();
        while let Some(other) = self.find_in_the_way(owner, &[path], None).await? {
            backoff.pause(&other, WAIT_FOR_OUTCOME).await?;
        }
        Ok(())
    }

    /// Claims the trees of a new job.
    pub async fn claim(self: &Arc<Self>, owner: &str, record: Record) -> Result<Job> {
        let mut backoff = Backoff::new();
        loop {
            let other = match self.try_claim(owner, &record).await? {
                Ok(job) => return Ok(job),
                Err(other) => other,
            };
            let longest = if other.is_same_job(&record) {
                WAIT_FOR_OUTCOME
            } else {
                longest_wait_for(&other)
            };
            backoff.pause(&other, longest).await?;
        }
    }

    /// The inner error is the job that is in the way.
    async fn try_claim(
        self: &Arc<Self>,
        owner: &str,
        record: &Record,
    ) -> Result<Result<Job, Record>> {
        let _guard = self.lock(owner, &record.claims()).await;
        if let Some(other) = self.find_in_the_way(owner, &record.needs(), None).await? {
            return Ok(Err(other));
        }
        let key = format!("{FOLDER}/{owner}/{}", uuid::Uuid::new_v4().simple());
        let lease = Lease::acquire(
            self.objects.clone(),
            key.clone(),
            record.clone(),
            Condition::Absent,
        )
        .await?;
        let job = Job::new(self.clone(), owner, record.clone(), lease);
        let rival = self
            .find_in_the_way(owner, &record.needs(), Some(&key))
            .await;
        match rival.transpose() {
            None => Ok(Ok(job)),
            Some(rival) => {
                job.withdraw().await;
                rival.map(Err)
            }
        }
    }

    async fn lock(&self, owner: &str, paths: &[&str]) -> TreeGuard {
        let trees: Vec<String> = paths.iter().map(|path| join(owner, path)).collect();
        let trees: Vec<Vec<&[u8]>> = trees
            .iter()
            .map(|tree| tree.split('/').map(str::as_bytes).collect())
            .collect();
        self.locks.lock(&trees).await
    }

    /// A job of any daemon that claims one of `paths`, other than the one at `own_key`.
    async fn find_in_the_way(
        self: &Arc<Self>,
        owner: &str,
        paths: &[&str],
        own_key: Option<&str>,
    ) -> Result<Option<Record>> {
        let listed = self
            .objects
            .list(&join(FOLDER, owner), true, MAX_RECORDS)
            .await?
            .objects;
        let others = listed
            .iter()
            .filter(|object| Some(object.key.as_str()) != own_key && object.size <= MAX_RECORD);
        let read = async |key: &str| {
            let stored = self.objects.get(key, MAX_RECORD).await?;
            self.follow(key);
            Ok::<_, Error>(stored.and_then(|stored| Record::parse(&stored.data)))
        };
        let reading: Vec<_> = others.map(|object| read(&object.key)).collect();
        let records = try_join_all(reading).await?;
        Ok(records
            .into_iter()
            .flatten()
            .find(|record| paths.iter().any(|path| record.is_in_the_way_of(path))))
    }
}

async fn wait_for_turn(turns: &FairSemaphore, person: &str) -> Result<FairPermit> {
    if turns.waiting(person) >= MAX_WAITING_PER_PERSON {
        return Err(Error::failed(format!(
            "{MAX_WAITING_PER_PERSON} moves, copies and deletes are waiting already"
        )));
    }
    Ok(turns.acquire(person).await)
}
