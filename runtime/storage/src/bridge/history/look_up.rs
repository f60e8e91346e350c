//! Finds the content of an old version, which may have been moved any number of times since.

use std::collections::{HashMap, hash_map};

use alcove_core::resource::Result;
use serde::{Deserialize, Serialize};

use super::{End, Entry, History, Moment, Origin};
use crate::bridge::objects::{Depth, ObjectInfo, join};
use crate::bridge::scoped::{files_root, is_valid_path};

/// The largest entry of a move that is read. It holds one path.
const MAX_DESTINATION_BYTES: u64 = 16 * 1024;

/// Where a version was moved to. The entry of a move holds this as JSON, which is a stored format.
#[derive(Deserialize, Serialize)]
pub(super) struct Destination {
    /// The path from the top of the same Home.
    pub path: String,
    /// The time in the origin that the version got there. No other version can pass for it.
    pub time: Moment,
}

/// The entries of one path, by the time of their origin.
type ByOrigin = HashMap<Option<Moment>, Entry>;

/// Where a version is kept.
enum Place {
    Current(ObjectInfo),
    Entry(Entry),
}

/// The search for one version in the Home of one owner.
struct Search<'a> {
    history: &'a History,
    owner: &'a str,
    /// The entries of each path that has been looked at. One leaves this once it has been followed,
    /// so no chain of moves can be endless.
    listed: HashMap<String, ByOrigin>,
    /// The keys of the entries that have been followed.
    followed: Vec<String>,
}

impl History {
    /// Returns the object that has the content of `entry`, or `None` if that has been purged.
    pub async fn content_of(&self, owner: &str, entry: &Entry) -> Result<Option<ObjectInfo>> {
        Search::new(self, owner).content_of(entry).await
    }

    /// Returns the keys of the entries through which the content of `entry` is found.
    pub async fn keys_needed_by(&self, owner: &str, entry: &Entry) -> Result<Vec<String>> {
        let mut search = Search::new(self, owner);
        search.content_of(entry).await?;
        Ok(search.followed)
    }
}

impl<'a> Search<'a> {
    fn new(history: &'a History, owner: &'a str) -> Self {
        Self {
            history,
            owner,
            listed: HashMap::new(),
            followed: Vec::new(),
        }
    }

    async fn content_of(&mut self, entry: &Entry) -> Result<Option<ObjectInfo>> {
        let mut entry = entry.clone();
        while entry.end == End::Moved {
            match self.follow_move(&entry).await? {
                Some(Place::Entry(next)) => entry = next,
                Some(Place::Current(object)) => return Ok(Some(object)),
                None => return Ok(None),
            }
            self.followed.push(entry.key().to_owned());
        }
        self.history.backend.head(entry.key()).await
    }

    async fn follow_move(&mut self, entry: &Entry) -> Result<Option<Place>> {
        let Some(destination) = self.read_destination(entry).await? else {
            return Ok(None);
        };
        let mut place = self.find(&destination.path, Some(destination.time)).await?;

        // A kill may have come before the version got its new origin, or before it was moved.
        let old_time = entry.origin.as_ref().map(|origin| origin.time);
        if place.is_none() && old_time.is_some() {
            place = self.find(&destination.path, old_time).await?;
        }
        if place.is_none() {
            place = self.find(entry.path(), old_time).await?;
        }
        Ok(place)
    }

    /// Finds the version of `path` whose origin is of `time`.
    async fn find(&mut self, path: &str, time: Option<Moment>) -> Result<Option<Place>> {
        // A version gets its entry before it leaves its path, so the path is looked at first.
        let key = join(&files_root(self.owner), path);
        if let Some(current) = self.history.backend.head(&key).await?
            && Origin::of(&current).map(|origin| origin.time) == time
        {
            return Ok(Some(Place::Current(current)));
        }

        let entries = match self.listed.entry(path.to_owned()) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(new) => {
                let listing = self.history.entries(self.owner, path, Depth::Children);
                new.insert(by_origin(listing.await?))
            }
        };
        Ok(entries.remove(&time).map(Place::Entry))
    }

    async fn read_destination(&self, entry: &Entry) -> Result<Option<Destination>> {
        let backend = &self.history.backend;
        let object = backend.get(entry.key(), MAX_DESTINATION_BYTES).await?;
        let destination: Option<Destination> =
            object.and_then(|object| serde_json::from_slice(&object.data).ok());
        Ok(destination.filter(|it| is_valid_path(&it.path)))
    }
}

/// A change that was cut off can leave two entries for one version. The later one is the true one.
fn by_origin(mut entries: Vec<Entry>) -> ByOrigin {
    entries.sort_unstable_by_key(|entry| entry.ended_at);
    let with_origin = |entry: Entry| (entry.origin.as_ref().map(|origin| origin.time), entry);
    entries.into_iter().map(with_origin).collect()
}
