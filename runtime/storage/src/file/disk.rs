//! What all calls on `file:` share, and how a call gets a blocking thread.
//!
//! A call takes a permit for its [`WorkKind`] before it takes a thread, and holds the two
//! together. It gives both back while it waits for a lock, as [`super::locks`] describes.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use alcove_core::resource::{Call, Caller, ErrorKind, Limits, Result, Uri, Verb};
use alcove_core::sync::{ConnectionBudget, FairSemaphore, Locks, blocking};
use arc_swap::ArcSwap;

use super::cached::ReadHints;
use super::download::Overwrites;
use super::journal::Journal;
use super::locks::{Attempt, AttemptError, HeldLocks, LockKey, LockMode};
use super::path::{Guard, Location, Rules, Stat, View};

/// The most threads that each kind of work may use. Together they stay below the 512 blocking
/// threads of Tokio, which other work needs too.
const SHORT_THREADS: usize = 256;
const LONG_THREADS: usize = 128;
const WATCH_THREADS: usize = 32;

/// One person may use an eighth of the threads of each kind, so that they cannot take them all.
const SHARES_PER_KIND: usize = 8;

/// The state that all calls share.
pub(super) struct Disk {
    pub limits: Limits,
    pub guard: ArcSwap<Guard>,
    pub journal: Journal,
    pub locks: Arc<Locks<LockKey>>,
    pub read_hints: ReadHints,
    pub overwrites: Overwrites,
    short_threads: FairSemaphore,
    long_threads: FairSemaphore,
    watch_threads: FairSemaphore,
}

/// Each kind of work has threads of its own, so that a person's copies do not hold up their reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WorkKind {
    /// Any call that is neither of the others.
    Short,
    /// A copy, a move between filesystems, the delete of a tree, or the end of a large upload.
    Long,
    /// Starting, updating or ending a watch.
    Watch,
}

/// How a call ended that only learns on its thread whether it is short or long work.
pub(super) enum Outcome {
    Done,
    /// The call has changed nothing, and must be run again as long work.
    NeedsLongWork,
}

impl Disk {
    pub fn new(limits: Limits, guard: Guard, journal: Journal) -> Self {
        let threads = |total| FairSemaphore::new(total).per_person(total / SHARES_PER_KIND);
        Self {
            limits,
            guard: ArcSwap::from_pointee(guard),
            journal,
            locks: Arc::default(),
            read_hints: ReadHints::default(),
            overwrites: Overwrites::default(),
            short_threads: threads(SHORT_THREADS),
            long_threads: threads(LONG_THREADS),
            watch_threads: threads(WATCH_THREADS),
        }
    }

    fn threads(&self, kind: WorkKind) -> &FairSemaphore {
        match kind {
            WorkKind::Short => &self.short_threads,
            WorkKind::Long => &self.long_threads,
            WorkKind::Watch => &self.watch_threads,
        }
    }
}

/// One caller's use of the disk.
#[derive(Clone)]
pub(super) struct FsContext {
    pub disk: Arc<Disk>,
    pub view: View,
    caller: Caller,
    pub budget: ConnectionBudget,
    link_target: Option<Arc<OnceLock<Uri>>>,
}

/// What one attempt brings back from its thread.
enum AttemptEnd<T, F> {
    Finished(T),
    /// A lock was busy, so the attempt hands back all that the next one needs.
    Blocked {
        key: LockKey,
        mode: LockMode,
        attempt: F,
        locks: HeldLocks,
    },
}

impl FsContext {
    pub fn new(disk: Arc<Disk>, call: &Call, verb: &Verb) -> Self {
        let view = View {
            guard: (!call.caller.is_operator()).then(|| disk.guard.load_full()),
            rules: Rules::for_verb(&call.caller, verb),
        };
        Self {
            disk,
            view,
            caller: call.caller.clone(),
            budget: call.budget.clone(),
            link_target: call.link_target.clone(),
        }
    }

    /// Tells the gate where the `path` of a stream has led, since the rules may change meanwhile.
    pub fn note_link_target(&self, path: &Path, found: &Location) {
        if let Some(link_target) = &self.link_target
            && found.path != path
        {
            link_target.get_or_init(|| Uri::of_file(&found.path));
        }
    }

    /// Returns the key of the caller's [`LockKey::Layout`], if they have rules.
    pub fn layout_key(&self) -> Option<LockKey> {
        let rules = self.view.rules.as_ref()?;
        Some(LockKey::Layout(rules.holder().to_owned()))
    }

    pub fn lock_layout(&self, locks: &mut HeldLocks, mode: LockMode) -> Attempt<()> {
        match self.layout_key() {
            Some(key) => locks.try_lock(key, mode),
            None => Ok(()),
        }
    }

    /// Returns what is at `path`, after following every link.
    ///
    /// If nothing is there, another call may be making it just now. So this takes the lock of the
    /// name, which waits for that call, and looks once more.
    pub fn find(&self, locks: &mut HeldLocks, path: &Path) -> Attempt<(Location, Stat)> {
        let error = match self.view.follow(path) {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        if !error.is(ErrorKind::NotFound) {
            return Err(error.into());
        }
        let Ok(location) = self.view.locate(path) else {
            return Err(error.into());
        };

        locks.try_lock(LockKey::name(&location), LockMode::Shared)?;
        Ok(self.view.follow(path)?)
    }

    /// Waits for a permit, and then runs `work` on a blocking thread.
    pub async fn on_thread<T: Send + 'static>(
        &self,
        kind: WorkKind,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let threads = self.disk.threads(kind);
        let permit = threads.acquire(self.caller.fairness_key()).await;

        blocking(move || {
            // The thread holds the permit, since it runs on even if this future is dropped.
            let _permit = permit;
            work()
        })
        .await
    }

    /// Runs `attempt` on a blocking thread, again and again until it finds none of its locks busy.
    pub async fn run<T, F>(&self, kind: WorkKind, mut attempt: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnMut(&Self, &mut HeldLocks) -> Attempt<T> + Send + 'static,
    {
        let mut locks = HeldLocks::new(self.disk.locks.clone());
        loop {
            let context = self.clone();
            let work = move || context.attempt_once(locks, attempt);

            match self.on_thread(kind, work).await? {
                AttemptEnd::Finished(value) => return Ok(value),
                AttemptEnd::Blocked {
                    key,
                    mode,
                    attempt: next_attempt,
                    locks: held_locks,
                } => {
                    attempt = next_attempt;
                    locks = held_locks;
                    locks.wait_for(key, mode).await;
                }
            }
        }
    }

    /// Runs `attempt` as short work, and again as long work if it finds a tree to go through.
    pub async fn run_short_or_long<F>(&self, attempt: F) -> Result<()>
    where
        F: Fn(&Self, &mut HeldLocks, WorkKind) -> Attempt<Outcome> + Clone + Send + 'static,
    {
        for kind in [WorkKind::Short, WorkKind::Long] {
            let attempt = attempt.clone();
            let outcome = self
                .run(kind, move |context, locks| attempt(context, locks, kind))
                .await?;
            if let Outcome::Done = outcome {
                break;
            }
        }
        Ok(())
    }

    /// Runs `attempt` on the current thread. Unless it is blocked, its locks are released here.
    fn attempt_once<T, F>(&self, mut locks: HeldLocks, mut attempt: F) -> Result<AttemptEnd<T, F>>
    where
        F: FnMut(&Self, &mut HeldLocks) -> Attempt<T>,
    {
        let locked = self.lock_layout(&mut locks, LockMode::Shared);
        match locked.and_then(|()| attempt(self, &mut locks)) {
            Ok(value) => Ok(AttemptEnd::Finished(value)),
            Err(AttemptError::Failed(error)) => Err(error),
            Err(AttemptError::Busy(key, mode)) => Ok(AttemptEnd::Blocked {
                key,
                mode,
                attempt,
                locks,
            }),
        }
    }
}
