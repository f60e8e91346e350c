//! Tells whether a write whose answer was lost has landed, even if others have followed it.
//!
//! Each write gets a random id, and stores it in the object's metadata ahead of the ids of the
//! versions that it replaces. That list is the object's *lineage*. A writer who finds its own id
//! there has landed. One who finds the id of the version that it meant to replace, and not its own,
//! has not. If neither is there, as after another program's write, nobody can tell.
//!
//! A writer knows the lineage that it continues from the read that gave it its version.

use std::iter;
use std::num::NonZeroUsize;

use alcove_core::resource::Condition;
use lru::LruCache;
use parking_lot::Mutex;

/// The most ids in a lineage. So many writes may come between a write and the look that follows.
const MAX_IDS: usize = 24;

const ID_LENGTH: usize = 8;

/// What begins the id of a version that was stored with no lineage.
const FOREIGN_MARK: char = '-';

/// The most objects whose lineage is remembered. It is needed only from a read to the next write.
const MAX_REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// The ids of an object's latest writes, newest first, with dots between them.
#[derive(Clone)]
pub(super) struct Lineage(String);

impl Lineage {
    /// Returns the lineage in an object's metadata. One that has none is known by its version.
    pub fn of_object(stored: Option<&str>, version: &str) -> Self {
        let is_ours = |text: &&str| text.len() <= MAX_IDS * (ID_LENGTH + 1);
        match stored.filter(is_ours) {
            Some(text) => Self(text.to_owned()),
            None => {
                let digest = crc32fast::hash(version.as_bytes()) >> 4;
                Self(format!("{FOREIGN_MARK}{digest:07x}"))
            }
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is that of the write of `earlier`, or of one that followed it.
    pub fn continues(&self, earlier: &Self) -> bool {
        let id = earlier.ids().next();
        self.ids().any(|it| Some(it) == id)
    }

    /// Whether this has the id of every write since Alcove created the object.
    pub fn is_whole(&self) -> bool {
        let first_id = self.ids().last().unwrap_or_default();
        self.ids().count() < MAX_IDS && !first_id.starts_with(FOREIGN_MARK)
    }

    /// Whether this is that of the write of `other`.
    pub fn is_of(&self, other: &Self) -> bool {
        self.ids().next() == other.ids().next()
    }

    /// Returns the lineage of a new write over `replaced`.
    fn after(replaced: Option<&Self>) -> Self {
        let id: String = iter::repeat_with(fastrand::alphanumeric)
            .take(ID_LENGTH)
            .collect();
        let earlier = replaced.into_iter().flat_map(Self::ids);
        let ids: Vec<&str> = iter::once(&*id).chain(earlier).take(MAX_IDS).collect();
        Self(ids.join("."))
    }

    fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.split('.')
    }
}

/// The version and the lineage that each object had when this daemon last saw it, by key.
pub(super) struct Lineages(Mutex<LruCache<String, (String, Lineage)>>);

impl Default for Lineages {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_REMEMBERED)))
    }
}

impl Lineages {
    pub fn remember(&self, key: &str, version: &str, lineage: Lineage) {
        let mut known = self.0.lock();
        known.put(key.to_owned(), (version.to_owned(), lineage));
    }

    /// Returns the lineage of what a change on `condition` would replace, if that is known.
    pub fn replaced_by(&self, key: &str, condition: &Condition) -> Option<Lineage> {
        let known = self.0.lock();
        let (version, lineage) = known.peek(key)?;
        let is_replaced = condition.check(key, Some(version)).is_ok();
        is_replaced.then(|| lineage.clone())
    }

    /// Returns the lineage that a new write on `condition` stores.
    pub fn for_write(&self, key: &str, condition: &Condition) -> Lineage {
        Lineage::after(self.replaced_by(key, condition).as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_found_under_those_that_followed_it() {
        let foreign = Lineage::of_object(None, "etag");
        let ours = Lineage::after(Some(&foreign));
        let rival = Lineage::after(Some(&foreign));
        let later = Lineage::after(Some(&Lineage::after(Some(&ours))));

        assert!(later.continues(&ours) && later.continues(&foreign) && !later.is_of(&ours));
        assert!(!rival.continues(&ours) && rival.continues(&foreign));
        assert!(!later.is_whole() && Lineage::after(None).is_whole());
    }

    #[test]
    fn the_stored_format_is_fixed() {
        let stored = Lineage::of_object(Some("Xk3f9QaB.0bD71mZc"), "etag");
        assert_eq!(stored.ids().collect::<Vec<_>>(), ["Xk3f9QaB", "0bD71mZc"]);
        assert_eq!(Lineage::of_object(None, "123456789").as_str(), "-cbf4392");
    }

    #[test]
    fn a_lineage_stops_growing_and_is_still_read() {
        let mut lineage = Lineage::after(None);
        for _ in 0..100 {
            lineage = Lineage::after(Some(&lineage));
        }
        assert_eq!(lineage.ids().count(), MAX_IDS);
        assert!(Lineage::of_object(Some(lineage.as_str()), "etag").is_of(&lineage));
    }
}
