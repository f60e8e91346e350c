//! Turns the store's flat listing into the entries of a directory that one caller may see.

use std::collections::HashSet;

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::blocking;

use super::{Info, ScopedStore, is_granted, is_valid_path, not_a_directory};
use crate::bridge::TeamFolder;
use crate::bridge::objects::{Depth, Listing, add_ancestors};
use crate::bridge::team::{TeamAccess, contains_path};

impl ScopedStore {
    /// Returns the entries of `folder`, sorted by path. They include the directories that exist
    /// only because a file lies below them.
    pub async fn list(&self, folder: &str, recursive: bool) -> Result<Vec<Info>> {
        self.check_access(TeamAccess::See(folder))?;

        let limit = self.homes.limits.entries;
        // The folder's own marker is listed too, and is no entry.
        let max_listed = limit.saturating_add(1);
        let enough = max_listed.saturating_add(1);
        let key = self.key(folder);
        let depth = Depth::from_recursive(recursive);
        let mut listing = self.homes.backend.list(&key, depth, enough).await?;
        if listing.len() > max_listed {
            return Err(too_many_entries(folder, limit));
        }
        if listing.len() == 0 && !self.always_exists(folder) {
            return Err(not_a_directory(folder));
        }

        // A member's folders are listed even before anything is stored in them.
        for granted in self.granted_folders() {
            if contains_path(folder, granted) {
                listing.folders.push(self.key(granted));
            }
        }

        let filter = EntryFilter {
            team: self.team.clone(),
            path_offset: self.path_offset(),
            name_offset: if folder.is_empty() {
                0
            } else {
                folder.len() + 1
            },
            depth,
            limit,
        };
        let entries = blocking(move || Ok(filter.entries(&listing))).await?;
        entries.ok_or_else(|| too_many_entries(folder, limit))
    }
}

/// Picks the entries out of a listing. It owns its data, so that it can run on a blocking thread.
struct EntryFilter {
    team: Option<TeamFolder>,
    /// Where the path begins in a key.
    path_offset: usize,
    /// Where the part below the listed folder begins in a path.
    name_offset: usize,
    depth: Depth,
    /// The value of `limits.entries`.
    limit: usize,
}

impl EntryFilter {
    /// Returns the sorted entries, or `None` if the listing implies too many directories.
    fn entries(&self, listing: &Listing) -> Option<Vec<Info>> {
        let mut entries = Vec::new();
        for path in self.directories(listing)? {
            if self.is_entry(path) && is_granted(self.team.as_ref(), TeamAccess::See(path)) {
                entries.push(Info::directory(path));
            }
        }
        for object in &listing.objects {
            if let Some(path) = self.path_of(&object.key)
                && self.is_entry(path)
                && is_granted(self.team.as_ref(), TeamAccess::Read(path))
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

    /// Returns whether `path` is at a depth that was asked for, and is one that a caller can name.
    fn is_entry(&self, path: &str) -> bool {
        if path.len() <= self.name_offset {
            return false;
        }
        if self.depth == Depth::Children && path[self.name_offset..].contains('/') {
            return false;
        }
        is_valid_path(path)
    }
}

fn too_many_entries(folder: &str, limit: usize) -> Error {
    let message = format!("/{folder} has more than {limit} entries (limits.entries)");
    Error::failed(message).with_reason(Reason::TooLarge)
}
