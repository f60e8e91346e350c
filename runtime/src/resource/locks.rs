use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::RwLock;

const SHARDS: usize = 64;

type Shard<K> = Mutex<HashMap<K, Weak<RwLock<()>>>>;

/// A lock for each key, which costs memory only while somebody holds or awaits it.
pub(crate) struct Locks<K> {
    hasher: RandomState,
    shards: [Shard<K>; SHARDS],
}

impl<K> Default for Locks<K> {
    fn default() -> Self {
        Self { hasher: RandomState::new(), shards: std::array::from_fn(|_| Mutex::default()) }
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
