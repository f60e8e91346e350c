//! What all calls on `file:` share, and how a call gets a thread.

use std::path::Path;
use std::sync::Arc;

use super::cached::Shortcuts;
use super::journal::Journal;
use super::locks::{Access, Attempt, HeldLocks, Key, Stop};
use super::path::{Guard, Name, Stat, View};
use alcove_core::resource::{Caller, ErrorKind, Limits, Result};
use alcove_core::sync::{ConnectionBudget, FairSemaphore, Locks, blocking};

pub(super) struct Disk {
    pub limits: Limits,
    pub guard: Arc<Guard>,
    pub journal: Journal,
    pub locks: Arc<Locks<Key>>,
    pub shortcuts: Shortcuts,
    short_threads: FairSemaphore,
    long_threads: FairSemaphore,
    watch_threads: FairSemaphore,
}

/// Each kind of work has threads of its own, so that a person's copies do not hold up their reads.
#[derive(Clone, Copy)]
pub(super) enum Work {
    Short,
    /// A copy, a move between filesystems, or the delete of a tree.
    Long,
    Watch,
}

impl Disk {
    pub fn new(limits: Limits, guard: Guard, journal: Journal) -> Self {
        Self {
            limits,
            guard: Arc::new(guard),
            journal,
            locks: Arc::default(),
            shortcuts: Shortcuts::default(),
            // Together they stay below the 512 blocking threads of Tokio, which other work needs too.
            short_threads: FairSemaphore::new(256).per_person(32),
            long_threads: FairSemaphore::new(128).per_person(16),
            watch_threads: FairSemaphore::new(32).per_person(4),
        }
    }
}

/// One caller's use of the disk.
#[derive(Clone)]
pub(super) struct FsContext {
    pub disk: Arc<Disk>,
    pub view: View,
    pub caller: Caller,
    pub budget: ConnectionBudget,
}

impl FsContext {
    /// What is at `path`, through every link. A name that another call is just making is waited for.
    pub fn find(&self, locks: &mut HeldLocks, path: &Path) -> Attempt<(Name, Stat)> {
        let found = self.view.follow(path);
        if found
            .as_ref()
            .is_err_and(|error| error.is(ErrorKind::NotFound))
            && let Ok(name) = self.view.aim(path)
        {
            locks.try_lock(&name, Access::Shared)?;
            return Ok(self.view.follow(path)?);
        }
        Ok(found?)
    }

    /// Runs `work` on a blocking thread, once it is the caller's turn for one.
    pub async fn on_thread<T: Send + 'static>(
        &self,
        kind: Work,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let threads = match kind {
            Work::Short => &self.disk.short_threads,
            Work::Long => &self.disk.long_threads,
            Work::Watch => &self.disk.watch_threads,
        };
        let turn = threads.acquire(self.caller.fairness_key()).await;
        blocking(move || {
            let _turn = turn;
            work()
        })
        .await
    }

    /// Runs `attempt` until it finds none of its locks busy.
    pub async fn run<T: Send + 'static>(
        &self,
        kind: Work,
        mut attempt: impl FnMut(&Self, &mut HeldLocks) -> Attempt<T> + Send + 'static,
    ) -> Result<T> {
        let mut locks = HeldLocks::new(self.disk.locks.clone());
        loop {
            let visit = self.clone();
            let once = move || match attempt(&visit, &mut locks) {
                Ok(value) => Ok(Ok(value)),
                Err(Stop::Failed(error)) => Err(error),
                Err(Stop::Busy(key, access)) => Ok(Err((key, access, attempt, locks))),
            };
            let (key, access);
            (key, access, attempt, locks) = match self.on_thread(kind, once).await? {
                Ok(value) => return Ok(value),
                Err(unfinished) => unfinished,
            };
            locks.wait_for(key, access).await;
        }
    }
}
