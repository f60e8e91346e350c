//! Turns the store's flat listing into the entries of a directory that one caller may see.

use std::collections::HashSet;

use alcove_core::access::Reach;
use alcove_core::resource::{Error, ErrorKind, Kind, Reason, Result};
use alcove_core::sync::blocking;
use futures_util::future::try_join_all;

use super::{Info, ScopedStore, is_valid_path, no_directory};
use crate::bridge::objects::{Depth, Listing, add_ancestors, join};
use crate::bridge::team::contains_path;
use crate::bridge::view::{Need, View};

/// How many names on the way down are looked up at once. In a bucket, each takes a connection.
const CONCURRENT_LOOK_UPS: usize = 16;

impl ScopedStore {
    /// Returns the entries of `folder`, sorted by path. They include the directories that exist
    /// only because a file lies below them.
    pub async fn list(&self, folder: &str, recursive: bool) -> Result<Vec<Info>> {
        self.check(Need::See(folder))?;

        let depth = Depth::from_recursive(recursive);
        if self.view.allows(Need::Read(folder)) {
            self.list_stored(folder, depth).await
        } else {
            self.list_way_down(folder, depth).await
        }
    }

    /// Returns the entry that a listing has for `path`, if any, without a listing of its folder.
    pub(super) async fn entry_at(&self, path: String) -> Result<Option<Info>> {
        if !is_valid_path(&path) {
            return Ok(None);
        }
        match self.view.reach(&path) {
            Reach::None => Ok(None),
            Reach::WayDown => Ok(Some(Info::directory(&path))),
            Reach::Allowed => match self.find(&path).await {
                // A grant can name a path that is too long for the store.
                Err(error) if error.is(ErrorKind::Invalid) => Ok(None),
                found => found,
            },
        }
    }

    /// Lists a folder that may be seen but not read. The store lists only the folders below it that
    /// may be read, so nothing else bears on the answer or on its cost.
    async fn list_way_down(&self, top: &str, depth: Depth) -> Result<Vec<Info>> {
        let limit = self.homes.limits.entries;
        let mut entries = Vec::new();
        let mut pending_folders = vec![top.to_owned()];

        while let Some(folder) = pending_folders.pop() {
            if self.view.allows(Need::Read(&folder)) {
                let listed = Error::optional(self.list_stored(&folder, depth).await)?;
                entries.extend(listed.unwrap_or_default());
            } else {
                for entry in self.known_entries(&folder).await? {
                    if depth == Depth::Recursive && entry.kind == Kind::Directory {
                        pending_folders.push(entry.path.clone());
                    }
                    entries.push(entry);
                }
            }
            if entries.len() > limit {
                return Err(too_many_entries(top, limit));
            }
        }

        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// Returns the entries of `folder` whose names are known from the grants.
    async fn known_entries(&self, folder: &str) -> Result<Vec<Info>> {
        let names = Vec::from_iter(self.view.known_names_in(folder));
        let mut entries = Vec::new();
        for batch in names.chunks(CONCURRENT_LOOK_UPS) {
            let mut look_ups = Vec::new();
            for name in batch {
                look_ups.push(self.entry_at(join(folder, name)));
            }
            entries.extend(try_join_all(look_ups).await?.into_iter().flatten());
        }
        Ok(entries)
    }

    /// Lists a folder that may be read.
    async fn list_stored(&self, folder: &str, depth: Depth) -> Result<Vec<Info>> {
        let limit = self.homes.limits.entries;
        let may_hide = self.view.may_hide_below(folder);
        let max_scanned = if may_hide { self.max_scanned() } else { limit };

        // The folder's own marker is listed too, and is no entry.
        let max_listed = max_scanned.saturating_add(1);
        let enough = max_listed.saturating_add(1);
        let key = self.key(folder);
        let mut listing = self.homes.backend.list(&key, depth, enough).await?;
        if listing.len() > max_listed {
            return Err(too_many_entries(folder, limit));
        }
        if listing.len() == 0 && !self.always_exists(folder) {
            return Err(no_directory(folder));
        }

        // A member's folders are listed even before anything is stored in them.
        for granted in self.view.granted_folders() {
            if contains_path(folder, granted) {
                listing.folders.push(self.key(granted));
            }
        }

        let filter = EntryFilter {
            view: may_hide.then(|| self.view.clone()),
            path_offset: self.path_offset(),
            name_offset: if folder.is_empty() {
                0
            } else {
                folder.len() + 1
            },
            depth,
            limit: max_scanned,
        };
        let entries = blocking(move || Ok(filter.entries(&listing))).await?;
        let entries = entries.filter(|entries| !may_hide || entries.len() <= limit);
        entries.ok_or_else(|| too_many_entries(folder, limit))
    }
}

/// Picks the entries out of a listing. It owns its data, so that it can run on a blocking thread.
struct EntryFilter {
    /// It is `None` where nothing can be hidden.
    view: Option<View>,
    /// Where the path begins in a key.
    path_offset: usize,
    /// Where the part below the listed folder begins in a path.
    name_offset: usize,
    depth: Depth,
    /// The most directories that the listing may imply.
    limit: usize,
}

impl EntryFilter {
    /// Returns the sorted entries, or `None` if the listing implies too many directories.
    fn entries(&self, listing: &Listing) -> Option<Vec<Info>> {
        let mut entries = Vec::new();
        for path in self.directories(listing)? {
            if self.is_entry(path) {
                entries.push(Info::directory(path));
            }
        }
        for object in &listing.objects {
            if let Some(path) = self.path_of(&object.key)
                && self.is_entry(path)
            {
                entries.push(Info::file(path, object));
            }
        }

        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Some(entries)
    }

    /// Returns every directory that the listing names or implies, or `None` if there are too many.
    fn directories<'a>(&self, listing: &'a Listing) -> Option<HashSet<&'a str>> {
        let folders = listing.folders.iter().filter_map(|key| self.path_of(key));
        let files = listing
            .objects
            .iter()
            .filter_map(|object| self.path_of(&object.key));
        // The set also gets the listed folder and its ancestors, which are no entries. There are
        // no more of those than the folder's path has bytes.
        let max_directories = self.limit.saturating_add(self.name_offset);

        let mut directories: HashSet<&str> = folders.clone().collect();
        for path in folders.chain(files) {
            add_ancestors(&mut directories, path);
            if directories.len() > max_directories {
                return None;
            }
        }
        Some(directories)
    }

    fn path_of<'a>(&self, key: &'a str) -> Option<&'a str> {
        key.get(self.path_offset..)
    }

    /// Returns whether `path` is at a depth that was asked for, and the caller can name and see it.
    fn is_entry(&self, path: &str) -> bool {
        if path.len() <= self.name_offset {
            return false;
        }
        if self.depth == Depth::Children && path[self.name_offset..].contains('/') {
            return false;
        }
        let is_in_view = |view: &View| view.allows(Need::Read(path));
        is_valid_path(path) && self.view.as_ref().is_none_or(is_in_view)
    }
}

fn too_many_entries(folder: &str, limit: usize) -> Error {
    let message = format!("/{folder} has more than {limit} entries (limits.entries)");
    Error::failed(message).with_reason(Reason::TooLarge)
}
