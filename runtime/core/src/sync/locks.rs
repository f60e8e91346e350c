use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

const SHARDS: usize = 64;
/// A deeper path is locked at its ancestor of this depth, so that a long URI does not cost thousands of locks.
const MAX_DEPTH: usize = 64;

type Shard<K> = Mutex<HashMap<K, Weak<RwLock<()>>>>;

/// A lock for each key, which costs memory only while somebody holds or awaits it.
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
    pub fn of(&self, key: K) -> Arc<RwLock<()>> {
        let mut shard = self.shards[self.hasher.hash_one(&key) as usize % SHARDS].lock();
        if shard.len() == shard.capacity() {
            shard.retain(|_, lock| lock.strong_count() > 0);
            let live = shard.len();
            shard.reserve(live);
        }
        let slot = shard.entry(key).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let lock = Arc::default();
            *slot = Arc::downgrade(&lock);
            lock
        })
    }
}

/// Locks on whole trees: two callers exclude each other if one's path is, or holds, the other's.
///
/// A caller takes its own path alone and shares each ancestor. All callers go from the top down,
/// and in one order within a depth, so no two of them can deadlock.
#[derive(Default)]
pub struct TreeLocks {
    hasher: RandomState,
    /// By the digest of a path.
    locks: Locks<u64>,
}

#[derive(Default)]
pub struct TreeGuard {
    ancestors: Vec<OwnedRwLockReadGuard<()>>,
    trees: Vec<OwnedRwLockWriteGuard<()>>,
}

impl TreeLocks {
    /// Each path is given as its names.
    pub async fn lock(&self, paths: &[Vec<&[u8]>]) -> TreeGuard {
        // By depth and digest, with whether it is taken alone.
        let mut wanted = BTreeMap::<(usize, u64), bool>::new();
        for names in paths {
            let names = &names[..names.len().min(MAX_DEPTH)];
            let mut digest = 0;
            for (depth, name) in names.iter().enumerate() {
                wanted.entry((depth, digest)).or_insert(false);
                digest = self.hasher.hash_one((digest, name));
            }
            wanted.insert((names.len(), digest), true);
        }
        let mut guard = TreeGuard::default();
        for ((_, digest), is_exclusive) in wanted {
            let lock = self.locks.of(digest);
            if is_exclusive {
                guard.trees.push(lock.write_owned().await);
            } else {
                guard.ancestors.push(lock.read_owned().await);
            }
        }
        guard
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
