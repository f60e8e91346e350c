//! The import `cache`: memory that the instances of a provider share. It needs no grant.

use std::sync::Arc;
use std::time::{Duration, Instant};

use alcove_core::resource::Result;
use parking_lot::Mutex;
use quick_cache::{Weighter, unsync};
use wasmtime::component::{HasSelf, Linker};

use super::{Allow, Capability, Imports, PerPlugin, Sharing};
use crate::abi::provider::cache;
use crate::guest::data::Guest;
use crate::guest::tenant::Tenant;
use crate::limits::ProviderLimits;
use crate::services::Services;

/// The bytes that an entry is taken to cost besides its key and its value, so that an empty one is
/// not free.
const ENTRY_OVERHEAD: usize = 256;

pub(super) struct Cache;

impl Capability for Cache {
    fn imports(&self) -> Imports {
        Imports {
            prefix: "alcove:provider/cache@",
            label: "cache",
        }
    }

    fn link(&self, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        cache::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
    }

    /// It holds only what the guest has made of what other capabilities grant.
    fn sharing(&self, _: &Allow) -> Sharing {
        Sharing::NoData
    }
}

/// The entries of one plugin, of which the least used make way for new ones.
pub(crate) struct SharedCache {
    entries: Mutex<unsync::Cache<Key, Entry, BySize>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    /// It is `None` for a plugin whose callers are not kept apart.
    tenant: Option<Tenant>,
    name: String,
}

#[derive(Clone)]
struct Entry {
    /// It is shared, so that it is copied outside the lock.
    value: Arc<Vec<u8>>,
    expires: Option<Instant>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Entry> for BySize {
    fn weight(&self, key: &Key, entry: &Entry) -> u64 {
        (key.name.capacity() + entry.value.capacity() + ENTRY_OVERHEAD) as u64
    }
}

impl PerPlugin for SharedCache {
    fn load(_: &Allow, limits: &ProviderLimits, _: &Services) -> Result<Self> {
        let entries = unsync::Cache::with_weighter(limits.cache.0, BySize);
        Ok(Self {
            entries: Mutex::new(entries),
        })
    }
}

impl SharedCache {
    pub fn clear(&self) {
        self.entries.lock().clear();
    }
}

impl Guest {
    /// Returns the key of `name` for the call under way. While an instance starts it has no tenant,
    /// so a plugin whose callers are kept apart has no entries then.
    fn cache_key(&self, name: String) -> Option<Key> {
        let tenant = self.tenant.clone();
        let lacks_tenant = tenant.is_none() && self.grants.keeps_callers_apart();
        (!lacks_tenant).then_some(Key { tenant, name })
    }
}

impl cache::Host for Guest {
    fn get(&mut self, name: String) -> wasmtime::Result<Option<Vec<u8>>> {
        let entries = &self.grants.states.cache.entries;
        let key = self.cache_key(name);
        let found = key.and_then(|key| entries.lock().get(&key).cloned());

        let is_fresh = |entry: &Entry| entry.expires.is_none_or(|end| Instant::now() < end);
        Ok(found.filter(is_fresh).map(|entry| entry.value.to_vec()))
    }

    fn set(&mut self, name: String, value: Vec<u8>, ttl_ms: Option<u64>) -> wasmtime::Result<()> {
        let Some(key) = self.cache_key(name) else {
            return Ok(());
        };
        let ttl = ttl_ms.map(Duration::from_millis);
        let entry = Entry {
            value: Arc::new(value),
            expires: ttl.and_then(|ttl| Instant::now().checked_add(ttl)),
        };
        self.grants.states.cache.entries.lock().insert(key, entry);
        Ok(())
    }

    fn delete(&mut self, name: String) -> wasmtime::Result<()> {
        if let Some(key) = self.cache_key(name) {
            self.grants.states.cache.entries.lock().remove(&key);
        }
        Ok(())
    }
}
