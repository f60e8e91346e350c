//! A cache that is bounded by the sum of its entries' weights.

use std::hash::Hash;

use lru::LruCache;

pub struct Cache<K, V> {
    /// Each value has its weight beside it.
    entries: LruCache<K, (V, usize)>,
    weight: usize,
    max_weight: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(max_weight: usize) -> Self {
        Self {
            entries: LruCache::unbounded(),
            weight: 0,
            max_weight,
        }
    }

    pub fn get(&mut self, key: &K) -> Option<V> {
        self.entries.get(key).map(|(value, _)| value.clone())
    }

    /// Keeps `value`, unless it is heavier than the whole cache may be. The least recently used
    /// entries make room.
    pub fn insert(&mut self, key: K, value: V, weight: usize) {
        if weight > self.max_weight {
            return;
        }
        self.weight += weight;
        if let Some((_, replaced)) = self.entries.put(key, (value, weight)) {
            self.weight -= replaced;
        }
        while self.weight > self.max_weight
            && let Some((_, (_, dropped))) = self.entries.pop_lru()
        {
            self.weight -= dropped;
        }
    }
}
