//! The locks of one call, which no thread waits for.
//!
//! A call learns which locks it needs only on its thread, once it has resolved its paths. There it
//! merely tries them, before it changes anything. If one is busy, the call leaves the thread, waits
//! for the lock as a task, and starts again with that lock in hand. It waits only for a key that
//! is greater than all it holds, so no two calls deadlock.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use tokio::sync::RwLock;

use super::path::{FileId, Name};
use alcove_core::resource::Error;
use alcove_core::sync::Locks;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Key {
    /// The right to make, replace or remove a name in a directory.
    Name(FileId, OsString),
    /// A file's bytes, under all of its names.
    Content(FileId),
}

impl From<&Name> for Key {
    fn from(name: &Name) -> Self {
        Self::Name(name.dir.stat.id, name.name.clone())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Shared,
    Exclusive,
}

/// Why an attempt at a call ended early.
pub(super) enum Stop {
    Failed(Error),
    Busy(Key, Access),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Attempt<T> = Result<T, Stop>;

pub(super) struct HeldLocks {
    all: Arc<Locks<Key>>,
    held: BTreeMap<Key, (Access, Box<dyn Send>)>,
}

impl HeldLocks {
    pub fn new(all: Arc<Locks<Key>>) -> Self {
        Self {
            all,
            held: BTreeMap::new(),
        }
    }

    pub fn try_lock(&mut self, key: impl Into<Key>, access: Access) -> Attempt<()> {
        let key = key.into();
        if self.held.get(&key).is_some_and(|(held, _)| *held >= access) {
            return Ok(());
        }
        let lock = self.all.of(key.clone());
        let guard = match access {
            Access::Shared => lock
                .try_read_owned()
                .map(|guard| Box::new(guard) as Box<dyn Send>),
            Access::Exclusive => lock
                .try_write_owned()
                .map(|guard| Box::new(guard) as Box<dyn Send>),
        };
        let Ok(guard) = guard else {
            return Err(Stop::Busy(key, access));
        };
        self.held.insert(key, (access, guard));
        Ok(())
    }

    pub async fn wait_for(&mut self, key: Key, access: Access) {
        self.held.retain(|held, _| *held < key);
        let guard = acquire(self.all.of(key.clone()), access).await;
        self.held.insert(key, (access, guard));
    }

    /// Locks contents in the middle of long work, which cannot start again. It blocks the thread.
    ///
    /// That is safe because long work has threads of its own, and whoever holds a content has either
    /// a thread already, or is waiting for one of the others.
    pub fn block_on_contents(&self, files: &[(FileId, Access)]) -> impl Sized + use<> {
        let in_order = BTreeMap::from_iter(files.iter().copied());
        let runtime = tokio::runtime::Handle::current();
        let lock =
            |(file, access)| runtime.block_on(acquire(self.all.of(Key::Content(file)), access));
        in_order.into_iter().map(lock).collect::<Vec<_>>()
    }
}

async fn acquire(lock: Arc<RwLock<()>>, access: Access) -> Box<dyn Send> {
    match access {
        Access::Shared => Box::new(lock.read_owned().await),
        Access::Exclusive => Box::new(lock.write_owned().await),
    }
}
