//! Asynchronous locks that are made on demand: one for each key, or one for each tree of paths.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

/// The number of maps that the keys are spread over, so that callers seldom contend for one.
const SHARDS: usize = 64;

/// A deeper path is locked at its ancestor of this depth, so that a long URI does not cost
/// thousands of locks.
const MAX_DEPTH: usize = 64;

/// The locks of some of the keys. An entry is dead once nobody holds or awaits its lock.
type Shard<K> = Mutex<HashMap<K, Weak<RwLock<()>>>>;

/// A lock for each key. The table grows with the locks in use, not with the keys ever used.
pub struct Locks<K> {
    hasher: RandomState,
    shards: [Shard<K>; SHARDS],
}

impl<K> Default for Locks<K> {
    fn default() -> Self {
        Self {
            hasher: RandomState::new(),
            shards: std::array::from_fn(|_| Mutex::default()),
        }
    }
}

impl<K: Hash + Eq> Locks<K> {
    /// Returns the lock of `key`, without taking it. Callers get the same lock for as long as any
    /// of them keeps it.
    pub fn of(&self, key: K) -> Arc<RwLock<()>> {
        let index = self.hasher.hash_one(&key) as usize % SHARDS;
        let mut shard = self.shards[index].lock();

        // Dead entries are dropped only when the map would grow. Room is then made for as many
        // again as are alive, so that a nearly full map is not scanned at every call.
        if shard.len() == shard.capacity() {
            shard.retain(|_, lock| lock.strong_count() > 0);
            let alive = shard.len();
            shard.reserve(alive);
        }

        let slot = shard.entry(key).or_default();
        if let Some(lock) = slot.upgrade() {
            return lock;
        }
        let lock = Arc::default();
        *slot = Arc::downgrade(&lock);
        lock
    }
}

/// Locks on whole trees: two callers exclude each other if one's path is, or holds, the other's.
///
/// A caller takes an exclusive lock on its own path and a shared lock on each ancestor. All callers
/// go from the top down, and in one order within a depth, so no two of them can deadlock.
#[derive(Default)]
pub struct TreeLocks {
    hasher: RandomState,
    /// The locks, by the digest of a path.
    locks: Locks<u64>,
}

/// The locks that [`TreeLocks::lock`] took, which are released when this is dropped.
#[derive(Default)]
pub struct TreeGuard {
    ancestors: Vec<OwnedRwLockReadGuard<()>>,
    trees: Vec<OwnedRwLockWriteGuard<()>>,
}

/// A path in a tree. The derived order, with the depth first, is the order of locking.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    depth: usize,
    digest: u64,
}

enum LockMode {
    Shared,
    Exclusive,
}

impl TreeLocks {
    /// Locks the tree at each of `paths`. A path is given as its names, from the root down.
    pub async fn lock(&self, paths: &[Vec<&[u8]>]) -> TreeGuard {
        let mut guard = TreeGuard::default();
        for (node, mode) in self.nodes_to_lock(paths) {
            let lock = self.locks.of(node.digest);
            match mode {
                LockMode::Shared => guard.ancestors.push(lock.read_owned().await),
                LockMode::Exclusive => guard.trees.push(lock.write_owned().await),
            }
        }
        guard
    }

    /// Returns the paths and their ancestors, each once. A path that is also an ancestor of
    /// another is locked exclusively.
    fn nodes_to_lock(&self, paths: &[Vec<&[u8]>]) -> BTreeMap<Node, LockMode> {
        let mut nodes = BTreeMap::new();
        for names in paths {
            let mut node = Node {
                depth: 0,
                digest: 0,
            };
            for name in names.iter().take(MAX_DEPTH) {
                nodes.entry(node).or_insert(LockMode::Shared);
                node.depth += 1;
                node.digest = self.hasher.hash_one((node.digest, name));
            }
            nodes.insert(node, LockMode::Exclusive);
        }
        nodes
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_paths_that_overlap_exclude_each_other() {
        let locks = TreeLocks::default();
        let lock = |paths: &[&str]| {
            let paths: Vec<Vec<&[u8]>> = paths
                .iter()
                .map(|path| path.split('/').map(str::as_bytes).collect())
                .collect();
            locks.lock(&paths).now_or_never()
        };
        let _held = lock(&["a/b", "a/b/c"]).unwrap();
        for overlapping in ["a", "a/b", "a/b/d"] {
            assert!(lock(&[overlapping]).is_none(), "{overlapping}");
        }
        assert!(lock(&["a/c", "b"]).is_some());
    }
}
