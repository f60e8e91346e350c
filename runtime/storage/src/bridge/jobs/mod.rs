//! Long work in a Home: a move, a copy, or the delete of a tree.
//!
//! A store changes one object at a time, so such work cannot be atomic. It runs as a job that the
//! host owns, in a task of its own, whatever becomes of its caller. Several daemons may share the
//! store and have no other way to talk, and any of them may crash. This protocol keeps a job from
//! losing a file all the same.
//!
//! **The record.** A job first stores a [`Record`] of the trees that it claims, and then looks for
//! the records of others. Of two jobs that race, at least one therefore sees the other and backs
//! off. Every other change looks at the records too, and is refused if one stays in its way. The
//! record also names the step that the job has reached. While it is *checking*, nothing has
//! changed. While it is *copying*, the source is whole and the job can be undone. Once it is
//! *removing*, the job can only be finished. Deleting the record ends the claim.
//!
//! **The lease.** The daemon that runs a job saves its record every few seconds, each time on the
//! condition that nobody else has. It changes a file only while its last save is recent, so a
//! daemon that stalls or loses the store stops by itself before another takes over.
//!
//! **Recovery.** Every daemon monitors the records that it comes across. One that sees a record go
//! unrenewed takes the lease over with a conditional write, which only one daemon can win. It lists
//! the trees again and repeats the recorded step. Each step is safe to repeat: a move removes a
//! source only once its copy has been seen, and only at the version that was copied.
//!
//! **Confined jobs.** Where the caller's rules had to judge each member, a recovery could come upon
//! one that they forbid. So it undoes such a job that is copying, and stops such a delete.
//!
//! One race remains. A change from another daemon may have looked just before a record was stored,
//! and land during the job. Its file then has a new version, so the job leaves it. On a store that
//! ignores the version on a delete, the writer instead waits for the job, looks for its file, and
//! writes it again if it is gone. A large upload no longer has its content by then, and fails.
//!
//! Within a daemon, a caller takes its permit first, then the tree locks, and then a lease's lock.

mod claim;
pub(super) mod fuzz;
mod lease;
mod record;
mod recovery;
mod remove;
mod run;
mod steps;

use std::collections::HashSet;
use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use alcove_core::sync::{FairPermit, FairSemaphore, TreeLocks};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

pub(super) use self::record::{Action, Record};
use self::run::Job;
pub(super) use self::run::Plan;
use super::changes::Changes;
use super::history::History;
use super::objects::Backend;

/// The number of jobs that one person may run at once. Each may hold some parts of a file in
/// memory.
const JOBS_PER_PERSON: usize = 4;

/// The number of one-step renames that one person may run at once. Each takes a thread.
const RENAMES_PER_PERSON: usize = 16;

/// The number of one person's calls that may wait for each kind of permit. A waiting call is a
/// task that outlives its caller, so nothing else bounds them.
const MAX_WAITING_PER_PERSON: usize = 1024;

/// The jobs of one store, as one daemon runs and monitors them.
pub(super) struct Jobs {
    backend: Arc<dyn Backend>,
    changes: Arc<Changes>,
    history: Arc<History>,
    /// Orders this daemon's own changes. A job holds these locks only while it makes its claim.
    tree_locks: TreeLocks,
    job_permits: FairSemaphore,
    rename_permits: FairSemaphore,
    /// The detached work, which a shutdown waits for.
    tasks: TaskTracker,
    /// The keys of the records that a task is monitoring, so that none gets a second task.
    monitored: Mutex<HashSet<String>>,
}

impl Jobs {
    /// Returns the jobs of a store.
    pub fn new(
        backend: Arc<dyn Backend>,
        changes: Arc<Changes>,
        history: Arc<History>,
    ) -> Arc<Self> {
        Arc::new(Self {
            backend,
            changes,
            history,
            tree_locks: TreeLocks::default(),
            job_permits: FairSemaphore::new(usize::MAX).per_person(JOBS_PER_PERSON),
            rename_permits: FairSemaphore::new(usize::MAX).per_person(RENAMES_PER_PERSON),
            tasks: TaskTracker::new(),
            monitored: Mutex::default(),
        })
    }

    /// Starts to look for the jobs that a crash left unfinished.
    pub fn start_recovery(self: &Arc<Self>) {
        tokio::spawn(recovery::scan_periodically(Arc::downgrade(self)));
    }

    /// Runs `work` in a task of its own, which goes on to its end even if this future is dropped.
    pub async fn run_detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.tasks.spawn(work).await.map_err(Error::from_source)?
    }

    /// Waits for the jobs under way, and takes over no more.
    pub async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Waits until `person` may start another job.
    pub async fn job_permit(&self, person: &str) -> Result<FairPermit> {
        acquire_permit(&self.job_permits, person).await
    }

    /// Waits until `person` may start another one-step rename.
    pub async fn rename_permit(&self, person: &str) -> Result<FairPermit> {
        acquire_permit(&self.rename_permits, person).await
    }
}

/// Waits for a permit, or refuses at once if the person's queue is full.
async fn acquire_permit(permits: &FairSemaphore, person: &str) -> Result<FairPermit> {
    if permits.waiting(person) >= MAX_WAITING_PER_PERSON {
        return Err(Error::busy(format!(
            "{MAX_WAITING_PER_PERSON} moves, copies and deletes are waiting already"
        )));
    }
    Ok(permits.acquire(person).await)
}
