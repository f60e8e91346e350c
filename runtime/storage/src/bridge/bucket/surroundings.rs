//! Finds out with one listing what is at a key and whether its folder exists, as a write must know.
//!
//! A page of the folder says both. A folder with many entries is slow to list, so once it has been
//! seen it is taken to exist for a while, and only the names that start like the key are listed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use alcove_core::resource::{Kind, Result};
use parking_lot::Mutex;

use super::Bucket;
use super::list::MAX_PAGE_SIZE;
use super::list_xml::RawPage;
use crate::bridge::objects::{Depth, Surroundings, ancestors};

/// A folder with this many entries is crowded. It is also the size of the narrower listing.
const CROWD: usize = 100;

/// How long a crowded folder is taken to exist. If another daemon deletes it meanwhile, a write
/// into it makes it again.
const TRUSTED_FOR: Duration = Duration::from_secs(10);

/// The most folders that are remembered.
const MAX_CROWDED_FOLDERS: usize = 1024;

/// When each crowded folder was last listed or written to, by key.
#[derive(Default)]
pub(super) struct CrowdedFolders(Mutex<HashMap<String, Instant>>);

impl CrowdedFolders {
    /// Forgets the folders that the delete of `key` could empty.
    pub fn forget_above(&self, key: &str) {
        let mut folders = self.0.lock();
        for folder in ancestors(key) {
            folders.remove(folder);
        }
    }

    /// Notes that `key` has been written, so that its folder exists.
    pub fn note_write(&self, key: &str) {
        if let Some(seen_at) = self.0.lock().get_mut(folder_of(key)) {
            *seen_at = Instant::now();
        }
    }

    fn add(&self, folder: &str) {
        let mut folders = self.0.lock();
        if folders.len() >= MAX_CROWDED_FOLDERS {
            folders.clear();
        }
        folders.insert(folder.to_owned(), Instant::now());
    }

    fn contains(&self, folder: &str) -> bool {
        let seen_at = self.0.lock().get(folder).copied();
        seen_at.is_some_and(|time| time.elapsed() < TRUSTED_FOR)
    }
}

impl Bucket {
    /// Returns `None` if too many names start like `key` to tell.
    pub(super) async fn list_around(
        &self,
        key: &str,
        has_folder: bool,
    ) -> Result<Option<Surroundings>> {
        self.check_key(key)?;
        let folder = folder_of(key);
        let stored = format!("{}{key}", self.address.prefix);

        if !has_folder && !self.crowded_folders.contains(folder) {
            let start = self.start_of_keys_in(folder)?;
            let listing = self.request_page(&start, Depth::Children, MAX_PAGE_SIZE, None);
            let page = listing.await?;

            let count = page.keys().count();
            if count >= CROWD {
                self.crowded_folders.add(folder);
            }
            match read_surroundings(&page, &stored, count > 0) {
                // Azure may give an empty page before the last, which shows nothing.
                None if count > 0 => {}
                found => return Ok(found),
            }
        }

        let page = self.request_page(&stored, Depth::Children, CROWD, None);
        Ok(read_surroundings(&page.await?, &stored, true))
    }
}

/// Returns `None` if the page ends before the place of the key `stored`.
fn read_surroundings(page: &RawPage, stored: &str, has_folder: bool) -> Option<Surroundings> {
    let as_folder = format!("{stored}/");
    let kind = if page.keys().any(|key| key == stored) {
        Some(Kind::File)
    } else if page.keys().any(|key| key == as_folder) {
        Some(Kind::Directory)
    } else if page.next.is_none() || page.keys().any(|key| key > as_folder.as_str()) {
        None
    } else {
        return None;
    };
    Some(Surroundings { kind, has_folder })
}

fn folder_of(key: &str) -> &str {
    ancestors(key).next_back().unwrap_or_default()
}
