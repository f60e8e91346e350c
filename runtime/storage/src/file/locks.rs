//! The locks on names and on contents, and how a call takes them without tying up a thread.
//!
//! A call learns which locks it needs only on its blocking thread, once it has resolved its paths.
//! There it merely tries them, before it changes anything. If one is busy, the attempt ends and the
//! call leaves its thread. It waits for the lock as a task, and then starts again from its paths
//! with that lock in hand.
//!
//! Locks may be tried in any order, but they are waited for only in the order of [`LockKey`]:
//! before a call waits for a key, it releases every key that is not smaller. So no two calls
//! deadlock.
//!
//! The one wait that does block a thread is [`HeldLocks::block_on_contents`].

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use alcove_core::resource::Error;
use alcove_core::sync::Locks;
use tokio::runtime::Handle;
use tokio::sync::RwLock;

use super::path::{FileId, Location};

/// What a lock protects. The derived order is the lock order, so all names precede all contents.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum LockKey {
    /// The paths at which one [holder](super::path::Rules::holder) has found directories.
    ///
    /// A call judges a name by the path that its directory had when it was opened. If the same
    /// caller moved that directory meanwhile to where other rules hold, the two calls together
    /// could do what neither may. So each call with rules shares this lock, and such a move has it
    /// alone. Each holder has their own, so that nobody's move makes another person wait.
    Layout(String),
    /// The right to make, replace or remove a name in a directory.
    Name { directory: FileId, name: OsString },
    /// A file's bytes, under all of its names.
    Content(FileId),
}

impl LockKey {
    pub fn name(location: &Location) -> Self {
        Self::Name {
            directory: location.dir.stat.id,
            name: location.name.clone(),
        }
    }
}

/// How a lock is held. The stronger mode compares as the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LockMode {
    Shared,
    Exclusive,
}

/// The result of one attempt at a call.
pub(super) type Attempt<T> = Result<T, AttemptError>;

/// Why an attempt at a call ended early.
pub(super) enum AttemptError {
    /// The call fails with this error.
    Failed(Error),
    /// The call must wait for this lock, and then start again.
    Busy(LockKey, LockMode),
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The guard of a lock in either mode. Dropping it releases the lock.
pub(super) type LockGuard = Box<dyn Send>;

/// The locks that one call holds. They are kept from one attempt to the next.
pub(super) struct HeldLocks {
    table: Arc<Locks<LockKey>>,
    held: BTreeMap<LockKey, HeldLock>,
}

struct HeldLock {
    mode: LockMode,
    _guard: LockGuard,
}

impl HeldLocks {
    pub fn new(table: Arc<Locks<LockKey>>) -> Self {
        Self {
            table,
            held: BTreeMap::new(),
        }
    }

    /// Takes a lock if it is free, or else ends the attempt with [`AttemptError::Busy`].
    pub fn try_lock(&mut self, key: LockKey, mode: LockMode) -> Attempt<()> {
        if let Some(held) = self.held.get(&key)
            && held.mode >= mode
        {
            return Ok(());
        }

        let lock = self.table.get(key.clone());
        let Some(guard) = try_acquire(lock, mode) else {
            return Err(AttemptError::Busy(key, mode));
        };
        self.hold(key, mode, guard);
        Ok(())
    }

    /// Releases every lock that does not precede `key`, and then waits for that one.
    pub async fn wait_for(&mut self, key: LockKey, mode: LockMode) {
        self.held.retain(|held_key, _| *held_key < key);

        let lock = self.table.get(key.clone());
        let guard = acquire(lock, mode).await;
        self.hold(key, mode, guard);
    }

    /// Locks the contents of `files`, and blocks the thread until it has them all.
    ///
    /// This is for the middle of long work, which cannot start again. It keeps to the lock order,
    /// since long work holds only names and the contents are taken in the order of their keys.
    /// Nor can it take the thread that a holder needs: long work has threads of its own, and
    /// whoever holds a content either has a thread already or waits for one of another kind.
    pub fn block_on_contents(&self, files: &[(FileId, LockMode)]) -> Vec<LockGuard> {
        let in_lock_order = BTreeMap::from_iter(files.iter().copied());
        let runtime = Handle::current();

        let mut guards = Vec::with_capacity(in_lock_order.len());
        for (file, mode) in in_lock_order {
            let lock = self.table.get(LockKey::Content(file));
            guards.push(runtime.block_on(acquire(lock, mode)));
        }
        guards
    }

    fn hold(&mut self, key: LockKey, mode: LockMode, guard: LockGuard) {
        let lock = HeldLock {
            mode,
            _guard: guard,
        };
        self.held.insert(key, lock);
    }
}

fn try_acquire(lock: Arc<RwLock<()>>, mode: LockMode) -> Option<LockGuard> {
    match mode {
        LockMode::Shared => Some(Box::new(lock.try_read_owned().ok()?)),
        LockMode::Exclusive => Some(Box::new(lock.try_write_owned().ok()?)),
    }
}

async fn acquire(lock: Arc<RwLock<()>>, mode: LockMode) -> LockGuard {
    match mode {
        LockMode::Shared => Box::new(lock.read_owned().await),
        LockMode::Exclusive => Box::new(lock.write_owned().await),
    }
}
