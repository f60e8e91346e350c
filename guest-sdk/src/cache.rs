//! Memory that the instances of a provider share. It needs no grant.
//!
//! The host bounds it, so an entry may be gone at any time. All are dropped when the component is
//! replaced. Each caller has entries of their own if the provider can reach what callers do not
//! share: the caller's Home, other resources, or a server that gets each person's own credential.
//!
//! ```
//! use std::time::Duration;
//!
//! use alcove_guest::{cache, testing};
//!
//! cache::set("rates", b"1.08", Some(Duration::from_secs(60)));
//! assert_eq!(cache::get("rates").unwrap(), b"1.08");
//!
//! testing::age_cache(Duration::from_secs(60));
//! assert_eq!(cache::get("rates"), None);
//! ```

use std::time::Duration;

use crate::abi::{HAS_HOST, cache as host, whole_millis};

/// Returns the value of `key`, unless it has expired or was dropped.
pub fn get(key: &str) -> Option<Vec<u8>> {
    if HAS_HOST {
        host::get(key)
    } else {
        mock::get(key)
    }
}

/// Keeps `value` for at most `ttl`, or with `None` for as long as there is room.
///
/// A value that is too large for the cache is not kept, and removes the one before it.
pub fn set(key: &str, value: &[u8], ttl: Option<Duration>) {
    if HAS_HOST {
        host::set(key, value, ttl.map(whole_millis));
    } else {
        mock::set(key, value, ttl);
    }
}

/// Removes the value of `key`, if there is one.
pub fn delete(key: &str) {
    if HAS_HOST {
        host::delete(key);
    } else {
        mock::delete(key);
    }
}

/// The cache of a native test. It has no bound, and all callers share it.
pub(crate) mod mock {
    use std::cell::RefCell;
    use std::collections::BTreeMap;
    use std::time::Duration;

    struct Entry {
        value: Vec<u8>,
        time_left: Duration,
    }

    thread_local! {
        static ENTRIES: RefCell<BTreeMap<String, Entry>> = RefCell::default();
    }

    pub fn get(key: &str) -> Option<Vec<u8>> {
        ENTRIES.with_borrow(|entries| {
            let entry = entries.get(key)?;
            (!entry.time_left.is_zero()).then(|| entry.value.clone())
        })
    }

    pub fn set(key: &str, value: &[u8], ttl: Option<Duration>) {
        let entry = Entry {
            value: value.to_vec(),
            time_left: ttl.unwrap_or(Duration::MAX),
        };
        ENTRIES.with_borrow_mut(|entries| entries.insert(key.to_owned(), entry));
    }

    pub fn delete(key: &str) {
        ENTRIES.with_borrow_mut(|entries| entries.remove(key));
    }

    pub fn age(time: Duration) {
        ENTRIES.with_borrow_mut(|entries| {
            for entry in entries.values_mut() {
                entry.time_left = entry.time_left.saturating_sub(time);
            }
        });
    }
}
